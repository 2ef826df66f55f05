"""Reference implementations of the analyses with MNE and rsatoolbox, for benchmarks and tests."""

from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifier

from onelayer.core.targets import compute_class_weights
from onelayer.stats.covariance import SHRINKAGE
from onelayer.stats.pooled_test import TrainTestSplit
from onelayer.utils.typing import Array


def compute_noise_covariance(X: Array, y: Array, weights: Array, dof: float) -> Array:
    """Return the within-class channel covariance over all times, shrunk toward its diagonal."""
    means = np.array([X[y == label].mean(axis=0, dtype=float) for label in range(y.max() + 1)])
    residuals = ((X - means[y]) * np.sqrt(weights)[:, None, None]).astype(X.dtype)
    covariance = np.sum(residuals @ residuals.mT, axis=0, dtype=float) / (dof * X.shape[2])
    return (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(np.diag(covariance))


def whiten_trials(X: Array, y: Array, train: Array) -> Array:
    noise = compute_noise_covariance(
        X[train], y[train], compute_class_weights(y[train]), len(train)
    )
    return np.linalg.inv(np.linalg.cholesky(noise)).astype(X.dtype) @ X


def score_with_mne(
    estimator_class: Any, X_whitened: Array, y: Array, split: TrainTestSplit, scoring: Any
) -> Array:
    """Return the test scores of ridge in MNE's SlidingEstimator or GeneralizingEstimator."""
    ridge = RidgeClassifier(alpha=len(split.train), class_weight="balanced")
    estimator = estimator_class(ridge, scoring=scoring, verbose=False)
    estimator.fit(X_whitened[split.train], y[split.train])
    return np.asarray(estimator.score(X_whitened[split.test], y[split.test]))


def compute_noise_precision(X: Array, y: Array, train: Array) -> Array:
    dof = len(train) - y.max() - 1
    return np.linalg.inv(compute_noise_covariance(X[train], y[train], np.ones(len(train)), dof))


def compute_rsatoolbox_distances(
    X: Array, y: Array, split: TrainTestSplit, noise: Array | None = None
) -> Array:
    """Return the crossnobis distances of X (trials, features) across a split's two parts."""
    from rsatoolbox.data import Dataset
    from rsatoolbox.rdm import calc_rdm

    rows = np.concatenate([split.train, split.test])
    columns = {"class": y[rows], "part": np.isin(rows, split.test).astype(int)}
    data = Dataset(X[rows], obs_descriptors=columns)
    rdms = calc_rdm(data, "crossnobis", "class", noise=noise, cv_descriptor="part")
    return np.asarray(rdms.dissimilarities[0])
