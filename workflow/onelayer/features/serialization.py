"""Convert dataclasses to and from the named arrays of a model file.

Each field declares its array name as ``Annotated[Array, StoredAs("name")]``. That name is part of
the file format and never changes, whereas the field, its class and its module may be renamed.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

from onelayer.utils.typing import Array


@dataclass(frozen=True)
class StoredAs:
    array_name: str


def get_array_names(dataclass_type: type[Any], prefix: str) -> dict[str, str]:
    """Map each field name to the name of its array in a model file, ``<prefix>_<array_name>``."""
    array_names = {}
    for field in fields(dataclass_type):
        match getattr(field.type, "__metadata__", None):
            case (StoredAs(array_name),):
                array_names[field.name] = f"{prefix}_{array_name}"
            case _:
                raise TypeError(
                    f"{dataclass_type.__name__}.{field.name} has no array name. "
                    f'Annotate it as Annotated[Array, StoredAs("{field.name}")].'
                )
    return array_names


def to_arrays(instance: Any, prefix: str) -> dict[str, Array]:
    """Return the fields of a dataclass instance, keyed by their array names."""
    array_names = get_array_names(type(instance), prefix)
    return {name: getattr(instance, field_name) for field_name, name in array_names.items()}


def from_arrays[T](dataclass_type: type[T], prefix: str, arrays: Mapping[str, Array]) -> T:
    """Invert `to_arrays`. A missing array takes its field's default, or raises KeyError."""
    array_names = get_array_names(dataclass_type, prefix)
    values = {}
    for field in fields(dataclass_type):  # type: ignore[arg-type]
        is_required = field.default is MISSING and field.default_factory is MISSING
        if is_required or array_names[field.name] in arrays:
            values[field.name] = arrays[array_names[field.name]]
    return dataclass_type(**values)
