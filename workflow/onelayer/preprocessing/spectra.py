"""Convert trials to log power, for `features: spectrum`."""

import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.preprocessing.filtering import PASSBAND_FRACTION
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

FLAT_LOG_POWER_BELOW_MEDIAN = np.log(1e4)  # a hundredth of the other channels' amplitude
FLAT_LOG_POWER_BELOW_MAX = 3 * FLAT_LOG_POWER_BELOW_MEDIAN  # for trials with mostly flat channels


def compute_welch_log_power(
    X: Array, sfreq: float, config: PreprocessingConfig
) -> tuple[Array, Array]:
    """Return Welch's log power in segments of up to 1 s, and its frequencies in the passband."""
    from scipy.signal import welch

    frequencies, power = welch(X, sfreq, nperseg=min(X.shape[-1], max(round(sfreq), 2)))
    low, high = config.bandpass or (None, None)
    max_frequency = min(high or sfreq, PASSBAND_FRACTION * sfreq / 2)
    in_band = (frequencies > 0) & (frequencies >= (low or 0)) & (frequencies <= max_frequency)
    log_power = np.log(np.maximum(power[..., in_band], np.finfo(np.float32).tiny))
    return log_power, frequencies[in_band]


def compute_trial_spectra(
    X: Array, sfreq: float, config: PreprocessingConfig
) -> tuple[Array, Array]:
    """Apply `compute_welch_log_power` in batches, since Welch's method makes several copies."""
    batches = make_batch_slices(len(X), X[0].size)
    parts = [compute_welch_log_power(X[rows], sfreq, config) for rows in batches]
    if len(frequencies := parts[0][1]) < 2:
        raise InputError("The spectrum has fewer than two frequencies. Widen window or bandpass.")
    return np.concatenate([power for power, _ in parts]), frequencies


def fill_flat_channels(spectra: Array) -> Array:
    """Replace each trial's flat channels in place by the mean of its others. Return their mask.

    The logarithm of zero power is an outlier that would outweigh every other channel.
    """
    levels = spectra.mean(axis=2)
    is_flat = levels < levels.max(axis=1, keepdims=True) - FLAT_LOG_POWER_BELOW_MAX
    median_level = np.nanmedian(np.where(is_flat, np.nan, levels), axis=1, keepdims=True)
    is_flat |= levels < median_level - FLAT_LOG_POWER_BELOW_MEDIAN
    for trial in np.flatnonzero(is_flat.any(axis=1)):
        spectra[trial, is_flat[trial]] = spectra[trial, ~is_flat[trial]].mean(axis=0)
    return np.asarray(is_flat)
