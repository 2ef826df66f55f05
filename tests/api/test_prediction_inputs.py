"""Saved models and estimators on Epochs, Raw, arrays in other units, and non-finite values."""

from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import onelayer
from format2.write_models import MODELS
from helpers.factories import (
    ROOT,
    decode_final_model,
    extract_subject_trials,
    make_evoked_arrays,
    make_trials_from_arrays,
)
from onelayer.decoders import regularization_path
from onelayer.solvers.minmax.loss import MinMaxLoss
from onelayer.utils.serialization import load_arrays, save_arrays

FIXTURES = ROOT / "tests/format2"
EVENT_ID = {"face": 1, "house": 2}
LABELS = np.random.default_rng(0).permutation(np.tile(list(EVENT_ID), 20))
ESTIMATORS = [
    onelayer.TikhonovClassifier(1e-9),
    onelayer.StructuredClassifier(),
    onelayer.CombinedClassifier(),
    make_pipeline(onelayer.SpectrumTransformer(), onelayer.TikhonovClassifier(1)),
]


def make_raw(seed):
    """Return 42 s at 64 Hz with an event each second, and a response to faces on two channels."""
    microvolts = 5 * np.random.default_rng(seed).normal(size=(3, 42 * 64))
    for onset in 1 + np.flatnonzero(LABELS == "face"):
        microvolts[1:, onset * 64 : onset * 64 + 24] += [[-10], [30]] * np.sin(np.arange(24) / 2)
    raw = mne.io.RawArray(microvolts / 1e6, mne.create_info(["Fz", "Cz", "Pz"], 64, "eeg"))
    return raw.set_annotations(mne.Annotations(1 + np.arange(40), 0, LABELS))


def make_epochs(raw, baseline=None):
    events = mne.events_from_annotations(raw, EVENT_ID)[0]
    return mne.Epochs(raw, events, EVENT_ID, -0.125, 0.5, baseline, preload=True)


def fit_model(data, approach="structured", **settings):
    result = onelayer.decode(data, approaches=[approach], permutations=1, **settings)
    return result.models["01"][approach]


@pytest.mark.parametrize("approach", ["linear", "structured", "combined"])
def test_model_gives_the_same_scores_for_epochs_raw_and_microvolts(approach):
    model, raw = fit_model(make_epochs(make_raw(0)), approach), make_raw(1)
    epochs = make_epochs(raw).reorder_channels(["Pz", "Fz", "Cz"])
    volts, X = epochs.get_data(), epochs.get_data(model.channels, units="uV")
    assert np.mean(model.predict(epochs) == LABELS) > 0.9
    assert_allclose(model.predict_proba(epochs), model.predict_proba(X), atol=1e-4)
    assert_allclose(model.scores([epochs[3], epochs[1]]), model.scores(X[[3, 1]]), atol=1e-4)
    table = onelayer.predict(model, epochs)
    assert_array_equal(table[["score_face", "score_house"]], model.scores(epochs))
    assert list(table["label"]) == list(LABELS)
    with pytest.warns(UserWarning, match="baseline correction"):
        assert_allclose(model.scores(raw), model.scores(X), atol=1e-4)
    with pytest.raises(onelayer.InputError, match='units="uV"'):
        model.predict(epochs.get_data(model.channels))
    assert_array_equal(epochs.get_data(), volts)


def test_raw_object_gives_the_table_of_its_file():
    make_raw(0).save("train_raw.fif")
    make_raw(1).set_eeg_reference(projection=True).save("new_raw.fif")
    settings = {"window": [0, 0.5], "bandpass": [1, 12], "decimate": 2}
    model = decode_final_model(extract_subject_trials("train_raw.fif", **settings)[0], "structured")
    raw, expected = mne.io.read_raw_fif("new_raw.fif"), onelayer.predict(model, "new_raw.fif")
    pd.testing.assert_frame_equal(onelayer.predict(model, raw), expected)
    assert list(model.predict(raw)) == list(expected["predicted"])
    assert not raw.proj
    trials, _ = extract_subject_trials("new_raw.fif", **settings)
    assert_allclose(model.scores(trials), expected[["score_face", "score_house"]], atol=1e-4)
    table = onelayer.predict(model, ["new_raw.fif", make_raw(1)])
    assert list(table["file"].unique()) == ["new_raw.fif", "Raw 1"]
    with pytest.warns(UserWarning, match="1 of the 40 events"):
        assert len(model.predict(raw.crop(0, 40.2))) == 39
    with pytest.raises(onelayer.InputError, match=r"use model\.predict"):
        onelayer.predict(model, trials.X)


def test_every_epoch_gets_a_row_whatever_its_marker_or_amplitude():
    model = fit_model(make_epochs(make_raw(0)), reject=200, events=list(EVENT_ID))
    epochs = make_epochs(make_raw(1))
    X = epochs.get_data()
    X[2] *= 50
    assert len(model.predict(mne.EpochsArray(X, epochs.info, tmin=epochs.tmin))) == 40
    X[7, :, 3] = np.nan
    with pytest.raises(onelayer.InputError, match="index 7"):
        model.predict(mne.EpochsArray(X, epochs.info, tmin=epochs.tmin))
    with pytest.raises(onelayer.InputError, match="model needs 41 from"):
        model.predict(epochs.shift_time(0.25))


@pytest.mark.parametrize("factor", [1e-6, 1e-3, 1e3])
@pytest.mark.parametrize("name", MODELS)
def test_model_refuses_an_array_in_other_units(name, factor):
    model = onelayer.load_model(FIXTURES / f"{name}.npz")
    X = np.load(FIXTURES / "recording/new.npz")["X"]

    def preprocess(X):
        if name != "centred":
            return X
        return onelayer.SpectrumTransformer(32).fit_transform(X).reshape(6, 3, -1)

    assert len(model.predict(preprocess(10 * X))) == len(model.predict(preprocess(X / 10))) == 6
    with pytest.raises(onelayer.InputError, match="not in the same units"):
        model.predict(preprocess(factor * X))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["tikhonov", "structured", "combined", "psd"])
def test_estimator_cuts_raw_like_its_training_epochs(estimator):
    raw = make_raw(1)
    training, epochs = (make_epochs(data, (None, 0)).crop(0.1) for data in (make_raw(0), raw))
    fitted = clone(estimator).fit(training, LABELS)
    assert_array_equal(fitted.predict(raw), fitted.predict(epochs))
    for method in fitted.predict_proba, fitted.decision_function:
        assert_allclose(method(raw), method(epochs), atol=1e-9)
        with pytest.raises(onelayer.InputError, match="not in the same units"):
            method(epochs.get_data(units="uV"))


def test_estimator_finds_events_on_a_stim_channel_and_reports_what_differs():
    fitted = onelayer.StructuredClassifier().fit(make_epochs(make_raw(0)), LABELS)
    raw = make_raw(1)
    epochs = make_epochs(raw)
    with pytest.raises(onelayer.InputError, match="no annotation named face, house"):
        fitted.predict(raw.set_annotations(None))
    codes = np.zeros((1, raw.n_times))
    codes[0, epochs.events[:, 0]], codes[0, 100] = epochs.events[:, 2], 9
    raw.add_channels([mne.io.RawArray(codes, mne.create_info(["STI"], 64, "stim"))])
    assert_allclose(fitted.decision_function(raw), fitted.decision_function(epochs))
    with pytest.warns(UserWarning, match="1 of the 40 events"):
        assert len(fitted.predict(raw.copy().crop(0, 40.2))) == 39
    with pytest.warns(UserWarning, match="passband 0 to 20 Hz"):
        fitted.predict(raw.filter(None, 20))
    with pytest.raises(onelayer.InputError, match="fitted on an array"):
        fitted.fit(epochs.get_data(), LABELS).predict(raw)
    with pytest.raises(onelayer.InputError, match="fit takes epochs"):
        fitted.fit(raw, LABELS)


def test_range_scaler_takes_any_unit():
    X, _ = make_evoked_arrays(n_trials=10)
    scaler = onelayer.RangeScaler().fit(X)
    assert_allclose(scaler.transform(X * 1e-6), scaler.transform(X), atol=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["structured", "rbf", "combined"])
def test_model_file_with_non_finite_parameter_is_refused(name, value):
    header, arrays = load_arrays(FIXTURES / f"{name}.npz")
    for key in arrays.keys() - {"gap", "rates", "shares"}:
        if arrays[key].size:
            damaged = np.array(arrays[key], np.result_type(arrays[key], float))
            damaged.flat[0] = value
            save_arrays(Path("damaged.npz"), header, **arrays | {key: damaged})
            with pytest.raises(onelayer.InputError, match=rf"damaged\.npz .* values in {key}\."):
                onelayer.load_model("damaged.npz")
    header["calibration"]["scale"] = value
    save_arrays(Path("damaged.npz"), header, **arrays)
    with pytest.raises(onelayer.InputError, match="values in calibration"):
        onelayer.load_model("damaged.npz")


@pytest.mark.parametrize("name", ["identity", "combined"])
def test_model_in_memory_refuses_nan_in_trials_and_weights(name):
    model = onelayer.load_model(FIXTURES / f"{name}.npz")
    X = np.load(FIXTURES / "recording/new.npz")["X"]
    with pytest.raises(onelayer.InputError, match="in the trials 4"):
        model.predict(np.where(np.arange(6)[:, None, None] == 4, np.nan, X))
    model.decoder.to_state()[1]["coef" if name == "identity" else "weights"][0] = np.nan
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores for 6 of 6"):
        model.predict(X)
    with pytest.raises(onelayer.InputError, match="fitted model has NaN"):
        replace(model)


def test_solver_that_returns_nan_fails_the_fit(monkeypatch):
    solve = MinMaxLoss.solve_path

    def solve_with_nan(*arguments):
        return (replace(solution, coef=solution.coef * np.nan) for solution in solve(*arguments))

    monkeypatch.setattr(MinMaxLoss, "solve_path", solve_with_nan)
    X, y = make_evoked_arrays(n_trials=30)
    with pytest.raises(onelayer.InputError, match="NaN or infinite values in coef_"):
        onelayer.MinMaxClassifier().fit(X, y)
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores"):
        decode_final_model(make_trials_from_arrays(X, y), "minmax")


def test_nan_in_closed_form_validation_fails_the_sweep(monkeypatch):
    solve = regularization_path.solve_closed_form

    def solve_with_nan(*arguments):
        return (replace(part, test=part.test * np.nan) for part in solve(*arguments))

    monkeypatch.setattr(regularization_path, "solve_closed_form", solve_with_nan)
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores"):
        decode_final_model(make_trials_from_arrays(*make_evoked_arrays(n_trials=30)))


@pytest.mark.parametrize(
    "estimator",
    [onelayer.TikhonovClassifier(), onelayer.StructuredClassifier(), onelayer.EpsilonSVR()],
    ids=repr,
)
def test_estimator_with_nan_weights_does_not_predict(estimator):
    X, y = make_evoked_arrays(n_trials=30)
    fitted = clone(estimator).fit(X, y)
    fitted.readout_.solution.coef[0] = np.nan
    with pytest.raises(onelayer.InputError, match="NaN or infinite scores"):
        fitted.predict(X)


def test_model_keeps_recorded_channel_order():
    X, y = make_evoked_arrays(n_trials=60, n_classes=2, n_channels=3, effect_size=0)
    X += np.array([0.3, 0.5, 0.8])[:, None] * np.random.default_rng(1).normal(size=(2, 3, 16))[y]
    result = onelayer.decode(X, y, sfreq=64, approaches=["linear"], permutations=1)
    model = result.models["01"]["linear"]
    assert model.channels == ["ch1", "ch2", "ch3"] != result.summary["channels"].item().split(", ")
    assert np.mean(model.predict(X) == y.astype(str)) > 0.95
