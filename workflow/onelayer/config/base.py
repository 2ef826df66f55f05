"""The base class of all study keys, with coercion from YAML and readable errors."""

import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from onelayer.config.loader import check_config_size
from onelayer.utils.errors import InputError, format_suggestion


def _coerce_to_string(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"YAML read a word such as yes or off as {value}: put it in quotes")
    return str(value) if isinstance(value, int | float) else value


def _reject_unquoted_number(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError(f"write {value} in quotes, since YAML reads 01 and 1 as the same number")
    return value


def _validate_increasing_pair(pair: tuple[float | None, float | None]) -> Any:
    if pair[0] is not None and pair[1] is not None and pair[0] >= pair[1]:
        raise ValueError("the first number must be below the second")
    return pair


NonEmptyString = Annotated[str, Field(min_length=1), BeforeValidator(_coerce_to_string)]
QuotedString = Annotated[str, BeforeValidator(_reject_unquoted_number)]
PositiveFloat = Annotated[float, Field(gt=0)]
TimeInterval = Annotated[tuple[float, float], AfterValidator(_validate_increasing_pair)]
FrequencyBand = Annotated[
    tuple[PositiveFloat | None, PositiveFloat | None], AfterValidator(_validate_increasing_pair)
]
type OneOrMore[T] = Annotated[
    list[T],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]


class ConfigModel(BaseModel):
    """A section of keys. The docstring under each field is its entry in the key reference."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _parse_null_strings(cls, raw_config: Any) -> Any:
        """Convert the string "null", as the command line passes it, to None."""
        if not isinstance(raw_config, Mapping):
            return raw_config
        null_strings = ("null", "None")
        return {
            k: None if isinstance(v, str) and v in null_strings else v
            for k, v in raw_config.items()
        }

    @classmethod
    def from_mapping(cls, raw_config: Mapping[str, Any]) -> Self:
        """Validate ``raw_config``, and raise one `InputError` with every problem."""
        check_config_size(raw_config)
        try:
            return cls.model_validate(raw_config)
        except ValidationError as validation_error:
            raise InputError(
                *map(cls._format_validation_error, validation_error.errors())
            ) from None

    @classmethod
    def _format_validation_error(cls, error: Mapping[str, Any]) -> str:
        key = ".".join(str(part) for part in error["loc"] if part != "[key]")
        if error["type"] == "extra_forbidden":
            is_top_level = len(error["loc"]) == 1
            names = cls.model_fields if is_top_level else ConfigModel._collect_nested_keys(cls)
            suggestion = format_suggestion(str(error["loc"][-1]), names)
            return f"'{key}' is not a key of a study.{suggestion}"
        if error["type"] == "missing":
            return f"The study needs a value for '{key}'."
        if error["type"] == "value_error":
            return f"In the study{f', {key}' if key else ''}: {error['ctx']['error']}."
        return f"In the study, {key} is {reprlib.repr(error['input'])}. {error['msg']}."

    @classmethod
    def _collect_nested_keys(cls, outer: type[ConfigModel]) -> set[str]:
        """Return the keys of every section that ``outer`` does not inherit from."""
        names = set() if issubclass(outer, cls) else set(cls.model_fields)
        return names.union(
            *(section._collect_nested_keys(outer) for section in cls.__subclasses__())
        )

    @classmethod
    def from_named_entry(cls, name: str, raw_config: Any) -> Self:
        """Validate one entry of a mapping, so that errors include the entry's ``name``."""
        return TypeAdapter(dict[str, cls]).validate_python({name: raw_config})[name]  # type: ignore[valid-type]

    def dump_section(self, section: type[ConfigModel]) -> dict[str, Any]:
        """Return the keys of ``section`` as JSON values."""
        return self.model_dump(mode="json", include=set(section.model_fields))
