"""The estimators inside MNE, MOABB and scikit-learn."""

import mne
import numpy as np
import pytest
import sklearn
from mne.decoding import LinearModel, SlidingEstimator, Vectorizer, cross_val_multiscore, get_coef
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import onelayer
from helpers.factories import make_blob_data, make_evoked_arrays

FLAT_CLASSIFIERS = [
    onelayer.TikhonovClassifier(1),
    onelayer.MinMaxClassifier(),
    onelayer.EpsilonClassifier(),
]
NETWORK_CLASSIFIERS = [*FLAT_CLASSIFIERS, onelayer.StructuredClassifier()]
CLASSIFIERS = [
    *NETWORK_CLASSIFIERS,
    onelayer.CovarianceClassifier(sfreq=64),
    onelayer.CombinedClassifier(sfreq=64),
]


def make_epochs(X, y):
    events = np.column_stack([np.arange(len(y)) * 100, 0 * y, y])
    return mne.EpochsArray(X, mne.create_info(X.shape[1], 64, "eeg"), events, verbose=False)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
def test_epochs_and_arrays_give_same_predictions(classifier):
    X, y = make_evoked_arrays(n_trials=60, n_samples=32, effect_size=3)
    epochs = make_epochs(X, y)
    fitted = clone(classifier).fit(epochs, y)
    assert_array_equal(fitted.predict(epochs), clone(classifier).fit(X, y).predict(X))
    assert fitted.score(epochs, y) > 0.7
    assert_allclose(fitted.predict_proba(epochs).sum(axis=1), 1)


@pytest.mark.parametrize("classifier", NETWORK_CLASSIFIERS, ids=repr)
def test_sliding_estimator_finds_effect_time(classifier):
    X, y = make_evoked_arrays(n_trials=60, n_classes=2, n_samples=3, effect_size=0)
    X[:, 1, 1] += 8 * y
    sliding = SlidingEstimator(classifier, scoring="roc_auc", verbose=False)
    auc = cross_val_multiscore(sliding, X, y, cv=2).mean(axis=0)
    assert auc[1] > 0.9 and auc[[0, 2]].max() < 0.75


@pytest.mark.parametrize("classifier", NETWORK_CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("input_type", ["array", "epochs"])
def test_mne_linear_model_recovers_simulated_pattern(classifier, input_type):
    X, y = make_evoked_arrays(n_trials=60, n_classes=2, n_samples=4, effect_size=0)
    X[:, 1, 2] += 8 * y
    data = make_epochs(X, y) if input_type == "epochs" else X
    pipeline = make_pipeline(Vectorizer(), LinearModel(classifier)).fit(data, y)
    patterns = get_coef(pipeline, "patterns_")
    assert patterns.argmax() == np.abs(patterns).argmax() == 1 * 4 + 2


@pytest.mark.parametrize("return_epochs", [False, True])
def test_moabb_evaluation_scores_every_classifier(return_epochs, tmp_path, monkeypatch):
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))  # MOABB writes to MNE's settings
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    pytest.importorskip("moabb")
    from moabb.datasets.fake import FakeDataset
    from moabb.evaluations import CrossSessionEvaluation
    from moabb.paradigms import LeftRightImagery

    # MOABB asks for standard_1005, which MNE now calls colin27_1005.
    montage = mne.channels.make_standard_montage("colin27_1005")
    monkeypatch.setattr("moabb.datasets.fake.make_standard_montage", lambda name: montage)
    events = ["left_hand", "right_hand"]
    dataset = FakeDataset(events, n_subjects=1, n_runs=1, n_events=20, duration=80, seed=0)
    evaluation = CrossSessionEvaluation(
        paradigm=LeftRightImagery(tmax=1, resample=64),
        datasets=[dataset],
        hdf5_path=str(tmp_path),
        return_epochs=return_epochs,
    )
    scores = evaluation.process(
        {repr(classifier): make_pipeline(classifier) for classifier in CLASSIFIERS}
    )
    assert len(scores) == 2 * len(CLASSIFIERS) and scores["score"].between(0, 1).all()


def test_groups_reach_the_fit_under_metadata_routing():
    X, y = make_evoked_arrays(n_trials=60, n_samples=32, effect_size=2)
    with sklearn.config_context(enable_metadata_routing=True):
        weighted = onelayer.StructuredClassifier().set_fit_request(sample_weight=True)
        weighted.set_score_request(sample_weight=False)
        groups = {"groups": np.arange(60) // 10}
        weighted_params = groups | {"sample_weight": np.ones(60)}
        for classifier, params in (weighted, weighted_params), (CLASSIFIERS[-1], groups):
            assert cross_val_score(classifier, X, y, cv=GroupKFold(2), params=params).min() > 0.8


@pytest.mark.parametrize(
    "classifier", [onelayer.TikhonovClassifier(3), onelayer.EpsilonClassifier(tol=1e-9)], ids=repr
)
def test_integer_weights_equal_repeated_trials(classifier):
    X, y = make_blob_data(0, 30, 5, 3)
    weights = np.random.default_rng(0).integers(0, 4, 30)
    weighted = clone(classifier).fit(X, y, sample_weight=weights)
    repeated = clone(classifier).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(
    "transformer",
    [onelayer.RangeScaler(), onelayer.StructuredTransformer(), onelayer.SpectrumTransformer(64)],
    ids=repr,
)
def test_transformer_decodes_in_pipeline(transformer):
    X, y = make_evoked_arrays(n_trials=90, n_samples=64, effect_size=2)
    assert cross_val_score(make_pipeline(transformer, LogisticRegression()), X, y, cv=2).min() > 0.8


def test_dir_lists_the_public_names():
    assert {"decode", "load_trials", "CombinedClassifier"} <= set(dir(onelayer))
    assert all(getattr(onelayer, name).__doc__ for name in onelayer.__all__)
