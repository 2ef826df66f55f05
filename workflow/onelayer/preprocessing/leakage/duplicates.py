"""Detect a recording that is listed twice by its content, even if it was cropped or cleaned.

A trial's fingerprint is the phase spectrum of its noise. Filters, format conversion and most
cleaning preserve it, and it is independent between recordings.
"""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from onelayer.io import channels
from onelayer.io.recording import Recording
from onelayer.preprocessing.invalid_samples import mask_overflow
from onelayer.utils.typing import Array

FINGERPRINT_SECONDS = 0.5
FINGERPRINT_FREQUENCIES_HZ = np.arange(2, 42, 2)  # whole cycles in that time, like line noise
MIN_FINGERPRINT_SAMPLES = 4
PROJECTION_COUNT = 6  # random projections of the channels
MAX_FINGERPRINT_CHANNELS = 32
FINGERPRINT_TRIAL_COUNT = 12  # from the middle of a run, which a cropped copy still has
PROBE_TRIAL_COUNT = 16  # trials of a run that are searched for in the other runs
TRIALS_PER_BATCH = 1024  # bounds memory
MAX_READ_OVERHEAD = 10  # samples read per sample used, up to which one read is faster than many
MIN_NORM = 1e-20  # avoids division by zero

MIN_MATCH_CORRELATION = 0.3  # of two fingerprints of one trial
MATCH_Z_THRESHOLD = 4  # standard deviations of the correlations of different trials
NULL_TRIAL_COUNT, NULL_CORRELATION_COUNT = 64, 1000  # subsamples that estimate that deviation
STANDARD_NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal distribution
MAX_MATCH_THRESHOLD = 0.95
MIN_MATCHED_TRIALS = 5
MIN_ORDERED_FRACTION = 0.9  # of consecutive matches that are in the same order in both runs
MIN_UNORDERED_MATCHES = 3  # in a shuffled copy, which must also match half of the trials
MIN_ALIGNED_TRIALS, MAX_ALIGNED_TRIALS = 16, 256  # per run, in the cross-correlation of two runs
LOW_BAND_COLUMNS = slice(PROJECTION_COUNT, 8 * PROJECTION_COUNT, 2)  # 4-16 Hz passes most filters
MIN_COHERENCE_RATIO = 4  # relative to its expectation for independent runs
QUANTIZATION_LEVELS = 4  # of each sign, in a cached fingerprint


def _build_channel_projection(names: Sequence[str]) -> tuple[list[int], Array]:
    """Return picks and weights from hashes of the names, so a missing channel changes no other."""
    hashes = [zlib.crc32(channels.normalize_site_name(name).encode()) for name in names]
    picks = sorted(np.argsort(hashes)[:MAX_FINGERPRINT_CHANNELS].tolist())
    bits = np.array([hashes[pick] for pick in picks]) >> np.arange(PROJECTION_COUNT)[:, None] * 3
    return picks, (bits & 7) - 3.5


def _compute_fourier_coefficients(X: Array, sfreq: float) -> Array:
    """Return (trials, channels, frequencies) of the first differences, which remove drift."""
    diffs = np.diff(X[..., : round(FINGERPRINT_SECONDS * sfreq) + 1])
    diffs = np.nan_to_num(diffs, posinf=0, neginf=0)
    midpoints = np.arange(diffs.shape[2]) + 0.5
    angles = 2 * np.pi / sfreq * np.outer(midpoints, FINGERPRINT_FREQUENCIES_HZ)
    products = diffs.reshape(-1, diffs.shape[2]) @ np.hstack([np.cos(angles), np.sin(angles)])
    real, imaginary = np.split(products.reshape(*diffs.shape[:2], -1), 2, axis=2)
    is_below_nyquist = sfreq / 2 > FINGERPRINT_FREQUENCIES_HZ
    return np.asarray((real + 1j * imaginary) * is_below_nyquist, np.complex64)


def _compute_phase_features(coefficients: Array, weights: Array) -> Array:
    """Return (trials, values): alternating real and imaginary parts, by increasing frequency.

    Channels are normalized before the projection, and frequencies after it.
    """
    magnitudes = np.abs(coefficients).mean(axis=(0, 2))
    projected = (weights / np.where(magnitudes > 0, magnitudes, np.inf)).astype("f4") @ coefficients
    projected /= np.abs(projected).clip(MIN_NORM)
    return np.ascontiguousarray(projected.swapaxes(1, 2)).reshape(len(projected), -1).view("f4")


def _normalize_rows(features: Array) -> Array:
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    return np.asarray(features / norms.clip(MIN_NORM), "f4")


def _find_mutual_best_matches(similarity: Array, min_similarity: float) -> tuple[Array, Array]:
    """Return the rows and columns that are each other's best match, and are above the threshold."""
    rows, best = np.arange(len(similarity)), similarity.argmax(axis=1)
    rows = rows[similarity.argmax(axis=0)[best] == rows]
    values = similarity[rows, best[rows]]
    null_variance = (np.sum(similarity**2) - np.sum(values**2)) / max(
        similarity.size - len(rows), 1
    )
    threshold = np.clip(
        MATCH_Z_THRESHOLD * np.sqrt(max(null_variance, 0)), min_similarity, MAX_MATCH_THRESHOLD
    )
    rows = rows[values > threshold]
    return rows, best[rows]


def _is_ordered_match(matched: Array) -> bool:
    if len(matched) < MIN_MATCHED_TRIALS:
        return False
    return bool(np.mean(np.diff(matched) > 0) >= MIN_ORDERED_FRACTION)


def find_duplicate_trials(
    X: Array, sfreq: float, names: Sequence[str], labels: Array, runs: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of the matching trials, for each pair of runs that are duplicates."""
    run_rows = [np.flatnonzero(runs == run) for run in np.unique(runs)]
    if len(run_rows) < 2 or X.shape[2] < MIN_FINGERPRINT_SAMPLES:
        return
    picks, weights = _build_channel_projection(names)
    X = X[..., : round(FINGERPRINT_SECONDS * sfreq) + 1]
    batches = (
        X[index : index + TRIALS_PER_BATCH, picks] for index in range(0, len(X), TRIALS_PER_BATCH)
    )
    coefficients = np.concatenate(
        [_compute_fourier_coefficients(batch, sfreq) for batch in batches]
    )
    codes = np.unique(labels.astype(str), return_inverse=True)[1]
    for code in range(codes.max() + 1):  # subtracting the class mean leaves each trial's noise
        in_class = codes == code
        coefficients[in_class] -= coefficients[in_class].mean(axis=0)
    features = _normalize_rows(_compute_phase_features(coefficients, weights))

    subsample = features[:: 1 + len(features) // NULL_TRIAL_COUNT]
    min_similarity = _estimate_match_threshold(
        (subsample @ subsample.T)[np.triu_indices(len(subsample), 1)]
    )
    run_rows.sort(key=len)
    candidates = dict.fromkeys(
        _find_candidate_run_pairs(features, run_rows, min_similarity), np.ones(1)
    )
    filtered = dict(_find_filtered_run_pairs(features.view("c8"), run_rows))
    for pair, transfer in (candidates | filtered).items():
        first, second = (run_rows[run] for run in pair)
        second_phases = (features[second].view("c8") * transfer).astype("c8")
        first_phases = (features[first].view("c8") * np.abs(transfer)).astype("c8")
        similarity = (
            _normalize_rows(first_phases.view("f4")) @ _normalize_rows(second_phases.view("f4")).T
        )
        rows, matched = _find_mutual_best_matches(similarity, min_similarity)
        if _is_ordered_match(matched) or len(rows) >= max(MIN_UNORDERED_MATCHES, len(first) / 2):
            # The runs are duplicates, so weaker matches are the trials that cleaning changed most.
            best = similarity.argmax(axis=1)
            is_match = similarity.max(axis=1) > np.median(similarity[rows, matched]) / 2
            is_match &= similarity.argmax(axis=0)[best] == np.arange(len(first))
            yield first[is_match], second[best[is_match]]


def _find_candidate_run_pairs(
    features: Array, run_rows: list[Array], min_similarity: float
) -> Iterator[tuple[int, int]]:
    """Yield the pairs of runs in which at least two probe trials of one match the other."""
    ordered = features[np.concatenate(run_rows)]
    edges = np.cumsum([0, *map(len, run_rows)])
    for index, first in enumerate(run_rows[:-1]):
        probes = first[:: math.ceil(len(first) / PROBE_TRIAL_COUNT)]
        similarity = features[probes] @ ordered[edges[index + 1] :].T
        best = np.maximum.reduceat(similarity, edges[index + 1 : -1] - edges[index + 1], axis=1)
        for second in np.flatnonzero(np.sum(best > min_similarity, axis=0) >= 2):
            yield index, index + 1 + int(second)


def _find_filtered_run_pairs(
    phases: Array, run_rows: list[Array]
) -> Iterator[tuple[tuple[int, int], Array]]:
    """Yield the pairs of runs that differ by a filter, with the second's transfer function.

    A narrow or causal filter decorrelates single trials. But it shifts the phase at a frequency by
    the same angle in every trial, which the cross-correlation of the runs over trials detects.
    """
    long_runs = [run for run, trials in enumerate(run_rows) if len(trials) >= MIN_ALIGNED_TRIALS]
    if len(long_runs) < 2:
        return
    fft_length = 2 * min(len(run_rows[-1]), MAX_ALIGNED_TRIALS)
    runs = [phases[run_rows[run][:MAX_ALIGNED_TRIALS]] for run in long_runs]
    low_band = (np.sign(run[:, LOW_BAND_COLUMNS]) for run in runs)
    spectra = np.array([np.fft.fft(values, fft_length, axis=0) for values in low_band])
    for index, first in enumerate(runs[:-1]):
        # The cross-correlation over trials, at each lag.
        sums = np.fft.ifft(spectra[index].conj() * spectra[index + 1 :], axis=1)
        coherence = np.mean(np.abs(sums) ** 2, axis=2) / len(first)
        for offset in np.flatnonzero(coherence.max(axis=1) > MIN_COHERENCE_RATIO):
            second = runs[index + 1 + offset]
            partners = (np.arange(len(first)) + coherence[offset].argmax()) % fft_length
            is_paired = partners < len(second)
            products = np.sign(first[is_paired] * second[partners[is_paired]].conj())
            yield (long_runs[index], long_runs[index + 1 + offset]), products.mean(axis=0)


def _estimate_match_threshold(similarity: Array) -> float:
    """Estimate a threshold above chance from correlations that are mostly of different trials."""
    std = (
        np.median(np.abs(similarity.ravel()[:: 1 + similarity.size // NULL_CORRELATION_COUNT]))
        / STANDARD_NORMAL_MAD
    )
    return float(np.clip(MATCH_Z_THRESHOLD * std, MIN_MATCH_CORRELATION, MAX_MATCH_THRESHOLD))


def compute_trial_fingerprints(recording: Recording, samples: Array) -> list[str]:
    """Encode a few trials as digits for `RunMetadata`. ``samples`` are the events', in order."""
    skipped = max(len(samples) - FINGERPRINT_TRIAL_COUNT, 0) // 2
    samples = np.asarray(samples[skipped:][:FINGERPRINT_TRIAL_COUNT], int)
    length = round(FINGERPRINT_SECONDS * recording.sfreq) + 1
    if not recording.is_epoched:
        samples = samples[(samples >= 0) & (samples + length <= recording.n_samples)]
    is_too_short = (
        len(samples) < MIN_MATCHED_TRIALS or recording.n_samples < MIN_FINGERPRINT_SAMPLES
    )
    if is_too_short or not recording.default_channels:
        return []
    positions, weights = _build_channel_projection(recording.default_channels)
    picks = [recording.channels.index(recording.default_channels[index]) for index in positions]
    start, stop = int(samples.min()), int(samples.max())
    if recording.tmin is not None:
        event_index = max(round(-recording.tmin * recording.sfreq), 0)
        event_index = min(event_index, recording.n_samples - MIN_FINGERPRINT_SAMPLES)
        X = recording.read_unscaled(picks, start, stop + 1)[samples - start, :, event_index:]
    elif stop - start < MAX_READ_OVERHEAD * length * len(samples):
        data = recording.read_unscaled(picks, start, stop + length)
        X = np.stack([data[:, index : index + length] for index in samples - start])
    else:
        X = np.stack(
            [recording.read_unscaled(picks, index, index + length) for index in samples.tolist()]
        )
    coefficients = _compute_fourier_coefficients(mask_overflow(X), recording.sfreq)
    phases = _compute_phase_features(coefficients, weights)
    digits = np.round(phases * QUANTIZATION_LEVELS) + QUANTIZATION_LEVELS
    return [(row + ord("0")).astype(np.uint8).tobytes().decode() for row in digits]


def _decode_fingerprints(fingerprints: Sequence[str]) -> Array:
    digits = np.array([list(row.encode()) for row in fingerprints]) - ord("0")
    return _normalize_rows(digits - QUANTIZATION_LEVELS)


def find_duplicate_runs(fingerprints: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
    """Return the sorted pairs of indices whose `compute_trial_fingerprints` results match."""
    run_indices = [index for index, rows in enumerate(fingerprints) if rows]
    if len(run_indices) < 2:
        return []
    blocks = [_decode_fingerprints(fingerprints[index]) for index in run_indices]
    all_rows = np.concatenate(blocks)
    block_indices = np.repeat(range(len(blocks)), [len(block) for block in blocks])
    pairs = set()
    for first, block in enumerate(blocks):
        probes = block[len(block) // 2 - 1 : len(block) // 2 + 1]
        similarity = all_rows @ probes.T
        is_match = similarity.max(axis=1) > _estimate_match_threshold(similarity)
        for second in set(block_indices[is_match].tolist()) - {first}:
            _, matched = _find_mutual_best_matches(block @ blocks[second].T, MIN_MATCH_CORRELATION)
            if _is_ordered_match(matched):
                pairs.add((run_indices[min(first, second)], run_indices[max(first, second)]))
    return sorted(pairs)
