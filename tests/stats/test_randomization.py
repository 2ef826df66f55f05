"""The relabellings of a design, and the tests that rest on them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import onelayer
from benchmarks import designs, unit_grid
from helpers.factories import (
    decode_to_summary,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from onelayer.analyses.description import describe_analysis
from onelayer.model_selection import block_design
from onelayer.model_selection.shared_order import has_shared_order
from onelayer.model_selection.splits import draw_distinct_splits
from onelayer.stats import confounds, kernel_test
from onelayer.stats.pooled_test import PooledTestSet
from onelayer.stats.randomization import Randomization


def make_randomization(y, strata=0, **columns):
    trials, indices = (
        make_trials_from_arrays(np.zeros((len(y), 1, 1)), y, **columns),
        np.arange(len(y)),
    )
    return Randomization(trials, indices, np.broadcast_to(strata, len(y)), indices)


@pytest.mark.parametrize(
    ("y", "strata", "relabelling_count"),
    [
        ([0, 1] * 3, 0, 10),
        ([0, 1] * 4, 0, 35),
        ([0, 0, 0, 0, 1, 1], 0, 15),
        ([0, 1, 2] * 2, 0, 15),
        ([0, 1] * 4, np.arange(8) // 2, 8),
    ],
)
def test_min_p_value_counts_distinct_relabellings(y, strata, relabelling_count):
    assert make_randomization(y, strata).min_p_value == pytest.approx(1 / relabelling_count)


def test_permutations_stay_within_strata():
    strata = np.array([1, 0, 1, 2, 0, 1, 0])
    orders = make_randomization(np.arange(7) % 2, strata).draw_permutations(500, seed=0)
    assert list(orders[0]) == list(range(7)) and (strata[orders] == strata).all()
    assert len(np.unique(orders % 2, axis=0)) == len(orders) == 3 * 3


def test_agreement_is_partial_correlation_given_time():
    rng, time = np.random.default_rng(0), np.arange(30)
    value, score = rng.normal(size=(2, 30)) + time / 20
    trials = make_trials_from_arrays(
        np.zeros((31, 1, 1)), [0] * 31, target="value", value=[*value, 0]
    )
    (_, draw), *_ = draw_distinct_splits(trials, make_study_config(), 1)
    test_set = PooledTestSet.from_splits(
        trials, [draw._replace(train=np.array([30]), test=time)], make_study_config()
    )
    residuals = [x - np.polyval(np.polyfit(time, x, 1), time) for x in (value, score)]
    correlation = stats.pearsonr(*residuals).statistic
    t = correlation * np.sqrt(27 / (1 - correlation**2))
    assert test_set.compute_p_value([score[:, None]]) == pytest.approx(stats.t.sf(t, 27))


def test_kernel_test_matches_enumeration_of_all_labellings():
    rng, y = np.random.default_rng(0), np.arange(10) % 2
    series = (rng.normal(size=(1, 10, 1)) + 1.5 * y[:, None]).astype("f4")
    x = series.ravel() - series.mean()

    def compute_statistic(members):
        signs = np.where(np.isin(np.arange(10), members), 1, -1)
        return (signs @ x) ** 2

    null = np.array([compute_statistic(members) for members in combinations(range(10), 5)])
    expected = np.mean(null >= compute_statistic(np.flatnonzero(y)) - 1e-4)
    test = kernel_test.run_kernel_test(series, make_randomization(y), [], "maximum", seed=0)
    assert 0.02 < expected < 0.2 and test.p_values[0] == pytest.approx(expected, abs=0.01)


def test_bucketed_sign_flips_agree_with_permutations(monkeypatch):
    rng, runs = np.random.default_rng(0), np.arange(160) // 16
    units = make_randomization(designs.generate_shuffled_labels(rng, 160), runs, run=runs)
    series = rng.normal(size=(150, 160, 40)).astype("f4")
    flipped = kernel_test.run_kernel_test(series, units, [runs], "maximum", seed=0).z
    monkeypatch.setattr(kernel_test, "MAX_PERMUTED_UNITS", 160)
    permuted = kernel_test.run_kernel_test(series, units, [runs], "maximum", seed=0).z
    assert np.corrcoef(flipped, permuted)[0, 1] > 0.95
    assert flipped.mean() == pytest.approx(permuted.mean(), abs=0.1)


@pytest.mark.parametrize("kind", ["exemplars", "runs", "doses"])
def test_four_units_per_class_rarely_give_findings(kind):
    """A seeded part of `benchmarks/run unit_grid`."""
    name = f"4 + 4 {kind}"
    cell = next(cell for cell in unit_grid.list_grid_cells() if cell.name.startswith(name))
    findings = pd.DataFrame(unit_grid.run_study(cell, seed, 0) for seed in range(12))
    assert findings.to_numpy().mean() < 0.1


def test_four_units_per_class_show_strong_effect():
    rng = np.random.default_rng(0)
    trials = designs.add_effect(unit_grid.generate_units("exemplars", 4, rng), rng, 3, 8)
    result = onelayer.decode(trials, approaches=["linear"], analyses=["time"], split="exemplar")
    assert result.summary["p_value"].item() == pytest.approx(1 / 35)
    assert 1 / 35 <= result.tables["time"]["p_value"].min() < 0.05


def test_time_ignores_information_that_held_out_sessions_do_not_share():
    X, y = make_evoked_arrays(n_trials=120, n_classes=2, n_channels=4, n_samples=6, effect_size=0)
    session = np.arange(120) // 60
    X[np.arange(120), 0] += 2 * (y - 0.5)[:, None] * np.where(session, 1, -0.3)[:, None]
    trials, keys = (
        make_trials_from_arrays(X, y, session=session),
        {"approaches": ["linear"], "analyses": ["time"]},
    )
    assert onelayer.decode(trials, **keys).tables["time"]["p_value"].min() < 0.05
    assert onelayer.decode(trials, split="session", **keys).tables["time"]["z"].max() < 0


def test_weak_code_does_not_generalize_to_strong_orthogonal_code():
    false_count = 0
    for seed in range(8):
        X, y = make_evoked_arrays(
            seed, n_trials=200, n_classes=2, n_channels=4, n_samples=2, effect_size=0
        )
        X[:, 0, 0] += 0.8 * y
        X[:, 1, 1] += 6 * y
        subject = unit_grid.build_subject(
            make_trials_from_arrays(X, y), unit_grid.Cell("", None, {})
        )
        p = unit_grid.TESTS["`generalization`"].compute_tables([subject], None)[""]["p_value"]
        assert p[0] < 0.05 and p[3] < 0.05
        false_count += min(p[1], p[2]) < 0.05
    assert false_count <= 1


@pytest.mark.parametrize("column", ["run", "session", "block", "unnamed"])
def test_target_set_per_block_has_blocks_as_units(column):
    rng, block = np.random.default_rng(0), np.arange(96) // 8
    columns = {"dose": rng.normal(size=12)[block], column: block}
    trials = make_trials_from_arrays(
        np.zeros((96, 1, 2)), 0 * block, True, target="dose", **columns
    )
    draws = [draw for _, draw in draw_distinct_splits(trials, make_study_config(), 10)]
    assert (
        not block_design.is_any_set_divided(draws, block)
        and len(PooledTestSet.from_splits(trials, draws, make_study_config()).used_units) == 12
    )
    assert not confounds.check_time_confound(trials, make_study_config()).is_confounded


def test_dose_that_rises_with_each_run_is_marked():
    run = np.arange(64) // 8
    trials = make_trials_from_arrays(
        np.zeros((64, 1, 2)), 0 * run, True, target="dose", dose=run, run=run
    )
    assert confounds.check_time_confound(trials, make_study_config()).is_confounded


def test_weak_trend_shared_by_subjects_is_not_significant():
    assert not any(unit_grid.run_group_study("16 subjects, reaction time rises", 0, 0).values())


def test_shared_order_gives_no_transfer():
    subjects = unit_grid.generate_shared_order(np.random.default_rng(0), 4)
    memorable = 3 * designs.generate_noise(np.random.default_rng(1), 60).astype("f4")
    for trials in subjects:  # each position has a pattern of its own, in all subjects
        trials.X[:] += memorable
    analyses = {"transfer": {"by": "subject"}}
    result = onelayer.decode(subjects, approaches=["linear"], analyses=analyses, permutations=1)
    across = result.tables["transfer"].query("kind == 'across'")
    assert across["test_rate"].mean() < 0.65 and set(across["n_train"]) == {48}


@pytest.mark.parametrize(("effect_size", "lowest", "highest"), [(0, 0, 0.15), (3, 0.95, 1)])
def test_shared_order_with_many_classes_tests_every_trial(effect_size, lowest, highest):
    """No fifth of the time has all 20 classes."""
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.permutation(20) for _ in range(4)])
    signal = effect_size * designs.generate_noise(rng, 20)[y] + 2 * designs.generate_noise(rng, 80)
    subjects = [
        designs.build_trials(signal + designs.generate_noise(rng, 80), y, True) for _ in range(2)
    ]
    analyses = {"transfer": {"by": "subject", "align": False}}
    result = onelayer.decode(subjects, approaches=["linear"], analyses=analyses, permutations=1)
    across = result.tables["transfer"].query("kind == 'across'")
    assert across["test_rate"].between(lowest, highest).all() and set(across["n_train"]) == {64}
    assert ((across["p_value"] < 0.05) == bool(effect_size)).all()


@pytest.mark.parametrize(("is_shared", "kept_fraction"), [(True, 1), (True, 0.9), (False, 1)])
def test_shared_order_is_detected_despite_dropped_trials(is_shared, kept_fraction):
    rng = np.random.default_rng(0)
    orders = [designs.generate_shuffled_labels(rng, 200) for _ in range(6)]
    orders = [(orders[0] if is_shared else y)[rng.random(200) < kept_fraction] for y in orders]
    levels, y = np.repeat(np.arange(6), list(map(len, orders))), np.concatenate(orders)
    assert (
        has_shared_order(make_trials_from_arrays(np.zeros((len(y), 1, 1)), y), levels) == is_shared
    )


def test_centering_inflation_is_two_for_disjoint_pairs():
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=8, n_classes=2))
    draws = [draw for _, draw in draw_distinct_splits(trials, make_study_config(), 4)]
    assert_allclose(
        PooledTestSet.from_splits(trials, draws, make_study_config()).centering_inflation, 2
    )


def test_design_that_cannot_reach_significance_says_so():
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=6, n_classes=2, effect_size=5))
    result = onelayer.decode(trials, approaches=["linear"], analyses=["time"])
    assert decode_to_summary(trials)["min_p_value"].item() == pytest.approx(0.1)
    sentence = describe_analysis(
        result.study.analyses["time"], result.analysis_tables["time"], "linear"
    ).answer
    assert all("perfect decoding would give p = 0.1" in text for text in (repr(result), sentence))
