"""Select the marker table and the label column that a study uses."""

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, match_column_name, merge_user_columns
from onelayer.io.markers.names import (
    FLAGGED_TRIALS_NOTE,
    RESPONSE_PATTERN,
    find_blank_markers,
    get_configured_markers,
    is_response_marker,
    normalize_marker,
)
from onelayer.io.markers.triggers import SPARSE_SOURCE_MAX_MARKERS
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array


def select_marker_table(recording: Recording, config: PreprocessingConfig) -> pd.DataFrame:
    """Return the table with the study's markers, after ``label_column`` and ``drop_flagged``."""
    tables = {source: table for source, table in recording.markers.items() if len(table)}
    if not tables:
        return pd.DataFrame({"sample": [], "marker": []})
    if config.label_column:
        column = USER_COLUMN_PREFIX + config.label_column
        labelled = {
            s: table for s, table in tables.items() if match_column_name(column, list(table))
        }
        table = _select_marker_source(labelled or tables, set(), recording)
        table = _relabel_from_column(table, config.label_column, recording, config)
    else:
        table = _select_marker_source(tables, get_configured_markers(config), recording)
    is_flagged = get_flag_column(table, "flagged")
    if config.drop_flagged and is_flagged.any():
        recording.add_notes(FLAGGED_TRIALS_NOTE)
        return table.assign(aside=get_flag_column(table, "aside") | is_flagged)
    return table


def get_flag_column(table: pd.DataFrame, name: str) -> Array:
    return table[name].to_numpy(bool) if name in table else np.zeros(len(table), bool)


def collect_metadata_columns(table: pd.DataFrame, recording: Recording) -> dict[str, Array]:
    """Return the run's metadata and the user columns of ``table``, with a value per row."""
    run_columns = {
        name: np.full(len(table), value, object) for name, value in recording.metadata.items()
    }
    event_columns = {
        name.removeprefix(USER_COLUMN_PREFIX): table[name].to_numpy(object)
        for name in table
        if name.startswith(USER_COLUMN_PREFIX)
    }
    user_columns, notes = merge_user_columns(run_columns, event_columns)
    recording.add_notes(*notes)
    return user_columns


def require_metadata_column(name: str, columns: dict[str, Array], recording: Recording) -> str:
    """Return the key of ``columns`` that matches ``name``, or raise InputError."""
    if column := match_column_name(name, columns):
        return column
    raise InputError(
        f"The events of {recording.path} have no column '{name}', only: {format_list(columns)}."
    )


def _select_marker_source(
    tables: dict[str, pd.DataFrame], configured: set[str], recording: Recording
) -> pd.DataFrame:
    """Return the table with most ``configured`` markers. Raise InputError if sources conflict."""
    # An event file's sources are its label columns, in order of precedence.
    if len(tables) == 1 or (recording.event_file and not configured):
        return next(iter(tables.values()))
    events = {}
    for source, table in tables.items():
        markers = map(normalize_marker, table["marker"][~get_flag_column(table, "aside")])
        events[source] = [marker for marker in markers if not configured or marker in configured]
    candidates = {
        source: markers
        for source, markers in events.items()
        if len(markers) > SPARSE_SOURCE_MAX_MARKERS and len(set(markers)) > 1
    }
    sequences = {
        tuple(markers if configured else pd.factorize(np.array(markers))[0])
        for markers in candidates.values()
    }
    if len(sequences) > 1:
        raise InputError(
            f"{recording.path} has different markers in {' and in '.join(candidates)}. Choose one "
            f"with {'label_column' if recording.event_file else 'trigger'}."
        )
    selected = max(candidates or events, key=lambda source: len(events[source]))
    ignored = [source for source in tables if source != selected and events[source]]
    if ignored and not recording.event_file:
        recording.add_notes(
            f"The markers are those of {selected}, not {format_list(ignored, 4)}. See trigger."
        )
    return tables[selected]


def _relabel_from_column(
    table: pd.DataFrame, column: str, recording: Recording, config: PreprocessingConfig
) -> pd.DataFrame:
    """Return ``table`` with ``column`` as its markers. Rows that are not stimuli are unchanged."""
    user_columns = collect_metadata_columns(table, recording)
    cells = user_columns[require_metadata_column(column, user_columns, recording)]
    labels_by_cell = {cell: _select_label(cell, recording, config) for cell in set(cells)}
    labels = np.array([labels_by_cell[cell] for cell in cells], object)
    if recording.is_epoched:
        return table.assign(marker=labels)
    markers = table["marker"].to_numpy(object)
    is_blank = np.isin(markers, list(find_blank_markers(set(markers))))
    is_non_event = (
        get_flag_column(table, "unlabelled") | get_flag_column(table, "aside") & ~is_blank
    )
    where_values = {
        normalize_marker(value).casefold() for values in config.where.values() for value in values
    }
    lock_markers = {normalize_marker(marker) for marker in config.lock_to or ()}
    # EEGLAB data sets often copy the fields of a stimulus to its response.
    responses = [
        marker
        for marker in set(markers[~is_non_event & (markers != labels)])
        if is_response_marker(marker) or RESPONSE_PATTERN.search(marker)
        if normalize_marker(marker).casefold() not in where_values
        if normalize_marker(marker) not in lock_markers
    ]
    if responses and not np.isin(markers[~is_non_event], responses).all():
        is_non_event |= np.isin(markers, responses)
        recording.add_notes(
            f"The events {format_list(sorted(responses))} are not trials, unless the key where "
            "selects them."
        )
    is_lock = np.array([normalize_marker(marker) in lock_markers for marker in markers], bool)
    markers = np.where(is_non_event | is_lock, markers, labels)
    return table.assign(marker=markers, aside=is_non_event & ~is_lock)


def _select_label(cell: str, recording: Recording, config: PreprocessingConfig) -> str:
    """Return the value that ``config.events`` names, of a cell with several (ERPLAB's bins)."""
    classes = {normalize_marker(marker): label for marker, label in (config.events or {}).items()}
    values = [value for value in cell.split(";") if classes.get(normalize_marker(value))]
    if normalize_marker(cell) in classes or not values:
        return cell
    if len({classes[normalize_marker(value)] for value in values}) > 1:
        raise InputError(
            f"An event of {recording.path} has {config.label_column} {cell}, which is in several "
            f"classes. Name only one of {format_list(values)} under events."
        )
    return values[0]
