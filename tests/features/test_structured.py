import numpy as np
import pytest
from mne.decoding import LinearModel, SlidingEstimator, get_coef
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.metrics import balanced_accuracy_score

from helpers.factories import decode_to_summary, make_evoked_arrays, make_trials_from_arrays
from onelayer import StructuredClassifier, TikhonovClassifier
from onelayer.features import structured
from onelayer.features.scaling import RangeScaling


def simulate_eeg(seed=0, n=300, classes=5, signal=1.0):
    """Simulate one source in spatially and temporally correlated noise, with blinks."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    noise = rng.normal(size=(6, 6)) @ lfilter([1], [1, -0.9], rng.normal(size=(n, 6, 48)))
    waveforms = lfilter([1], [1, -0.5], rng.normal(size=(classes, 1, 48)))
    X = (
        noise
        + rng.normal(size=noise.shape)
        + 0.45 * signal * rng.normal(size=(6, 1)) * waveforms[y]
    )
    X[rng.random(n) < 0.05, :2, 10:16] += 200
    return X, y


def compute_accuracy(X, y, n_train=100):
    classifier = StructuredClassifier().fit(X[:n_train], y[:n_train])
    return balanced_accuracy_score(y[n_train:], classifier.predict(X[n_train:]))


def test_halves_the_error_of_plain_ridge():
    X, y = simulate_eeg(signal=2)
    flat = RangeScaling()(X)
    baseline = max(
        TikhonovClassifier(value).fit(flat[:100], y[:100]).score(flat[100:], y[100:])
        for value in (1, 16, 160, 1600)
    )
    assert 1 - compute_accuracy(X, y) < (1 - baseline) / 2


@pytest.mark.parametrize(
    "modify",
    [
        lambda X: X - X.mean(axis=1, keepdims=True),
        lambda X: X[:, [0, 1, 2, 3, 4, 0, 1, 2]] - X[:, [1, 2, 3, 4, 5, 2, 3, 5]],
        lambda X: np.concatenate([X, np.full_like(X[:, :1], 7)], axis=1),
        lambda X: X + np.random.default_rng(0).normal(0, 1e3, (len(X), 6, 1)),
    ],
    ids=["average reference", "bipolar pairs", "flat channel", "drifting offsets"],
)
def test_accuracy_is_robust_to_rank_deficiency_and_offsets(modify):
    X, y = simulate_eeg(signal=2)
    modified = modify(X)
    # The first two lose a dimension, and are compared with five channels that span the rest.
    baseline = modified[:, :5] if np.linalg.matrix_rank(modified[0] - modified[1]) == 5 else X
    assert compute_accuracy(modified, y) > compute_accuracy(baseline, y) - 0.04 > 0.75


def test_scores_are_invariant_to_units():
    X, y = simulate_eeg()
    scores = [
        StructuredClassifier().fit(X * unit, y).decision_function(X * unit)
        for unit in (1, 1e-6, np.logspace(-6, 3, 6)[:, None])
    ]
    assert_allclose(scores[1:], scores[:1] * 2, atol=1e-6)


def test_decodes_two_imbalanced_classes():
    X, y = simulate_eeg(n=600, classes=6, signal=1.5)
    assert compute_accuracy(X, y == 0, n_train=200) > 0.85


def test_decodes_with_three_trials_per_class():
    X, y = simulate_eeg(signal=4)
    order = np.argsort(np.array([np.sum(y[:i] == y[i]) for i in range(len(y))]), kind="stable")
    assert compute_accuracy(X[order], y[order], n_train=15) > 0.85


def test_decodes_classes_that_differ_only_in_offset():
    X, y = simulate_eeg(classes=2, signal=0)
    assert compute_accuracy(X + 15 * y[:, None, None] * np.eye(6)[3][:, None], y) > 0.9


@pytest.mark.parametrize(
    "X", [np.zeros((12, 2, 8)), np.tile(np.eye(8)[:3, None], (4, 2, 1))], ids=["flat", "noiseless"]
)
def test_data_without_noise_stay_finite(X):
    y = np.arange(12) % 3
    assert StructuredClassifier().fit(X, y).score(X, y) == (1 if X.any() else 1 / 3)


@pytest.mark.parametrize("loss", ["minmax", "epsilon"])
def test_penalty_improves_other_losses(loss):
    approaches = {"plain": {"loss": loss}, "learned": {"loss": loss, "penalty": "structured"}}
    trials = make_trials_from_arrays(*simulate_eeg(n=100, signal=1.5))
    accuracies = decode_to_summary(trials, approaches, permutations=1)["test_rate"]
    assert accuracies["learned"] > accuracies["plain"] + 0.1


def test_single_precision_gives_the_same_scores():
    X, y = simulate_eeg()
    single = (X + 1e4).astype("f4")
    decoder = StructuredClassifier().fit(single, y)
    scores = [decoder.decision_function(trials) for trials in (single, single.astype(float))]
    assert_allclose(*scores, atol=1e-3)


@pytest.mark.parametrize("independent", [1, 1e-3])
def test_predict_follows_the_scores_up_to_the_boundary(independent):
    X, y = simulate_eeg(classes=2)
    X = 1e-13 * (X[:, :1] + independent * X + 1e5)
    decoder = StructuredClassifier().fit(X, y)
    scores = decoder.decision_function(X)
    below, above = X[scores.argsort()[:20]], X[scores.argsort()[-20:]]
    for _ in range(26):  # bisection, to within the rounding of float32
        midpoint = (below + above) / 2
        is_above = decoder.decision_function(midpoint) > 0
        assert np.array_equal(decoder.predict(midpoint), is_above)
        above[is_above], below[~is_above] = midpoint[is_above], midpoint[~is_above]


def test_lagged_filter_matches_scipy_lfilter():
    rng = np.random.default_rng(0)
    lagged, X = rng.normal(size=(4, 2, 3)), rng.normal(size=(20, 3, 5))
    expected = [
        sum(lfilter(lagged[:, signal, source], [1], X[:, source], axis=0) for source in range(3))
        for signal in range(2)
    ]
    assert_allclose(structured._apply_lagged_filter(lagged, X), np.stack(expected, axis=1))


@pytest.mark.parametrize(("classes", "samples"), [(2, 48), (4, 48), (2, 600)])
def test_coef_reproduces_scores_of_median_norm_trial(classes, samples):
    rng, y = np.random.default_rng(0), np.arange(41) % classes
    X = rng.uniform(-1, 1, (41, 3, samples)).cumsum(axis=1)  # too light-tailed to be clipped
    X += np.sin(np.arange(samples) / 5 + y[:, None, None]) + y[:, None, None]
    decoder = StructuredClassifier().fit(X, y)
    features = decoder.feature_transform_.compute_unscaled_features(X)
    median = np.argsort(np.linalg.norm(features, axis=1))[20]
    assert_allclose(
        (decoder.coef_ @ X[median].ravel() + decoder.intercept_).squeeze(),
        decoder.decision_function(X)[median],
    )


def test_mne_linear_model_recovers_simulated_pattern():
    X, y = make_evoked_arrays(
        n_trials=200, n_classes=2, n_channels=1, n_samples=40, effect_channel=0
    )
    difference = (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))[0]
    model = LinearModel(StructuredClassifier()).fit(X[:, 0], y)
    assert np.corrcoef(model.patterns_, difference)[0, 1] > 0.95


def test_mne_sliding_estimator_finds_effect_time_and_channel():
    X, y = make_evoked_arrays(n_trials=160, n_classes=2, n_channels=8, n_samples=4, effect_size=0)
    X[y == 1, 5, 2] += 4
    sliding = SlidingEstimator(LinearModel(StructuredClassifier()), verbose=False)
    accuracies = sliding.fit(X[:100], y[:100]).score(X[100:], y[100:])
    assert accuracies[2] > 0.9 > 0.7 > np.delete(accuracies, 2).max()
    assert get_coef(sliding, "patterns_")[:, 2].argmax() == 5


@pytest.mark.parametrize(("frequency", "max_times"), [(10, 512), (180, 800)])
def test_long_trial_is_downsampled_to_its_bandwidth(frequency, max_times):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 2, 2000))
    X[:, 0] += 0.3 * np.outer(y, np.sin(2 * np.pi * frequency * np.arange(2000) / 1000))
    decoder = StructuredClassifier().fit(X[:30], y[:30])
    assert decoder.score(X[30:], y[30:]) == 1
    assert len(decoder.feature_transform_.smoothing_filter) <= max_times
