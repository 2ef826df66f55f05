"""Build an epoched or continuous recording from the named arrays of a .mat or .npz file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, convert_to_strings
from onelayer.io.readers import epoch_arrays
from onelayer.io.readers.array_axes import EPOCHS_FIRST_AXES, select_axes
from onelayer.io.readers.timestamped import build_continuous_recording
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError, format_list, format_suggestion
from onelayer.utils.typing import Array

DEFAULT_ARRAY_NAMES = {
    "X": ("x", "data", "epochs", "trials", "eeg", "y"),  # g.tec stores the signal in y
    "y": ("y", "labels", "label", "classes"),
    "sfreq": ("sfreq", "fs", "srate", "fsample"),
    "channels": ("channels", "ch_names", "channames", "clab", "chanlocs.labels"),
    "times": ("times", "time", "t"),
    "trigger": ("trig", "trigger"),
    "positions": ("trial",),  # BNCI Horizon's name
} | {role: (role,) for role in ("groups", "tmin", "onsets")}
AXIS_ROLES = ("y", "trigger", "channels", "times", "positions")  # whose lengths identify axes
TIME_STEP_TOLERANCE = 0.02  # relative; linspace(0, 1, n) is one sample too long


def read_variables(
    path: Path, runs: Sequence[Mapping[str, Any]], config: PreprocessingConfig
) -> Recording:
    """Build a recording from the arrays of each run. Only a continuous file has several runs."""
    names = _find_array_names(path, runs[0], config)
    values = {role: runs[0][name] for role, name in names.items()}
    X, sfreq = values.pop("X"), epoch_arrays.get_sfreq(path, values, config)
    tmin, time_count = _get_start_time(values.get("times"), sfreq), np.size(values.get("times", ()))
    epoch_count = np.size(values["y"]) if "y" in values else next(iter(X.shape), 0)
    # A vector with a time per epoch is a column, whatever its step.
    min_matching_axes = 2 if time_count == epoch_count else 1
    if tmin is None or X.shape.count(time_count) < min_matching_axes:
        tmin = None
        values.pop("times", None)
    counts = {role: np.size(values[role]) for role in AXIS_ROLES if role in values}
    configured_axes = (config.variables or {}).get("axes")
    axes = select_axes(path, X.shape, counts, sfreq, configured_axes)
    if "trials" not in axes:
        recording = _read_continuous(path, runs, names, axes, sfreq)
    elif len(runs) > 1:
        raise InputError(f"{path} holds {len(runs)} sets of epochs. Save each in its own file.")
    else:
        if axes != EPOCHS_FIRST_AXES:
            X = np.asarray(X).transpose([axes.index(a) for a in EPOCHS_FIRST_AXES if a in axes])
            X = X if X.ndim == 3 else X[:, None]
        recording = _read_epochs(path, X, runs[0], names, {"tmin": tmin} | values, config)
    recording.log.used_keys.add("variables")
    is_standard = names["X"] == "X" and axes == EPOCHS_FIRST_AXES and X.shape[1] <= X.shape[2]
    if not configured_axes and not is_standard:
        recording.add_notes(f"{names['X']} is read as ({', '.join(axes)}). See the key variables.")
    return recording


def _find_array_names(
    path: Path, arrays: Mapping[str, Any], config: PreprocessingConfig
) -> dict[str, str]:
    """Return the array name of each role: the one in ``config.variables``, or else a default."""
    configured = {role: name for role, name in (config.variables or {}).items() if role != "axes"}
    names: dict[str, str] = {role: str(name) for role, name in configured.items() if name}
    casefolded = {name.casefold(): name for name in arrays}
    for role in (role for role in DEFAULT_ARRAY_NAMES if role not in configured):
        matches = [casefolded[name] for name in DEFAULT_ARRAY_NAMES[role] if name in casefolded]
        matches = [name for name in matches if name not in names.values()]
        if role == "X" and "x" not in casefolded:
            matches = [name for name in matches if sum(n > 1 for n in arrays[name].shape) > 1]
            matches = matches if len(matches) == 1 else []
        if role == "y" and path.suffix.lower() == ".npz" and "X" in arrays:
            matches = [name for name in matches if name == "y"]  # any other array is a column
        if matches:
            names[role] = matches[0]
    if arrays.keys() < set(names.values()) and names.get("y") not in arrays:
        names.pop("y", None)  # a file to predict has no labels, and no other array instead
    missing = [name for name in [names.get("X", "X"), *names.values()] if name not in arrays]
    if missing or "X" not in names:
        raise InputError(
            f"{path} has no array '{format_list(missing or 'X', 1)}'. It holds: "
            f"{format_list(arrays)}. Name the arrays with the key variables, as in "
            "{X: signal, y: codes, sfreq: rate}."
        )
    for name in arrays.keys() - names.values():  # ignoring a misspelled groups would leak groups
        if hint := format_suggestion(name, {"groups", "channels"} - names.keys()):
            raise InputError(f"{path} has an array '{name}'.{hint}")
    return names


def _get_start_time(times: Any, sfreq: float) -> float | None:
    """Return ``times[0]`` in seconds, if ``times`` steps by 1 / ``sfreq`` in s or in ms."""
    if isinstance(times, np.ndarray) and times.size > 1 and times.dtype.kind in "fiu":
        sample_steps = float(times.flat[-1] - times.flat[0]) / (times.size - 1) * sfreq
        for unit in (1, 1e-3):
            if abs(sample_steps * unit - 1) < TIME_STEP_TOLERANCE:
                return float(times.flat[0] * unit)
    return None


def _read_epochs(
    path: Path,
    X: Any,
    arrays: Mapping[str, Any],
    names: Mapping[str, str],
    values: dict[str, Any],
    config: PreprocessingConfig,
) -> Recording:
    """Wrap ``X`` (epochs, channels, samples). Other arrays with a value per epoch are columns."""
    if config.target and config.target == names.get("y"):
        del values["y"]
    used = {names.get(role) for role in ["X", *values] if role not in ("trigger", "positions")}
    user_columns = {
        name: array
        for name, array in arrays.items()
        if name not in used
        if isinstance(array, np.ndarray) and array.shape in (X.shape[:1], (X.shape[0], 1))
    }
    ignored = [name for name in arrays if name not in used and name not in user_columns]
    if names.get("times") in ignored and values["tmin"] is None:
        raise InputError(
            f"{names['times']} in {path} is not each sample's time in s or ms at sfreq. "
            "Correct it, or ignore it with the key variables: {times: null}."
        )
    recording = epoch_arrays.build_epoched_recording(path, X, values, user_columns, config)
    if ignored:
        recording.add_notes(
            f"Arrays without a plain value per trial are ignored: {format_list(ignored)}."
        )
    return recording


def _read_continuous(
    path: Path,
    runs: Sequence[Mapping[str, Any]],
    names: Mapping[str, str],
    axes: tuple[str, ...],
    sfreq: float,
) -> Recording:
    """Concatenate the runs with gaps between them. Vectors describe the events or the samples."""
    for name in filter(None, map(names.get, ("sfreq", "channels"))):
        if not all(np.array_equal(run[name], runs[0][name]) for run in runs):
            raise InputError(f"The runs in {path} differ in {name}. Save each in its own file.")
    signals = [np.moveaxis(np.asarray(run[names["X"]]), axes.index("samples"), -1) for run in runs]
    X = np.atleast_2d(np.hstack(signals) if len(runs) > 1 else signals[0])
    epoch_arrays.check_epochs_shape(path, (1, *X.shape), X.dtype)
    channels = epoch_arrays.get_channel_names(runs[0].get(names.get("channels", "")), len(X))
    offsets = np.cumsum([0, *(signal.shape[-1] for signal in signals)])
    roles = {name: role for role, name in names.items()}
    vectors: dict[str, Array] = {
        name: np.concatenate([np.ravel(run[name]) for run in runs])
        for name, array in runs[0].items()
        if isinstance(array, np.ndarray) and array.squeeze().ndim < 2
        if roles.get(name) in (None, "y", "trigger", "positions")
    }
    # `find_trigger_markers` selects columns with these names, whatever the file calls them.
    aliases = {names.get("y"): "labels", names.get("trigger"): "trigger"}
    columns = {aliases.get(name, name): v for name, v in vectors.items() if len(v) == X.shape[1]}
    used, markers = {*map(names.get, ("X", *AXIS_ROLES, "sfreq")), *columns}, {}
    if "positions" in names and "labels" not in columns:
        run_indices = np.repeat(range(len(runs)), [run[names["positions"]].size for run in runs])
        first_index = 1 if path.suffix.lower() == ".mat" else 0
        samples = np.round(vectors.pop(names["positions"])) - first_index + offsets[run_indices]
        texts = {n: convert_to_strings(v) for n, v in vectors.items() if len(v) == len(samples)}
        table = {"sample": samples, "part": run_indices}
        table["marker"] = texts.get(names.get("y", ""), "")
        table["flagged"] = texts.get("artifacts") == "1"  # BNCI Horizon's name
        table |= {USER_COLUMN_PREFIX + name: texts[name] for name in texts if name not in roles}
        markers["annotations"] = pd.DataFrame(table)
        used |= texts.keys() - roles.keys()
    recording = build_continuous_recording(path, channels, list(X), None, sfreq)
    if ignored := [name for name in runs[0] if name not in used]:
        recording.add_notes(
            f"These arrays are ignored: {format_list(ignored)}. See the key variables."
        )
    gap_samples = offsets[1:-1].tolist()
    return replace(recording, markers=markers, non_signal_columns=columns, gap_samples=gap_samples)
