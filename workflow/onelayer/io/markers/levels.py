"""Convert a value per sample to events, by inferring the idle value and the trial starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.markers.names import find_blank_markers, get_configured_markers, normalize_marker
from onelayer.io.recording import Recording
from onelayer.utils.typing import Array

CONVENTIONAL_IDLE_VALUES = ("0", "none", "null", "na", "false")  # unless they behave as classes
SUPERMAJORITY_FRACTION = 0.9
MAJORITY_FRACTION = 0.8
MIN_BLANK_FRACTION = 0.25  # of the levels, for blank cells to be the idle value
MIN_TRIAL_SAMPLES = 10
MIN_COMPLETE_LEVELS = 3  # to infer a trial length
MAX_TRIGGER_CODE = 2**62  # fits a signed 64-bit integer
MIN_LENGTH_RATIO = 1.5  # to another value's or trial's length; beyond any jitter
MAX_COMPARED_VALUES = 50  # the most frequent values, to compare with an idle candidate
MIN_IDLE_RETURN_FRACTION = 0.3  # of the other levels, which a dominant idle value must follow
MIN_IDLE_RETURNS = 6  # to distinguish an idle value from chance
MIN_PORT_LEVELS = 5  # to detect how a port's lines switch
JITTER_FRACTION = 0.03  # of the length of merged trials
MIN_JITTER_SAMPLES = 2


@dataclass(frozen=True)
class RunLengthEncoding:
    """The levels of a channel or column: the intervals over which its value is constant."""

    starts: Array
    lengths: Array
    values: Array

    @classmethod
    def from_codes(cls, codes: Array, names: Mapping[int, str] | None = None) -> Self:
        starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
        values = [names[code] if names else str(code) for code in codes[starts].tolist()]
        return cls(starts, np.diff(starts, append=len(codes)), np.array(values, object))

    def compute_sample_fraction(self, value: str) -> float:
        return float(self.lengths[self.values == value].sum() / self.lengths.sum())


def extract_level_events(
    levels: RunLengthEncoding,
    source: str,
    recording: Recording,
    config: PreprocessingConfig,
    is_trigger_port: bool = False,
    trial_starts: Array | None = None,
) -> pd.DataFrame:
    """Return a marker table with an event at each change to a value that is not idle.

    If ``is_trigger_port``, the values are a port's bits. ``trial_starts`` holds the samples at
    which a column of trial numbers changes.
    """
    if trial_starts is not None and not _is_aligned_with_trials(levels, trial_starts):
        trial_starts = None
    configured = get_configured_markers(config)
    idle = _infer_idle_values(levels, source, recording, config, is_trigger_port, trial_starts)
    idle -= configured
    values, is_event = levels.values, ~np.isin(levels.values, list(idle))
    if all(v.isdecimal() and 0 < int(v) < MAX_TRIGGER_CODE for v in set(values[is_event])):
        codes = np.where(is_event, values, "0").astype(np.int64)
        if is_trigger_port and configured.isdisjoint(values[is_event]):
            codes = _clear_idle_bits(codes, idle, source, recording)
        is_event = _debounce_port_levels(codes, levels.lengths)
        values = codes.astype(str).astype(object)
    events = RunLengthEncoding(levels.starts[is_event], levels.lengths[is_event], values[is_event])
    repeats = _find_repeated_trial_starts(events, source, recording, config, trial_starts)
    starts = np.union1d(events.starts, repeats)
    markers = events.values[np.searchsorted(events.starts, starts, "right") - 1]
    return pd.DataFrame({"sample": starts.astype(int), "marker": markers})


def _is_aligned_with_trials(levels: RunLengthEncoding, trial_starts: Array) -> bool:
    """Return whether trials start at most changes of value, apart from the returns to idle."""
    is_trial_start = np.isin(levels.starts[1:], trial_starts)
    return len(is_trial_start) > 0 and bool(is_trial_start.mean() >= MAJORITY_FRACTION / 2)


def _infer_idle_values(
    levels: RunLengthEncoding,
    source: str,
    recording: Recording,
    config: PreprocessingConfig,
    is_trigger_port: bool,
    trial_starts: Array | None,
) -> set[str]:
    """Return the values that mean no event."""
    unique_values, inner_values = list(dict.fromkeys(levels.values)), levels.values[1:-1]
    conventional = [v for v in unique_values if v.casefold() in CONVENTIONAL_IDLE_VALUES]
    idle = find_blank_markers(unique_values)
    idle |= {value for value in conventional if value not in inner_values}  # only at the ends
    if config.idle is not None:
        recording.log.used_keys.add("idle")
        return idle | {normalize_marker(config.idle)}
    if np.isin(inner_values, list(idle)).sum() >= max(len(levels.values) * MIN_BLANK_FRACTION, 1):
        return idle  # blank cells separate the events

    get_fraction, decided = levels.compute_sample_fraction, idle | get_configured_markers(config)
    counts = pd.Series(levels.values).value_counts()
    most_frequent = max(counts.index[counts >= counts.max() - 1], key=get_fraction)
    for value in [*conventional, most_frequent]:
        if value not in decided and _is_inter_event_value(value, levels, trial_starts):
            is_ambiguous = get_fraction(value) < MAJORITY_FRACTION and len(unique_values) == 2
            if value != "0" or is_ambiguous:
                recording.add_notes(
                    f"In {source}, {value} is taken to mean no event. Name it under events if it "
                    "is a class, or name another value with the key idle."
                )
            return idle | {value}
    for value in (value for value in conventional if value not in decided):
        others = [other for other in counts.index[:MAX_COMPARED_VALUES] if other != value]
        is_dominant = get_fraction(value) > MIN_LENGTH_RATIO * max(map(get_fraction, others))
        if is_trigger_port or (is_dominant and trial_starts is None):
            idle.add(value)
        else:
            recording.add_notes(
                f"In {source}, {value} occurs like the other values, and is taken as a "
                f"marker. If it means no event, set idle: {value}."
            )
    return idle


def _is_inter_event_value(
    value: str, levels: RunLengthEncoding, trial_starts: Array | None
) -> bool:
    """Return whether the other values are regularly followed by ``value``."""
    is_value = levels.values == value
    if trial_starts is not None and np.isin(levels.starts[is_value], trial_starts).mean() > 0.5:
        return bool(np.isin(levels.starts[~is_value], trial_starts).mean() < 0.5)
    is_return = is_value[1:][~is_value[:-1]]
    if not len(is_return):
        return bool(is_value.all())
    # Two values always alternate, so the returns are evidence only if there are more.
    has_several_others = len(set(levels.values[~is_value])) > 1
    min_fraction = MAJORITY_FRACTION if has_several_others else SUPERMAJORITY_FRACTION
    if levels.compute_sample_fraction(value) > min_fraction:
        return bool(is_return.mean() > MIN_IDLE_RETURN_FRACTION)
    has_evidence = has_several_others and len(is_return) >= MIN_IDLE_RETURNS
    is_candidate = has_evidence or value.casefold() in CONVENTIONAL_IDLE_VALUES
    return is_candidate and bool(is_return.mean() >= SUPERMAJORITY_FRACTION)


def _clear_idle_bits(codes: Array, idle: set[str], source: str, recording: Recording) -> Array:
    """Clear the bits of the idle level if every code has them, as with pulled-up lines."""
    bits = max((int(value) for value in idle if value.isdecimal()), default=0)
    if not bits or not codes.any() or (codes[codes > 0] & bits != bits).any():
        return codes
    recording.add_notes(f"The codes of {source} are given less its idle level, {bits}.")
    return codes & ~bits


def _debounce_port_levels(codes: Array, lengths: Array) -> Array:
    """Return which levels of a port are events, and not idle or transitional states."""
    is_event = codes != 0
    if len(codes) < MIN_PORT_LEVELS:
        return np.asarray(is_event)
    # The lines of a port can switch a sample apart: 0, 1, 3, 3, 3, 2, 0 is a single 3.
    previous, following = np.append(0, codes[:-1]), np.append(codes[1:], 0)
    is_rising = (previous == 0) & (codes & following == codes) & (np.append(lengths[1:], 0) > 1)
    is_falling = (following == 0) & (codes & previous == codes) & (np.append(0, lengths[:-1]) > 1)
    is_event &= ~((lengths == 1) & (is_rising | is_falling))
    # Within one pulse, 0 → a → a + button → a → 0 has a single a: the second is a button release.
    before, button, after = codes[:-2], codes[1:-1], codes[2:]
    is_one_pulse = (previous[:-2] == 0) & (following[2:] == 0)
    is_event[2:] &= ~(is_one_pulse & (after == before) & (button & before == before))
    return np.asarray(is_event)


def _find_repeated_trial_starts(
    events: RunLengthEncoding,
    source: str,
    recording: Recording,
    config: PreprocessingConfig,
    trial_starts: Array | None,
) -> Array:
    """Return the samples at which a trial starts with the same value as the previous trial."""
    if not len(events.starts):
        return np.zeros(0, int)
    if config.trial_length:
        recording.log.used_keys.add("trial_length")
        length = max(config.trial_length * recording.sfreq, 1)
        counts = np.floor((events.lengths + 1) / length)
        steps = np.full(len(counts), length)
    elif trial_starts is not None:
        indices = np.searchsorted(events.starts, trial_starts, "left") - 1
        is_repeat = (indices >= 0) & (trial_starts < (events.starts + events.lengths)[indices])
        if is_repeat.any():
            recording.add_notes(
                f"Where {source} is constant, each new trial number begins another event."
            )
        return trial_starts[is_repeat]
    elif trial_length := _infer_trial_length(events):
        recording.add_notes(
            f"The values of {source} are held for multiples of {trial_length / recording.sfreq:.4g}"
            " s, so a longer one is taken as several trials. The key trial_length overrides that."
        )
        counts = np.round(events.lengths / trial_length)
        steps = events.lengths / np.maximum(counts, 1)
    else:
        return np.zeros(0, int)
    levels = zip(events.starts, steps, counts, strict=True)
    return np.concatenate([np.round(start + step * np.arange(1, n)) for start, step, n in levels])


def _infer_trial_length(events: RunLengthEncoding) -> float | None:
    """Return the length in samples of contiguous trials, if some levels span several trials."""
    is_contiguous = events.starts[1:] == (events.starts + events.lengths)[:-1]
    lengths, values = events.lengths[1:-1], events.values[1:-1]
    if len(lengths) < MIN_COMPLETE_LEVELS or is_contiguous.mean() < MAJORITY_FRACTION:
        return None
    if lengths.min() < MIN_TRIAL_SAMPLES:
        return None
    trial_length = float(np.median(lengths[lengths < MIN_LENGTH_RATIO * lengths.min()]))
    counts = np.round(lengths / trial_length)
    tolerance = np.maximum(MIN_JITTER_SAMPLES, JITTER_FRACTION * counts * trial_length)
    is_multiple = np.abs(lengths - counts * trial_length) <= tolerance
    has_repeats = not set(values[counts == 1]).isdisjoint(values[counts > 1])
    return trial_length if has_repeats and is_multiple.mean() >= SUPERMAJORITY_FRACTION else None
