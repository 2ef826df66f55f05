"""No test trial affects a ranking, a selection or another test trial."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.factories import (
    decode_to_summary,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from onelayer.evaluation.channel_ranking import rank_channels
from onelayer.evaluation.sweep import run_sweep
from onelayer.model_selection.splits import make_split

APPROACHES = {
    "linear": None,
    "minmax": None,
    "svr": None,
    "structured": None,
    "covariance": None,
    "combined": None,
    "rbf": {"loss": "epsilon", "kernel": "rbf"},
    "tuned": {"loss": "squared", "penalty": "structured", "lambda2": [5, 500]},
    "sklearn": {
        "estimator": [
            "sklearn.preprocessing.StandardScaler",
            {"estimator": "sklearn.feature_selection.SelectKBest", "settings": {"k": 12}},
            "sklearn.linear_model.LogisticRegression",
        ]
    },
}


def rank_and_sweep(trials, approach, split=None):
    study = make_study_config(approaches={approach: APPROACHES[approach]})
    split = split or make_split(trials, study, 0)
    ranking = rank_channels(trials, split, study)
    return split, ranking, run_sweep(trials, split, ranking, study.approaches[approach], study)


def compute_test_rate(X, y, group=None, **config):
    columns = {} if group is None else {"group": group}
    return decode_to_summary(make_trials_from_arrays(X, y, **columns), **config)["test_rate"].item()


@pytest.mark.parametrize(
    ("approach", "features"),
    [(name, "waveform") for name in APPROACHES]
    + [(name, "spectrum") for name in APPROACHES if name not in ("covariance", "combined")],
)
@pytest.mark.parametrize("changed", ["trials", "labels"])
def test_test_trials_affect_no_ranking_or_selection(approach, changed, features):
    X, y = make_evoked_arrays(n_trials=60, n_samples=24, effect_size=0.6)
    X[:, 0] *= 1 + y[:, None]  # an effect for the decoders that use power
    trials = make_trials_from_arrays(X, y, features=features)
    split, ranking, before = rank_and_sweep(trials, approach)
    if changed == "trials":
        X[split.test[1:]] = 1e3 * np.random.default_rng(1).normal(size=X[split.test[1:]].shape)
    else:
        y[split.test] = 0
    trials = make_trials_from_arrays(X, y, features=features)
    _, new_ranking, after = rank_and_sweep(trials, approach, split)
    assert_array_equal(new_ranking.channel_metric_values, ranking.channel_metric_values)
    assert_array_equal(new_ranking.channel_order, ranking.channel_order)
    pd.testing.assert_frame_equal(
        after.metric_table.drop(columns="test_rate"), before.metric_table.drop(columns="test_rate")
    )
    assert_array_equal(after.scores[0], before.scores[0])  # the one unchanged test trial
    assert after.nested_validation_metric == before.nested_validation_metric
    assert after.calibration == before.calibration
    assert not after.metric_table["test_rate"].equals(before.metric_table["test_rate"])


@pytest.mark.parametrize("approach", ["linear", "svr", "structured", "covariance", "combined"])
def test_test_targets_affect_no_regression(approach):
    X, _ = make_evoked_arrays(n_trials=60, n_samples=24)
    rt = X[:, 1, :8].mean(axis=1)
    trials = make_trials_from_arrays(X, rt * 0, target="rt", rt=rt)
    split, _, before = rank_and_sweep(trials, approach)
    rt[split.test] = np.arange(len(split.test))
    trials = make_trials_from_arrays(X, rt * 0, target="rt", rt=rt)
    *_, after = rank_and_sweep(trials, approach, split)
    assert_array_equal(after.scores, before.scores)
    assert after.calibration == before.calibration


@pytest.mark.parametrize("approach", sorted(APPROACHES.keys() - {"rbf", "tuned"}))
def test_shuffled_labels_score_chance_in_test_and_validation(approach):
    rates = []
    for seed in range(8):
        X, y = make_evoked_arrays(
            seed, n_trials=80, n_classes=4, n_channels=2, n_samples=30, effect_size=2
        )
        trials = make_trials_from_arrays(X, np.random.default_rng(seed).permutation(y))
        *_, sweep = rank_and_sweep(trials, approach)
        validation_rate = sweep.metric_table["validation_rate"].mean()
        rates.append([sweep.selected_row["test_rate"], validation_rate])
    assert np.mean(rates, axis=0) == pytest.approx([0.25, 0.25], abs=0.08)


def test_repeated_trials_leak_unless_grouped():
    X, y = make_evoked_arrays(n_trials=40, n_classes=2, n_samples=40, effect_size=0)
    noise = make_evoked_arrays(1, 160, n_samples=40, effect_size=0)[0] / 5
    X, y = np.repeat(X, 4, axis=0) + noise, np.repeat(y, 4)
    assert compute_test_rate(X, y, split="random") > 0.9
    assert compute_test_rate(X, y) < 0.7  # the repeats are detected as label blocks
    assert compute_test_rate(X, y, group=np.arange(160) // 4) < 0.7
