"""Transforms that only scale each channel, for the penalty λ²‖w‖²."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from onelayer.features.base import FeatureTransform
from onelayer.features.serialization import StoredAs
from onelayer.utils.typing import Array

RANGE_SD = 0.45  # about the standard deviation of EEG that is scaled to [−1, 1]


@dataclass(frozen=True)
class RangeScaling(FeatureTransform):
    """Scale each channel of each trial to [−1, 1] by its minimum and maximum, as in the paper."""

    method_description = "the penalty λ²‖w‖² on trials scaled to [−1, 1] per channel"
    is_channelwise = True

    @classmethod
    def fit(cls, X: Array, labels: Array, sfreq: float) -> Self:
        return cls()

    def __call__(self, X: Array) -> Array:
        low, high = X.min(axis=2, keepdims=True), X.max(axis=2, keepdims=True)
        half_range = (high.astype(float) - low) / 2
        scaled = X - (low + half_range)
        scaled /= np.where(half_range > 0, half_range, 1)
        return scaled.reshape(len(X), X.shape[1] * X.shape[2])


@dataclass(frozen=True)
class MeanCentering(FeatureTransform):
    """Subtract the training mean of log power, which has no unit and whose level is informative."""

    mean: Annotated[Array, StoredAs("mean")]  # (channels, frequencies)

    method_description = "the penalty λ²‖w‖² on centred features"
    is_channelwise = True

    @classmethod
    def fit(cls, X: Array, labels: Array, sfreq: float) -> Self:
        return cls(X.mean(axis=0, dtype=float))

    def __call__(self, X: Array) -> Array:
        return (X - self.mean).reshape(len(X), self.mean.size)


@dataclass(frozen=True)
class Standardization(FeatureTransform):
    """Standardise each channel by training statistics, which preserves relative amplitudes."""

    mean: Annotated[Array, StoredAs("mean")]  # (channels, samples)
    gain: Annotated[Array, StoredAs("gain")]  # (channels, 1)

    method_description = "the penalty λ²‖w‖² on channels standardised by the training trials"
    is_channelwise = True

    @classmethod
    def fit(cls, X: Array, labels: Array, sfreq: float) -> Self:
        std = np.sqrt(X.var(axis=0, dtype=float).mean(axis=1, keepdims=True))
        return cls(X.mean(axis=0, dtype=float), RANGE_SD / np.where(std > 0, std, np.inf))

    def __call__(self, X: Array) -> Array:
        return ((X - self.mean) * self.gain).reshape(len(X), self.mean.size)
