"""Features of a response that is locked in phase to the event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import scipy  # which loads its slow ndimage only on first use
from scipy import fft, linalg

from onelayer.features.moments import (
    MIN_POWER,
    ClassMoments,
    compute_covariance,
    compute_max_noise_eigenvalue,
    compute_signal_fraction,
)
from onelayer.features.serialization import StoredAs
from onelayer.utils.typing import Array

FIRST_OCTAVE_HZ = 4.0  # bands are centred on 0 Hz, on this, and on its doubles
NOISE_PRIOR = 4.0  # samples of white noise per source that are added to a trial's own covariance
MAX_SPATIAL_FILTERS = 8  # spatial directions that are kept
BAND_SHRINKAGE = 0.3  # of a band's noise covariance, relative to its mean eigenvalue
MIN_OCTAVE_WEIGHT = 0.1  # of an octave that shows no signal, in the search for spatial directions
SPECTRUM_SMOOTHING_BINS = 2.0  # Gaussian width for the signal power over frequency
ENVELOPE_SMOOTHING_FRACTION = 0.05  # the same over time, as a fraction of the trial
MIN_BAND_GAIN, MIN_GAIN = 1e-4, 1e-2  # power gains, so that no direction is removed entirely
MIN_TOP_BAND_RATIO = 1.5  # of the highest frequency to the last octave centre below it


@dataclass(frozen=True)
class EvokedExtractor:
    """Whiten each trial by its own noise, then keep the class differences that exceed the noise."""

    sfreq: Annotated[Array, StoredAs("sfreq")]
    # (sources, samples): the DCT of the mean whitened trial
    dct_mean: Annotated[Array, StoredAs("average")]
    dct_power: Annotated[Array, StoredAs("power")]  # (samples,): variance per DCT coefficient
    spatial_filters: Annotated[Array, StoredAs("spatial")]  # (signals, sources)
    # (frequencies, signals, signals), complex to allow phase lags between signals
    spectral_filters: Annotated[Array, StoredAs("spectral")]
    envelope: Annotated[Array, StoredAs("envelope")]  # (samples,)

    @classmethod
    def fit_unsupervised(cls, X: Array, sfreq: float) -> list[Self]:
        """Estimate the mean and variance of the DCT coefficients of whitened trials."""
        dct, unfitted = fft.dct(X, norm="ortho"), np.empty(0)
        mean, power = dct.mean(axis=0), dct.var(axis=0).mean(axis=0)
        return [cls(np.array(sfreq), mean, power, unfitted, unfitted, unfitted)]

    @property
    def _dct_frequencies(self) -> Array:
        return np.arange(len(self.dct_power)) / len(self.dct_power) * self.sfreq / 2

    def precompute_features(self, X: Array) -> Array:
        """Multiply each octave of a trial by the inverse of that trial's spatial covariance.

        This is the matched filter for noise that varies between trials, such as alpha and muscle
        activity. The result is (trials, sources, samples).
        """
        n_sources = X.shape[1]
        dct, weighted = fft.dct(X, norm="ortho") - self.dct_mean, np.zeros(X.shape)
        for band, weights in _iterate_octave_bands(self._dct_frequencies):
            in_band, prior = dct[..., band] * weights, NOISE_PRIOR * n_sources
            noise = in_band @ dct[..., band].mT + prior * np.eye(n_sources)
            scale = weights @ self.dct_power[band] + prior  # preserves the band's amplitude
            weighted[..., band] += (
                scale * np.linalg.inv(noise) @ in_band
            )  # invertible due to the prior
        return fft.idct(weighted, norm="ortho")

    def fit_supervised(self, precomputed: Array, labels: Array) -> Self:
        """Fit Wiener gains in space, in space within each octave, over frequency and over time."""
        n_samples = precomputed.shape[2]
        moments = ClassMoments.from_trials(precomputed, labels)
        spatial = _fit_spatial_filters(moments, self._dct_frequencies)
        moments = moments.apply_spatial_filters(spatial).apply_linear_map(fft.rfft)

        frequencies = fft.rfftfreq(n_samples, 1 / self.sfreq)
        spectral = np.zeros((len(frequencies), len(spatial), len(spatial)), complex)
        for band, weights in _iterate_octave_bands(frequencies):
            spectral[band] += weights[:, None, None] * _fit_band_filter(moments, band, weights)
        moments = moments.apply_linear_map(
            lambda spectra: _apply_spectral_filters(spectral, spectra)
        )
        gain = _compute_wiener_gain(moments, SPECTRUM_SMOOTHING_BINS)
        moments = moments.apply_linear_map(lambda spectra: fft.irfft(spectra * gain, n_samples))
        envelope = _compute_wiener_gain(moments, ENVELOPE_SMOOTHING_FRACTION * n_samples)
        spectral *= gain[:, None, None]
        return replace(self, spatial_filters=spatial, spectral_filters=spectral, envelope=envelope)

    def compute_features(self, precomputed: Array) -> Array:
        """Return the features (trials, signals × samples), with unit norm per trial."""
        spectra = fft.rfft(self.spatial_filters @ precomputed)
        spectra = _apply_spectral_filters(self.spectral_filters, spectra)
        waveforms = (fft.irfft(spectra, len(self.envelope)) * self.envelope).reshape(
            len(precomputed), -1
        )
        norms = np.linalg.norm(waveforms, axis=1, keepdims=True)
        return waveforms / np.where(norms > 0, norms, 1)

    def compute_weight_spectrum(self, coef: Array) -> tuple[Array, Array]:
        """Return bands (bands, 2) in Hz, and the energy of ``coef`` (features, outputs) in each."""
        n_samples = len(self.envelope)
        spectra = fft.rfft(coef.reshape(-1, n_samples, coef.shape[1]), axis=1)
        frequencies = fft.rfftfreq(n_samples, 1 / self.sfreq)
        bands = frequencies[:, None] + np.array([-0.5, 0.5]) * self.sfreq / n_samples
        return bands.clip(0, self.sfreq / 2), np.sum(np.abs(spectra) ** 2, axis=(0, 2))


def _iterate_octave_bands(frequencies: Array) -> Iterator[tuple[slice, Array]]:
    """Yield the slice and weights of overlapping triangular bands, whose weights sum to 1."""
    octaves = FIRST_OCTAVE_HZ * 2.0 ** np.arange(np.log2(frequencies[-1] + 1))
    centres = np.unique(
        [0, *octaves[MIN_TOP_BAND_RATIO * octaves < frequencies[-1]], frequencies[-1]]
    )
    for peak in np.eye(len(centres)):
        weights = np.interp(frequencies, centres, peak)
        if len(support := np.flatnonzero(weights)):
            yield slice(support[0], support[-1] + 1), weights[support]


def _fit_spatial_filters(moments: ClassMoments, frequencies: Array) -> Array:
    """Return the top generalised eigenvectors (signals, sources) of class means against noise.

    With many channels, the noise of all other octaves would mask a response in one octave. Each
    octave is therefore weighted by how far its leading eigenvalue exceeds that of noise.
    """
    dct = moments.apply_linear_map(lambda X: fft.dct(X, norm="ortho"))
    n_classes, n_sources, _ = moments.means.shape
    signal, noise = np.zeros((2, n_sources, n_sources))
    for band, weights in _iterate_octave_bands(frequencies):
        sqrt_weights = np.sqrt(weights, dtype=dct.residuals.dtype)
        means, residuals = (rows[..., band] * sqrt_weights for rows in (dct.means, dct.residuals))
        between = compute_covariance(means)
        within = ClassMoments(means, residuals, 0).estimate_noise_covariance()
        isotropic = np.trace(within) / n_sources * np.eye(n_sources)
        within = (within + BAND_SHRINKAGE * isotropic) / (1 + BAND_SHRINKAGE)
        dof = max(n_classes - 1, 1) * weights.sum() ** 2 / (weights @ weights)
        noise_eigenvalue = moments.noise_fraction * compute_max_noise_eigenvalue(n_sources, dof)
        excess = linalg.eigvalsh(between, within)[-1] / noise_eigenvalue - 1
        band_weight = len(weights) * (max(excess, 0) + MIN_OCTAVE_WEIGHT)
        signal, noise = signal + band_weight * between, noise + band_weight * within
    return linalg.eigh(signal, noise)[1][:, -MAX_SPATIAL_FILTERS:].T


def _fit_band_filter(moments: ClassMoments, band: slice, weights: Array) -> Array:
    """Return a filter that whitens the band's noise and scales directions by √(signal fraction)."""

    def compute_cross_spectrum(spectra: Array) -> Array:
        in_band = spectra[..., band]
        return np.mean((in_band * weights) @ in_band.conj().mT, axis=0)

    noise = compute_cross_spectrum(moments.residuals) * moments.noise_fraction
    power, eigenvectors = linalg.eigh(noise)
    relative_power = power.clip(0) / (power.clip(0).mean() + MIN_POWER)
    whitener = eigenvectors / np.sqrt(relative_power + BAND_SHRINKAGE) @ eigenvectors.conj().T
    power, eigenvectors = linalg.eigh(whitener @ compute_cross_spectrum(moments.means) @ whitener)
    filters = eigenvectors.conj().T @ whitener
    gain = compute_signal_fraction(power, np.sum((filters @ noise) * filters.conj(), axis=1).real)
    return eigenvectors * np.sqrt(gain.clip(MIN_BAND_GAIN)) @ filters


def _apply_spectral_filters(spectral: Array, spectra: Array) -> Array:
    """Multiply each frequency of ``spectra`` (trials, signals, frequencies) by its matrix."""
    return (spectral @ spectra.T).T


def _compute_wiener_gain(moments: ClassMoments, width: float) -> Array:
    """Return √(signal fraction) along the last axis, smoothed over ``width`` entries."""
    power, noise = (
        scipy.ndimage.gaussian_filter1d(np.mean(np.abs(rows) ** 2, axis=(0, 1)), width)
        for rows in (moments.means, moments.residuals)
    )
    return np.sqrt(compute_signal_fraction(power, moments.noise_fraction * noise).clip(MIN_GAIN))
