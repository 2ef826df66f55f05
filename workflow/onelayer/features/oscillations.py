"""Features of oscillatory power: the log covariance of narrow frequency bands."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy import fft

from onelayer.features.moments import MIN_POWER
from onelayer.features.serialization import StoredAs
from onelayer.utils.typing import Array

FILTER_BANKS_HZ = ((1, 2, 64), (4, 2, 64), (32, 48, 160))
"""In Hz, the width of a bank's bands and the span that they cover. Neighbours overlap by half."""
MIN_BAND_BINS = 2  # a band of a short trial is widened to this many Fourier bins
TAPER_FRACTION = 0.05  # of the trial, at each end
TRIAL_PRIOR_DOF = 1.0  # per source: shrinks a trial's covariance towards the mean covariance
MEAN_PRIOR_DOF = 4.0  # per source: shrinks the mean covariance towards white noise
POWER_FLOOR = 0.03  # relative to white noise; weaker power is filter leakage and is not amplified
MAX_SPATIAL_FILTERS = 8  # per band
MIN_GAIN, MIN_BAND_GAIN = 1e-3, 0.05  # so that no direction or band is removed entirely
GAIN_EXPONENT, BAND_GAIN_EXPONENT = 0.25, 0.15  # of a direction's gain, and of its band's
MAX_COVARIANCE_TRIALS = 400  # subsample size for a band's mean covariance


@dataclass(frozen=True)
class OscillatoryExtractor:
    """One bank of bands of equal width."""

    bins: Annotated[Array, StoredAs("bins")]  # (bands, width): the Fourier bins of each band
    resolution: Annotated[Array, StoredAs("resolution")]  # in Hz, from one bin to the next
    whiteners: Annotated[Array, StoredAs("whiteners")]  # (bands, sources, sources)
    filters: Annotated[Array, StoredAs("filters")]  # (bands, signals, sources), on whitened sources

    @classmethod
    def fit_unsupervised(cls, X: Array, sfreq: float) -> list[Self]:
        """Return an extractor per bank that ``sfreq`` allows, with a whitener for each band."""
        banks, resolution = [], np.array(sfreq / X.shape[2])
        spectra = _compute_tapered_spectra(X[:: 1 + len(X) // MAX_COVARIANCE_TRIALS])
        for bins in _compute_bank_bins(X.shape[2], sfreq):
            coefficients = _select_band_coefficients(spectra, bins)
            power = np.sum(coefficients**2, axis=(2, 3), keepdims=True) + MIN_POWER
            # High-power trials are down-weighted.
            coefficients /= np.sqrt(np.maximum(power / np.median(power, axis=0), 1))
            n_observations = len(coefficients) * coefficients.shape[3]
            power, eigenvectors = np.linalg.eigh(_sum_outer_products(coefficients) / n_observations)
            shrinkage = MEAN_PRIOR_DOF * X.shape[1] / n_observations
            floor = shrinkage * power.mean(axis=1, keepdims=True) + POWER_FLOOR
            whiteners = (eigenvectors / np.sqrt(power.clip(0) + floor)[:, None]).mT
            whiteners = whiteners.astype(np.float32, order="C")
            banks.append(cls(bins, resolution, whiteners, np.empty(0)))
        return banks

    def precompute_features(self, X: Array) -> Array:
        """Return the roots R (trials, bands, sources, rank) of the log covariances L = RRᵀ.

        With the band's whitened Fourier coefficients Y, L = log(I + YYᵀ / prior). A narrow band
        has fewer coefficients than there are sources, and then YᵀY is the smaller problem.
        """
        coefficients = _select_band_coefficients(_compute_tapered_spectra(X), self.bins)
        coefficients = self.whiteners @ coefficients
        coefficients /= (TRIAL_PRIOR_DOF * X.shape[1]) ** 0.5
        if coefficients.shape[3] < coefficients.shape[2]:
            power, eigenvectors = np.linalg.eigh(coefficients.mT @ coefficients)
            power = power.clip(MIN_POWER)
            return coefficients @ (eigenvectors * np.sqrt(np.log1p(power) / power)[:, :, None])
        power, eigenvectors = np.linalg.eigh(coefficients @ coefficients.mT)
        return eigenvectors * np.sqrt(np.log1p(power.clip(0)))[:, :, None]

    def fit_supervised(self, precomputed: Array, labels: Array) -> Self:
        """Fit each band's directions in which the class means of L differ, scaled by their SNR."""
        classes, counts = np.unique(labels, return_counts=True)
        total, squares, within = np.zeros((3, *self.whiteners.shape))
        for label, count in zip(classes, counts, strict=True):
            roots = precomputed[labels == label]
            mean = _sum_outer_products(roots) / count
            square = mean @ mean
            # R's columns are orthogonal, so scaling each by its length gives a root of L².
            scaled_roots = roots * np.linalg.norm(roots, axis=2, keepdims=True)
            within += _sum_outer_products(scaled_roots) - count * square
            total, squares = total + mean, squares + square
        between = (squares - total @ total / len(classes)) / max(len(classes) - 1, 1)
        noise = within / max(len(labels) - len(classes), 1) * np.mean(1 / counts)

        power, eigenvectors = np.linalg.eigh(between)
        noise_power = np.sum(eigenvectors * (noise @ eigenvectors), axis=1)
        noise_power = noise_power.clip(
            np.finfo(np.float32).resolution * np.abs(squares).max() + MIN_POWER
        )
        gain = np.maximum(power / noise_power - 1, 0) + MIN_GAIN
        band_gain = np.maximum(power.sum(axis=1) / noise_power.sum(axis=1) - 1, 0) + MIN_BAND_GAIN
        scale = gain**GAIN_EXPONENT * band_gain[:, None] ** BAND_GAIN_EXPONENT
        filters = (eigenvectors * scale[:, None]).mT[:, -MAX_SPATIAL_FILTERS:]
        return replace(self, filters=filters.astype(np.float32))

    def compute_features(self, precomputed: Array) -> Array:
        """Return the upper triangle of each band's filtered L, as (trials, features)."""
        roots = self.filters @ precomputed
        rows, columns, scale = _get_triangle_indices(self.filters.shape[1])
        return ((roots @ roots.mT.copy())[..., rows, columns] * scale).reshape(len(precomputed), -1)

    def compute_weight_spectrum(self, coef: Array) -> tuple[Array, Array]:
        """Return bands (bands, 2) in Hz, and the energy of ``coef`` (features, outputs) in each."""
        bands = (self.bins[:, [0, -1]] + [-0.5, 0.5]) * self.resolution
        return bands.clip(0), np.sum(coef.reshape(len(bands), -1) ** 2, axis=1)


def _compute_bank_bins(n_samples: int, sfreq: float) -> list[Array]:
    """Return the Fourier bins (bands, width) of each bank. Short trials can merge two banks."""
    banks: dict[tuple[int, int], Array] = {}
    for width, low, high in np.array(FILTER_BANKS_HZ) * n_samples / sfreq:  # in bins
        last = int(min(high, (n_samples - 1) // 2))
        if banks and last - low < width / 2:
            continue
        first = min(max(int(np.ceil(low)), 1), last)
        n_bins = min(max(round(width), MIN_BAND_BINS), last + 1 - first)
        n_bands = int(np.ceil(2 * (last + 1 - first - n_bins) / n_bins)) + 1
        starts = np.unique(np.linspace(first, last + 1 - n_bins, n_bands).round().astype(int))
        banks[first, n_bins] = starts[:, None] + np.arange(n_bins)
    return list(banks.values())


def _compute_tapered_spectra(X: Array) -> Array:
    phase = (np.arange(X.shape[2]) + 0.5) / X.shape[2]
    taper = np.sin(np.pi / 2 * np.minimum(np.minimum(phase, 1 - phase) / TAPER_FRACTION, 1)) ** 2
    return fft.rfft((X * taper).astype(np.float32), norm="ortho")


def _select_band_coefficients(spectra: Array, bins: Array) -> Array:
    """Return (trials, bands, sources, 2 × width), with real and imaginary parts as samples."""
    return np.ascontiguousarray(spectra[:, :, bins].swapaxes(1, 2)).view(np.float32)


def _sum_outer_products(roots: Array) -> Array:
    """Return Σ RRᵀ over the trials, for each band."""
    stacked = roots.transpose(1, 2, 0, 3).reshape(*roots.shape[1:3], -1)
    return (stacked @ stacked.mT).astype(float)


def _get_triangle_indices(size: int) -> tuple[Array, Array, Array]:
    """Return the upper triangle's rows and columns, and the scale that preserves the norm."""
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1, np.sqrt(2)).astype(np.float32)
