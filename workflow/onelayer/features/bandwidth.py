"""Downsample long trials to the bandwidth in which the classes differ."""

import numpy as np
from scipy import fft, special

from onelayer.features.moments import ClassMoments
from onelayer.utils.typing import Array

MIN_RESAMPLED_SAMPLES = 512  # always kept, because matrices of this order are cheap
DCT_BLOCK_SIZE = 8  # adjacent DCT coefficients that are tested together
FALSE_POSITIVE_RATE = 0.01  # the probability of keeping a band of pure noise, which costs only time
POWER_FLOOR = 1e-3  # relative to the mean noise power; anything lower is stop-band leakage


def compute_resampling_matrix(moments: ClassMoments) -> Array | None:
    """Return the matrix (samples, times) that downsamples whitened trials, or None to keep all.

    Each source's block of DCT coefficients gets an F test of the class means against the residuals.
    """
    n_classes, n_sources, n_samples = moments.means.shape
    if n_samples <= MIN_RESAMPLED_SAMPLES:
        return None
    starts = np.arange(0, n_samples - DCT_BLOCK_SIZE + 1, DCT_BLOCK_SIZE)
    signal, noise = (
        np.add.reduceat(np.mean(fft.dct(rows, norm="ortho") ** 2, axis=0), starts, axis=1)
        / DCT_BLOCK_SIZE
        for rows in (moments.means, moments.residuals)
    )
    signal_dof = DCT_BLOCK_SIZE * max(n_classes - 1, 1)
    noise_dof = DCT_BLOCK_SIZE * max(len(moments.residuals) - n_classes, 1)
    alpha = FALSE_POSITIVE_RATE / (n_sources * len(starts))
    threshold = special.fdtri(signal_dof, noise_dof, 1 - alpha) * moments.noise_fraction
    is_significant = (signal > threshold * np.maximum(noise, POWER_FLOOR)).any(axis=0)
    n_times = max(starts[is_significant].max(initial=0) + 2 * DCT_BLOCK_SIZE, MIN_RESAMPLED_SAMPLES)
    if n_times >= n_samples:
        return None
    dct_basis = fft.dct(np.eye(n_times), norm="ortho")
    return fft.idct(dct_basis, n=n_samples, norm="ortho").T * np.sqrt(n_times / n_samples)
