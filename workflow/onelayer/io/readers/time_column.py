"""Find the time column of a text recording, and infer its unit."""

import re

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import normalize_column_name
from onelayer.io.delimited import ParsedTable
from onelayer.io.table_head import TableHead
from onelayer.io.timestamps import (
    MAX_LOST_FRACTION,
    MIN_SFREQ_HZ,
    SampleTimestamps,
    count_skipped_rows,
)
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "0.1ms": 1e-4, "us": 1e-6, "ns": 1e-9}
TIME_UNITS = ("s", "ms", "us", "ns")  # largest first; also the groups of the next pattern
_UNIT_GROUPS_PATTERN = r"(?P<s>s|secs?|seconds)|(?P<ms>ms|msec|millis\w*)|(?P<us>[uμ]s)|(?P<ns>ns)"
TIME_UNIT_PATTERN = rf"_?[(\[]?(?:{_UNIT_GROUPS_PATTERN})[)\]]?"
TIME_COLUMN_PATTERN = re.compile(
    rf"(.*time(_?stamps?)?s?|t|sec(ond)?s)({TIME_UNIT_PATTERN}|_?\(formatted\)|:[\d.]+hz)?"
)
COUNTER_COLUMN_PATTERN = re.compile(
    r"sample_index|(eeg\.)?counter|cnt|pack(et|age)_(counter|num(ber)?)"
)
SFREQ_PATTERN = re.compile(
    r"(?im)(?:sampl\w+[ _](?:rate|freq\w*)[^\d\n]{0,10}|^Time:)(\d+(?:\.\d+)?)"
)
MAX_PROBED_TIMES = 10  # cells, to detect times of day
TIME_OF_DAY_PERIOD_SECONDS = 12 * 3600  # which also suits times with AM and PM
LAGS_PER_COLUMN = 20  # a lag of this fraction of the rows spans bursts of timestamps
MAX_RELATIVE_STEP = 1.01  # to the sampling interval at MIN_SFREQ_HZ


def find_time_columns(table: ParsedTable, config: PreprocessingConfig) -> list[str]:
    """Return the time columns: ``config.time_column`` first, then numeric ones, then text."""
    names = _match_columns(table, TIME_COLUMN_PATTERN)
    names.sort(key=lambda name: table.columns[name].dtype == object)
    configured = [table.require_column(config.time_column)] if config.time_column else []
    return list(dict.fromkeys(configured + names))


def parse_header_sfreq(head: TableHead) -> float | None:
    """Return the sampling rate that the preamble or the time column's name states."""
    match = SFREQ_PATTERN.search(head.preamble) or SFREQ_PATTERN.search("\n".join(head.fields))
    return (float(match[1]) or None) if match else None


def parse_time_unit(name: str, pattern: re.Pattern[str] = TIME_COLUMN_PATTERN) -> str | None:
    """Return the unit that a column's name states."""
    match = pattern.fullmatch(normalize_column_name(name))
    return match and next((unit for unit in TIME_UNITS if match[unit]), None)


def has_time_of_day(cells: Array) -> bool:
    return cells.dtype == object and any(":" in cell for cell in cells[:MAX_PROBED_TIMES])


def parse_time_of_day(cells: Array) -> Array | None:
    """Return seconds since the first midnight, or None for other cells. Dates are ignored."""
    if not has_time_of_day(cells):
        return None
    parts = pd.Series(cells).str.extract(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)")
    parts[2] = parts[2].str.replace(",", ".")
    seconds = parts.to_numpy(float, na_value=np.nan) @ [3600, 60, 1]
    is_valid = np.isfinite(seconds)
    seconds[is_valid] = np.unwrap(seconds[is_valid], period=TIME_OF_DAY_PERIOD_SECONDS)
    return np.asarray(seconds)


def fit_sample_timestamps(
    table: ParsedTable, names: list[str], sfreq: float | None, config: PreprocessingConfig
) -> tuple[SampleTimestamps | None, list[str]]:
    """Return the timestamps of the first column in ``names`` that gives a rate, and notes."""
    counters = _match_columns(table, COUNTER_COLUMN_PATTERN)
    skipped = count_skipped_rows(table.parse_numbers(counters[0])) if counters else None
    for name in names[:1] if config.time_column else names:
        seconds, notes = parse_time_of_day(table.columns[name]), []
        if seconds is None:
            values, stated_unit = (
                table.parse_numbers(name),
                config.time_unit or parse_time_unit(name),
            )
            if not (unit := stated_unit or _infer_time_unit(table, name, values, sfreq)):
                continue
            if unit != "s" and not stated_unit:
                notes = [f"The column {name} is taken to be in {unit}. See the key time_unit."]
            seconds = values * SECONDS_PER_UNIT[unit]
        if timestamps := SampleTimestamps.from_seconds(seconds, sfreq, skipped):
            return timestamps, notes
    notes = [f"The column {name} gives no sampling rate, and is ignored." for name in names]
    if sfreq and skipped is not None:
        seconds = np.append(0, np.cumsum(skipped + 1)) / sfreq
        return SampleTimestamps.from_seconds(seconds, sfreq, skipped), notes
    return None, notes


def _match_columns(table: ParsedTable, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in table.columns if pattern.fullmatch(normalize_column_name(name))]


def _infer_time_unit(
    table: ParsedTable, name: str, values: Array, sfreq: float | None
) -> str | None:
    """Return the largest unit that gives a plausible rate, or None if the column counts rows."""
    values = values[np.isfinite(values)]
    if len(values) < 3:
        return None
    lag = max(len(values) // LAGS_PER_COLUMN, 1)
    step = max(np.median(values[lag:] - values[:-lag]) / lag, np.median(np.diff(values)))
    units = (
        u for u in TIME_UNITS if step * SECONDS_PER_UNIT[u] * MIN_SFREQ_HZ <= MAX_RELATIVE_STEP
    )
    unit = next(units, "s")
    if unit == "s":
        return unit
    if sfreq:
        return unit if abs(step * SECONDS_PER_UNIT[unit] * sfreq - 1) < MAX_LOST_FRACTION else None
    if step == 1:
        raise InputError(
            f"The column {name} of {table.path} rises by 1 a row, as both a count and milliseconds "
            "at 1000 Hz would. State the rate with sfreq."
        )
    return unit
