"""Accuracies and distances between every two classes.

Pairs come in the order of ``numpy.triu_indices``, which is also that of SciPy and rsatoolbox.
"""

import numpy as np

from onelayer.model_selection.block_design import TrainTestSplit
from onelayer.stats.covariance import shrink_to_diagonal
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.typing import Array


def compute_pairwise_accuracies(labels: Array, scores: Array) -> Array:
    """Return the balanced accuracies (…, pairs) of ``scores`` (…, classes, trials).

    A trial is right if its own class scores higher than the other. A tie counts half.
    """
    n_classes = scores.shape[-2]
    wins = np.empty((*scores.shape[:-1], n_classes))
    for label in range(n_classes):
        class_scores = scores[..., labels == label]
        wins[..., label, :] = np.mean(
            np.sign(class_scores[..., [label], :] - class_scores), axis=-1, dtype=float
        )
    first, second = np.triu_indices(n_classes, 1)
    return 0.5 + (wins[..., first, second] + wins[..., second, first]) / 4


def compute_crossnobis_distances(series: Array, labels: Array, split: TrainTestSplit) -> Array:
    """Return δ_trainᵀ Σ⁻¹ δ_test / channels as (times, pairs), for (times, trials, channels).

    δ is the difference of two classes' means, and Σ the noise's covariance in the training trials.
    The noise of the two δ is independent, so two classes that do not differ lie at 0 on average.
    """
    train, test = (compute_class_means(series, labels, rows) for rows in (split.train, split.test))
    precision = np.linalg.inv(estimate_noise_covariance(series, labels, split.train, train))
    center = train.mean(axis=1, keepdims=True)  # which cancels, and would only cost digits
    products = (train - center) @ precision @ (test - center).mT
    first, second = np.triu_indices(train.shape[1], 1)
    distances = (
        products[:, first, first]
        + products[:, second, second]
        - products[:, first, second]
        - products[:, second, first]
    )
    return distances / series.shape[2]


def compute_class_means(series: Array, labels: Array, rows: Array) -> Array:
    """Return the class means (times, classes, channels) of the trials ``rows``."""
    members = (rows[labels[rows] == label] for label in range(labels.max() + 1))
    return np.stack([series[:, indices].mean(axis=1, dtype=float) for indices in members], axis=1)


def estimate_noise_covariance(series: Array, labels: Array, rows: Array, means: Array) -> Array:
    """Return the covariance (channels, channels) of ``rows`` about ``means``, over all times."""
    n_times, n_classes, n_channels = means.shape
    scatter = np.zeros((n_channels, n_channels))
    for times in make_batch_slices(n_times, len(rows) * n_channels):
        residuals = series[times].take(rows, axis=1)
        residuals -= means[times].astype(series.dtype).take(labels[rows], axis=1)
        residuals = residuals.reshape(-1, n_channels)
        scatter += residuals.T @ residuals
    return shrink_to_diagonal(scatter / (n_times * (len(rows) - n_classes)))
