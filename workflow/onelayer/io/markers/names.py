"""Normalize marker names, and flag the markers that denote gaps or bad spans instead of events."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from unicodedata import normalize

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, match_column_name
from onelayer.io.devices import matches_pattern
from onelayer.io.recording import Markers, Recording
from onelayer.utils.errors import format_list
from onelayer.utils.typing import Array

BLANK_MARKERS = ("", "n/a", "#n/a", "nan")
GAP_MARKER_PATTERN = re.compile(r"(?i)boundary|discontinuity|(EDGE|BAD)[ _]boundary|New Segment.*")
ACQUISITION_SKIP_PATTERN = re.compile(r"(?i)BAD[ _]ACQ[ _]SKIP")  # unrecorded, and zero-filled
BAD_SPAN_PATTERN = re.compile(r"BAD.|Bad Interval")
AMBIGUOUS_BAD_PATTERN = re.compile(r"(?i)bad(?P<suffix>[\W_].*|)")  # bad_word, but not badger
RESPONSE_PATTERN = re.compile(r"(?i)(?<![a-z])(response|resp|button|press|keypress|rt)(?![a-z])")
FLAGGED_TRIALS_NOTE = (
    "Trials that the file flags as rejected are dropped. See the key drop_flagged."
)


@cache
def normalize_marker(marker: str) -> str:
    """Map ``Stimulus/S  1``, ``S 1`` and ``1.0`` to ``1``, and ``Response/R  1`` to ``R1``."""
    text = re.sub(r"^(Stimulus|Response|Comment)/", "", " ".join(normalize("NFC", marker).split()))
    if code := re.fullmatch(r"(?:S ?)?(-?\d{1,30})(?:[.,]0*)?", text):
        return str(int(code[1]))
    return re.sub(r"^R ?0*(\d+)$", r"R\1", text)


def get_configured_markers(config: PreprocessingConfig) -> set[str]:
    """Return the normalized markers in ``events`` and ``lock_to``, which always count as events."""
    class_markers = [marker for marker, label in (config.events or {}).items() if label]
    return {normalize_marker(marker) for marker in [*class_markers, *(config.lock_to or ())]}


def is_response_marker(marker: str) -> bool:
    """Return whether this is a BrainVision response or status marker, by default not a class."""
    return marker.startswith(("Response/", "SyncStatus/"))


def find_blank_markers(markers: Collection[str]) -> set[str]:
    """Return the markers for a missing value. R's NA is one, except among such as BA and DA."""
    blanks = {marker for marker in markers if marker.casefold() in BLANK_MARKERS}
    words = [marker for marker in set(markers) - blanks - {"NA"} if marker.isalpha()]
    return blanks if words and all(map(str.isupper, words)) else blanks | {"NA"}


def match_values(cells: Iterable[str], values: Iterable[str]) -> Array:
    """Return whether each cell is among the ``values`` of a `where` condition."""
    allowed = {normalize_marker(value).casefold() for value in values}
    return np.array([normalize_marker(cell).casefold() in allowed for cell in cells], bool)


def flag_non_event_markers(
    tables: Mapping[str, pd.DataFrame], recording: Recording, config: PreprocessingConfig
) -> Markers:
    """Return ``tables`` with the column ``aside``, and the gaps and bad spans that they mark."""
    markers = Markers()
    for source, table in tables.items():
        markers = markers.merge(_flag_table(source, table, recording, config))
    return markers


def flag_non_event_labels(
    markers: Markers, recording: Recording, config: PreprocessingConfig
) -> Markers:
    """Add the column ``unlabelled``, and the gaps and bad spans that ``label_column`` marks."""
    if not config.label_column:
        return markers
    for source, table in markers.tables.items():
        if column := match_column_name(USER_COLUMN_PREFIX + config.label_column, list(table)):
            flagged = _flag_table(source, table.assign(marker=table[column]), recording, config)
            updated = table.assign(unlabelled=flagged.tables[source]["aside"])
            markers = markers.merge(replace(flagged, tables={source: updated}))
    return markers


def _flag_table(
    source: str, table: pd.DataFrame, recording: Recording, config: PreprocessingConfig
) -> Markers:
    # BrainVision stores an annotation that is not a stimulus as a marker of type Comment.
    names = np.array([marker.removeprefix("Comment/") for marker in table["marker"]], object)
    samples, lengths = table["sample"].to_numpy(float), np.zeros(len(table))
    if "length" in table:
        lengths = np.nan_to_num(table["length"].to_numpy(float))
    configured, unique_names = get_configured_markers(config), list(dict.fromkeys(names))
    blanks = find_blank_markers(unique_names)
    device_pattern = recording.device.non_event_pattern if recording.device else None
    is_non_event, gap_samples = np.zeros(len(table), bool), []
    bad_spans: list[tuple[int, int]] = []
    for name in unique_names:
        if normalize_marker(name) in configured:
            continue
        is_gap = GAP_MARKER_PATTERN.fullmatch(name)
        is_bad = not is_gap and _is_bad_span_marker(name, names, lengths, recording, config)
        if not (is_gap or is_bad or name in blanks or matches_pattern(device_pattern, name)):
            continue
        is_non_event |= names == name
        rows = (names == name) & ~np.isnan(samples)
        starts = samples[rows].astype(int).tolist()
        stops = (samples + np.maximum(lengths, 1))[rows].astype(int).tolist()
        if is_gap:
            gap_samples += starts
        if is_bad:
            bad_spans += zip(starts, stops, strict=True)
        if ACQUISITION_SKIP_PATTERN.fullmatch(name):
            gap_samples += starts + stops
    return Markers({source: table.assign(aside=is_non_event)}, gap_samples, bad_spans)


def _is_bad_span_marker(
    name: str, names: Array, lengths: Array, recording: Recording, config: PreprocessingConfig
) -> bool:
    """Return whether ``name`` marks a bad span, and not a class as in good, bad and neutral."""
    if BAD_SPAN_PATTERN.match(name) and not re.fullmatch(r"BAD[A-Z]+", name):
        return True
    if not (match := AMBIGUOUS_BAD_PATTERN.fullmatch(name)):
        return False
    if normalize_marker(name) in map(normalize_marker, config.events or {}):  # mapped to null
        return True
    similar = [
        other
        for other in set(names)
        if other.endswith(match["suffix"])
        if not AMBIGUOUS_BAD_PATTERN.match(other) or other[3:4].isalpha()
    ]
    similar_lengths, length = lengths[np.isin(names, similar)], np.median(lengths[names == name])
    if similar and similar_lengths.min() - 1 <= length <= similar_lengths.max() + 1:
        recording.add_notes(
            f"'{name}' is taken as an event like {format_list(sorted(similar), 3)}, and not as a "
            f"bad span. events: {{{name}: null, ...}} makes it one."
        )
        return False
    recording.add_notes(
        f"'{name}' is taken to mark bad spans. Name it under events if it is a class."
    )
    return True
