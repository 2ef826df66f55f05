"""Select a recording's events, and give a reason for each one that is dropped."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core import columns
from onelayer.core.trials import NO_CLASS_REASON
from onelayer.io.markers.names import is_response_marker, match_values, normalize_marker
from onelayer.io.markers.selection import (
    collect_metadata_columns,
    get_flag_column,
    require_metadata_column,
    select_marker_table,
)
from onelayer.io.recording import Recording
from onelayer.preprocessing.labeling import assign_classes, format_where_reason, parse_target_column
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

NO_CUE_REASON = "no class marker before it"
MAX_PLAUSIBLE_TRIAL_SECONDS = 50  # a longer window that does not fit is taken to be in milliseconds
MAX_WINDOW_SPACING_RATIO = 10  # of a plausible window to the median interval between events


@dataclass
class Events:
    """Arrays with an entry per event. A DataFrame would cost milliseconds per operation."""

    sample: Array
    marker: Array
    is_non_event: Array  # whether it marks a gap or a bad span, or is blank
    label: Array
    drop_reason: Array  # a reason, or ""
    onset: Array
    duration: Array
    group: Array
    run_index: Array  # numbers the runs of a file that holds several
    user_columns: dict[str, Array]  # text, but floats for the target

    @property
    def is_kept(self) -> Array:
        return np.asarray(self.drop_reason == "")

    def drop(self, mask: Array, reason: str) -> None:
        self.drop_reason[mask & self.is_kept] = reason

    def take(self, rows: Array) -> Self:
        arrays = {
            name: values[rows] for name, values in vars(self).items() if name != "user_columns"
        }
        user_columns = {name: values[rows] for name, values in self.user_columns.items()}
        return type(self)(**arrays, user_columns=user_columns)


def select_events(recording: Recording, config: PreprocessingConfig) -> Events:
    """Return every event of the recording, sorted by time unless it `keeps_order`."""
    events = _build_events(select_marker_table(recording, config), recording, config)
    for column, values in config.where.items():
        column_values = events.user_columns[_resolve_column(column, events, recording)]
        events.drop(~match_values(column_values, values), format_where_reason(column, values))
    if config.target:
        column = _resolve_column(config.target, events, recording)
        name, numbers, reason = parse_target_column(
            config.target, column, events.user_columns.pop(column)
        )
        events.user_columns[name] = numbers
        events.drop(np.isnan(numbers), reason)
    if not recording.is_epoched:
        if config.lock_to:
            events = _align_to_lock_markers(events, set(map(normalize_marker, config.lock_to)))
        events.drop(np.isnan(events.sample), "no onset")
        _drop_duplicate_events(events, recording)
        _drop_invalid_windows(events, recording, config)
    return events


def _build_events(table: pd.DataFrame, recording: Recording, config: PreprocessingConfig) -> Events:
    def get_column(name: str, default: object, dtype: type) -> Array:
        return table[name].to_numpy(dtype) if name in table else np.full(len(table), default, dtype)

    samples, markers = table["sample"].to_numpy(float), table["marker"].to_numpy(object)
    classes = _classify_markers(markers, recording, config)
    if not recording.is_epoched:
        onsets, duration = samples / recording.sfreq, 0.0
    elif "onset" in table:
        onsets, duration = table["onset"].to_numpy(float), recording.n_samples / recording.sfreq
    else:
        onsets, duration = samples, 0.0
    events = Events(
        sample=samples,
        marker=markers,
        is_non_event=get_flag_column(table, "aside"),
        label=np.where(pd.isna(classes), "", classes),
        drop_reason=np.full(len(table), "", object),
        onset=onsets,
        duration=np.full(len(table), duration),
        group=get_column("group", "", object),
        run_index=get_column("part", 0, int),
        user_columns=collect_metadata_columns(table, recording),
    )
    events.label[events.is_non_event] = ""
    is_flagged = get_flag_column(table, "flagged") & events.is_non_event
    events.drop(is_flagged, "flagged as rejected in the file")
    events.drop(events.is_non_event, NO_CLASS_REASON)
    if recording.needs_labels:
        events.drop(pd.isna(classes), NO_CLASS_REASON)
    return events if recording.keeps_order else events.take(np.lexsort((onsets, events.run_index)))


def _classify_markers(markers: Array, recording: Recording, config: PreprocessingConfig) -> Array:
    """Return each marker's class or None. By default, responses in continuous data get None."""
    classes = assign_classes(markers, config)
    if config.events is not None or recording.is_epoched:
        return classes
    labels = {
        marker: None if is_response_marker(marker) else normalize_marker(marker)
        for marker in set(markers) - {""}
    }
    return np.array([labels.get(label, label) for label in classes], object)


def _resolve_column(name: str, events: Events, recording: Recording) -> str:
    """Return the key of ``name`` in ``user_columns``, copying a built-in marker or onset."""
    if name in ("marker", "onset") and not columns.match_column_name(name, events.user_columns):
        values = columns.convert_to_strings(getattr(events, name))
        events.user_columns[columns.COLLISION_PREFIX + name] = values
    return require_metadata_column(name, events.user_columns, recording)


def _align_to_lock_markers(events: Events, lock_markers: set[str]) -> Events:
    """Give each lock marker the row of the last class marker since the previous lock marker."""
    is_lock = np.array([normalize_marker(marker) in lock_markers for marker in events.marker], bool)
    is_cue = ~is_lock & (events.drop_reason != NO_CLASS_REASON)
    source_rows, cue = np.arange(len(is_lock)), None
    for row in np.lexsort((is_lock, events.sample)):
        if is_lock[row] and cue is not None:
            source_rows[row], cue = cue, None
        elif is_cue[row]:
            cue = row
    is_moved = source_rows != np.arange(len(is_lock))
    locked = events.take(source_rows)
    locked.sample, locked.onset = events.sample, events.onset
    locked.label[is_lock & ~is_moved] = ""
    locked.drop_reason[is_lock & ~is_moved] = NO_CUE_REASON
    locked.drop(is_cue, "no lock marker follows it")
    return locked.take(np.setdiff1d(np.arange(len(is_lock)), source_rows[is_moved]))


def _drop_duplicate_events(events: Events, recording: Recording) -> None:
    labels: dict[float, str] = {}
    for row in np.flatnonzero(events.is_kept):
        sample, label = events.sample[row], events.label[row]
        if sample not in labels:
            labels[sample] = label
        elif labels[sample] == label:
            events.drop_reason[row] = "repeats the event before it"
        else:
            raise InputError(
                f"{recording.path} has the classes {labels[sample]}, {label} on one sample, at "
                f"{events.onset[row]:.3f} s. Name the markers of stimuli alone under events.",
                path=recording.path,
                key="events",
            )


def find_milliseconds_error(config: PreprocessingConfig, max_seconds: float) -> str | None:
    """Return a message if an interval exceeds ``max_seconds`` and seems to be in milliseconds."""
    corrections = []
    for key, interval in {"window": config.window, "baseline": config.baseline}.items():
        extent = max(map(abs, interval or [0]))
        if interval and extent >= MAX_PLAUSIBLE_TRIAL_SECONDS and extent > max_seconds:
            corrections.append(f"{key}: [{interval[0] / 1000:g}, {interval[1] / 1000:g}]")
    if not corrections:
        return None
    fix = " and ".join(corrections)
    return f"Times in a study are seconds, and these look like milliseconds. Write {fix}."


def _drop_invalid_windows(
    events: Events, recording: Recording, config: PreprocessingConfig
) -> None:
    if config.required_interval is None:
        raise InputError(
            "Continuous recordings need a window. Add one to the study, such as window: [0, 0.8].",
            key="window",
        )
    spacing = np.diff(events.onset[events.is_kept])
    max_seconds = MAX_WINDOW_SPACING_RATIO * np.median(spacing) if len(spacing) else np.inf
    if message := find_milliseconds_error(config, max_seconds):
        raise InputError(message, key="window")
    first, last = (round(seconds * recording.sfreq) for seconds in config.required_interval)
    events.duration[:] = (last - first) / recording.sfreq
    start, stop = events.sample + first, events.sample + last
    events.drop(start < 0, "starts before the recording")
    events.drop(stop > recording.n_samples, "ends after the recording")
    gaps = np.sort(recording.gap_samples)
    spans_gap = np.searchsorted(gaps, start, "right") < np.searchsorted(gaps, stop, "left")
    events.drop(spans_gap, "spans a gap in the recording")
    starts, stops = np.sort(np.reshape(recording.bad_spans, (-1, 2)), axis=0).T
    overlaps_bad_span = np.searchsorted(starts, stop, "left") > np.searchsorted(
        stops, start, "right"
    )
    events.drop(overlaps_bad_span, "overlaps a span marked bad")
