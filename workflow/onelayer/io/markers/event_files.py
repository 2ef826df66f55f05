"""Read an event file: a BIDS-style table, an experiment log, or MNE's events or annotations."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, normalize_column_name, parse_floats
from onelayer.io.delimited import ParsedTable, read_table
from onelayer.io.devices import EVENT_LOG_FORMATS, EventLogFormat, matches_pattern
from onelayer.io.markers import onsets
from onelayer.io.markers.names import (
    find_blank_markers,
    flag_non_event_markers,
    get_configured_markers,
    is_response_marker,
    normalize_marker,
)
from onelayer.io.markers.triggers import find_trigger_markers
from onelayer.io.recording import Markers, Recording
from onelayer.io.table_head import NUMBER_PATTERN
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

HEADER_LABEL_COLUMNS = ("trial_type", "value", "marker", "label", "class", "condition")
LABEL_COLUMNS = (*HEADER_LABEL_COLUMNS, "event", "type", "code", "description")  # by precedence
HEADER_COLUMNS = {"onset", "sample", "latency", "ttime", "timestamp", *HEADER_LABEL_COLUMNS}
"""A row with one of these names is the header row."""

MAX_MNE_EVENT_LINE_BYTES = 200


def read_event_file(path: Path, recording: Recording, config: PreprocessingConfig) -> Markers:
    """Return a marker table for each label column of ``path``. A missing onset is NaN."""
    if _is_mne_event_file(path):
        _report_replaced_markers(recording)
        tables = {path.name: _read_mne_events(path, recording)}
        return flag_non_event_markers(tables, recording, config)
    table, log_format = _read_event_table(path, recording, config)
    labels = _read_label_columns(table, log_format, config)
    onset_column = onsets.find_onset_column(table, log_format, config)
    user_columns = {
        USER_COLUMN_PREFIX + name: cells
        for name, cells in table.columns.items()
        if name != onset_column
    }
    spans = Markers()  # the gaps and bad spans that the recording's triggers mark
    has_other_clock = log_format and log_format.has_independent_clock and not config.onset_unit
    if not onset_column or has_other_clock:
        triggers = find_trigger_markers(recording, config)
        recording, spans = replace(recording, markers=triggers.tables), replace(triggers, tables={})
        is_trial = _compute_trial_row_mask(table, labels, config)
        matched = _find_matching_markers(recording, config, is_trial.sum())
        if matched is not None:
            labels = {name: cells[is_trial] for name, cells in labels.items()}
            user_columns = {name: cells[is_trial] for name, cells in user_columns.items()}
            return spans.merge(_match_rows(path, matched, labels, user_columns, recording, config))
    if not onset_column:
        raise _make_missing_onsets_error(table, recording, config, int(is_trial.sum()))
    if not labels and not config.target:
        raise InputError(
            f"{path} has no column trial_type or value. Name the one with the classes under "
            f"label_column: {format_list(table.columns)}."
        )
    _report_replaced_markers(recording)
    samples = onsets.compute_onset_samples(table, onset_column, log_format, recording, config)
    columns = {"sample": samples} | user_columns
    if (duration := table.find_column("duration")) and not log_format:
        columns["length"] = np.round(parse_floats(table.columns[duration]) * recording.sfreq)
    if not labels:
        return replace(spans, tables={path.name: pd.DataFrame(columns | {"marker": ""})})
    tables = _build_label_tables(path, columns, labels)
    return spans.merge(flag_non_event_markers(tables, recording, config))


def label_epochs(path: Path, recording: Recording, config: PreprocessingConfig) -> Recording:
    """Return the epochs with the columns of a row-per-epoch table, and its labels if needed."""
    if _is_mne_event_file(path):
        raise InputError(f"{recording.path} holds epochs, so it cannot take the events {path}.")
    table, _ = _read_event_table(path, recording, config)
    if len(table.line_numbers) != recording.item_count:
        raise InputError(
            f"{recording.path} holds {recording.item_count} epochs, so {path} needs a row for "
            f"each, and has {len(table.line_numbers)}."
        )
    columns = {USER_COLUMN_PREFIX + name: cells for name, cells in table.columns.items()}
    label_column = table.find_column(*LABEL_COLUMNS)
    if label_column and recording.markers["trials"]["marker"].nunique() == 1:
        columns["marker"] = table.columns[label_column]
    recording.add_notes("The rows of the event file are matched to the epochs in order.")
    return recording.assign_trial_columns(**columns)


def _report_replaced_markers(recording: Recording) -> None:
    if any(len(table) > np.sum(table.get("aside", 0)) for table in recording.markers.values()):
        recording.add_notes("The event file stands in for the recording's own markers.")


def _read_event_table(
    path: Path, recording: Recording, config: PreprocessingConfig
) -> tuple[ParsedTable, EventLogFormat | None]:
    """Return the table, and its log format unless it is a generic table."""
    configured = filter(None, [config.onset_column, config.label_column, config.target])
    header_names = HEADER_COLUMNS | set(map(normalize_column_name, configured))
    end_markers = [log.end_marker for log in EVENT_LOG_FORMATS if log.end_marker]
    encoding = config.get_encoding("events")
    dialect = config.get_separator("events"), config.get_decimal_mark("events")
    table = read_table(path, header_names, encoding, "events", end_markers, *dialect)
    recording.log.used_keys |= {"encoding", "separator", "decimal"}
    recording.add_notes(*table.head.notes)
    if target := config.target and table.find_column(config.target):
        is_number = [bool(NUMBER_PATTERN.fullmatch(cell)) for cell in table.columns[target]]
        table.select_rows(np.array(is_number)).parse_numbers(target)  # rejects thousands separators
    names = set(map(normalize_column_name, table.columns))
    log_format = next((f for f in EVENT_LOG_FORMATS if names.issuperset(f.required_columns)), None)
    if not log_format or names & {"onset", "sample"}:
        return table, None
    # Other logs also have Mentalab's two columns, with timestamps from an independent clock.
    is_exact_match = recording.timestamps and names == set(log_format.required_columns)
    return table, log_format if is_exact_match or not log_format.uses_recording_timestamps else None


def _read_label_columns(
    table: ParsedTable, log_format: EventLogFormat | None, config: PreprocessingConfig
) -> dict[str, Array]:
    """Return the candidate marker columns. Responses get a prefix, as stimuli may share codes."""
    candidates = log_format.label_columns if log_format else LABEL_COLUMNS
    names = list(filter(None, map(table.find_column, candidates)))
    if config.label_column and not names:
        names = [table.require_column(config.label_column)]
    labels = {name: table.columns[name].copy() for name in names}
    if log_format and log_format.response_filter:
        type_column, pattern = log_format.response_filter
        event_types = table.columns[table.require_column(type_column)]
        is_response = np.array([matches_pattern(pattern, cell) for cell in event_types], bool)
        for cells in labels.values():
            cells[is_response] = "Response/R " + cells[is_response]
    return labels


def _build_label_tables(
    path: Path, columns: dict[str, Array], labels: dict[str, Array]
) -> dict[str, pd.DataFrame]:
    return {
        f"{path.name}, column {name}": pd.DataFrame(columns | {"marker": cells})
        for name, cells in labels.items()
    }


def _compute_trial_row_mask(
    table: ParsedTable, labels: dict[str, Array], config: PreprocessingConfig
) -> Array:
    """Return which rows of a log are trials, and not instructions, pauses or responses."""
    name = table.find_column(*filter(None, [config.label_column])) or next(iter(labels), None)
    name = name or table.find_column(*filter(None, [config.target]))
    if not name:
        return np.ones(len(table.line_numbers), bool)
    cells = labels.get(name, table.columns[name])
    blanks = find_blank_markers(set(cells))
    return np.array([cell not in blanks and not is_response_marker(cell) for cell in cells], bool)


def _find_matching_markers(
    recording: Recording, config: PreprocessingConfig, trial_count: int
) -> pd.DataFrame | None:
    """Return the subset of the recording's markers with ``trial_count`` rows, if it is unique."""
    matches = {}
    for table in recording.markers.values():
        table = table[~table["aside"]] if "aside" in table else table
        codes = table["marker"].map(normalize_marker)
        if config.lock_to:
            masks = [codes.isin([normalize_marker(marker) for marker in config.lock_to])]
        else:
            is_stimulus = ~table["marker"].map(is_response_marker).astype(bool)
            is_recurring = is_stimulus & codes.duplicated(keep=False)
            masks = [is_stimulus, is_recurring, codes.isin(get_configured_markers(config))]
            masks += [codes == code for code, n in Counter(codes).items() if n == trial_count]
        for subset in (table[mask] for mask in masks if mask.sum() == trial_count):
            matches[tuple(subset["sample"])] = subset.sort_values("sample", kind="stable")
    return next(iter(matches.values())) if len(matches) == 1 else None


def _match_rows(
    path: Path,
    matched: pd.DataFrame,
    labels: dict[str, Array],
    user_columns: dict[str, Array],
    recording: Recording,
    config: PreprocessingConfig,
) -> Markers:
    """Give each trial row the sample of the marker with the same index in ``matched``."""
    recording.log.used_keys.add("onset_unit")
    recording.add_notes(
        "The rows of the event file are matched, in order, to the recording's markers "
        f"{format_list(sorted(set(matched['marker'])), 5)}."
    )
    columns = {"sample": matched["sample"].to_numpy()} | user_columns
    tables = _build_label_tables(path, columns, labels)
    tables = tables or {path.name: pd.DataFrame(columns | {"marker": matched["marker"].to_numpy()})}
    markers = flag_non_event_markers(tables, recording, config)
    lock_markers = matched[["sample", "marker"]].assign(aside=False)
    if not config.lock_to:  # with lock_to, each row is the cue of the marker on its sample
        lock_markers = lock_markers[:0]
    recorded = pd.concat(recording.markers.values())[["sample", "marker"]]
    unmatched = recorded[~recorded["sample"].isin(matched["sample"])].assign(aside=True)
    blank_cells = dict.fromkeys(user_columns, "")
    tables = {
        source: pd.concat([table, lock_markers, unmatched], ignore_index=True).fillna(blank_cells)
        for source, table in markers.tables.items()
    }
    return replace(markers, tables=tables)


def _make_missing_onsets_error(
    table: ParsedTable, recording: Recording, config: PreprocessingConfig, trial_count: int
) -> InputError:
    counts = Counter(marker for rows in recording.markers.values() for marker in rows["marker"])
    count_list = format_list(f"{marker} ({count})" for marker, count in counts.most_common(8))
    order_hint = (
        f"Its {trial_count} rows could label the recording's markers in order, if one set of them "
        f"were as many, which lock_to can name. Those are: {count_list}."
    )
    if config.onset_unit == "order":
        return InputError(f"{table.path} does not match {recording.path}. {order_hint}")
    candidates = onsets.find_onset_candidates(table)
    hint = f", as in onset_column: {candidates[0]}" if candidates else " under onset_column"
    message = (
        f"{table.path} has no column onset or sample. Name the one with the onsets{hint}. "
        f"Its columns are: {format_list(table.columns)}."
    )
    return InputError(f"{message} {order_hint}" if counts else message)


def _is_mne_event_file(path: Path) -> bool:
    with path.open("rb") as file:
        first_line = file.readline(MAX_MNE_EVENT_LINE_BYTES)
    is_event_row = bool(re.fullmatch(rb"\s*(-?[\d.]+\s+){3,4}", first_line))
    return is_event_row or path.name.lower().endswith((".fif", ".fif.gz", ".eve"))


def _read_mne_events(path: Path, recording: Recording) -> pd.DataFrame:
    import mne

    from onelayer.io.readers.mne_adapter import convert_annotations, translate_mne_errors

    with translate_mne_errors(path, recording.log.notes):
        if not re.search(r"annot\w*\.fif", path.name.lower()):
            events = mne.read_events(path)
            samples = events[:, 0] - recording.first_sample
            return pd.DataFrame({"sample": samples, "marker": events[:, 2].astype(str)})
        annotations = mne.read_annotations(path)
    orig_time = annotations.orig_time and annotations.orig_time.timestamp()
    first_time = onsets.compute_first_sample_time(recording, orig_time, annotations.onset)
    return convert_annotations(annotations, recording.sfreq, first_time)
