"""Build a recording and its trial table from an array of epochs, in memory or in a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import (
    USER_COLUMN_PREFIX,
    convert_to_strings,
    normalize_column_name,
    parse_floats,
)
from onelayer.io.recording import ReadLog, Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MAX_CHANNELS = 100_000  # source spaces have about 20,000
MAX_TRIALS = 10_000_000
LABEL_DIGITS = 12  # so that 0.1 + 0.2 and 0.3 are one class
MIN_ONSET_STEP_SAMPLES = 0.99  # one sample, less a margin for rounding


def build_epoched_recording(
    path: Path,
    X: Any,
    variables: Mapping[str, Any],
    user_columns: Mapping[str, Any],
    config: PreprocessingConfig,
) -> Recording:
    """Wrap ``X`` (trials, channels, samples), which needs only a shape, a dtype and slicing.

    ``variables`` may hold sfreq, y, groups, onsets, channels and tmin.
    """
    check_epochs_shape(path, X.shape, X.dtype)
    n_trials, n_channels, n_samples = X.shape
    variables = {name: value for name, value in variables.items() if value is not None}
    sfreq, tmin = get_sfreq(path, variables, config), _parse_scalar(variables.get("tmin", 0))
    if not np.isfinite(tmin):
        raise InputError(f"tmin of {path} must be a number, in seconds.")
    per_trial = {name: variables[name] for name in ("y", "groups", "onsets") if name in variables}
    vectors = [(*item, n_trials) for item in [*user_columns.items(), *per_trial.items()]]
    if "channels" in variables:
        vectors.append(("channels", variables["channels"], n_channels))
    for name, values, expected in vectors:
        if np.size(values) != expected:
            raise InputError(
                f"{path}: X is {X.shape}, so {name} needs {expected} entries, not "
                f"{np.size(values)}. For a file, the key variables names the arrays and axes."
            )
    if "onsets" in variables:
        per_trial["onsets"] = parse_floats(convert_to_strings(variables["onsets"]))
        if np.isnan(per_trial["onsets"]).any():
            raise InputError(f"onsets in {path} must be seconds, one for every trial.")

    def read_unscaled(picks: Sequence[int], start: int, stop: int) -> Array:
        epochs: Array = X[start:stop]
        return epochs.take(picks, axis=1).astype(float, copy=False)

    names, log = get_channel_names(variables.get("channels"), n_channels), ReadLog()
    markers = {"trials": build_trial_table(n_trials, user_columns, sfreq, log, **per_trial)}
    return Recording(
        path, sfreq, names, n_samples, read_unscaled, [path], markers=markers, tmin=tmin, log=log
    )


def get_sfreq(path: Path, variables: Mapping[str, Any], config: PreprocessingConfig) -> float:
    sfreq = _parse_scalar(variables.get("sfreq", config.sfreq))
    if not 0 < sfreq < np.inf:
        raise InputError(
            f"sfreq of {path} must be a positive number, in Hz. State it with the key sfreq, or "
            "name its array with the key variables."
        )
    return sfreq


def get_channel_names(names: Any, n_channels: int) -> list[str]:
    if names is None:
        return [f"ch{index + 1}" for index in range(n_channels)]
    return list(convert_to_strings(names))


def check_epochs_shape(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 3 or not all(shape) or dtype.kind not in "fiu":
        raise InputError(
            f"X in {path} must be real numbers (trials, channels, samples), not {dtype} {shape}."
        )
    if shape[0] > MAX_TRIALS or shape[1] > MAX_CHANNELS:
        raise InputError(
            f"X in {path} claims {shape[0]:,} trials of {shape[1]:,} channels. The limits are "
            f"{MAX_TRIALS:,} and {MAX_CHANNELS:,}. Save it as (trials, channels, samples)."
        )


def build_trial_table(
    n_trials: int,
    user_columns: Mapping[str, Any],
    sfreq: float,
    log: ReadLog,
    y: Any = None,
    groups: Any = None,
    onsets: Array | None = None,
) -> pd.DataFrame:
    """Return the marker table of epochs, with the runs and onsets that ``user_columns`` state."""
    table: dict[str, Any] = {"sample": np.arange(n_trials), "marker": np.full(n_trials, "", object)}
    if y is not None:
        y = np.asarray(y)
        table["marker"] = convert_to_strings(y.round(LABEL_DIGITS) if y.dtype == float else y)
    if groups is not None:
        table["group"] = convert_to_strings(groups)
    texts = {name: convert_to_strings(cells) for name, cells in user_columns.items()}
    names = {normalize_column_name(name): name for name in texts}
    # Run 1 of one session differs from run 1 of another.
    levels = [texts[names[key]] for key in ("subject", "session", "run") if key in names]
    run_indices: dict[tuple[str, ...], int] = {}
    parts = [run_indices.setdefault(run, len(run_indices)) for run in zip(*levels, strict=True)]
    table["part"] = np.array(parts or [0] * n_trials)
    if name := names.get("onset"):
        seconds = parse_floats(texts[name])
        if _are_valid_onsets(seconds, table["part"], sfreq):
            onsets = seconds
            del texts[name]
        else:
            log.add_notes(f"The column '{name}' holds no distinct times in seconds of each epoch.")
    if onsets is not None:
        table["onset"] = onsets
    table |= {USER_COLUMN_PREFIX + name: cells for name, cells in texts.items()}
    return pd.DataFrame(table, copy=False)


def _are_valid_onsets(seconds: Array, run_indices: Array, sfreq: float) -> bool:
    """Return whether the onsets in each run are distinct, unlike latencies within a trial."""
    order = np.lexsort((seconds, run_indices))
    steps = np.diff(seconds[order])[np.diff(run_indices[order]) == 0]
    are_distinct = not len(steps) or bool(np.median(steps) * sfreq > MIN_ONSET_STEP_SAMPLES)
    return are_distinct and not np.isnan(seconds).any()


def _parse_scalar(value: Any) -> float:
    try:
        return float(np.asarray(value).item())
    except TypeError, ValueError:
        return np.nan
