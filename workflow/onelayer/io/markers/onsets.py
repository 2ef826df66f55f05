"""Convert the onsets of an event table to samples, resolving their column, unit and origin."""

import re

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import normalize_column_name, parse_floats
from onelayer.io.delimited import MISSING_VALUES, ParsedTable
from onelayer.io.devices import EventLogFormat
from onelayer.io.readers.time_column import (
    SECONDS_PER_UNIT,
    TIME_UNIT_PATTERN,
    has_time_of_day,
    parse_time_of_day,
    parse_time_unit,
)
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

ONSET_COLUMN_PATTERN = re.compile(rf"(?:#_)?onsets?({TIME_UNIT_PATTERN})?")
COLUMN_WITH_UNIT_PATTERN = re.compile(rf".+?(?=[_(\[])({TIME_UNIT_PATTERN})")
ORIG_TIME_PATTERN = re.compile(r"^# orig_time : (.+)$", re.M)
SECONDS_PER_DAY = 86400
SECONDS_PER_YEAR = 365 * SECONDS_PER_DAY
MIN_SPANNED_FRACTION = 0.2  # of the recording, for an error message to suggest an onset unit
MIN_SAMPLES_PER_EVENT = 3


def find_onset_column(
    table: ParsedTable, log_format: EventLogFormat | None, config: PreprocessingConfig
) -> str | None:
    """Return the column of onsets, or None if the rows must be matched by order."""
    if config.onset_unit == "order":
        return None
    if config.onset_column:
        return table.require_column(config.onset_column)
    if log_format:
        return table.require_column(log_format.onset_column)
    names = [n for n in table.columns if ONSET_COLUMN_PATTERN.fullmatch(normalize_column_name(n))]
    column = table.find_column(*names, "sample")
    if not column or config.onset_unit:
        return column
    is_empty = all(cell.lower() in MISSING_VALUES for cell in table.columns[column])
    return (table.find_column("sample") or column) if is_empty else column


def find_onset_candidates(table: ParsedTable) -> list[str]:
    """Return the non-decreasing numeric columns, those with names of times first."""
    candidates = []
    for name, cells in table.columns.items():
        values = parse_floats(cells)
        steps = np.diff(values[~np.isnan(values)])
        if len(steps) >= len(values) / 2 and (steps >= 0).all() and steps.any():
            candidates.append(name)
    return sorted(candidates, key=lambda name: not re.search("(?i)onset|start|time|latency", name))


def compute_onset_samples(
    table: ParsedTable,
    column: str,
    log_format: EventLogFormat | None,
    recording: Recording,
    config: PreprocessingConfig,
) -> Array:
    """Return the sample of each row as a float, which is NaN if the onset is missing."""
    recording.log.used_keys |= {"onset_column", "onset_unit"}
    if has_time_of_day(table.columns[column]):
        return _convert_dates_to_samples(table, column, recording)
    onsets, column_key = table.parse_numbers(column), normalize_column_name(column)
    unit = config.onset_unit or parse_time_unit(column, COLUMN_WITH_UNIT_PATTERN)
    if not unit and log_format and column_key == log_format.onset_column:
        unit, origin = log_format.onset_unit, ""
        if log_format.has_independent_clock:
            origin = ", and to count from the start of the recording"
        recording.add_notes(
            f"The event file is taken to be {log_format.name}'s, with onsets in {unit}{origin}. "
            "The key onset_unit overrides that."
        )
    unit = unit or ("samples" if column_key == "sample" else "s")
    if unit == "samples" and (onsets % 1 > 0).any():
        raise InputError(f"The column '{column}' of {table.path} must hold whole numbers.")
    if column_key == "sample" and table.find_column("onset") and not config.onset_column:
        recording.add_notes("Every onset is n/a, so the column sample is used, counting from 0.")
    if table.head.preamble.startswith("# MNE-Annotations"):
        match = ORIG_TIME_PATTERN.search(table.head.preamble)
        orig_time = pd.Timestamp(match[1], tz="UTC").timestamp() if match else None
        onsets = onsets - compute_first_sample_time(recording, orig_time, onsets)
    are_timestamps = log_format and log_format.uses_recording_timestamps
    if are_timestamps and recording.timestamps and unit in SECONDS_PER_UNIT:
        samples = recording.timestamps.convert_times_to_samples(onsets * SECONDS_PER_UNIT[unit])
    else:
        samples = _convert_onsets_to_samples(onsets, unit, table, recording)
    _check_onset_range(samples, onsets, column, unit, table, recording, bool(config.onset_unit))
    return samples


def compute_first_sample_time(
    recording: Recording, orig_time: float | None, onsets: Array
) -> float:
    """Return the first sample's time in seconds, in the time base of MNE's saved annotations."""
    first_time = recording.first_sample / recording.sfreq
    if orig_time is not None and recording.start_timestamp is not None:
        return first_time + recording.start_timestamp - orig_time
    if first_time and orig_time is None:
        # A Raw's annotations count from the acquisition's start, and new ones from the file's.
        if (np.nan_to_num(onsets, nan=np.inf) < first_time).any():
            return 0.0
        recording.add_notes(
            f"The annotations have no date, and are taken to count from {first_time:g} s before "
            "the file's first sample, as its own do."
        )
    return first_time


def _convert_onsets_to_samples(
    onsets: Array, unit: str, table: ParsedTable, recording: Recording
) -> Array:
    timestamps = recording.timestamps
    if unit in SECONDS_PER_UNIT:
        seconds = onsets * SECONDS_PER_UNIT[unit]
        if timestamps:
            return timestamps.convert_onsets_to_samples(seconds, table.path)
        return np.round(seconds * recording.sfreq)
    first_index = 1 if unit == "samples_from_1" else 0
    samples = np.floor(onsets - first_index + 0.5)
    if timestamps:  # interpolated samples shift the rows that follow them
        shifts = timestamps.row_sample_indices - np.arange(len(timestamps.row_sample_indices))
        samples += shifts[np.nan_to_num(samples).clip(0, len(shifts) - 1).astype(int)]
    return samples


def _convert_dates_to_samples(table: ParsedTable, column: str, recording: Recording) -> Array:
    cells, timestamps = table.columns[column], recording.timestamps
    is_undated = timestamps and timestamps.segment_start_times[0] < 2 * SECONDS_PER_DAY
    if timestamps and is_undated and not cells[0].startswith("1970"):
        return timestamps.convert_times_to_samples(np.asarray(parse_time_of_day(cells)))
    dates = pd.to_datetime(pd.Series(cells), format="ISO8601", utc=True, errors="coerce")
    is_invalid = dates.isna().to_numpy() & (cells != "")
    if is_invalid.any():
        raise InputError(
            f"{table.path}, line {table.line_numbers[is_invalid][0]}: '{cells[is_invalid][0]}' is "
            "no onset. Give seconds, or a date such as 2020-01-31 10:00:00.250."
        )
    seconds = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    if np.nanmax(seconds) < SECONDS_PER_YEAR:  # MNE dates an undated recording's events from 1970
        seconds = seconds - compute_first_sample_time(recording, None, seconds)
    elif timestamps:
        return timestamps.convert_times_to_samples(seconds)
    elif recording.start_timestamp is not None:
        seconds = seconds - compute_first_sample_time(recording, 0.0, seconds)
    else:
        raise InputError(f"{table.path} gives onsets as dates, and {recording.path} has no date.")
    return np.round(seconds * recording.sfreq)


def _check_onset_range(
    samples: Array,
    onsets: Array,
    column: str,
    unit: str,
    table: ParsedTable,
    recording: Recording,
    is_unit_configured: bool,
) -> None:
    """Raise InputError if the onsets miss the recording or cluster, as with a wrong unit."""
    onsets = onsets[np.isfinite(onsets)]
    if len(onsets) < 2:
        return
    duration = recording.n_samples / recording.sfreq
    inside_fraction = np.sum((samples >= 0) & (samples < recording.n_samples)) / len(onsets)
    unique_samples = np.unique(samples[~np.isnan(samples)])
    is_clustered = (
        len(unique_samples) < len(set(onsets)) / 2
        or np.ptp(unique_samples) < len(onsets) * MIN_SAMPLES_PER_EVENT
    )
    scales = {name: SECONDS_PER_UNIT[name] for name in ("s", "ms", "0.1ms", "us")}
    scales["samples"] = 1 / recording.sfreq
    suggestions = [
        f"onset_unit: {name}"
        for name, scale in scales.items()
        if MIN_SPANNED_FRACTION < onsets.max() * scale / duration <= 1
    ]
    is_plausible = not is_clustered and (inside_fraction > 0.5 or not suggestions)
    if inside_fraction and (is_unit_configured or is_plausible):
        return
    hint = f"They would fit it with {' or '.join(suggestions)}. " if suggestions else ""
    raise InputError(
        f"The onsets in the column '{column}' of {table.path} reach {onsets.max():.10g} {unit}, "
        f"and the recording lasts {duration:g} s. {hint}"
        "If they are on another clock, onset_unit: order matches them to its markers."
    )
