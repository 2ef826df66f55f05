from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import onelayer
from benchmarks import designs
from helpers.factories import (
    decode_to_summary,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from onelayer.core import metrics
from onelayer.model_selection.splits import OuterSplit
from onelayer.preprocessing import quality
from onelayer.report import summary_text
from onelayer.stats import confounds, estimates, group
from onelayer.stats.pooled_test import PooledTestSet


def make_outer_split(train, test):
    return OuterSplit("", np.array(train), np.array(test), np.empty(0))


def test_closed_form_variance_matches_all_permutations_within_runs():
    y, runs = np.array([0, 1, 2, 0, 1, 2, 2, 1]), np.arange(8) // 4
    trials = make_trials_from_arrays(np.zeros((8, 1, 1)), y, run=runs)
    test_set = PooledTestSet.from_splits(
        trials, [make_outer_split([], range(8))], make_study_config()
    )
    scores = np.random.default_rng(0).normal(size=(8, 3))
    sums = [
        np.sum(scores * test_set.tested_units.contrasts[[*first, *second]])
        for first in permutations(range(4))
        for second in permutations(range(4, 8))
    ]
    observed, covariance = test_set.compute_label_agreement(scores)
    assert_allclose([observed.sum(), covariance.sum()], [sums[0] - np.mean(sums), np.var(sums)])


def test_training_on_test_trials_doubles_variance():
    trials, halves = (
        make_trials_from_arrays(*make_evoked_arrays(n_trials=8)),
        [range(4), range(4, 8)],
    )
    assert (
        PooledTestSet.from_splits(
            trials, [make_outer_split(*halves)], make_study_config()
        ).reuse_inflation
        == 1
    )
    assert (
        PooledTestSet.from_splits(
            trials,
            [make_outer_split(*halves), make_outer_split(*halves[::-1])],
            make_study_config(),
        ).reuse_inflation
        == 2
    )


def test_intervals_match_scipy():
    expected = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert_allclose(metrics.compute_wilson_interval(17 / 20, 20), expected)
    reference = stats.pearsonr(*np.random.default_rng(0).normal(size=(2, 30)))
    assert_allclose(
        metrics.compute_fisher_interval(reference.statistic, 30), reference.confidence_interval()
    )


def test_bits_per_trial_and_holm_match_known_values():
    assert estimates.compute_bits_per_trial(1.0, 8) == pytest.approx(3)
    assert estimates.compute_bits_per_trial(0.89, 2) == pytest.approx(
        1 - stats.entropy([0.89, 0.11], base=2)
    )
    assert estimates.compute_bits_per_trial(0.1, 2) == 0
    assert_allclose(
        estimates.apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5]
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_summary_metrics_match_sklearn_on_predictions(classes):
    trials = make_trials_from_arrays(
        *make_evoked_arrays(n_trials=80, n_classes=classes, effect_size=0.3)
    )
    result = onelayer.decode(trials, approaches=["linear"], permutations=2)
    splits = [part for _, part in result.predictions.groupby("permutation")]
    areas = [
        roc_auc_score(t["label"] == c, t[f"score_{c}"]) for t in splits for c in trials.classes
    ]
    rates = [balanced_accuracy_score(t["label"], t["predicted"]) for t in splits]
    assert_allclose(result.summary.loc[0, ["auc", "test_rate"]], [np.mean(areas), np.mean(rates)])


def test_twenty_perfect_trials_are_above_chance():
    row = decode_to_summary(
        make_trials_from_arrays(*make_evoked_arrays(n_trials=20, n_classes=2, effect_size=3))
    ).iloc[0]
    assert row["test_rate"] == 1 and row["p_value"] < 0.001 and row["ci_low"] > 0.6


def test_three_runs_are_three_splits_with_an_interval_above_chance():
    trials = make_trials_from_arrays(
        *make_evoked_arrays(n_classes=2, effect_size=0.5), continuous=True, run=np.arange(120) // 40
    )
    result = onelayer.decode(trials, approaches=["linear"], permutations=10)
    assert result.predictions["trial"].value_counts().eq(1).all()
    assert result.rates["permutation"].nunique() == 3 and result.summary["ci_low"].item() > 0.6


def test_runs_of_one_class_in_random_order_can_show_an_effect():
    rng = np.random.default_rng(0)
    row = decode_to_summary(designs.add_effect(designs.one_class_runs(rng), rng, 0.5)).iloc[0]
    assert row["p_value"] < 0.01 and not row["confounded"]


def test_few_mixed_groups_keep_effect_significant():
    X, y = make_evoked_arrays(n_trials=60, n_classes=2)
    X, y = np.repeat(X, 2, axis=0), np.repeat(y, 2)
    y[:12:2] = 1 - y[:12:2]
    row = decode_to_summary(
        make_trials_from_arrays(X, y, group=np.arange(120) // 2), permutations=3
    ).iloc[0]
    assert row["p_value"] < 0.01 and not row["confounded"]


def make_subject_rows(rates, half_width, p, confounded=False):
    rates = np.array(rates)
    return pd.DataFrame({
        "approach": "a", "chance": 0.5, "test_rate": rates, "validation_rate": rates,
        "ci_low": rates - half_width, "ci_high": (rates + half_width).clip(max=1), "p_value": p,
        "confounded": confounded, "metric": "balanced_accuracy",
    })  # fmt: skip


def test_group_matches_t_test_when_subjects_differ():
    rates = [0.6, 0.7, 0.9, 0.8]
    row = group.build_group_summary_table(make_subject_rows(rates, 0.02, 1e-6)).iloc[0]
    assert row["p_value"] == pytest.approx(stats.ttest_1samp(rates, 0.5, alternative="greater")[1])
    interval = stats.t.interval(0.95, 3, np.mean(rates), stats.sem(rates))
    assert_allclose([row["ci_low"], row["ci_high"]], interval)


def test_group_error_is_bounded_by_subject_errors():
    perfect, nearly = (
        group.estimate_group_metric(make_subject_rows([1, 1, 1, r], 0.05, 1e-9)) for r in (1, 0.99)
    )
    assert perfect.p_value < 0.001 and perfect.p_value == pytest.approx(nearly.p_value, rel=0.1)
    assert group.estimate_group_metric(make_subject_rows([0.51, 0.511], 0.07, 0.4)).p_value > 0.3
    assert (
        group.estimate_group_metric(
            make_subject_rows(np.linspace(0.55, 0.56, 6), 0.02, 0.4)
        ).p_value
        > 0.2
    )


def test_one_confounded_subject_in_twenty_does_not_mark_group():
    assert not group.is_group_confounded(np.arange(20) < 1) and group.is_group_confounded(
        np.arange(20) < 4
    )


@pytest.mark.parametrize(
    ("y", "run", "split", "expected"),
    [
        (np.arange(240) // 120, np.arange(240) // 40, "auto", True),
        (np.arange(240) // 20 % 3, 0, "random", True),
        (np.arange(240) // 10 % 3, np.arange(240) // 60, "random", True),
        (np.random.default_rng(0).random(240) < 0.15, np.arange(240) // 40, "auto", False),
        (np.arange(240) % 2, 0, "auto", False),
    ],
    ids=["halves", "blocks that are cut", "blocks in runs that are cut", "oddball", "alternating"],
)
def test_confound_check_marks_expected_designs(y, run, split, expected):
    trials = make_trials_from_arrays(np.zeros((240, 1, 2)), y, continuous=True, run=run)
    assert (
        confounds.check_time_confound(trials, make_study_config(split=split)).is_confounded
        == expected
    )


@pytest.mark.parametrize("continuous", [False, True])
def test_many_rare_classes_in_random_order_are_not_marked(continuous):
    orders = [
        make_trials_from_arrays(*make_evoked_arrays(seed, 800, 100, 2, 2), continuous)
        for seed in range(4)
    ]
    assert not any(
        confounds.check_time_confound(trials, make_study_config()).is_confounded
        for trials in orders
    )


def test_class_that_starts_each_run_is_named():
    result = onelayer.decode(designs.rest_opens_each_run(np.random.default_rng(0)), permutations=1)
    assert set(result.summary["confounded_classes"]) == {"0"} and "onfounded" in repr(result)


def test_lambda_at_grid_edge_is_flagged():
    trials = make_trials_from_arrays(
        *make_evoked_arrays(n_trials=60, n_samples=40, effect_size=0.5)
    )
    table = decode_to_summary(
        trials, {"linear": {}, "narrow": {"loss": "squared", "lambda2": [1e-4, 1e-3]}}
    )
    assert list(table["lambda2_at_edge"]) == [False, True]
    assert "narrow chose a λ² at the edge" in " ".join(
        summary_text.generate_result_warnings(table.reset_index().assign(subject="1"))
    )


def test_quality_warnings_name_bad_data():
    X, y = make_evoked_arrays(n_trials=100, n_classes=2, n_samples=40)
    assert not list(quality.generate_quality_warnings(make_trials_from_arrays(10 * X, y)))
    X = 10 * X
    X[:59, 0] *= 20
    X[:, 1], X[:, 2], y[:4] = 0, X[:, 2].clip(-5, 5), 2
    huge, flat, railed, few = quality.generate_quality_warnings(make_trials_from_arrays(X, y))
    assert "59%" in huge and "ch2" in flat and "ch3" in railed and "2 (4)" in few


def test_class_aucs_match_sklearn_with_ties_and_leading_axes():
    rng = np.random.default_rng(0)
    labels, scores = np.arange(30) % 3, rng.normal(size=(4, 3, 30))
    scores[::2] = scores[::2].round()
    expected = [[roc_auc_score(labels == k, row) for k, row in enumerate(rows)] for rows in scores]
    assert_allclose(estimates.compute_class_aucs(labels, scores), expected)
