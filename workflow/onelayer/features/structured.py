"""The structured penalty: Γ⁻¹, learned from the training trials and their labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike
from scipy import linalg

from onelayer.features import moments
from onelayer.features.bandwidth import compute_resampling_matrix
from onelayer.features.base import FeatureTransform
from onelayer.features.moments import (
    CLIP_THRESHOLD_SD,
    MIN_POWER,
    ClassMoments,
    compute_covariance,
    compute_signal_fraction,
)
from onelayer.features.serialization import StoredAs
from onelayer.utils import batching
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

TEMPORAL_SHRINKAGE = 0.1
MAX_LAGS, LAG_SHRINKAGE = 8, 0.5
LAG_PRIOR = 10  # further shrinkage, per coefficient of a channel and sample of data
MIN_SAMPLES_PER_LAG = 4  # limits the order of the autoregression in short trials
MIN_GAIN, MIN_ENVELOPE = 1e-3, 1e-2  # power gains, so that the features are never all zero
MIN_BATCH_TRIALS = 64  # trials are the columns of the lagged filter's matrix products
TAPER_FRACTION = 0.3  # of the trial: the largest lag at which the signal autocovariance is used
ENVELOPE_SMOOTHING_FRACTION = 0.05  # of the trial: Gaussian width for the signal power over time
TARGET_EIGENVALUE = 50.0
"""Features are scaled to give XᵀX this typical eigenvalue, whatever the size of the study."""
STRUCTURED_LAMBDA2 = 500.0  # ten times that eigenvalue


@dataclass(frozen=True)
class StructuredPenalty(FeatureTransform):
    """Whiten the noise, then keep the directions in which the class means exceed it."""

    clip_limits: Annotated[Array, StoredAs("limits")]  # (channels, 1)
    spatial_filters: Annotated[Array, StoredAs("spatial")]  # (sources, channels)
    # (samples, times), or empty: downsamples long trials. In format 1, it whitens.
    temporal_filter: Annotated[Array, StoredAs("temporal")]
    # (lags + 1, signals, sources): a filter across both sources and time
    lagged_filter: Annotated[Array, StoredAs("lagged")]
    smoothing_filter: Annotated[Array, StoredAs("smoothing")]  # (times, times)
    # (filters, channels + 1): applies to the trial's mean, which the other filters ignore
    offset_filter: Annotated[Array, StoredAs("level")]
    feature_norm: Annotated[Array, StoredAs("length")]  # the norm of every trial's features
    # (channels, samples): the response common to all classes, or 0 in format 1. It is subtracted
    # because clipping and scaling would flatten a large response and its amplitude differences.
    common_response: Annotated[Array, StoredAs("usual")] = field(
        default_factory=lambda: np.zeros((1, 1))
    )

    method_description = "the penalty λ²‖Γw‖², with Γ learned from the training trials"
    default_lambda2 = STRUCTURED_LAMBDA2

    @classmethod
    def estimate_cost(cls, data_shape: DataShape) -> ComputeCost:
        """Estimate the cost without downsampling, whose factor is unknown before the fit."""
        n_samples, n_rows = data_shape.n_samples, data_shape.n_trials * data_shape.n_channels
        flops = 40 * n_samples**2 * (n_rows + n_samples)
        return ComputeCost(flops, 32 * data_shape.n_values + 64 * n_samples**2)

    @classmethod
    def fit(cls, X: Array, labels: Array, sfreq: float) -> Self:
        common_response = moments.compute_median_trial(X)
        medians, X = moments.center_trials(X, common_response)
        std = moments.estimate_robust_std(X)
        basis, limits = moments.compute_channel_basis(X, std), CLIP_THRESHOLD_SD * std[:, None]
        offsets = medians + moments.clip_and_demean(X, limits)
        common_response = common_response + moments.compute_class_means(X, labels).mean(axis=0)
        X = basis @ X
        stats = ClassMoments.from_trials(X, labels)

        spatial = stats.compute_spatial_whitener()
        stats = stats.apply_spatial_filters(spatial)
        # White residuals only enter averages, where the rounding of float32 cancels.
        stats = replace(stats, residuals=stats.residuals.astype(np.float32))
        if (resampler := compute_resampling_matrix(stats)) is not None:
            stats = stats.apply_linear_map(lambda X: _apply_temporal_filter(X, resampler))
        whitener = _fit_temporal_whitener(stats)
        whiten = partial(_apply_temporal_filter, temporal=whitener)
        lagged = _fit_innovations_filter(stats.apply_linear_map(whiten))
        # The two filters commute except at the edges. In this order, only the few retained signals
        # need the whitener at transform time, and it merges into their smoothing filter.
        apply_lags = partial(transform_in_batches, lambda X: _apply_lagged_filter(lagged, X.T).T)
        stats = stats.apply_linear_map(apply_lags)
        stats = stats.apply_linear_map(whiten)
        signals = _fit_spatial_signal_filters(stats)
        smoothing = _fit_temporal_signal_filter(
            stats.apply_linear_map(lambda X: signals.astype(X.dtype) @ X)
        )
        offset_filter = _fit_offset_filter(offsets, labels, std)
        norm = _compute_feature_norm(stats, signals, smoothing)
        temporal = np.empty(0) if resampler is None else resampler
        filters = spatial @ basis, temporal, signals @ lagged, whitener @ smoothing
        return cls(limits, *filters, offset_filter, norm, common_response)

    def __call__(self, X: Array) -> Array:
        return transform_in_batches(self.compute_features, X)

    def compute_features(self, X: Array, dtype: DTypeLike = float) -> Array:
        """Return the features (trials, features) of one batch, scaled to `feature_norm`."""
        features = self.compute_unscaled_features(X, dtype)
        norms = np.sqrt(np.vecdot(features, features))[:, None]
        features *= self.feature_norm / np.where(norms > 0, norms, 1)
        return features

    def compute_unscaled_features(self, X: Array, dtype: DTypeLike = float) -> Array:
        """Return the features before normalisation. Clipping is the only nonlinear operation.

        The temporal filters run in ``dtype``. Their inputs are clipped and white, so float32 loses
        no precision to offsets, spikes or nearly dependent channels.
        """
        medians, X = moments.center_trials(X, self.common_response)
        offsets = medians + moments.clip_and_demean(X, self.clip_limits)
        sources = self.spatial_filters @ X
        if self.temporal_filter.size:
            sources = _apply_temporal_filter(sources, self.temporal_filter)
        sources = np.ascontiguousarray(sources.T, dtype)
        signals = _apply_lagged_filter(self.lagged_filter, sources)
        smoothing = self.smoothing_filter.astype(dtype, copy=False)
        waveforms = np.tensordot(signals, smoothing, (0, 0))  # (signals, trials, times)
        offset_features = offsets[..., 0] @ self.offset_filter[:, :-1].T + self.offset_filter[:, -1]
        return np.hstack([*waveforms, offset_features], dtype=dtype)

    def to_trial_weights(self, coef: Array) -> tuple[Array, Array]:
        """Convert weights (outputs, features) of unscaled features to those of an unclipped trial.

        Return the weights (outputs, channels, samples) and the intercepts (outputs,).
        """
        waveforms, offset_coef = np.split(coef, [coef.shape[1] - len(self.offset_filter)], axis=1)
        waveforms = waveforms.reshape(len(coef), -1, len(self.smoothing_filter))
        waveforms = _apply_temporal_filter(waveforms, self.smoothing_filter.T)
        # A filter's transpose runs backwards in time.
        sources = _apply_lagged_filter(self.lagged_filter.mT, waveforms.T[::-1])[::-1].T
        if self.temporal_filter.size:
            sources = _apply_temporal_filter(sources, self.temporal_filter.T)
        weights, offsets = self.spatial_filters.T @ sources, offset_coef @ self.offset_filter
        weights += offsets[:, :-1, None] / weights.shape[2] - weights.mean(axis=2, keepdims=True)
        return weights, offsets[:, -1] - np.sum(weights * self.common_response, axis=(1, 2))

    def astype(self, dtype: DTypeLike) -> Self:
        """Return a copy that computes sources in ``dtype``, or in the trials' dtype if wider."""
        return type(self)(*(np.asarray(getattr(self, f.name), dtype) for f in fields(self)))


def transform_in_batches(transform: Callable[[Array], Array], X: Array) -> Array:
    return batching.apply_in_batches(transform, X, MIN_BATCH_TRIALS)


def _fit_offset_filter(offsets: Array, labels: Array, std: Array) -> Array:
    """Return affine weights (filters, channels + 1) for trial means (trials, channels, 1)."""
    standardizer = moments.build_standardizer(std) * (offsets.std(axis=0).T > 0)
    stats = ClassMoments.from_trials(standardizer @ offsets, labels)
    filters = _fit_spatial_signal_filters(stats, min_count=0) @ standardizer
    return np.hstack([filters, -filters @ offsets.mean(axis=0)])


def _compute_feature_norm(stats: ClassMoments, signals: Array, smoothing: Array) -> Array:
    """Return the norm per trial that gives XᵀX a typical eigenvalue of TARGET_EIGENVALUE."""
    # Noise has unit variance in every direction, so these weights give the spectrum of XᵀX.
    spatial_power = np.sum((signals @ stats.estimate_noise_covariance()) * signals, axis=1)
    temporal_gram = smoothing @ smoothing.T
    sum_of_squares = spatial_power @ spatial_power * np.sum(temporal_gram**2)
    total = spatial_power.sum() * np.trace(temporal_gram)
    n_trials = len(stats.residuals)
    effective_rank = min(total**2 / sum_of_squares, n_trials) if sum_of_squares else 1.0
    return np.asarray(np.sqrt(TARGET_EIGENVALUE * effective_rank / n_trials))


def _fit_temporal_whitener(stats: ClassMoments) -> Array:
    """Return the inverse square root of the temporal noise covariance, assumed stationary."""
    autocovariance = _compute_autocovariance(_compute_time_products(stats.residuals))
    autocovariance[0] += TEMPORAL_SHRINKAGE
    power, eigenvectors = np.linalg.eigh(linalg.toeplitz(autocovariance))
    return eigenvectors / np.sqrt(power) @ eigenvectors.T


def _fit_innovations_filter(stats: ClassMoments) -> Array:
    """Return the filter that removes the noise predictable from all channels' previous samples.

    Alpha and drift have different topographies. A separable space × time covariance cannot model
    that, whereas this vector autoregression (by the Yule–Walker equations) can.
    """
    n_trials, n_channels, n_samples = stats.residuals.shape
    if not (n_lags := min(MAX_LAGS, n_samples // MIN_SAMPLES_PER_LAG)):
        return np.eye(n_channels)[None]
    covariances = moments.compute_lagged_covariances(stats.residuals, n_lags)
    two_sided = np.concatenate(
        [covariances, covariances[:0:-1].mT]
    )  # a negative lag counts from the end
    lag_differences = np.arange(n_lags) - np.arange(n_lags)[:, None]
    system = two_sided[lag_differences].swapaxes(1, 2).reshape(n_lags * n_channels, -1)
    ridge = LAG_SHRINKAGE + len(system) / (n_trials * n_samples) * LAG_PRIOR
    system += ridge * (np.trace(covariances[0]) / n_channels + MIN_POWER) * np.eye(len(system))
    weights = np.linalg.solve(system, covariances[1:].mT.reshape(-1, n_channels))
    return np.concatenate([np.eye(n_channels)[None], -weights.reshape(n_lags, n_channels, -1).mT])


def _fit_spatial_signal_filters(stats: ClassMoments, min_count: int = 1) -> Array:
    """Return at least ``min_count`` whitening spatial filters, scaled by √(signal fraction)."""
    power, filters = linalg.eigh(compute_covariance(stats.means), stats.estimate_noise_covariance())
    n_classes, n_channels, n_samples = stats.means.shape
    noise_edge = (
        1 if min_count else moments.compute_max_noise_eigenvalue(n_channels, n_classes * n_samples)
    )
    return _weight_directions(filters, power, noise_edge * stats.noise_fraction, min_count).T


def _fit_temporal_signal_filter(stats: ClassMoments) -> Array:
    """Return a filter (times, times) that weights the class means' waveforms, then their times."""
    n_samples = stats.means.shape[2]
    lag = np.arange(n_samples) / n_samples
    taper = np.cos(np.pi / 2 * np.minimum(lag / TAPER_FRACTION, 1)) ** 2
    products = (
        _compute_time_products(stats.means),
        _compute_time_products(stats.residuals),
    )
    signal, noise = (
        linalg.toeplitz(_compute_autocovariance(product) * taper) for product in products
    )
    power, eigenvectors = np.linalg.eigh(signal)
    noise_level = stats.noise_fraction * np.sum(eigenvectors * (noise @ eigenvectors), axis=0)
    eigenvectors = _weight_directions(eigenvectors, power, noise_level, min_count=1)

    smoothing = eigenvectors @ (eigenvectors / np.linalg.norm(eigenvectors, axis=0)).T
    gaussian = linalg.toeplitz(np.exp(-0.5 * (lag / ENVELOPE_SMOOTHING_FRACTION) ** 2))
    mean_power, noise_power = (
        gaussian @ np.sum(smoothing * (product @ smoothing), axis=0) for product in products
    )
    envelope = compute_signal_fraction(mean_power, stats.noise_fraction * noise_power)
    return smoothing * np.sqrt(envelope.clip(MIN_ENVELOPE))


def _weight_directions(
    directions: Array, power: Array, noise: Array | float, min_count: int
) -> Array:
    """Scale columns, in ascending order of power, by √gain, and drop those without signal."""
    gain = compute_signal_fraction(power, noise)
    gain[len(gain) - min_count :] = gain[len(gain) - min_count :].clip(MIN_GAIN)
    return (directions * np.sqrt(gain))[:, gain > 0]


def _compute_time_products(X: Array) -> Array:
    """Return the mean product (samples, samples) of each pair of time points."""
    rows = X.reshape(-1, X.shape[2])
    return (rows.T @ rows).astype(float) / len(rows)


def _compute_autocovariance(products: Array) -> Array:
    """Return the sum along each diagonal of ``products``, divided by the number of samples."""
    lags = linalg.toeplitz(np.arange(len(products)))
    diagonals = np.where(np.arange(len(products)) > 0, 2, 1)  # above and below
    return np.bincount(lags.ravel(), products.ravel()) / (diagonals * len(products))


def _apply_temporal_filter(X: Array, temporal: Array) -> Array:
    rows = X.reshape(-1, X.shape[2])
    return (rows @ temporal.astype(X.dtype, copy=False)).reshape(*X.shape[:2], -1)


def _apply_lagged_filter(lagged: Array, X: Array) -> Array:
    """Compute Σ lagged[k] · X[t − k] for zero-padded X (times, sources, trials).

    With time first, the lagged samples of all sources are contiguous and need one product.
    """
    X, n_lags = np.ascontiguousarray(X), len(lagged) - 1
    weights = np.hstack(list(lagged[::-1]), dtype=X.dtype)
    n_times, n_sources, n_trials = X.shape
    filtered = np.empty((n_times, len(weights), n_trials), X.dtype)
    for time in range(n_lags):
        filtered[time] = weights[:, (n_lags - time) * n_sources :] @ X[: time + 1].reshape(
            -1, n_trials
        )
    windows = sliding_window_view(X, n_lags + 1, axis=0).transpose(0, 3, 1, 2)
    np.matmul(weights, windows.reshape(n_times - n_lags, -1, n_trials), out=filtered[n_lags:])
    return filtered
