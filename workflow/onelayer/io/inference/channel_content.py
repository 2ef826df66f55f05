"""Classify a channel by its values alone: a signal, codes, a counter, missing or constant."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from onelayer.io.recording import Recording
from onelayer.utils.typing import Array

EXCERPT_SAMPLES = 1024  # in each of two segments, or in the first epochs together
MIN_EXCERPT_EPOCHS = 8
MIN_CLASSIFIED_SAMPLES = 4
MAX_BATCH_VALUES = 2**24  # read at once
MAX_MEDIAN_STEPS = 10_000  # a subsample of this size estimates the median step

DOMINANT_STEP_FRACTION = 0.8  # of the steps between samples
COUNTER_STEP_TOLERANCE = 0.25  # relative to the median step
COUNTER_RISE_FRACTION = 0.98  # of the nonzero steps; the others are wraparounds
MAX_CODE_LEVELS = 8
MIN_SAMPLES_PER_LEVEL = 25  # so that few levels are not just due to few samples
MIN_EPOCH_REPEATS = 3  # epochs per distinct waveform of a code channel
MIN_CONSECUTIVE_CHANGES = 6  # a code settles in fewer steps, and a clipped electrode takes more
OUTLIER_STEP_RATIO = 50  # to the median step: a pulse, or a channel too quiet for an electrode
TYPICAL_PEAK_STEP_RATIO = 5  # an artefact-free signal's largest step over its median step
MIN_PULSE_EDGES = 6

CONTENT_CODES = "codes"
CONTENT_COUNTER = "a counter or a clock"
CONTENT_EMPTY = "mostly empty cells"
CONTENT_FLAT = "one value"


def read_excerpt(recording: Recording, picks: Sequence[int]) -> Array:
    """Return a small unscaled part of the data, as (channels, segments, samples)."""
    if recording.is_epoched:
        epoch_count = max(MIN_EXCERPT_EPOCHS, EXCERPT_SAMPLES // recording.n_samples)
        epochs = recording.read_unscaled(picks, 0, min(recording.item_count, epoch_count))
        return epochs.swapaxes(0, 1)
    length = min(EXCERPT_SAMPLES, max(recording.n_samples // 3, 1))
    starts = [recording.n_samples * third // 3 for third in (1, 2)]
    segments = [recording.read_unscaled(picks, start, start + length) for start in starts]
    return np.stack(segments, axis=1)


def iter_full_channels(recording: Recording, picks: Sequence[int]) -> Iterator[tuple[int, Array]]:
    """Yield each pick with all its values, in as few passes over the file as memory allows."""
    channel_size = recording.n_samples * (recording.item_count if recording.is_epoched else 1)
    batch_size = max(MAX_BATCH_VALUES // channel_size, 1)
    for start in range(0, len(picks), batch_size):
        batch = picks[start : start + batch_size]
        data = recording.read_unscaled(batch, 0, recording.item_count)
        yield from zip(batch, data.swapaxes(0, 1) if recording.is_epoched else data, strict=True)


def is_piecewise_constant(values: Array) -> Array:
    """Return whether most steps along the last axis are zero or NaN."""
    return np.asarray(np.mean(~(np.abs(np.diff(values)) > 0), axis=-1) > DOMINANT_STEP_FRACTION)


def detect_non_signal_channels(
    recording: Recording, picks: Sequence[int], electrodes: Collection[int]
) -> dict[int, str]:
    """Return the content of each pick that is not a signal. ``electrodes`` may have artefacts.

    Only the channels that an excerpt does not show to be signals are read in full.
    """
    if not picks or recording.n_samples < MIN_CLASSIFIED_SAMPLES:
        return {}
    is_suspect, is_outlier = _screen_excerpt(read_excerpt(recording, picks), recording.is_epoched)
    is_outlier &= [pick not in electrodes for pick in picks]
    outliers = set(np.compress(is_outlier, picks).tolist())
    suspects = np.compress(is_suspect | is_outlier, picks).tolist()
    return {
        pick: content
        for pick, values in iter_full_channels(recording, suspects)
        if (content := _classify_channel_content(values, pick in electrodes, pick in outliers))
    }


def _screen_excerpt(excerpt: Array, is_epoched: bool) -> tuple[Array, Array]:
    """Return which channels may be codes or counters, and which have outlying step sizes."""
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(np.diff(excerpt), posinf=0, neginf=0).reshape(len(excerpt), -1)
        checksums = excerpt[:, :, 1] + excerpt[:, :, -1]
    magnitudes, step_count = np.sort(np.abs(steps)), steps.shape[1]
    median_step, max_step = magnitudes[:, step_count // 2], magnitudes[:, -1]
    is_suspect = median_step == 0
    is_suspect |= np.mean(steps >= 0, axis=1) > DOMINANT_STEP_FRACTION
    is_suspect |= np.mean(steps <= 0, axis=1) > DOMINANT_STEP_FRACTION
    has_repeats = magnitudes[:, step_count // (2 * MAX_CODE_LEVELS)] == 0
    for row in np.flatnonzero(~is_suspect & has_repeats):
        is_suspect[row] = len(np.unique(excerpt[row])) <= MAX_CODE_LEVELS
    if is_epoched:
        repeat_counts = np.sum(np.diff(np.sort(checksums)) == 0, axis=1)
        is_suspect |= repeat_counts >= checksums.shape[1] // MIN_EPOCH_REPEATS
    # Relative to the other channels, which share artefacts such as those of stimulation.
    peak_ratio = max_step / np.where(median_step > 0, median_step, np.inf)
    artefact_scale = max(_compute_upper_median(peak_ratio) / TYPICAL_PEAK_STEP_RATIO, 1)
    is_outlier = peak_ratio > OUTLIER_STEP_RATIO * artefact_scale
    is_outlier |= median_step * OUTLIER_STEP_RATIO < _compute_upper_median(median_step)
    return is_suspect, is_outlier


def _compute_upper_median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])


def _classify_channel_content(values: Array, is_electrode: bool, is_outlier: bool) -> str | None:
    """Return a ``CONTENT_`` constant, or None for a signal."""
    finite = values[np.isfinite(values)]
    if len(finite) < (1 - DOMINANT_STEP_FRACTION) * values.size:
        return CONTENT_EMPTY
    steps = np.diff(finite)
    is_change = steps != 0
    if not is_change.any():
        return CONTENT_FLAT
    if _is_counter(steps, is_change):
        return CONTENT_COUNTER
    if is_change.mean() < 1 - DOMINANT_STEP_FRACTION:
        changes, lag = np.flatnonzero(is_change), MIN_CONSECUTIVE_CHANGES
        consecutive_count = np.sum(changes[lag:] - changes[:-lag] == lag)
        has_signal = consecutive_count > (1 - DOMINANT_STEP_FRACTION) * len(changes)
        is_clipped = np.median(finite) in (finite.min(), finite.max())
        return None if has_signal and (is_clipped or is_electrode) else CONTENT_CODES
    is_long = len(finite) > MIN_SAMPLES_PER_LEVEL * MAX_CODE_LEVELS
    if is_long and len(np.unique(finite[:MAX_BATCH_VALUES])) <= MAX_CODE_LEVELS:
        return CONTENT_CODES
    if values.ndim == 2 and len(np.unique(values, axis=0)) <= len(values) / MIN_EPOCH_REPEATS:
        return CONTENT_CODES  # filtered codes are smooth, but identical in each epoch of a class
    return CONTENT_CODES if is_outlier and _has_pulses(finite, steps) else None


def _is_counter(steps: Array, is_change: Array) -> bool:
    median_step = np.median(steps[:: 1 + len(steps) // MAX_MEDIAN_STEPS])
    is_regular = np.abs(steps - median_step) <= abs(median_step) * COUNTER_STEP_TOLERANCE
    if median_step != 0 and is_regular.mean() > DOMINANT_STEP_FRACTION:
        return True
    return bool(is_change.sum() > 2 and np.mean(steps[is_change] > 0) > COUNTER_RISE_FRACTION)


def _has_pulses(values: Array, steps: Array) -> bool:
    edge_count = np.sum(np.abs(steps) > OUTLIER_STEP_RATIO * np.median(np.abs(steps)))
    deviation = np.median(np.abs(values - np.median(values)))
    return bool(edge_count >= MIN_PULSE_EDGES and np.ptp(values) > OUTLIER_STEP_RATIO * deviation)
