"""Recover the onsets of overlapping epochs from the samples that they share."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from onelayer.io.recording import Recording
from onelayer.utils.typing import Array

MAX_PROBE_CHANNELS = 4
MIN_OVERLAP_SAMPLES = 8  # equal first differences, which baseline correction does not change
SEARCH_RADIUS_EPOCHS = 2000  # on each side, in the stored order
FLOAT32_RELATIVE_TOLERANCE = 1e-6  # relative to the largest value
MIN_SIGNAL_TOLERANCE_RATIO = 20  # an epoch with smaller differences is flat, and matches anything
BATCH_SAMPLES = 2**16  # per channel


def recover_epoch_starts(recording: Recording) -> Array | None:
    """Return each epoch's first sample on a common time axis, or None if no epochs overlap.

    Offsets within a chain of overlapping epochs are exact. Chains follow in their stored order.
    """
    picks = [recording.channels.index(name) for name in recording.default_channels]
    picks = picks[:: 1 + len(picks) // (MAX_PROBE_CHANNELS + 1)][:MAX_PROBE_CHANNELS]
    epoch_count, length = recording.item_count, recording.n_samples
    if not picks or length < 2 * MIN_OVERLAP_SAMPLES:
        return None
    weights = np.sqrt(np.arange(2, len(picks) + 2)) * (-1.0) ** np.arange(len(picks))
    projection, scale = np.empty((epoch_count, length)), np.empty(epoch_count)
    batch_size = max(BATCH_SAMPLES // length, 1)
    for start in range(0, epoch_count, batch_size):
        data = recording.read_unscaled(picks, start, min(start + batch_size, epoch_count))
        data = np.nan_to_num(data, copy=False, posinf=0, neginf=0)
        projection[start : start + batch_size] = weights @ data
        scale[start : start + batch_size] = np.abs(data).max(axis=(1, 2))
    tolerance = FLOAT32_RELATIVE_TOLERANCE * np.abs(weights).sum() * scale
    graph = _build_overlap_graph(np.diff(projection), tolerance)
    return _compute_starts_from_graph(graph, epoch_count, length) if graph else None


def _build_overlap_graph(diffs: Array, tolerance: Array) -> dict[int, list[tuple[int, int]]]:
    """Map each epoch to the epochs that it overlaps, with their lags in samples."""
    graph = defaultdict(list)
    amplitudes = np.abs(diffs[:, :MIN_OVERLAP_SAMPLES]).max(axis=1)
    is_varying = amplitudes > MIN_SIGNAL_TOLERANCE_RATIO * tolerance
    for start in range(0, len(diffs), SEARCH_RADIUS_EPOCHS):
        stop = min(start + 2 * SEARCH_RADIUS_EPOCHS, len(diffs))
        neighbors = np.arange(max(start - SEARCH_RADIUS_EPOCHS, 0), stop)
        neighbors = neighbors[is_varying[neighbors]]
        neighbors = neighbors[np.argsort(diffs[neighbors, 0])]
        epochs = np.arange(start, min(start + SEARCH_RADIUS_EPOCHS, len(diffs)))
        for epoch, other, lag in _find_prefix_matches(diffs, tolerance, epochs, neighbors):
            if np.abs(diffs[epoch, lag:] - diffs[other, :-lag]).max() <= 2 * tolerance[epoch]:
                graph[epoch].append((other, lag))
                graph[other].append((epoch, -lag))
    return graph


def _find_prefix_matches(
    diffs: Array, tolerance: Array, epochs: Array, candidates: Array
) -> Iterator[tuple[int, int, int]]:
    """Yield (epoch, other, lag) where the first differences of a candidate recur in an epoch.

    ``candidates`` must be sorted by their first value in ``diffs``.
    """
    inner, margin = diffs[epochs, 1 : 1 - MIN_OVERLAP_SAMPLES], tolerance[epochs, None]
    low, high = (np.searchsorted(diffs[candidates, 0], inner + sign * margin) for sign in (-1, 1))
    rows, lags = np.nonzero(high > low)
    # Coarsely quantized signals have many equal differences, so every candidate is tested.
    searches = np.array([epochs[rows], lags + 1, low[rows, lags], high[rows, lags]])
    while searches.size:
        epoch, lag, other = searches[0], searches[1], candidates[searches[2]]
        for offset in range(1, MIN_OVERLAP_SAMPLES):
            is_equal = np.abs(diffs[epoch, lag + offset] - diffs[other, offset]) <= tolerance[epoch]
            epoch, lag, other = epoch[is_equal], lag[is_equal], other[is_equal]
        yield from (edge for edge in zip(epoch, other, lag, strict=True) if edge[0] != edge[1])
        searches[2] += 1
        searches = searches[:, searches[2] < searches[3]]


def _compute_starts_from_graph(
    graph: dict[int, list[tuple[int, int]]], epoch_count: int, length: int
) -> Array | None:
    starts, end = np.full(epoch_count, -1), 0
    for first in range(epoch_count):
        if starts[first] >= 0:
            continue
        chain, pending = {first: 0}, [first]
        while pending:
            epoch = pending.pop()
            for other, lag in graph.get(epoch, ()):
                if other not in chain:
                    chain[other] = chain[epoch] + lag
                    pending.append(other)
                elif chain[other] != chain[epoch] + lag:
                    return None  # a periodic signal, such as a pure tone
        offsets = np.array(list(chain.values()))
        starts[list(chain)] = end + offsets - offsets.min()
        end = starts[list(chain)].max() + length + 1
    return starts
