"""Read a continuous recording from delimited text, with a row per sample."""

import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import normalize_column_name
from onelayer.io import delimited
from onelayer.io.channels import is_trigger_name
from onelayer.io.delimited import ParsedTable, is_non_empty
from onelayer.io.devices import DeviceProfile, detect_device, matches_pattern
from onelayer.io.inference.units import parse_channel_units
from onelayer.io.markers.triggers import TRIAL_NUMBER_PATTERN
from onelayer.io.readers import time_column
from onelayer.io.readers.timestamped import build_continuous_recording
from onelayer.io.recording import Recording
from onelayer.io.table_head import MAX_HEADER_LINES, NUMBER_PATTERN, TableHead, parse_table_head
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

KNOWN_HEADER_COLUMNS = {"time", "timestamp", "timestamps", "marker", "sample_index"}
TEXT_KEYS = {"encoding", "sfreq", "time_column", "column_names", "separator", "decimal"}
MAX_CHANNEL_COLUMNS = 600  # a longer row of numbers holds samples
MAX_PROBED_CELLS = 200  # to decide whether a column is numeric
TRUNCATION_CHECK_ROWS = 100  # at the end of the file, to see which columns are always filled
UNIT_SUFFIX_PATTERN = re.compile(r"[(\[]([^()\[\]]+)[)\]]$")  # as in C3 (µV)
NUMERIC_VALUE_PATTERN = re.compile(r"[-−+(]?(\d{1,3}[\s'’])*[\d.,]+\D*\d*")  # allows units, groups
SUMMARY_ROW_PATTERN = re.compile(r"(?i)(grand |sub)?(totals?|sums?|mean|average):?")


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    table, head, device = _read_table(path, config)
    table, summary_notes = _drop_summary_rows(table)
    time_names = time_column.find_time_columns(table, config)
    excluded = time_names + _find_label_columns(table, device, config)
    names = [n for n, cells in table.columns.items() if n not in excluded and _is_numeric(cells)]
    if not names:
        raise InputError(f"{path} has no column of numbers that could be a channel.")
    columns = {n: cells for n, cells in table.columns.items() if n not in names + time_names}
    table, columns = _merge_marker_rows(table, names, columns)

    sfreq = (
        config.sfreq or time_column.parse_header_sfreq(head) or (device.sfreq if device else None)
    )
    timestamps, time_notes = time_column.fit_sample_timestamps(table, time_names, sfreq, config)
    signals = [table.parse_numbers(name) for name in names]
    recording = build_continuous_recording(path, names, signals, timestamps, sfreq)
    if timestamps and recording.n_samples > len(table.line_numbers):
        samples = np.arange(recording.n_samples)
        previous_rows = np.searchsorted(timestamps.row_sample_indices, samples, "right") - 1
        columns = {name: cells[previous_rows] for name, cells in columns.items()}
    recording.log.used_keys.update(TEXT_KEYS, ["time_unit"] if time_names else [])
    recording.add_notes(*summary_notes, *time_notes, *head.notes)
    if device and not head.is_header and not config.column_names:
        recording.add_notes(
            f"The file has no header, and its columns are taken to be those of {device.name}. "
            "The key column_names overrides that."
        )
    units = [(name, match[1]) for name in names if (match := UNIT_SUFFIX_PATTERN.search(name))]
    gains, types = parse_channel_units(units)
    return replace(
        recording,
        gains=gains,
        channel_types=types,
        non_signal_columns=columns,
        duplicate_channels=[name for name in names if _is_duplicate_column(name, table)],
        device=device,
    )


def _read_table(
    path: Path, config: PreprocessingConfig
) -> tuple[ParsedTable, TableHead, DeviceProfile | None]:
    encoding = config.get_encoding("recordings")
    dialect = config.get_separator("recordings"), config.get_decimal_mark("recordings")
    with (
        delimited.translate_table_errors(path, encoding, "recordings"),
        path.open(encoding=delimited.resolve_encoding(encoding)) as file,
    ):
        lines = list(islice(file, MAX_HEADER_LINES))
        head = parse_table_head(path, lines, KNOWN_HEADER_COLUMNS, *dialect)
        device = detect_device(head.preamble + "\t".join(head.fields))
        if _is_transposed(head):
            return _read_transposed_table(path, head, file.encoding), head, device
        names = _resolve_column_names(path, head, device, config)
        table = delimited.read_table_rows(path, file, head, names, None)
        _check_last_row(path, np.array([is_non_empty(cells) for cells in table.columns.values()]))
    return table, head, device


def _is_duplicate_column(name: str, table: ParsedTable) -> bool:
    spellings = map(normalize_column_name, (name, name.rpartition(".")[0]))
    return any(spelling in table.duplicate_columns for spelling in spellings)


def _drop_summary_rows(table: ParsedTable) -> tuple[ParsedTable, list[str]]:
    """Return the table without final rows that start with a word such as Total, and a note."""
    cells, stop = next(iter(table.columns.values())), len(table.line_numbers)
    while stop and SUMMARY_ROW_PATTERN.fullmatch(str(cells[stop - 1])):
        stop -= 1
    if stop in (0, len(cells)) or not NUMBER_PATTERN.fullmatch(str(cells[stop - 1])):
        return table, []
    line_number = table.line_numbers[stop]
    note = f"The rows from line {line_number} ({cells[stop]}) are not samples, and are left out."
    return table.select_rows(np.arange(len(cells)) < stop), [note]


def _is_transposed(head: TableHead) -> bool:
    """Return whether each row holds a channel's name and samples, as EEGLAB exports by default."""
    name, *values = head.fields
    is_long = len(values) > MAX_CHANNEL_COLUMNS
    return (
        is_long
        and all(map(NUMBER_PATTERN.fullmatch, values))
        and not NUMBER_PATTERN.fullmatch(name)
    )


def _read_transposed_table(path: Path, head: TableHead, encoding: str) -> ParsedTable:
    separator = None if head.separator == " " else head.separator
    rows = [line.rstrip().split(separator) for line in path.read_text(encoding).splitlines()]
    rows = [row for row in rows if len(row) > 1]
    if len({len(row) for row in rows}) > 1:
        raise InputError(f"{path} has a row for each channel, and they differ in length.")
    names, columns = [row[0].strip() for row in rows], [np.array(row[1:], object) for row in rows]
    return delimited.build_table(path, names, columns, np.ones(len(columns[0]), int), head)


def _resolve_column_names(
    path: Path, head: TableHead, device: DeviceProfile | None, config: PreprocessingConfig
) -> list[str]:
    width = len(head.fields)
    filled_width = width if head.fields[-1] else width - 1  # without a trailing separator
    if config.column_names:
        if len(config.column_names) not in (width, filled_width):
            raise InputError(
                f"column_names has {len(config.column_names)} names, and {path} {width} columns."
            )
        return list(config.column_names)
    if head.is_header:
        return head.fields
    if names := device and device.find_column_names(filled_width):
        return names
    raise InputError(
        f"{path} has no header row. Name its {width} columns in order, as in "
        "column_names: [time, C3, C4, marker]."
    )


def _check_last_row(path: Path, is_filled: Array) -> None:
    """Raise InputError if the file ends within a row. ``is_filled`` is (columns, rows)."""
    if is_filled.shape[1] < 2:
        return
    with path.open("rb") as file:
        file.seek(-2, 2)
        has_line_ending = not set(b"\r\n").isdisjoint(file.read())
    is_required, last_row = is_filled[:, -TRUNCATION_CHECK_ROWS:-1].all(axis=1), is_filled[:, -1]
    if (
        not has_line_ending
        and last_row.any()
        and is_required.any()
        and not last_row[is_required][-1]
    ):
        raise InputError(f"{path} is truncated: its last row ends early. Remove that row.")


def _find_label_columns(
    table: ParsedTable, device: DeviceProfile | None, config: PreprocessingConfig
) -> list[str]:
    """Return the text or numeric columns that describe events."""
    keys = filter(None, [config.trigger, config.label_column, config.target, *config.where])
    configured = set(map(table.find_column, keys))
    return [
        name
        for name in table.columns
        if name in configured
        or is_trigger_name(name)
        or TRIAL_NUMBER_PATTERN.fullmatch(name)
        or (device and matches_pattern(device.marker_column_pattern, name))
    ]


def _is_numeric(cells: Array) -> bool:
    """Return whether most cells are numbers, so that an invalid cell raises an error later."""
    if cells.dtype != object:
        return not np.isnan(cells).all()
    subsample = cells[:: 1 + len(cells) // MAX_PROBED_CELLS]
    return bool(np.mean([bool(NUMERIC_VALUE_PATTERN.fullmatch(cell)) for cell in subsample]) > 0.5)


def _merge_marker_rows(
    table: ParsedTable, channels: list[str], columns: dict[str, Array]
) -> tuple[ParsedTable, dict[str, Array]]:
    """Move each marker that has a row without samples to the previous sample's row."""
    value_counts = np.sum([is_non_empty(table.columns[name]) for name in channels], axis=0)
    is_sample = value_counts >= len(channels) / 2
    if is_sample.all() or not is_sample.any():
        return table, columns
    masks = {name: is_non_empty(cells) for name, cells in columns.items()}
    masks = {name: mask for name, mask in masks.items() if mask.any() and not mask[is_sample].any()}
    if not masks:
        return table, columns
    is_trailing = np.arange(len(is_sample)) > np.flatnonzero(is_sample)[-1]
    is_kept = is_sample | ~(np.any(list(masks.values()), axis=0) | is_trailing)
    merged = {name: cells[is_kept] for name, cells in columns.items()}
    previous_samples = (np.cumsum(is_kept) - 1).clip(0)
    for name, mask in masks.items():
        cells = merged[name]
        for row in np.flatnonzero(mask):
            sample = previous_samples[row]
            while sample < len(cells) - 1 and is_non_empty(cells[sample : sample + 1])[0]:
                sample += 1  # so that simultaneous markers do not overwrite each other
            cells[sample] = columns[name][row]
    return table.select_rows(is_kept), merged
