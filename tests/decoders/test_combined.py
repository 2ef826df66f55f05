import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score

import onelayer
from helpers.factories import make_trials_from_arrays
from onelayer import CombinedClassifier, CovarianceClassifier, InputError
from onelayer.analyses.description import describe_analysis
from onelayer.decoders.combined import components
from onelayer.features import oscillations


def simulate_eeg(kind, n=80, classes=2, channels=4, seconds=1.0, sfreq=64.0, signal=1.0, seed=0):
    """Simulate a sinusoid per class on channel 0. With ``induced``, its phase varies by trial."""
    rng, samples = np.random.default_rng(seed), round(seconds * sfreq)
    y, times = np.arange(n) % classes, np.arange(samples) / sfreq
    X = lfilter([1], [1, -0.6], rng.normal(size=(n, channels, samples)))
    X += rng.normal(size=(n, 1, samples)) / 2
    if kind == "evoked":  # one frequency with a phase per class, so that power is uninformative
        X[:, 0] += signal * np.sin(2 * np.pi * (10 * times + y[:, None] / classes))
    else:
        frequencies = 10 + 10 * y[:, None]
        X[:, 0] += 2 * signal * np.sin(2 * np.pi * (frequencies * times + rng.random((n, 1))))
    return X, y


def compute_accuracy(X, y, sfreq=64, decoder=CombinedClassifier):
    half = len(y) // 2
    return decoder(sfreq).fit(X[:half], y[:half]).score(X[half:], y[half:])


@pytest.mark.parametrize(("kind", "component"), [("evoked", "evoked"), ("induced", "oscillatory")])
def test_decodes_response_and_attributes_it_to_its_component(kind, component):
    X, y = simulate_eeg(kind, n=160)
    decoder = CombinedClassifier(64).fit(X[:80], y[:80])
    assert decoder.score(X[80:], y[80:]) > 0.95 and decoder.shares_[component] > 0.9
    assert (compute_accuracy(X, y, decoder=CovarianceClassifier) > 0.7) == (kind == "induced")


@pytest.mark.parametrize("kind", ["evoked", "induced"])
@pytest.mark.parametrize(
    "shape",
    [
        {"channels": 1},
        {"channels": 128, "n": 48, "seconds": 0.5, "signal": 4},
        {"seconds": 0.2, "signal": 3},
        {"seconds": 10, "n": 24},
        {"sfreq": 1000.0, "n": 40},
        {"sfreq": 47.3},
        {"n": 12, "signal": 3},
    ],
    ids=str,
)
def test_accuracy_is_high_for_any_data_shape(kind, shape):
    assert compute_accuracy(*simulate_eeg(kind, **shape), shape.get("sfreq", 64)) > 0.9


def test_decodes_100_classes_with_three_trials_each():
    rng, y = np.random.default_rng(0), np.arange(400) % 100
    X = rng.normal(size=(400, 2, 40)) + 1.5 * rng.normal(size=(100, 1, 40))[y]
    assert CombinedClassifier(40).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize("kind", ["evoked", "induced"])
@pytest.mark.parametrize(
    "modify",
    [
        lambda X: X - X.mean(axis=1, keepdims=True),
        lambda X: X[:, [0, 1, 2, 0, 0]] - X[:, [1, 2, 3, 2, 3]],
        lambda X: np.concatenate([X, np.full_like(X[:, :1], 7)], axis=1),
        lambda X: X + np.random.default_rng(0).normal(0, 1e3, (len(X), 4, 1)),
        lambda X: X * np.where(np.arange(len(X)) % 13, 1, 100)[:, None, None],
        lambda X: X * (np.arange(len(X)) != 3)[:, None, None],
    ],
    ids=["average reference", "bipolar", "flat channel", "offsets", "outliers", "flat trial"],
)
def test_accuracy_is_robust_to_rank_deficiency_and_artefacts(kind, modify):
    X, y = simulate_eeg(kind, signal=1.3)
    assert compute_accuracy(modify(X), y) > 0.9


@pytest.mark.parametrize("decoder", [CombinedClassifier(64), onelayer.StructuredClassifier()])
@pytest.mark.parametrize(("common_amplitude", "period"), [(0, 2), (2.5, 5), (20, 2)])
def test_decodes_classes_that_differ_only_in_amplitude(decoder, common_amplitude, period):
    X, y = np.random.default_rng(0).normal(size=(400, 8, 52)), np.arange(400) % period == 0
    X[:, 5] += np.outer(
        common_amplitude + 2.5 * y, np.exp(-(((np.arange(52) / 64 - 0.3) / 0.08) ** 2))
    )
    predictions = decoder.fit(X[:100], y[:100]).predict(X[100:])
    assert balanced_accuracy_score(y[100:], predictions) > 0.94


def test_scores_are_invariant_to_units():
    X, y = simulate_eeg("evoked", n=40, signal=0.4)
    scores = [
        CombinedClassifier(64).fit(X * unit, y).decision_function(X * unit)
        for unit in (1, 1e-15, np.logspace(-6, 6, 4)[:, None])
    ]
    assert_allclose(scores[1:], scores[:1] * 2, atol=1e-2)


@given(
    counts=st.lists(st.integers(2, 5), min_size=2, max_size=3),
    channels=st.integers(1, 5),
    samples=st.integers(1, 40),
    sfreq=st.sampled_from([0.5, 10, 128, 5000]),
    noise=st.sampled_from([0, 1e-9, 1]),
    signal=st.sampled_from([0, 1]),
)
def test_probabilities_sum_to_one_on_small_inputs(counts, channels, samples, sfreq, noise, signal):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    X = signal * rng.normal(size=(3, channels, samples))[y]
    X += noise * rng.normal(size=X.shape)
    probabilities = CombinedClassifier(sfreq).fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)


def test_mean_confidence_matches_accuracy():
    X, y = simulate_eeg("evoked", n=1200, channels=2, seconds=0.5, signal=0.3)
    probabilities = CombinedClassifier(64).fit(X[:300], y[:300]).predict_proba(X[300:])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[300:])
    assert 0.6 < accuracy < 0.9 and probabilities.max(axis=1).mean() == pytest.approx(
        accuracy, abs=0.05
    )


def test_repeated_trials_inflate_validation_unless_grouped():
    X, y = simulate_eeg("evoked", n=60, signal=0)
    X = np.tile(X, (4, 1, 1)) + simulate_eeg("evoked", 240, signal=0, seed=1)[0] / 5
    metrics = [
        CombinedClassifier(64).fit(X, np.tile(y, 4), groups).decoder_.validation_metrics.max()
        for groups in (None, np.arange(240) % 60)
    ]
    assert metrics[1] < 0.7 < 0.9 < metrics[0]


def test_zero_weight_excludes_trial():
    X, y = simulate_eeg("induced", n=40)
    weighted = CombinedClassifier(64).fit(X, y, sample_weight=np.arange(40) < 30)
    assert_array_equal(
        weighted.predict_proba(X), CombinedClassifier(64).fit(X[:30], y[:30]).predict_proba(X)
    )


def test_sfreq_is_read_from_epochs_or_required():
    X, y = simulate_eeg("induced", n=20)
    epochs = mne.EpochsArray(X, mne.create_info(4, 64.0, "eeg"), verbose=False)
    assert_array_equal(
        CombinedClassifier().fit(epochs, y).predict_proba(epochs),
        CombinedClassifier(64).fit(X, y).predict_proba(X),
    )
    with pytest.raises(InputError, match="sfreq, the sampling rate in Hz, is required"):
        CombinedClassifier().fit(X, y)
    with pytest.raises(InputError, match="at 64 Hz"):
        CombinedClassifier(100).fit(epochs, y)


@pytest.mark.parametrize("n_features", [5, 30])
def test_ridge_and_leverage_match_sklearn(n_features):
    rng = np.random.default_rng(0)
    X, targets = rng.normal(size=(12, n_features)), rng.normal(size=(12, 2))
    coef, leverage = components.solve_ridge(X, targets, 0.3)
    reference = Ridge(0.3 * np.sum(X**2) / 12, fit_intercept=False)
    assert_allclose(coef, reference.fit(X, targets).coef_.T)
    assert_allclose(leverage, np.diag(reference.fit(X, np.eye(12)).predict(X)))


@pytest.mark.parametrize("channels", [3, 6])
def test_precomputed_features_are_roots_of_scipy_logm(channels):
    X = simulate_eeg("induced", n=6, channels=channels)[0]
    bank = oscillations.OscillatoryExtractor.fit_unsupervised(X, 64)[0]
    spectra = oscillations._compute_tapered_spectra(X)
    coefficients = (
        bank.whiteners[5] @ oscillations._select_band_coefficients(spectra, bank.bins)[0, 5]
    )
    root = bank.precompute_features(X)[0, 5]
    prior = oscillations.TRIAL_PRIOR_DOF * channels
    expected = linalg.logm(np.eye(channels) + coefficients @ coefficients.T / prior)
    assert_allclose(root @ root.T, expected, atol=1e-5)


@pytest.mark.parametrize("approach", ["covariance", "combined"])
def test_saved_model_gives_same_probabilities(approach):
    X, y = simulate_eeg("induced", n=40)
    trials = make_trials_from_arrays(X, y)
    model = onelayer.decode(trials, approaches=[approach], permutations=1).models["01"][approach]
    model.save("model.npz")
    probabilities = onelayer.load_model("model.npz").predict_proba(X)
    assert_array_equal(probabilities, model.predict_proba(X))
    assert_array_equal(probabilities.argmax(axis=1), y)


def test_continuous_target_is_decoded_from_power():
    X, _ = simulate_eeg("evoked", n=100, signal=0)
    rt = np.random.default_rng(1).uniform(1, 3, 100)
    X[:, 2] *= rt[:, None]
    trials = make_trials_from_arrays(X, rt * 0, target="rt", rt=rt)
    summary = onelayer.decode(trials, approaches=["combined"], permutations=1).summary
    assert summary["correlation"].item() > 0.85 and summary["r2"].item() > 0.6


@pytest.mark.parametrize(
    ("kind", "component", "expected_hz"),
    [("evoked", "evoked", {10}), ("induced", "oscillatory", {10, 20})],
)
def test_report_names_simulated_frequencies_and_channel(kind, component, expected_hz):
    trials = make_trials_from_arrays(*simulate_eeg(kind))
    result = onelayer.decode(trials, approaches=["combined"], permutations=1)
    fractions, frequencies, channels = (
        result.tables[f"contributions{key}"].set_index("part").loc[component]
        for key in ("", "_frequencies", "_channels")
    )
    assert fractions["share"] > 0.9 and frequencies["share"].sum() == pytest.approx(1)
    spectrum = frequencies.set_index("frequency")["share"]
    assert (
        spectrum.idxmax() in expected_hz
        and spectrum[list(expected_hz)].min() > 3 * spectrum.median()
    )
    assert channels["correlation"].iloc[0] > 2 * channels["correlation"].iloc[1:].max()
    analysis = result.study.analyses["contributions"]
    assert (
        "followed ch1"
        in describe_analysis(analysis, result.analysis_tables["contributions"], "combined").answer
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"approaches": ["combined"], "features": "spectrum"}, "Leave out features"),
        ({"approaches": ["linear"], "analyses": ["contributions"]}, "needs combined"),
    ],
)
def test_incompatible_config_raises_input_error(config, message):
    with pytest.raises(InputError, match=message):
        onelayer.decode(*simulate_eeg("evoked", n=20), sfreq=64, permutations=1, **config)
