"""Compare the analyses with independent implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne.decoding import GeneralizingEstimator, SlidingEstimator
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

import onelayer
from benchmarks import analyses_peers as peers
from benchmarks.analyses_checked import make_analysis_subject
from helpers.factories import ROOT, make_evoked_arrays, make_trials_from_arrays
from onelayer.analyses.base import MAIN_TABLE
from onelayer.analyses.generalization import GeneralizationAnalysis
from onelayer.analyses.time.compute import TimeAnalysis
from onelayer.decoders.sklearn_adapter import SklearnDecoder
from onelayer.stats.distances import compute_pairwise_accuracies
from onelayer.stats.estimates import compute_class_aucs


def make_imbalanced_arrays(n_classes):
    X, y = make_evoked_arrays(
        n_trials=150, n_classes=n_classes + 1, n_channels=5, n_samples=7, effect_size=0.7
    )
    return np.random.default_rng(0).normal(size=(5, 5)) @ X + 100, np.minimum(y, n_classes - 1)


def make_subject(X, y):
    return make_analysis_subject(make_trials_from_arrays(X, y), split_count=2)


def compute_table(analysis, X, y, decoder=None):
    return analysis.compute_tables([make_subject(X, y)], decoder)[MAIN_TABLE]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("analysis_class", "mne_class"),
    [(TimeAnalysis, SlidingEstimator), (GeneralizationAnalysis, GeneralizingEstimator)],
)
def test_ridge_over_time_equals_mne(analysis_class, mne_class, n_classes):
    X, y = make_imbalanced_arrays(n_classes)
    table, splits = compute_table(analysis_class(), X, y), make_subject(X, y).splits
    scorings = {"test_rate": "balanced_accuracy"}
    scorings |= {"auc": "roc_auc"} if analysis_class is TimeAnalysis and n_classes == 2 else {}
    for column, scoring in scorings.items():
        expected = [
            peers.score_with_mne(mne_class, peers.whiten_trials(X, y, s.train), y, s, scoring)
            for s in splits
        ]
        assert_allclose(table[column], np.mean(expected, axis=0).ravel(), atol=1e-9)


def test_generalization_of_sklearn_estimator_equals_mne():
    X, y = make_imbalanced_arrays(3)
    splits = make_subject(X, y).splits
    ridge = RidgeClassifier(alpha=len(splits[0].train), class_weight="balanced")
    table = compute_table(
        GeneralizationAnalysis(window=1 / 64), X, y, SklearnDecoder(estimator=ridge)
    )
    expected = [
        peers.score_with_mne(GeneralizingEstimator, X, y, s, "balanced_accuracy") for s in splits
    ]
    assert_allclose(table["test_rate"], np.mean(expected, axis=0).ravel(), atol=1e-9)


@pytest.mark.parametrize("analysis_class", [TimeAnalysis, GeneralizationAnalysis])
def test_result_is_robust_to_channel_scales_flat_channels_and_flat_times(analysis_class):
    X, y = make_imbalanced_arrays(2)
    clean = compute_table(analysis_class(), X, y)
    scaled = X * np.array([1e-6, 1e3, 1, 1e-3, 10])[:, None]
    padded = np.concatenate([scaled, np.zeros_like(X[:, :1])], axis=1)
    assert_allclose(
        compute_table(analysis_class(), padded, y)["test_rate"], clean["test_rate"], atol=1e-9
    )
    referenced = compute_table(analysis_class(), X - X.mean(axis=1, keepdims=True), y)
    assert referenced["test_rate"].max() > 0.6
    X[..., 0] = 0
    first = compute_table(analysis_class(), X, y).iloc[0]
    assert first["test_rate"] == 0.5 and first["p_value"] == 1


def test_noise_free_trials_are_classified_perfectly():
    y = np.arange(60) % 3
    X = np.random.default_rng(0).normal(size=(3, 8, 5))[y]
    assert (compute_table(TimeAnalysis(), X, y)["test_rate"] == 1).all()


@given(st.integers(0, 999), st.integers(2, 4), st.sampled_from([3, 10**6]))
def test_auc_and_pairwise_rates_equal_their_definitions_also_with_ties(seed, n_classes, n_levels):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(n_classes), rng.integers(n_classes, size=9))
    scores = rng.integers(n_levels, size=(1, n_classes, len(y))).astype("f4")
    aucs = [roc_auc_score(y == label, scores[0, label]) for label in range(n_classes)]
    assert compute_class_aucs(y, scores)[0].mean() == pytest.approx(np.mean(aucs))
    margin = scores[0, 0] - scores[0, -1]
    hits = np.heaviside(margin[y == 0], 0.5), np.heaviside(-margin[y == n_classes - 1], 0.5)
    expected = (hits[0].mean() + hits[1].mean()) / 2
    assert compute_pairwise_accuracies(y, scores)[0, n_classes - 2] == pytest.approx(expected)


@pytest.fixture(scope="module")
def pairs_result():
    pytest.importorskip("rsatoolbox")
    X, y = make_imbalanced_arrays(4)
    config = {"approaches": "structured", "permutations": 2}
    return onelayer.decode(
        make_trials_from_arrays(X, y), analyses={"pairs": {"over_time": True}}, **config
    )


def test_distances_equal_rsatoolbox(pairs_result):
    X, y = make_imbalanced_arrays(4)
    expected_overall, expected_at_sample = [], []
    for split in make_analysis_subject(pairs_result.trials["01"], split_count=2).splits:
        noise = peers.compute_noise_precision(X, y, split.train)
        expected_overall.append(
            peers.compute_rsatoolbox_distances(
                X.reshape(150, -1), y, split, np.kron(noise, np.eye(7))
            )
        )
        expected_at_sample.append(peers.compute_rsatoolbox_distances(X[..., 3], y, split, noise))
    assert_allclose(
        pairs_result.tables["pairs"]["distance"], np.mean(expected_overall, axis=0), atol=1e-5
    )
    rows_at_sample = pairs_result.tables["pairs_time"].query("time == 3 / 64")
    assert_allclose(rows_at_sample["distance"], np.mean(expected_at_sample, axis=0), atol=1e-5)


def test_documented_rsatoolbox_example_reads_pairs_table(pairs_result, tmp_path):
    directory = tmp_path / "results/faces"
    directory.mkdir(parents=True)
    pairs_result.tables["pairs"].to_csv(directory / "pairs.tsv", sep="\t", index=False)
    blocks = (ROOT / "docs/analyses.md").read_text("utf-8").split("```")
    example, namespace = next(block for block in blocks if "import rsatoolbox" in block), {}
    exec(example.removeprefix("python"), namespace)
    distance = (
        pairs_result.tables["pairs"].query("class_a == '1' and class_b == '3'")["distance"].item()
    )
    assert namespace["rdms"].pattern_descriptors["class"] == ["0", "1", "2", "3"]
    assert namespace["rdms"].get_matrices()[0, 3, 1] == pytest.approx(distance)
