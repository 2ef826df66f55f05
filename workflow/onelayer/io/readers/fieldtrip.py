"""Read FieldTrip's raw data structs. MNE's readers would drop the trials' times and units."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import convert_to_strings
from onelayer.io.inference import channel_types
from onelayer.io.inference.units import parse_channel_units
from onelayer.io.readers.epoch_arrays import build_epoched_recording
from onelayer.io.readers.positions import convert_positions
from onelayer.io.readers.timestamped import build_continuous_recording
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

SENSOR_FIELDS = ("label", "chantype", "chanunit")
CTF_REFERENCE_PATTERN = re.compile(r"(B[GPR]|[GPQR]\d)\d(-\d+)?")  # for a grad without chantype
NOSE_AXES_BY_COORDSYS = {
    **dict.fromkeys(("ctf", "4d", "bti", "eeglab", "als"), "+X"),
    **dict.fromkeys(("neuromag", "itab", "mni", "acpc", "ras"), "+Y"),
}


def read_fieldtrip_struct(
    struct: Mapping[str, Any], path: Path, config: PreprocessingConfig
) -> Recording:
    """Read a struct of one trial as a continuous recording, and any other as epochs."""
    names, trials = list(convert_to_strings(struct["label"])), struct["trial"]
    times = struct["time"] if isinstance(struct["time"], list) else [struct["time"]]
    if not isinstance(trials, list):
        trials = np.reshape(trials, (-1, len(names), np.size(times[0])))
    trials = [np.reshape(trial, (len(names), -1)) for trial in trials]
    sfreq = float(np.ravel(struct.get("fsample", 1 / np.mean(np.diff(times[0]))))[0])
    if len(trials) == 1:
        recording = build_continuous_recording(path, names, list(trials[0]), None, sfreq)
    else:
        start_times = np.resize([time[0] for time in times], len(trials))
        X, tmin, notes = _align_trials(trials, start_times, sfreq, path, config)
        trialinfo = np.reshape(struct.get("trialinfo", np.zeros((len(X), 0))), (len(X), -1))
        table = {f"trialinfo{index + 1}": cells for index, cells in enumerate(trialinfo.T)}
        variables = {"sfreq": sfreq, "channels": names, "tmin": tmin, "y": table.get("trialinfo1")}
        if np.shape(struct.get("sampleinfo", ())) == (len(X), 2):
            variables["onsets"] = (struct["sampleinfo"][:, 0] - 1) / sfreq - start_times
        recording = build_epoched_recording(path, X, variables, table, config)
        recording.add_notes(*notes)
    gains, types = _read_gains_and_types(struct, names)
    positions = _read_positions(struct.get("grad")) | _read_positions(struct.get("elec"))
    return replace(
        recording, gains=gains, default_gain=None, channel_types=types, positions=positions
    )


def _align_trials(
    trials: list[Array], start_times: Array, sfreq: float, path: Path, config: PreprocessingConfig
) -> tuple[Array, float, list[str]]:
    """Return (X, tmin, notes), cropped to the trials' common span or NaN-padded to the window."""
    starts = np.round((start_times - start_times[0]) * sfreq).astype(int)
    stops = starts + [trial.shape[1] for trial in trials]
    edges = [round((time - start_times[0]) * sfreq) for time in config.required_interval or ()]
    first = max(min([starts.max(), *edges]), starts.min())
    last = min(max([stops.min(), *edges]), stops.max())
    if first >= last:
        raise InputError(
            f"The trials of {path} share no time span. Select one with the key window."
        )
    X = np.full((len(trials), len(trials[0]), last - first), np.nan, np.result_type(trials[0], "f"))
    for row, trial, start in zip(X, trials, starts, strict=True):
        segment = trial[:, max(first - start, 0) : max(last - start, 0)]
        row[:, max(start - first, 0) :][:, : segment.shape[1]] = segment
    tmin, tmax = start_times[0] + np.array([first, last]) / sfreq
    note = (
        f"The trials span different times, and are cropped to {tmin:g} to {tmax:g} s. One that "
        "does not cover the key window is dropped, as holding NaN."
    )
    return X, tmin, [note] if np.ptp(starts) or np.ptp(stops) else []


def _read_gains_and_types(
    struct: Mapping[str, Any], names: list[str]
) -> tuple[dict[str, float], dict[str, str]]:
    """Return each channel's gain and type from the first of hdr, grad and elec that states it."""
    types, units = dict[str, str](), []
    for field in ("hdr", "grad", "elec"):
        if not isinstance(struct.get(field), dict):
            continue
        columns = (convert_to_strings(struct[field].get(key, ())) for key in SENSOR_FIELDS)
        for name, chantype, unit in zip_longest(*columns, fillvalue=""):
            if name not in names:
                continue
            if field == "grad" and not chantype:
                chantype = "refmag" if CTF_REFERENCE_PATTERN.fullmatch(name) else "meg"
            if field == "elec":  # FieldTrip writes eeg and V here, whatever the data are
                chantype = "" if channel_types.is_non_eeg_name(name) else chantype or "eeg"
            else:
                units.append((name, unit))
            if channel_type := channel_types.parse_channel_type(chantype):
                types.setdefault(name, channel_type)
    gains, default_types = parse_channel_units(units)
    if set(types.values()) & {*channel_types.ELECTRODE_TYPES, *channel_types.MEG_TYPES}:
        unknown = {name: "unknown" for name in names if not channel_types.is_eeg_name(name)}
        default_types = unknown | default_types
    return gains, default_types | types


def _read_positions(sensors: Any) -> dict[str, Array]:
    """Return the positions in an elec or grad struct, if it states a known coordinate system."""
    if not isinstance(sensors, dict):
        return {}
    nose_axis = NOSE_AXES_BY_COORDSYS.get(str(sensors.get("coordsys")).lower(), "")
    names = list(convert_to_strings(sensors.get("label", ())))
    coordinates = np.asarray(sensors.get("chanpos", ()), float)
    return convert_positions(names, coordinates, nose_axis, str(sensors.get("unit")))
