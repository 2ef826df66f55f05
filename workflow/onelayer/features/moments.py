"""Statistics shared by the learned transforms: clipping, channel bases, class means and noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onelayer.utils.batching import make_batch_slices
from onelayer.utils.typing import Array

CLIP_THRESHOLD_SD = 4.0  # robust standard deviations
MAD_TO_SD = 1.4826  # standard deviation over median absolute deviation of a normal distribution
MIN_ROBUST_SD_RATIO = 0.01  # below this fraction of the RMS, the median deviation is degenerate
MAX_MEDIAN_SAMPLES, MAX_MEDIAN_TRIALS = 32, 400  # subsample sizes for an approximate median
RANK_CUTOFF = 1e-9  # eigenvalues below this fraction of the largest count as 0
MIN_POWER = 1e-30  # replaces a power of 0 in denominators


@dataclass(frozen=True)
class ClassMoments:
    """Centred class means and residuals of trials, both (rows, channels, samples)."""

    means: Array
    residuals: Array
    noise_fraction: float  # of one trial's noise variance, which remains in a class mean

    @classmethod
    def from_trials(cls, X: Array, labels: Array) -> Self:
        _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
        means = compute_class_means(X, labels)
        residuals = means[labels]
        np.subtract(X, residuals, out=residuals)
        # Scaled so that plain averages over the rows are unbiased.
        residuals *= np.sqrt(len(X) / max(len(X) - len(counts), 1))
        means = (means - means.mean(axis=0)) * np.sqrt(len(counts) / max(len(counts) - 1, 1))
        return cls(means, residuals, float(np.mean(1 / counts)))

    def apply_linear_map(self, linear_map: Callable[[Array], Array]) -> Self:
        """Return the moments of the trials after a linear map."""
        return replace(self, means=linear_map(self.means), residuals=linear_map(self.residuals))

    def apply_spatial_filters(self, spatial: Array) -> Self:
        return self.apply_linear_map(lambda X: spatial @ X)

    def estimate_noise_covariance(self) -> Array:
        """Estimate the spatial noise covariance, with shrinkage by channels per observation."""
        n_trials, n_channels, n_samples = self.residuals.shape
        noise = compute_covariance(self.residuals)
        shrinkage = n_channels / (n_channels + n_trials * n_samples)
        # The floor keeps the covariance of noiseless data invertible.
        floor = RANK_CUTOFF * np.trace(compute_covariance(self.means)) + MIN_POWER
        target = (np.trace(noise) / n_channels + floor) * np.eye(n_channels)
        return (1 - shrinkage) * noise + shrinkage * target

    def compute_spatial_whitener(self) -> Array:
        power, eigenvectors = compute_principal_axes(self.estimate_noise_covariance())
        return (eigenvectors / np.sqrt(power)).T


def compute_class_means(X: Array, labels: Array) -> Array:
    """Return the mean (classes, channels, samples) of each class that occurs in ``labels``."""
    membership = np.unique(labels)[:, None] == labels
    return np.tensordot(membership / membership.sum(axis=1, keepdims=True), X, axes=1)


def compute_signal_fraction(power: Array, noise: Array | float) -> Array:
    """Return the Wiener gain: the fraction of ``power`` that ``noise`` does not explain."""
    return np.maximum(power - noise, 0) / np.maximum(power, np.finfo(float).tiny)


def compute_max_noise_eigenvalue(n_dimensions: int, dof: float) -> float:
    """Return the largest covariance eigenvalue of white noise (the Marchenko–Pastur edge)."""
    return float((1 + np.sqrt(n_dimensions / dof)) ** 2)


def center_trials(X: Array, common_response: Array) -> tuple[Array, Array]:
    """Subtract ``common_response``, and return each channel's median and the remainder.

    The median is approximate, and robust to blinks.
    """
    X = X - common_response
    medians = _estimate_channel_medians(X)
    X -= medians
    return medians, X


def compute_median_trial(X: Array) -> Array:
    """Return the median (channels, samples) of the median-centred trials."""
    X = X[:: 1 + len(X) // MAX_MEDIAN_TRIALS].astype(float)
    return _compute_median(np.moveaxis(X - _estimate_channel_medians(X), 0, -1))


def _estimate_channel_medians(X: Array) -> Array:
    return _compute_median(X[..., :: 1 + X.shape[2] // MAX_MEDIAN_SAMPLES])[..., None]


def _compute_median(values: Array) -> Array:
    """Return the median along the last axis. Sorting is several times as fast as ``np.median``."""
    sorted_values, count = np.array(values, order="C"), values.shape[-1]
    sorted_values.sort()
    return (sorted_values[..., (count - 1) // 2] + sorted_values[..., count // 2]) / 2


def clip_and_demean(X: Array, limits: Array) -> Array:
    """Clip X and subtract each trial's channel means, in place. Return those means."""
    limits = np.repeat(limits.astype(X.dtype), X.shape[2], axis=1)  # faster than broadcasting
    np.maximum(np.minimum(X, limits, out=X), -limits, out=X)
    means = np.einsum("tcs->tc", X)[..., None] / X.shape[2]
    X -= means
    return means


def estimate_robust_std(X: Array) -> Array:
    """Estimate each channel's standard deviation from its median deviation, or else its RMS."""
    subset = X[:: 1 + len(X) // MAX_MEDIAN_TRIALS]
    deviations = np.abs(subset.transpose(1, 0, 2).reshape(X.shape[1], -1))
    robust_std = MAD_TO_SD * _compute_median(deviations)
    rms = np.sqrt(np.mean(deviations**2, axis=1))
    return np.where(robust_std > MIN_ROBUST_SD_RATIO * rms, robust_std, rms)


def build_standardizer(std: Array) -> Array:
    """Return the diagonal matrix that scales channels to unit variance and zeroes flat ones."""
    return np.diag(1 / np.where(std > 0, std, np.inf))


def compute_channel_basis(X: Array, std: Array) -> Array:
    """Return a basis (dimensions, channels) of the span of the standardised channels.

    Call this before clipping, which is nonlinear and can raise the rank.
    """
    standardizer = build_standardizer(std)
    scatter = compute_covariance(X) - compute_covariance(X.mean(axis=2, keepdims=True))
    return compute_principal_axes(standardizer @ scatter @ standardizer)[1].T @ standardizer


def compute_principal_axes(scatter: Array) -> tuple[Array, Array]:
    """Return the eigenvalues above the rank cutoff, and their eigenvectors as columns."""
    power, eigenvectors = np.linalg.eigh(scatter)
    kept = power >= min(RANK_CUTOFF * power[-1], power[-1])
    return power[kept], eigenvectors[:, kept]


def compute_covariance(X: Array) -> Array:
    """Return the uncentred covariance (channels, channels)."""
    total = np.zeros((X.shape[1], X.shape[1]))
    for batch in make_batch_slices(len(X), X[0].size):
        total += (X[batch] @ X[batch].mT.copy()).sum(axis=0)
    return total / (len(X) * X.shape[2])


def compute_lagged_covariances(X: Array, n_lags: int) -> Array:
    """Return the covariances (lags + 1, channels, channels) of X[t] with X[t − lag]."""
    total = np.zeros((n_lags + 1, X.shape[1], X.shape[1]))
    for batch in make_batch_slices(len(X), X[0].size):
        current, delayed = X[batch], X[batch].mT.copy()
        for lag in range(n_lags + 1):
            total[lag] += (current[..., lag:] @ delayed[:, : X.shape[2] - lag]).sum(axis=0)
    return total / (len(X) * X.shape[2])
