"""Filtering, resampling, baseline correction and spectra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.factories import decode_to_summary, extract_subject_trials
from helpers.file_writers import SyntheticSignal
from onelayer import InputError
from onelayer.features.scaling import RangeScaling
from onelayer.preprocessing import filtering

HALF_SECOND_WINDOW = {"window": [0, 0.5]}


def make_sinusoid(frequency, sfreq=256, **settings):
    signal = SyntheticSignal(sfreq, **settings)
    signal.microvolts[:] = 10 * np.sin(2 * np.pi * frequency * np.arange(30 * sfreq) / sfreq)
    return signal


@pytest.mark.parametrize("name", ["a_raw.fif", "a.npz"])
@pytest.mark.parametrize("frequency", [33, 50, 100])
def test_decimation_removes_frequencies_above_the_new_nyquist(name, frequency):
    signal = make_sinusoid(frequency)
    np.savez("a.npz", X=signal.extract_trials(512), y=signal.markers, sfreq=256)
    signal.write("a_raw.fif")
    X = extract_subject_trials(name, window=[0.7, 1.2], decimate=4)[0].X
    assert X.shape[2] == 32 and np.abs(X).max() < 0.05


@pytest.mark.parametrize(
    "settings",
    [{"decimate": 4}, {"resample": 100}, {"resample": 300}, {"resample": 128, "decimate": 3}],
)
def test_events_stay_on_their_samples_at_the_new_rate(settings):
    signal = make_sinusoid(7.3)
    trials, _ = extract_subject_trials(signal.write("a_raw.fif"), window=[-0.2, 0.5], **settings)
    times = signal.event_samples[:, None] / 256 + trials.axis
    assert 0 in trials.axis
    assert_allclose(trials.X[:, 0], 10 * np.sin(2 * np.pi * 7.3 * times), atol=0.05)


def test_mixed_rates_are_refused_unless_resampled():
    files = make_sinusoid(5, 128).write("a_raw.fif"), make_sinusoid(5, 160).write("b_raw.fif")
    with pytest.raises(InputError, match=r"a_raw\.fif is at 128 Hz and b_raw\.fif at 160 Hz"):
        extract_subject_trials(*files, **HALF_SECOND_WINDOW)
    trials, _ = extract_subject_trials(*files, resample=128, **HALF_SECOND_WINDOW)
    assert_allclose(
        trials.X[:, 0],
        10 * np.sin(10 * np.pi * (trials.table["onset"].to_numpy()[:, None] + trials.axis)),
        atol=0.05,
    )


@pytest.mark.parametrize("chunk_samples", [2**16, 100])
@pytest.mark.parametrize("band", [[1, 30], [None, 20], [2, None]])
def test_bandpass_matches_mne(monkeypatch, chunk_samples, band):
    monkeypatch.setattr(filtering, "CHUNK_SAMPLES", chunk_samples)
    signal = SyntheticSignal()
    signal.microvolts += 5000
    X = extract_subject_trials(signal.write("a_raw.fif"), bandpass=band, **HALF_SECOND_WINDOW)[0].X
    signal.microvolts = signal.to_raw().filter(*band).get_data() * 1e6
    assert_allclose(X, signal.extract_trials(64), atol=5e-3)


def test_notch_removes_only_its_frequency():
    removed, _ = extract_subject_trials(
        make_sinusoid(50).write("a_raw.fif"), notch=50, **HALF_SECOND_WINDOW
    )
    assert np.abs(removed.X[2:]).max() < 0.1
    passed, _ = extract_subject_trials(
        make_sinusoid(45).write("a_raw.fif"), notch=50, **HALF_SECOND_WINDOW
    )
    assert_allclose(passed.X[2:], make_sinusoid(45).extract_trials(128)[2:], atol=0.1)


def test_one_nan_does_not_spread_through_a_filter():
    signal = SyntheticSignal()
    clean = extract_subject_trials(
        signal.write("a_raw.fif"), bandpass=[1, 30], **HALF_SECOND_WINDOW
    )[0].X
    signal.microvolts[0, signal.event_samples[5] + 3] = np.nan
    X = extract_subject_trials(signal.write("a_raw.fif"), bandpass=[1, 30], **HALF_SECOND_WINDOW)[
        0
    ].X
    assert_allclose(X, np.delete(clean, 5, axis=0), atol=0.2)


def test_baseline_may_precede_the_window():
    signal = SyntheticSignal()
    trials, _ = extract_subject_trials(
        signal.write("a_raw.fif"), baseline=[0, 0.25], window=[0.25, 0.5]
    )
    uncorrected = signal.extract_trials(64)
    assert_allclose(
        trials.X,
        uncorrected[..., 32:] - uncorrected[..., :32].mean(axis=2, keepdims=True),
        atol=1e-4,
    )
    assert set(trials.table["duration"]) == {0.5}


def test_spectrum_decodes_responses_that_are_not_phase_locked():
    signal, rng = SyntheticSignal(seconds=90), np.random.default_rng(0)
    for sample, code in zip(signal.event_samples, signal.markers, strict=True):
        signal.microvolts[0, sample : sample + 100] += 9 * np.sin(
            np.arange(100) * (0.5 + 0.3 * code) + rng.uniform(0, 7)
        )
    name = signal.write("a_raw.fif")
    accuracies = {}
    for features in "waveform", "spectrum":
        trials, _ = extract_subject_trials(name, window=[0, 0.75], features=features)
        accuracies[features] = decode_to_summary(trials)["test_rate"].item()
    assert accuracies["waveform"] < 0.68 and accuracies["spectrum"] > 0.9


def test_each_channel_of_each_trial_is_scaled_by_its_own_extremes():
    X = np.array([[[1, 2, 5], [7, 7, 7]], [[-10, 0, 10], [3, 1, 2]]], dtype="f4")
    assert_allclose(RangeScaling()(X), [[-1, -0.5, 1, 0, 0, 0], [-1, 0, 1, 1, -1, 0]])


def test_band_above_the_new_nyquist_is_refused_with_the_fix():
    name = SyntheticSignal(256).write("a_raw.fif")
    with pytest.raises(InputError, match=r"reaches 50 Hz, .* above 32 Hz\. Set decimate: 2"):
        extract_subject_trials(name, bandpass=[5, 50], decimate=4, **HALF_SECOND_WINDOW)
    with pytest.raises(InputError, match="resample: 112"):
        extract_subject_trials(name, bandpass=[5, 50], resample=64, **HALF_SECOND_WINDOW)
    trials, _ = extract_subject_trials(name, bandpass=[1, 30], decimate=4, **HALF_SECOND_WINDOW)
    assert "28.8 Hz" in trials.origin.notes[0]


@pytest.mark.parametrize("level", [0, 187_500])
def test_spectrum_of_flat_channel_is_filled_with_the_channel_mean(level):
    flat = SyntheticSignal(seed=1)
    flat.microvolts[1] = level
    files = SyntheticSignal().write("a.csv"), flat.write("b.csv")
    settings = {"features": "spectrum", **HALF_SECOND_WINDOW}
    trials, _ = extract_subject_trials(*files, bandpass=[1, 40], **settings)
    assert_allclose(trials.X[27:, 1], trials.X[27:, [0, 2, 3]].mean(axis=1), atol=1e-5)
    assert any("C4 is flat, in 27 trials" in note for note in trials.origin.notes)
    assert extract_subject_trials(*files, fill_flat=False, **settings)[0].X[27:, 1].max() < -20
