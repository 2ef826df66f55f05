"""Detection of sessions or subjects that got their labels in the same order."""

import numpy as np
from scipy.special import ndtri

from onelayer.core.trials import Trials
from onelayer.model_selection import block_design
from onelayer.utils.typing import Array

FALSE_DETECTION_RATE = 0.01  # for independent orders. A false detection only costs training trials.
SMOOTHING_WIDTHS = (1, 7)  # in trials. The wider one finds an order that dropped trials shifted.
MAX_GRID_POINTS = 500  # a drift is slow, so a finer comparison of two orders adds nothing


def has_shared_order(trials: Trials, levels: Array) -> bool:
    """Return whether the label sequences of any two ``levels`` correlate beyond chance."""
    from scipy.ndimage import uniform_filter1d

    level_count, sizes = levels.max() + 1, np.bincount(levels)
    if level_count < 2:
        return False
    point_count = min(int(np.median(sizes)), MAX_GRID_POINTS)
    points = (block_design.compute_elapsed_fraction(trials, levels) * point_count).astype(int)
    encoded = trials.target.encode_targets(trials.y)
    sequences = np.zeros((level_count, point_count, encoded.shape[1]))
    for level in range(level_count):
        members = levels == level
        np.add.at(sequences[level], points[members], encoded[members] - encoded[members].mean(0))

    dof = point_count * max(encoded.shape[1] - 1, 1)
    test_count = level_count * (level_count - 1) * len(SMOOTHING_WIDTHS)
    for width in SMOOTHING_WIDTHS:
        smoothed = uniform_filter1d(sequences, width, axis=1, mode="constant")
        correlations = _normalize_sequences(sequences) @ _normalize_sequences(smoothed).T
        np.fill_diagonal(correlations, 0)
        if np.abs(correlations).max() * np.sqrt(dof) > -ndtri(FALSE_DETECTION_RATE / test_count):
            return True
    return False


def _normalize_sequences(sequences: Array) -> Array:
    flat = sequences.reshape(len(sequences), -1)
    norms = np.linalg.norm(flat, axis=1, keepdims=True)
    return np.asarray(flat / np.where(norms > 0, norms, 1))
