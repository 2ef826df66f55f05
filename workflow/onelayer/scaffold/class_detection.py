"""Detect which markers are class labels, and record why each other marker is excluded."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX
from onelayer.core.trials import MIN_TRIALS_PER_CLASS, sort_unique_labels
from onelayer.io.markers.names import (
    BLANK_MARKERS,
    RESPONSE_PATTERN,
    get_configured_markers,
    is_response_marker,
    normalize_marker,
)
from onelayer.io.recording import Run
from onelayer.scaffold.run_summary import RunSummary

CONTROL_MARKER_PATTERN = re.compile(
    r"(?<![a-z])(start|begin|end|stop|pause|break|fix|fixation|cross|feedback|sync|impedance)"
    r"(?![a-z])"
    # GDF's and OpenViBE's codes for the start and end of trials, beeps, crosses and rejections
    r"|^(768|78[156]|800|1023|32766|327[67]\d|3278\d)$",
    re.IGNORECASE,
)
MIN_RELATIVE_CLASS_FREQUENCY = 0.02  # of the most frequent class
MAX_LACKING_SUBJECT_FRACTION = 0.25  # of the subjects, that may have too few trials of a class
# Relative to the most frequent marker. Stimuli shown once per run sum to the count of their cue.
MAX_RUN_MARKER_FRACTION = 0.8
NAME_DISTANCE_SCALE = 50  # makes dissimilar text more distant than any two numeric codes
MAX_CUE_CANDIDATES = 20  # most frequent markers to test, since each test reads every event
MIN_CUE_INTERVALS = 5
MIN_CUE_REGULARITY = 0.9  # fraction of the intervals between cues that equal their median
MIN_CUE_TO_CLASS_RATIO = 1.5  # a cue precedes the trials of at least two classes
MIN_EVENTS_PER_CUE = 1.9  # the cue and its trial, allowing for some missing trials
TIMING_COLUMNS = {"duration", "sample", "response_time"}  # BIDS columns that never hold classes


def list_marker_names(summary: RunSummary) -> list[str]:
    markers = summary.events["marker"]
    return list(markers if summary.is_epoched else map(normalize_marker, markers))


def detect_classes(
    summaries: Mapping[Run, RunSummary], config: PreprocessingConfig
) -> tuple[list[str], dict[str, dict[str, int]]]:
    """Return the classes, and the counts of the excluded markers by reason."""
    by_subject: dict[str, Counter[str]] = defaultdict(Counter)
    for run, summary in summaries.items():
        by_subject[run.subject].update(list_marker_names(summary))
    total_counts = sum(by_subject.values(), Counter[str]())
    continuous = [summary for summary in summaries.values() if not summary.is_epoched]
    classes, excluded = [name for name in sort_unique_labels(total_counts) if name], {}

    def exclude_markers(names: list[str], reason: str) -> None:
        if names := [name for name in names if name in classes]:
            excluded[reason] = {name: total_counts[name] for name in names}
            classes[:] = [name for name in classes if name not in names]

    def is_too_rare(name: str) -> bool:
        # The dry run excludes a subject that lacks a common class, so the class is kept.
        n_lacking = sum(counts[name] < MIN_TRIALS_PER_CLASS for counts in by_subject.values())
        return n_lacking > MAX_LACKING_SUBJECT_FRACTION * len(by_subject)

    if configured := get_configured_markers(config):
        unlisted = [name for name in classes if normalize_marker(name) not in configured]
        exclude_markers(unlisted, "not in --classes")
        missing = configured - set(map(normalize_marker, classes))  # the dry run rejects these
        return classes + sorted(missing), excluded
    raw_names = {marker for summary in continuous for marker in summary.events["marker"]}
    non_stimuli = map(normalize_marker, filter(_is_non_stimulus_marker, raw_names))
    exclude_markers(sort_unique_labels(non_stimuli), "response or control markers")
    exclude_markers(list(filter(is_too_rare, classes)), "too rare")
    min_count = MIN_RELATIVE_CLASS_FREQUENCY * max(
        (total_counts[name] for name in classes), default=0
    )
    infrequent = [name for name in classes if total_counts[name] < min_count]
    exclude_markers(infrequent, "rare relative to the other markers")
    exclude_markers(_find_run_markers(continuous, classes, total_counts), "once per run")
    exclude_markers(_find_coincident_markers(continuous, classes), "on the same sample as a class")
    sequence = [name for summary in continuous for name in list_marker_names(summary)]
    exclude_markers(
        _find_cue_markers(sequence, classes, total_counts), "once with every trial, like a cue"
    )
    return classes, excluded


def _is_non_stimulus_marker(marker: str) -> bool:
    return bool(
        is_response_marker(marker)
        or RESPONSE_PATTERN.search(marker)
        or CONTROL_MARKER_PATTERN.search(marker)
    )


def _find_run_markers(
    summaries: list[RunSummary], classes: list[str], total_counts: Counter[str]
) -> list[str]:
    """Return the markers that occur at most once per run, or only as its first and last."""
    singles = set(classes)
    for names in map(list_marker_names, summaries):
        counts = Counter(names[1:] if names[0] == names[-1] else names)
        singles -= {name for name, count in counts.items() if count > 1}
    max_count = max((total_counts[name] for name in classes if name not in singles), default=0)
    if sum(total_counts[name] for name in singles) < MAX_RUN_MARKER_FRACTION * max_count:
        return sort_unique_labels(singles)
    return []


def _find_coincident_markers(summaries: list[RunSummary], classes: list[str]) -> list[str]:
    """Return the markers to exclude so that no sample has two classes."""
    coincident: dict[str, set[str]] = defaultdict(set)
    for summary in summaries:
        by_sample: dict[float, set[str]] = defaultdict(set)
        for sample, name in zip(summary.events["sample"], list_marker_names(summary), strict=True):
            by_sample[sample] |= {name}.intersection(classes)
        for names in by_sample.values():
            for name in names:
                coincident[name] |= names - {name}
    unambiguous = [name for name in classes if not coincident[name]]
    dropped: list[str] = []

    def count_conflicts(name: str) -> int:
        return len(coincident[name].difference(dropped))

    def get_drop_priority(name: str) -> tuple[int, float]:
        # Classes tend to be numbered or named alike, so the least similar name is dropped first.
        distances = (_compute_name_distance(name, other) for other in unambiguous)
        return count_conflicts(name), min(distances, default=len(name))

    while conflicts := [name for name in classes if name not in dropped and count_conflicts(name)]:
        dropped.append(max(conflicts, key=get_drop_priority))
    return dropped


def _compute_name_distance(name: str, other: str) -> float:
    if name.isdecimal() and other.isdecimal():
        return float(np.log1p(abs(int(name) - int(other))))
    return NAME_DISTANCE_SCALE * (1 - SequenceMatcher(None, name, other).ratio())


def _find_cue_markers(
    sequence: list[str], classes: list[str], total_counts: Counter[str]
) -> list[str]:
    """Return the markers that occur once per trial of any class, such as a fixation cross."""
    kept = set(classes)
    for name in sorted(classes, key=total_counts.__getitem__, reverse=True)[:MAX_CUE_CANDIDATES]:
        steps = np.diff(np.flatnonzero([other == name for other in sequence if other in kept]))
        if len(kept) <= 2 or len(steps) < MIN_CUE_INTERVALS:
            continue
        period, counts = np.median(steps), [total_counts[other] for other in kept]
        is_regular = period > 1 and np.mean(steps == period) > MIN_CUE_REGULARITY
        is_frequent = total_counts[name] > MIN_CUE_TO_CLASS_RATIO * min(counts)
        if is_regular and is_frequent and sum(counts) >= MIN_EVENTS_PER_CUE * total_counts[name]:
            kept.remove(name)
    return [name for name in classes if name not in kept]


def find_label_columns(summaries: Mapping[Run, RunSummary]) -> list[str]:
    """Return the event columns other than the marker that could hold classes, `value` first."""
    subject = next(iter(summaries)).subject
    table = pd.concat([item.events for run, item in summaries.items() if run.subject == subject])
    candidates = set()
    for name in table.columns[table.columns.str.startswith(USER_COLUMN_PREFIX)]:
        counts = table[name][~table[name].isin(BLANK_MARKERS)].value_counts()
        is_categorical = (counts >= MIN_TRIALS_PER_CLASS).sum() > max(len(counts) / 2, 1)
        if is_categorical and not table[name].equals(table["marker"]):
            candidates.add(name.removeprefix(USER_COLUMN_PREFIX))
    return sorted(candidates - TIMING_COLUMNS, key=lambda name: (name != "value", name))
