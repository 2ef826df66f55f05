"""Read continuous or epoched EEGLAB data sets, with every field of their events.

MNE's readers keep only each event's type, and no epoch's onset, so the struct is read directly.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pymatreader import read_mat

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, convert_to_strings, parse_floats
from onelayer.io.inference.channel_types import parse_channel_type
from onelayer.io.library_errors import translate_reader_errors
from onelayer.io.markers.names import get_configured_markers, normalize_marker
from onelayer.io.readers.epoch_arrays import build_trial_table
from onelayer.io.readers.positions import convert_positions
from onelayer.io.recording import ReadLog, Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

REQUIRED_FIELDS = ("data", "srate", "nbchan", "pnts")
OPTIONAL_FIELDS = ("trials", "xmin", "chanlocs", "chaninfo", "event", "urevent", "reject")
REJECT_FIELD_PATTERN = re.compile(r"(ica)?rej(manual|thresh|const|jp|kurt|freq|global)")
ERPLAB_ARTIFACT_BITS = 0xFF  # of an event's flag; the upper byte holds the user's flags
INTERNAL_EVENT_FIELDS = ("latency", "duration", "urevent", "epoch")
NUMERIC_BOUNDARY_TYPE = "-99"  # in data sets whose event types are numbers
FDT_DTYPE = np.dtype("<f4")


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    with translate_reader_errors(path, notes := list[str]()):
        content = read_mat(path, variable_names=["EEG", *REQUIRED_FIELDS, *OPTIONAL_FIELDS])
        recording = read_eeglab_struct(content.get("EEG", content), path, config)
    recording.add_notes(*notes)
    return recording


def read_eeglab_struct(
    struct: Mapping[str, Any], path: Path, config: PreprocessingConfig
) -> Recording:
    struct = struct.get("EEG", struct)
    if missing := [name for name in REQUIRED_FIELDS if name not in struct]:
        raise InputError(f"{path} is not an EEGLAB data set: it has no field {missing[0]}.")
    shape = int(struct["nbchan"]), int(struct["pnts"]), int(struct.get("trials", 1))
    n_channels, n_samples, n_epochs = shape
    data, files = _load_samples(struct["data"], shape, path)

    def read_unscaled(picks: Sequence[int], start: int, stop: int) -> Array:
        if n_epochs == 1:
            return np.array(data[:, start:stop, 0][list(picks)], float, order="C")
        return np.array(data[:, :, start:stop][list(picks)].transpose(2, 0, 1), float, order="C")

    chanlocs = _convert_struct_to_columns(struct.get("chanlocs"), "labels")
    names = list(chanlocs.get("labels", ()))
    if len(names) != n_channels or not all(names):
        names = [f"EEG {index:03d}" for index in range(n_channels)]
    types = dict(zip(names, map(parse_channel_type, chanlocs.get("type", ())), strict=False))
    events = _convert_struct_to_columns(struct.get("event"), "latency")
    markers, tmin, log = {}, None, ReadLog()
    if n_epochs > 1:
        tmin, table = float(struct.get("xmin", 0)), _build_epoch_table(struct, events, config, log)
        markers["trials"] = table.assign(flagged=_find_rejected_epochs(table, struct.get("reject")))
    elif events:
        markers["annotations"] = _build_marker_table(events, config)
    return Recording(
        path,
        float(struct["srate"]),
        names,
        n_samples,
        read_unscaled,
        files,
        # Importers set the type EEG for every channel, so that type is uninformative.
        channel_types={name: value for name, value in types.items() if value and value != "eeg"},
        markers=markers,
        tmin=tmin,
        positions=_read_positions(names, chanlocs, struct.get("chaninfo")),
        log=log,
    )


def _read_positions(
    names: list[str], chanlocs: dict[str, Array], chaninfo: Any
) -> dict[str, Array]:
    coordinates = np.array([parse_floats(chanlocs[axis]) for axis in "XYZ" if axis in chanlocs]).T
    nosedir = chaninfo.get("nosedir") if isinstance(chaninfo, dict) else None
    nose_axis = nosedir.upper() if isinstance(nosedir, str) else ""
    return convert_positions(names, coordinates, nose_axis or "+X")


def _find_rejected_epochs(table: pd.DataFrame, reject: Any) -> Any:
    """Return which epochs EEG.reject or ERPLAB's artifact flags mark, or False without either."""
    fields = reject if isinstance(reject, dict) else {}
    flags = [np.ravel(fields[name]) for name in filter(REJECT_FIELD_PATTERN.fullmatch, fields)]
    if f"{USER_COLUMN_PREFIX}bini" in table and f"{USER_COLUMN_PREFIX}flag" in table:
        codes = np.nan_to_num(parse_floats(table[f"{USER_COLUMN_PREFIX}flag"].to_numpy()))
        flags.append(codes.astype(int) & ERPLAB_ARTIFACT_BITS)
    return np.any([flag > 0 for flag in flags if len(flag) == len(table)], axis=0)


def _load_samples(data: Any, shape: tuple[int, int, int], path: Path) -> tuple[Array, list[Path]]:
    """Return (channels, samples, epochs) from the struct or its .fdt file, and the files read."""
    if not isinstance(data, str):
        return np.reshape(data, shape), [path]
    file = path.parent / data.replace("\\", "/").rpartition("/")[2]
    if not file.is_file():  # the stored name is stale after a rename
        file = path.with_suffix(".fdt")
    if not file.is_file():
        raise InputError(f"{path} names the file {data}, which is not beside it.")
    if file.suffix.lower() != ".fdt":
        raise InputError(f"{path} keeps its samples in {data}. Save it again with a newer EEGLAB.")
    size, expected = file.stat().st_size, FDT_DTYPE.itemsize * np.prod(shape, dtype=float)
    if size < expected:
        raise InputError(
            f"{path} is truncated: {file.name} has {size} of its {expected:.0f} bytes."
        )
    return np.memmap(file, FDT_DTYPE, "r", shape=shape, order="F"), [path, file]


def _convert_struct_to_columns(struct: Any, required_field: str) -> dict[str, Array]:
    """Return a column of strings for each field of a struct array."""
    if isinstance(struct, list) and struct and isinstance(struct[0], dict):
        struct = {name: [element.get(name) for element in struct] for name in struct[0]}
    if not isinstance(struct, dict) or required_field not in struct:
        return {}
    if not isinstance(struct[required_field], list | np.ndarray):  # a single element
        struct = {name: [cell] for name, cell in struct.items()}
    return {
        name: convert_to_strings(np.array([_convert_to_scalar(cell) for cell in cells], object))
        for name, cells in struct.items()
        if isinstance(cells, list | np.ndarray) and len(cells) == len(struct[required_field])
    }


def _convert_to_scalar(cell: Any) -> Any:
    """Return a numeric vector as "1;2", a single element unwrapped, and other arrays as None."""
    if isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype.kind in "fiu":
        return ";".join(convert_to_strings(cell))
    if isinstance(cell, list | np.ndarray):
        return _convert_to_scalar(cell[0]) if np.ndim(cell) and len(cell) == 1 else None
    return None if isinstance(cell, dict) else cell


def _list_user_fields(events: Mapping[str, Array]) -> list[str]:
    return [name for name in events if name not in INTERNAL_EVENT_FIELDS and any(events[name])]


def _build_marker_table(events: Mapping[str, Array], config: PreprocessingConfig) -> pd.DataFrame:
    samples = parse_floats(events["latency"]) - 1  # EEGLAB counts from 1
    types = events.get("type", np.full(len(samples), "", object)).copy()
    if NUMERIC_BOUNDARY_TYPE not in get_configured_markers(config):
        types[types == NUMERIC_BOUNDARY_TYPE] = "boundary"
    # A boundary lies half-way between two samples, and the second begins the next segment.
    table = {"sample": np.where(types == "boundary", np.ceil(samples), np.round(samples))}
    if "duration" in events:
        table["length"] = np.round(parse_floats(events["duration"]))
    user_columns = {USER_COLUMN_PREFIX + name: events[name] for name in _list_user_fields(events)}
    return pd.DataFrame(table | {"marker": types} | user_columns)


def _build_epoch_table(
    struct: Mapping[str, Any], events: dict[str, Array], config: PreprocessingConfig, log: ReadLog
) -> pd.DataFrame:
    """Describe each epoch by its event at time 0, whose urevent gives the epoch's onset."""
    n_epochs, n_samples, sfreq = int(struct["trials"]), int(struct["pnts"]), float(struct["srate"])
    if not len(events.get("latency", ())):
        return build_trial_table(n_epochs, {}, sfreq, log)
    samples = parse_floats(events["latency"]) - 1
    epochs = parse_floats(events["epoch"]) - 1 if "epoch" in events else samples // n_samples
    zero_samples = epochs * n_samples - float(struct.get("xmin", 0)) * sfreq
    blanks, configured = np.full(len(samples), "", object), get_configured_markers(config)
    is_other = [normalize_marker(name) not in configured for name in events.get("type", blanks)]
    order = np.lexsort((is_other, np.round(np.abs(samples - zero_samples)), epochs))
    order = order[(epochs[order] >= 0) & (epochs[order] < n_epochs)]
    epoch_indices, first_indices = np.unique(epochs[order].astype(int), return_index=True)
    event_indices = order[first_indices]

    def get_epoch_column(field: str) -> Array:
        column = np.full(n_epochs, "", object)
        column[epoch_indices] = events.get(field, blanks)[event_indices]
        return column

    urevents = _convert_struct_to_columns(struct.get("urevent"), "latency")
    latencies = parse_floats(urevents.get("latency", np.zeros(0, object)))
    urevent_numbers, onsets = parse_floats(get_epoch_column("urevent")), None
    if ((urevent_numbers >= 1) & (urevent_numbers <= len(latencies))).all():
        seconds = (latencies[urevent_numbers.astype(int) - 1] - 1) / sfreq
        # Urevents that were rebuilt after epoching only repeat the latencies within the data set.
        is_rebuilt = np.allclose(seconds * sfreq, samples[event_indices], atol=1)
        onsets = None if is_rebuilt or np.isnan(seconds).any() else seconds
    user_columns = {name: get_epoch_column(name) for name in _list_user_fields(events)}
    y = get_epoch_column("type")
    return build_trial_table(n_epochs, user_columns, sfreq, log, y=y, onsets=onsets)
