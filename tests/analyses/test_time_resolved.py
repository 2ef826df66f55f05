"""`time` and `generalization` recover a simulated effect, and find none in noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from benchmarks import analyses_checked, designs, unit_grid
from helpers.analysis_runs import make_noise, run_analysis
from helpers.factories import make_trials_from_arrays
from onelayer.analyses.common.time_tests import run_ridge_test
from onelayer.analyses.time.compute import find_significant_spans
from onelayer.stats.multiple_comparisons import compute_group_p_values


def make_span_trials(seed=0, n_trials=200, effect_size=1.5):
    X, y = make_noise(seed, n_trials)
    X[y == 1, 2, 8:16] += effect_size
    return make_trials_from_arrays(X, y)


@pytest.mark.parametrize("correction", ["clusters", "maximum"])
def test_time_finds_the_span_its_size_and_its_channel(correction):
    table, tables, sentence = run_analysis(make_span_trials(), "time", {"correction": correction})
    assert find_significant_spans(table) == [(8 / 64, 15 / 64)]
    assert "from 0.125 to 0.234 s" in sentence
    assert "not an onset" in sentence
    assert table["auc"][8:16].mean() == pytest.approx(ndtr(1.5 / np.sqrt(2)), abs=0.03)
    assert table["auc"][:8].mean() == pytest.approx(0.5, abs=0.05)
    pattern = tables["patterns"].set_index("channel")["pattern"]
    assert pattern["ch3"] > 3 * pattern.drop("ch3").abs().max()


@pytest.mark.parametrize("approach", ["linear", "structured", "combined"])
def test_approach_detects_offset_in_short_window(approach):
    settings = {"approaches": approach, "window": 4 / 64, "step": 4 / 64}
    table, _, _ = run_analysis(
        make_span_trials(n_trials=100), "time", settings, approaches=approach, permutations=1
    )
    assert_allclose(table["time"], (np.arange(6) * 4 + 1.5) / 64, atol=1e-6)
    assert list(table["auc"] > 0.85) == [False, False, True, True, False, False]


def test_covariance_finds_when_power_changes_and_ridge_cannot():
    X, y = make_noise(n_trials=120, n_samples=64)
    phases = np.random.default_rng(1).uniform(0, 2 * np.pi, size=(60, 1))
    X[y == 1, 2, 32:48] += 2 * np.sin(2 * np.pi * 12 * np.arange(16) / 64 + phases)
    settings = {"approaches": "covariance", "window": 0.25, "step": 0.25}
    table, _, _ = run_analysis(
        make_trials_from_arrays(X, y), "time", settings, approaches="covariance"
    )
    assert list(table["auc"] > 0.85) == [False, False, True, False]
    assert run_analysis(make_trials_from_arrays(X, y), "time")[0]["auc"].max() < 0.75


def test_wider_window_raises_auc():
    single, _, _ = run_analysis(make_span_trials(effect_size=0.5), "time")
    wide, _, _ = run_analysis(make_span_trials(effect_size=0.5), "time", {"window": 8 / 64})
    assert list(wide["time"] * 64) == pytest.approx([3.5, 7.5, 11.5, 15.5, 19.5], abs=1e-3)
    assert wide["auc"][2] > single["auc"][8:16].max() + 0.05


def test_time_and_generalization_recover_regression_effect():
    X, _ = make_noise()
    rt = np.random.default_rng(1).lognormal(size=len(X), sigma=0.3)
    X[:, 1, 8:16] += (rt - rt.mean())[:, None] / rt.std()
    trials = make_trials_from_arrays(X, rt * 0, target="rt", rt=rt)
    table, _, sentence = run_analysis(trials, "time", {"correction": "maximum"})
    assert find_significant_spans(table) == [(8 / 64, 15 / 64)] and "correlation" in sentence
    assert table["test_rate"][8:16].mean() == pytest.approx(np.sqrt(0.5), abs=0.05)
    matrix = run_analysis(trials, "generalization")[0]["test_rate"].to_numpy().reshape(24, 24)
    assert_allclose(np.diag(matrix), table["test_rate"], atol=1e-5)
    assert matrix[8:16, 8:16].min() > 0.6


@pytest.mark.parametrize("code", ["sustained", "moving"])
def test_generalization_distinguishes_sustained_from_moving_code(code):
    X, y = make_noise(n_trials=300, n_channels=8, n_samples=12)
    for step in range(8):
        X[:, step if code == "moving" else 0, 2 + step] += 2 * y - 1
    table, _, sentence = run_analysis(make_trials_from_arrays(X, y), "generalization")
    expected = np.zeros((12, 12), dtype=bool)
    expected[2:10, 2:10] = np.eye(8) if code == "moving" else 1
    assert (table["p_value"].to_numpy().reshape(12, 12) < 0.05).tolist() == expected.tolist()
    assert ("at its own time alone" if code == "moving" else "at 8 of the times") in sentence


def test_small_group_detects_every_cell_of_sustained_code():
    subjects = {str(seed): make_span_trials(seed, 100, effect_size=2) for seed in range(6)}
    p = run_analysis(subjects, "generalization")[1]["group"]["p_value"].to_numpy().reshape(24, 24)
    assert (p[8:16, 8:16] < 0.05).all() and (p < 0.05).sum() == 64


def test_decoder_trained_on_noise_is_not_significant_at_other_times():
    X, y = make_noise(n_channels=1)  # so that half of all decoders point at the signal
    X[:, 0, 20] += 4 * y
    table, _, _ = run_analysis(make_trials_from_arrays(X, y), "generalization")
    assert (table.query("test_time == 20 / 64")["test_rate"] > 0.7).sum() > 3
    assert list(table.query("p_value < 0.05")["train_time"]) == [20 / 64]


def test_group_test_uses_subjects_as_units():
    subjects = {str(seed): make_span_trials(seed, 60) for seed in range(6)}
    table, tables, _ = run_analysis(subjects, "time", permutations=1)
    assert_allclose(tables["group"]["auc"], table.groupby("time")["auc"].mean())
    assert find_significant_spans(tables["group"]) == [(8 / 64, 15 / 64)]
    assert tables["group"]["p_value"].min() == 1 / 2**6
    assert (
        "2 subjects are too few"
        in run_analysis([subjects["0"], subjects["1"]], "time", permutations=1)[2]
    )


def test_cluster_p_values_equal_mne():
    from mne.stats import permutation_cluster_1samp_test
    from scipy.stats import t

    maps = np.random.default_rng(0).normal(size=(9, 30)) + 1.2 * (np.arange(30) // 4 == 3)
    threshold = t.ppf(0.95, 8) * np.sqrt(9 / (8 + t.ppf(0.95, 8) ** 2))
    _, clusters, p, _ = permutation_cluster_1samp_test(
        maps, threshold, 2**10, 1, lambda x: x.sum(0) / np.sqrt(np.sum(x**2, 0)), verbose=False
    )
    p_values = compute_group_p_values(maps, "clusters")
    assert p.min() < 0.05
    assert_allclose([p_values[cluster][0] for cluster in clusters], p, atol=1.01 / 2**9)


@pytest.mark.parametrize("design", [designs.many_classes, designs.repeated_trials])
def test_noise_is_rarely_significant(design):
    """A seeded part of `benchmarks/run unit_grid`."""
    cell = unit_grid.Cell(design.__name__, design, {})
    findings = pd.DataFrame(unit_grid.run_study(cell, seed, 0) for seed in range(40))
    assert findings.sum().max() <= 6  # which an exact test exceeds with a probability of 0.3%


def test_p300_peaks_near_340_ms_and_transfers_across_sessions(public):
    first = analyses_checked.load_muse_sessions(public, ["muse-p300"])
    table, _, _ = run_analysis(first, "time", permutations=10)
    peak, before = table.loc[table["auc"].idxmax()], table[table["time"] < 0]
    assert peak["time"] == pytest.approx(0.34, abs=0.04) and peak["auc"] >= 0.67
    assert before["auc"].mean() == pytest.approx(0.5, abs=0.04)
    series, finding_count = first.X.transpose(2, 0, 1), 0
    for shift in range(10, 30):  # which keeps the real noise and the order's structure
        labels = np.roll(first.table["label"], shift)
        shifted = replace(first, table=first.table.assign(label=labels, marker=labels))
        test = run_ridge_test(
            analyses_checked.make_analysis_subject(shifted, split_count=1), series, "clusters"
        )
        finding_count += test.p_values.min() < 0.05
    assert finding_count <= 2
    both = analyses_checked.load_muse_sessions(public, ["muse-p300", "muse-p300-session2"])
    table, _, _ = run_analysis(both, "transfer", approaches="structured", permutations=1)
    assert (table.query("kind == 'across'")["auc"] >= 0.76).sum() == 2
