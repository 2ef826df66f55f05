"""Banded interpolation equals the dense matrix, in memory that is linear in the trial length."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.preprocessing.epoching import extract_trials
from onelayer.preprocessing.filtering import SINC_HALF_WIDTH, EpochExtractor
from onelayer.preprocessing.in_memory import convert_arrays_to_recording


@pytest.mark.parametrize(
    "offsets",
    [
        np.arange(-20, 50) * 2.56,
        np.arange(700) * 500 / 256,
        np.arange(-300, 2000) * 0.3,
        np.arange(12) * 200.5,
        np.concatenate([np.arange(-500, -450), np.arange(100)]) * 1.7,
        np.arange(400) * 1.5 - 1e-7,
        np.arange(401) * 1.5 + 1e-7,
    ],
    ids=["short", "down", "up", "sparse", "distant baseline", "below a sample", "above a sample"],
)
def test_interpolation_equals_the_dense_windowed_sinc(offsets):
    extractor = EpochExtractor(None, [0], np.eye(1), np.ones(1), offsets)
    start, stop = extractor.sample_range
    distance = np.arange(start - SINC_HALF_WIDTH, stop + SINC_HALF_WIDTH)[:, None] - offsets
    hann = np.where(
        np.abs(distance) < SINC_HALF_WIDTH, (1 + np.cos(np.pi * distance / SINC_HALF_WIDTH)) / 2, 0
    )
    dense = np.sinc(distance) * hann
    window = np.random.default_rng(0).normal(size=(2, 3, len(dense)))
    assert_allclose(
        extractor._resample_window(window), window @ dense / dense.sum(axis=0), atol=1e-11
    )


def measure_peak_bytes(seconds):
    X = np.random.default_rng(0).normal(size=(4, 2, 500 * seconds))
    config = PreprocessingConfig(resample=128)
    recording = convert_arrays_to_recording(X, [0, 1] * 2, 500, config)
    tracemalloc.start()
    try:
        extract_trials([recording], config)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_is_linear_in_the_epoch_length():
    measure_peak_bytes(1)  # imports the filter design
    short, long = measure_peak_bytes(10), measure_peak_bytes(30)
    assert long < 4 * short and long < 30e6
