"""A corrupt sample drops its trial and changes no other trial."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onelayer
from helpers.factories import (
    extract_subject_trials,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from helpers.file_writers import SyntheticSignal
from onelayer.api.inputs import convert_to_subject_trials
from onelayer.cli import main
from onelayer.preprocessing.invalid_samples import INVALID_REASON, NAN_REASON


def load_subjects(source, X, y, **arrays):
    if source == "epochs":
        events = np.column_stack([np.arange(len(y)) * 100, 0 * y, y + 1])
        X = mne.EpochsArray(X * 1e-6, mne.create_info(3, 64, "eeg"), events, verbose=False)
    elif source == "hand-made":
        X = onelayer.Trials(X, 64.0, ["a", "b", "c"], pd.DataFrame({"label": y.astype(str)}))
    elif source == "complete":
        X = replace(make_trials_from_arrays(np.zeros_like(X), y), X=X)
    else:
        arrays |= {"y": y, "sfreq": 64}
    return convert_to_subject_trials(X, make_study_config(), arrays)


@pytest.mark.parametrize("source", ["array", "epochs", "hand-made", "complete"])
@pytest.mark.parametrize(
    ("scale", "value"), [(1, 1e30), (1, -1e300), (1, np.inf), (1, 2**31), (1e-13, 1), (1e8, 1e15)]
)
@pytest.mark.parametrize("trial", [0, 7])
def test_only_the_corrupt_trial_is_dropped(source, scale, value, trial):
    X, y = make_evoked_arrays()
    X *= scale
    X[trial, 1, 5] = value
    (trials,) = load_subjects(source, X, y).values()
    assert trials.origin.dropped == {INVALID_REASON: 1}
    assert_allclose(trials.X, np.delete(X, trial, axis=0), rtol=1e-6)


@pytest.mark.parametrize("source", ["array", "complete"])
def test_corrupt_trials_and_nan_have_distinct_reasons(source):
    X, y = make_evoked_arrays()
    X[:40] *= 1e9
    X[50, 0, 0] = np.nan
    (trials,) = load_subjects(source, X, y).values()
    assert trials.origin.dropped == {INVALID_REASON: 40, NAN_REASON: 1}


def test_signal_that_overflows_throughout_is_refused():
    X, y = make_evoked_arrays()
    with pytest.raises(onelayer.InputError, match=rf"{INVALID_REASON} \(120\)"):
        onelayer.decode(X * 1e30, y, sfreq=64)


def test_saturation_offsets_flat_channels_and_subjects_in_other_units_are_kept():
    X, y = make_evoked_arrays()
    X *= 5
    X[:, 0], X[:, 2] = X[:, 0] * 1e-12, X[:, 2] + 8e6
    X[3, :2] = 262_144  # the limit of a 24-bit BioSemi amplifier, in microvolts
    X[100:] *= 1e7
    subjects = load_subjects("array", X, y, table={"subject": ["a"] * 100 + ["b"] * 20})
    assert [len(trials) for trials in subjects.values()] == [100, 20]


@pytest.mark.parametrize("value", [1e12, 1e30, 1e300])
def test_filter_does_not_spread_a_corrupt_sample(value):
    def cut_with_samples(inserted):
        signal = SyntheticSignal()
        signal.microvolts[1, signal.event_samples[[8, 13]] + [9, 90]] = inserted
        signal.to_raw().save("a_raw.fif", fmt="double", overwrite=True)
        return extract_subject_trials(
            "a_raw.fif", window=[0, 0.5], bandpass=[1, 30], reference="average"
        )

    trials, log = cut_with_samples(value)
    assert list(log.index[log["dropped"] != ""]) == [8] and log["dropped"][8] == INVALID_REASON
    assert any("Samples of C4 are treated as NaN" in note for note in trials.origin.notes)
    assert_array_equal(trials.X, cut_with_samples(np.nan)[0].X)
    assert main(["init", "a_raw.fif", "--into", "new"]) == 0


@pytest.mark.parametrize("value", [1e30, 1e300])
def test_time_analysis_equals_that_without_the_corrupt_trial(value):
    X, y = make_evoked_arrays(n_classes=2)
    settings = {"sfreq": 64, "approaches": "linear", "analyses": "time", "permutations": 2}
    expected = onelayer.decode(X[1:], y[1:], **settings).tables["time"]
    X[0, 1, 5] = value
    pd.testing.assert_frame_equal(onelayer.decode(X, y, **settings).tables["time"], expected)
