import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d

from helpers.factories import make_blob_data, make_signed_targets
from helpers.solvers import (
    assert_within_gap,
    compute_minmax_optimum,
)
from onelayer import MinMaxClassifier
from onelayer.solvers.design import Design
from onelayer.solvers.minmax.loss import MinMaxLoss

SEEDS = st.integers(0, 10**6)


@given(
    SEEDS,
    st.sampled_from([2, 12, 45, 110]),
    st.sampled_from([0, 1e-4, 0.1, 1.0, 1e4]),
    st.sampled_from([2, 3, 12]),
    st.sampled_from(["plain", "duplicates", "flat", "deficient"]),
)
def test_objective_matches_reference_within_gap(seed, n_features, lambda2, n_classes, kind):
    X, y = make_blob_data(seed, 60, n_features, n_classes, effect_size=0.7)
    if kind == "duplicates":
        X[50:], y[50:] = X[:10], y[:10]
    if kind == "flat":
        X[:, 0] = 0
    if kind == "deficient":
        X = np.hstack([X, X[:, :2] - X[:, -2:]])
    assert_within_gap(MinMaxClassifier(lambda2).fit(X, y), X, y, 1e-4 if lambda2 else 1e-3)


def test_path_matches_separate_fits():
    X, y = make_blob_data(2, 150, 120, 10, effect_size=0.3)
    grid = [0, 0.01, 0.1, 1, 10]
    path = MinMaxLoss().solve_path(Design(X), make_signed_targets(y), None, grid)
    for lambda2, solution in zip(grid, path, strict=True):
        model = MinMaxClassifier(lambda2).fit(X, y)
        assert_allclose(solution.coef.T, model.coef_, atol=0.08 * np.abs(model.coef_).max())


def test_least_norm_selects_minimum_norm_optimum():
    X, y = make_blob_data(4, 40, 12, 2, effect_size=2)
    X = np.hstack([X, 3 * X[:, :4]])
    model = MinMaxClassifier(0, solver="piqp", least_norm=True).fit(X, y)
    assert_within_gap(model, X, y, 1e-3)
    assert_allclose(model.coef_[:, 12:], 3 * model.coef_[:, :4], atol=1e-5)


@pytest.mark.parametrize("lambda2", [0, 1e-4, 0.1, 1e4])
@pytest.mark.parametrize("n_trials", [60, 900])
def test_inseparable_classes_give_zero_weights_and_chance_accuracy(lambda2, n_trials):
    X, y = make_blob_data(6, n_trials, n_trials // 20, 3, effect_size=0)
    model = MinMaxClassifier(lambda2).fit(X, y)
    assert not model.coef_.any() and not model.intercept_.any()
    assert model.score(X, y) == pytest.approx(1 / 3)


@pytest.mark.parametrize("lambda2", [0, 0.1, 100])
@pytest.mark.parametrize("n_features", [60, 200])
def test_trial_with_two_labels_zeroes_only_those_two_outputs(lambda2, n_features):
    X, y = make_blob_data(7, 200, n_features, 10)
    train, test = slice(100), slice(100, None)
    baseline = MinMaxClassifier(lambda2).fit(X[train], y[train]).predict(X[test])
    second_label = (y[0] + 1) % 10
    model = MinMaxClassifier(lambda2).fit(
        np.vstack([X[train], X[0]]), np.append(y[train], second_label)
    )
    assert set(np.flatnonzero(~model.coef_.any(axis=1))) == {y[0], second_label}
    is_unaffected, predicted = ~np.isin(y[test], [y[0], second_label]), model.predict(X[test])
    assert not np.isin(predicted, [y[0], second_label]).any()
    assert (
        np.mean((predicted == y[test])[is_unaffected])
        >= np.mean((baseline == y[test])[is_unaffected]) - 0.03
    )


@given(SEEDS, st.sampled_from([50, 300]), st.sampled_from([1e-4, 1.0, 1e4]))
def test_duplicates_with_conflicting_labels_are_certified(seed, n_features, lambda2):
    X, y = make_blob_data(seed, 80, n_features, 8)
    X[1::5] = X[::5]
    assert MinMaxClassifier(lambda2).fit(X, y).gap_.max() <= 1e-4


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("lambda2", [0, 0.1, 1e4])
def test_large_design_with_conflicting_duplicates_gives_zero_weights(seed, lambda2):
    X, y = make_blob_data(seed, 400, 300, 3, effect_size=0)
    X[1::5] = X[::5]
    model = MinMaxClassifier(lambda2).fit(X, y)
    assert not model.coef_.any() and not model.gap_.any()


@given(SEEDS, st.sampled_from([20, 110, 200]), st.sampled_from([1, 30]), st.sampled_from([0, 0.1]))
def test_zero_trials_in_several_classes_give_zero_weights(seed, n_features, scale, lambda2):
    X, y = make_blob_data(seed, 100, n_features, 3, effect_size=0.3)
    X[:20] = 0
    model = MinMaxClassifier(lambda2).fit(X * scale, y)
    assert not model.coef_.any() and not model.gap_.any()


def test_low_passed_trials_in_volts_are_fitted_exactly():
    X, y = make_blob_data(0, 100, 110, 2)
    X = gaussian_filter1d(X, 2, axis=1) * 1e-5
    with warnings.catch_warnings(action="ignore"):  # at the rank cutoff, a gap may remain
        scores = MinMaxClassifier(0).fit(X, y).decision_function(X)
    assert_allclose(scores, make_signed_targets(y)[:, 1], atol=0.2)


@pytest.mark.parametrize("lambda2", [1e-6, 1e-8])
def test_tiny_penalty_on_microvolts_approaches_linear_program(lambda2):
    X, y = make_blob_data(0, 500, 5, 2, effect_size=5)
    model = MinMaxClassifier(lambda2).fit(30 * X, y)
    t = make_signed_targets(y)[:, 1]
    max_error = np.abs(model.decision_function(30 * X) - t).max()
    assert max_error**2 == pytest.approx(compute_minmax_optimum(X, t, 0), rel=2e-4)


@given(SEEDS, st.sampled_from([1e-5, 100.0]), st.sampled_from([10, 100]))
def test_volts_and_large_units_are_certified(seed, scale, n_features):
    X, y = make_blob_data(seed, 60, n_features, 4, effect_size=3)
    model = MinMaxClassifier(0.1).fit(X * scale, y)
    assert model.gap_.max() <= 1e-4 and model.score(X * scale, y) == 1


def test_scaled_targets_scale_the_weights_and_shifted_ones_do_not():
    X, y = make_blob_data(8, 50, 30, 3)

    targets = make_signed_targets(y)

    def fit_coef(targets):
        return next(MinMaxLoss(1e-9).solve_path(Design(X), targets, None, [1.0])).coef

    assert_allclose(fit_coef(3 * targets), 3 * fit_coef(targets), atol=1e-3)
    shift = fit_coef(targets + 3) - fit_coef(targets)
    assert np.ptp(shift, axis=1).max() > 0.01


@given(SEEDS, st.sampled_from([2, 10]))
def test_inseparable_classes_in_volts_give_zero_weights(seed, n_classes):
    X, y = make_blob_data(seed, 150, 4, n_classes, effect_size=0)
    model = MinMaxClassifier(1e-4).fit(X * 1e-5, y)
    assert not model.coef_.any() and not model.gap_.any()
