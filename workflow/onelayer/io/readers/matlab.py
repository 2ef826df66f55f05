"""Read MATLAB files: named arrays as in an .npz, or a struct of FieldTrip or EEGLAB."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat, whosmat

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.library_errors import translate_reader_errors
from onelayer.io.readers import eeglab, fieldtrip
from onelayer.io.readers.array_variables import read_variables
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    with translate_reader_errors(path, notes := list[str]()):
        content = read_mat(path, ignore_fields=["previous"])
        content = {name: value for name, value in content.items() if not name.startswith("__")}
        structs = {name: value for name, value in content.items() if isinstance(value, dict)}
        data_sets = [name for name in structs if {"trial", "time", "label"} <= set(structs[name])]
        if len(data_sets) > 1:
            raise InputError(
                f"{path} holds several data sets: {format_list(data_sets)}. Save one alone."
            )
        if data_sets:
            recording = fieldtrip.read_fieldtrip_struct(structs[data_sets[0]], path, config)
        elif "pnts" in structs.get("EEG", content):
            recording = eeglab.read_eeglab_struct(content, path, config)
        else:
            _restore_axes(content, path)
            runs = [_flatten_struct(run) for run in _list_runs(content)]
            recording = read_variables(path, runs, config)
    recording.add_notes(*notes)
    return recording


def _restore_axes(content: dict[str, Any], path: Path) -> None:
    """Restore the axes of size 1 that `read_mat` drops from three-dimensional arrays."""
    with suppress(TypeError):  # SciPy cannot list a file that holds a MATLAB string or object
        for name, shape, _ in whosmat(path):
            if len(shape) == 3 and isinstance(content.get(name), np.ndarray):
                content[name] = content[name].reshape(shape)


def _list_runs(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the structs in the file's only variable, or else the file's own variables."""
    match list(content.values()):
        case [[dict(), *_] as cell_array]:
            return list(cell_array)
        case [dict(struct)] if all(isinstance(field, list) for field in struct.values()):
            rows = zip(*struct.values(), strict=True)  # a struct array has a list per field
            return [dict(zip(struct, row, strict=True)) for row in rows]
        case [dict(struct)]:
            return [struct]
    return [content]


def _flatten_struct(struct: Mapping[str, Any], prefix: str = "") -> dict[str, Array]:
    """Return every field as an array, with the fields of a nested struct as ``struct.field``."""
    arrays: dict[str, Array] = {}
    for name, value in struct.items():
        if isinstance(value, dict):
            arrays |= _flatten_struct(value, f"{prefix}{name}.")
            continue
        try:
            arrays[prefix + name] = np.asarray(value)
        except ValueError:  # cells of different sizes
            arrays[prefix + name] = np.fromiter(value, object)
    return arrays
