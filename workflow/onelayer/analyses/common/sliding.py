"""Fit one decoder per time window: the built-in ridge regression, or any approach."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import sgesv

from onelayer.analyses.base import AnalysisSubject
from onelayer.analyses.common.windows import SlidingWindows
from onelayer.core.targets import Target
from onelayer.decoders.base import Decoder, FittedDecoder
from onelayer.decoders.network import Network
from onelayer.model_selection.splits import Split
from onelayer.model_selection.training_set import TrainingSet
from onelayer.stats.covariance import shrink_to_diagonal
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

RIDGE_APPROACH = "ridge"  # the value in the column `approach`
FLOAT32_TOLERANCE = 1e-5  # the relative error of a sum of squares in single precision


class SlidingDecoder(ABC):
    """The decoders of all windows for one split. ``rows`` are indices into the subject's trials."""

    @abstractmethod
    def compute_diagonal_scores(self, rows: Array) -> Array:
        """Score each window with its own decoder, and return (times, outputs, trials)."""

    @abstractmethod
    def compute_cross_time_scores(self, rows: Array) -> Array:
        """Score each window with every decoder: (trials, outputs, training times, test times)."""


@dataclass(frozen=True)
class SlidingRidge(SlidingDecoder):
    """At each time t, min Σᵢ vᵢ‖Wₜxᵢₜ + bₜ − yᵢ‖² + n·tr(Wₜ Σ Wₜᵀ), over n training trials.

    The weights v balance the classes, and Σ is the noise's covariance over all times. This is plain
    ridge on the whitened channels Σ^(−½)x with λ² = n, and whitening itself is never needed.
    """

    series: Array  # (times, trials, channels), of all trials
    coef: Array  # (times, outputs, channels)
    intercept: Array  # (times, outputs, 1)

    @classmethod
    def fit(cls, series: Array, train: Array, target: Target, y: Array) -> Self:
        (n_times, _, n_channels), n = series.shape, len(train)
        weights, targets = target.compute_weights(y[train]), target.encode_targets(y[train])
        mean_weights = (weights / n).astype("f4")
        sqrt_weights = np.sqrt(weights, dtype="f4")[:, None]
        targets = (sqrt_weights * (targets - mean_weights @ targets)).astype("f4")

        means = np.empty((n_times, 1, n_channels), "f4")
        grams = np.empty((n_times, n_channels, n_channels), "f4")
        moments = np.empty((n_times, targets.shape[1], n_channels), "f4")
        for times in make_batch_slices(n_times, n * n_channels):
            X = series[times].take(train, axis=1)
            means[times, 0] = mean_weights @ X
            X -= means[times]
            X *= sqrt_weights
            np.matmul(X.mT, X, out=grams[times])
            np.matmul(targets.T, X, out=moments[times])

        scatter = _compute_residual_scatter(grams, moments, targets)
        noise = shrink_to_diagonal(scatter / (n * n_times))
        grams += (n * noise).astype("f4")
        # NumPy's own solver would work in double precision, at twice the cost.
        coef = np.array([sgesv(G.T, B.T)[2].T for G, B in zip(grams, moments, strict=True)])
        return cls(series, coef, -coef @ means.mT)

    def compute_diagonal_scores(self, rows: Array) -> Array:
        scores = np.empty((*self.coef.shape[:2], len(rows)), "f4")
        for times in make_batch_slices(len(scores), len(rows) * self.series.shape[2]):
            scores[times] = self.coef[times] @ self.series[times].take(rows, axis=1).mT
        return scores + self.intercept

    @cached_property
    def _stacked_weights(self) -> Array:
        """Return (outputs × times, channels + 1), so that one product gives all scores."""
        weights = np.concatenate([self.coef, self.intercept], axis=2).swapaxes(0, 1)
        return weights.reshape(-1, weights.shape[2])

    def compute_cross_time_scores(self, rows: Array) -> Array:
        n_times, _, n_channels = self.series.shape
        X = np.ones((len(rows), n_times, n_channels + 1), "f4")
        X[..., :-1] = self.series[:, rows].swapaxes(0, 1)
        return (self._stacked_weights @ X.mT).reshape(len(rows), -1, n_times, n_times)


def _compute_residual_scatter(grams: Array, moments: Array, targets: Array) -> Array:
    """Return the residual scatter (channels, channels) given ``targets``, summed over times."""
    total, targets = grams.sum(axis=0, dtype=float), targets.astype(float)
    inverse = np.linalg.pinv(targets.T @ targets, rtol=FLOAT32_TOLERANCE, hermitian=True)
    explained = np.tensordot(moments, inverse @ moments, axes=([0, 1], [0, 1]))
    # The tolerance keeps the result positive definite for trials without noise.
    return total - (1 - FLOAT32_TOLERANCE) * explained


@dataclass(frozen=True)
class SlidingApproach(SlidingDecoder):
    X: Array  # (trials, channels, samples), of all trials
    windows: SlidingWindows
    fitted_decoders: list[FittedDecoder]

    def compute_diagonal_scores(self, rows: Array) -> Array:
        X, pairs = self.X[rows], zip(self.fitted_decoders, self.windows.slices, strict=True)
        return np.array([fitted.compute_scores(X[..., window]).T for fitted, window in pairs])

    def compute_cross_time_scores(self, rows: Array) -> Array:
        X, n_times = self.X[rows], len(self.windows)
        all_windows = np.concatenate([X[..., window] for window in self.windows.slices])
        scores = np.array([fitted.compute_scores(all_windows) for fitted in self.fitted_decoders])
        return scores.reshape(n_times, n_times, len(rows), -1).transpose(2, 3, 0, 1)


def fit_sliding_decoders(
    subject: AnalysisSubject, windows: SlidingWindows, decoder: Decoder | None, series: Array
) -> Iterator[tuple[Split, SlidingDecoder]]:
    """Yield each split with decoders fitted to its training trials. ``series`` are window means."""
    trials = subject.trials
    if decoder is None:
        for split in subject.splits:
            yield split, SlidingRidge.fit(series, split.train, trials.target, trials.y)
        return
    if isinstance(decoder, Network) and decoder.penalty == "identity":
        # Scaling a short window by its own extremes would erase its level, which is the signal.
        decoder = decoder.model_copy(update={"penalty": "standardised"})
    for split in subject.splits:
        training_trials = trials.take(split.train)
        fitted_decoders = [
            decoder.fit(TrainingSet(training_trials.take(samples=window), subject.split_config))
            for window in windows.slices
        ]
        yield split, SlidingApproach(trials.X, windows, fitted_decoders)


def estimate_sliding_cost(
    data_shape: DataShape, windows: SlidingWindows, decoder: Decoder | None
) -> ComputeCost:
    """Estimate the FLOPs and peak memory of the fits of one split."""
    if decoder:
        window_shape = replace(data_shape, n_samples=windows.width)
        return decoder.estimate_cost(window_shape).scale_flops(len(windows))
    gram_size = len(windows) * data_shape.n_channels**2
    return ComputeCost(
        2 * gram_size * (data_shape.n_trials + data_shape.n_channels), 16 * gram_size
    )
