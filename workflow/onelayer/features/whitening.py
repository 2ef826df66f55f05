"""Unsupervised whitening of background activity, the first stage of `combined`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import scipy  # which loads its slow ndimage only on first use
from scipy import fft

from onelayer.features import moments
from onelayer.features.moments import CLIP_THRESHOLD_SD, MIN_POWER, RANK_CUTOFF, ClassMoments
from onelayer.features.serialization import StoredAs
from onelayer.utils.batching import apply_in_batches
from onelayer.utils.typing import Array

SMOOTHING_HZ = 1.0  # of the spectrum, so that a steady rhythm is not whitened away
REFERENCE_BAND_MAX_HZ = 64.0  # the reference power is measured below this frequency
REFERENCE_POWER_QUANTILE = 0.8  # the quantile of that band's spectrum that is the reference power
POWER_FLOOR = 0.03  # relative to the reference power; limits the gain of weak frequencies
STOPBAND_POWER_THRESHOLD = 1e-3  # trailing frequencies above the band are dropped if below this
POWER_SMOOTHING_SECONDS = 0.03  # Gaussian width for a trial's instantaneous power


@dataclass(frozen=True)
class Whitening:
    """Whiten trials (trials, channels, samples) to (trials, sources, samples) at ``sfreq``.

    ``sfreq`` is below the input's sampling rate if the high frequencies have no power.
    """

    # (channels, samples): the median trial. It is common to all trials, so it is not clipped.
    common_response: Annotated[Array, StoredAs("usual")]
    clip_limits: Annotated[Array, StoredAs("limits")]  # (channels, 1), around the common response
    median_offset: Annotated[Array, StoredAs("level")]  # (channels, 1): median of the trial means
    offset_limits: Annotated[Array, StoredAs("level_limits")]  # (channels, 1), around that median
    spatial_filters: Annotated[Array, StoredAs("spatial")]  # (sources, channels)
    spectral_gains: Annotated[Array, StoredAs("spectral")]  # (samples,): per kept DCT coefficient
    mean_power: Annotated[Array, StoredAs("power")]  # after whitening: 1 if no frequency is weak
    sfreq: Annotated[Array, StoredAs("sfreq")]

    @classmethod
    def fit(cls, X: Array, sfreq: float) -> Self:
        common_response = moments.compute_median_trial(X)
        medians, X = moments.center_trials(X, common_response)
        std = moments.estimate_robust_std(X)
        basis, limits = moments.compute_channel_basis(X, std), CLIP_THRESHOLD_SD * std[:, None]
        offsets = medians + moments.clip_and_demean(X, limits)
        median_offset = np.median(offsets, axis=0)
        X += offsets - median_offset
        dct = fft.dct(basis @ X, norm="ortho", overwrite_x=True)
        frequencies = np.arange(X.shape[2]) / X.shape[2] * sfreq / 2

        # Flatten the spectrum first, so that line noise and drift do not set the spatial filters.
        flattened = dct / np.sqrt(_compute_relative_spectrum(dct, frequencies)[0] + POWER_FLOOR)
        spatial = ClassMoments(0 * flattened[:1], flattened, 0).compute_spatial_whitener()
        spectrum, reference_power = _compute_relative_spectrum(spatial @ dct, frequencies)
        in_passband = (spectrum > STOPBAND_POWER_THRESHOLD) | (frequencies < REFERENCE_BAND_MAX_HZ)
        n_kept = np.flatnonzero(in_passband)[-1] + 1
        spectrum = spectrum[: fft.next_fast_len(int(n_kept), real=True)]
        return cls(
            common_response,
            limits,
            median_offset,
            CLIP_THRESHOLD_SD * offsets.std(axis=0),
            spatial @ basis / np.sqrt(reference_power),
            1 / np.sqrt(spectrum + POWER_FLOOR),
            np.mean(spectrum / (spectrum + POWER_FLOOR)) + MIN_POWER,
            np.array(sfreq * len(spectrum) / len(frequencies)),
        )

    def __call__(self, X: Array) -> Array:
        return apply_in_batches(self._whiten_batch, X)

    def _whiten_batch(self, X: Array) -> Array:
        medians, X = moments.center_trials(X, self.common_response)
        offsets = medians + moments.clip_and_demean(X, self.clip_limits)
        X += np.clip(offsets - self.median_offset, -self.offset_limits, self.offset_limits)
        sources = self._apply_filters(X)
        # High-variance samples, such as those of a movement, are down-weighted.
        power = np.mean(sources**2, axis=1, keepdims=True) / self.mean_power
        sources /= np.sqrt((1 + _smooth_gaussian(power, POWER_SMOOTHING_SECONDS * self.sfreq)) / 2)
        return sources + self._median_sources

    def _apply_filters(self, X: Array) -> Array:
        # The DCT nearly decorrelates stationary noise, and has no edge discontinuity.
        dct = fft.dct(self.spatial_filters @ X, norm="ortho")[..., : len(self.spectral_gains)]
        return fft.idct(dct * self.spectral_gains, norm="ortho")

    @cached_property
    def _median_sources(self) -> Array:
        return self._apply_filters(self.common_response)


def _compute_relative_spectrum(dct: Array, frequencies: Array) -> tuple[Array, float]:
    """Return each DCT coefficient's smoothed power over the reference power, and that reference.

    The reference is a quantile of a fixed band, so it is robust to the sampling rate, line noise
    and drift.
    """
    power = np.einsum("tsc,tsc->c", dct, dct) / (len(dct) * dct.shape[1])
    if len(power) > 1:  # coefficient 0 is the trial's mean, which is unrelated to the others
        power[1:] = _smooth_gaussian(power[1:], SMOOTHING_HZ / frequencies[1])
    quantile = np.quantile(power[frequencies < REFERENCE_BAND_MAX_HZ], REFERENCE_POWER_QUANTILE)
    reference_power = max(quantile, RANK_CUTOFF * power.max(), MIN_POWER)
    return power / reference_power, reference_power


def _smooth_gaussian(values: Array, width: float | Array) -> Array:
    return scipy.ndimage.gaussian_filter1d(values, min(float(width), values.shape[-1] + 1))
