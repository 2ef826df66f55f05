import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers.factories import make_blob_data, make_signed_targets
from helpers.solvers import FEATURE_COUNTS, append_ones, fit_reference_ridge
from onelayer.core.targets import compute_class_weights
from onelayer.solvers.design import Design
from onelayer.solvers.ridge.closed_form import solve_closed_form

SEEDS = st.integers(0, 10**6)


def interpolate_to_grid(part, outputs):
    return outputs if part.interpolation_weights is None else part.interpolation_weights @ outputs


def split_by_fold(part, folds):
    ends = np.cumsum([len(fold) for fold in folds])
    return np.split(np.concatenate(list(part.held_out)), ends[:-1])


@given(
    SEEDS,
    st.sampled_from([(40, 1), (40, 38), (40, 39), (40, 90), (150, 9), (150, 120), (260, 300)]),
    st.sampled_from([2, 5, 13]),
)
def test_closed_form_folds_equal_refitting(seed, shape, n_folds):
    (X, y), n_trials = make_blob_data(seed, *shape, 4), shape[0]
    X[1], y = X[0], np.minimum(y, 2)
    X_test = make_blob_data(seed, 7, X.shape[1], 2)[0]
    design, targets, weights = Design(X), make_signed_targets(y), compute_class_weights(y)
    folds = [np.arange(i, n_trials, n_folds) for i in range(n_folds)]
    grid, test_inputs = [1e-4, *np.logspace(0, 6, 31)], design.compute_inputs(X_test)
    columns = []
    for part in solve_closed_form(design, targets, weights, grid, folds, test_inputs):
        held_out = split_by_fold(part, folds)
        columns += [(part, held_out, column) for column in range(part.test_mean.shape[1])]

    def assert_close(actual, model, rows):
        expected = model.predict(append_ones(X[rows]))
        expected = (expected - expected.mean(axis=1, keepdims=True)) * np.sqrt(weights[rows, None])
        assert_allclose(actual, expected, atol=5e-4 * np.abs(expected).max())

    for index in (0, 1, 2 + seed % 29, 17, 31):
        part, held_out, column = columns[index]
        reference = fit_reference_ridge(X, targets, weights, grid[index])
        training_outputs = interpolate_to_grid(part, part.training)[:, column]
        assert_close(training_outputs, reference, np.arange(n_trials))
        actual = interpolate_to_grid(part, part.test)[:, column] + part.test_mean[:, [column]]
        expected = reference.predict(append_ones(X_test))
        assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())
        for fold, outputs in list(zip(folds, held_out, strict=True))[:2]:
            train = np.setdiff1d(range(n_trials), fold)
            refitted = fit_reference_ridge(X[train], targets[train], weights[train], grid[index])
            assert_close(interpolate_to_grid(part, outputs)[:, column], refitted, fold)


@given(SEEDS, FEATURE_COUNTS, st.sampled_from([1, 3]), st.sampled_from([2, 13]))
def test_uncentered_outputs_at_one_penalty_equal_refitting(seed, n_features, n_outputs, n_folds):
    rng = np.random.default_rng(seed)
    X, X_test = np.split(rng.normal(size=(47, n_features)), [40])
    targets, weights = rng.normal(5, 1, (40, n_outputs)), rng.integers(0, 4, 40)
    design, folds = Design(X), [np.arange(i, 40, n_folds) for i in range(n_folds)]
    (part,) = solve_closed_form(
        design, targets, weights, [1.0, 30.0], folds, design.compute_inputs(X_test)
    )

    def refit_and_predict(rows, X_test):
        model = fit_reference_ridge(X[rows], targets[rows], weights[rows], 30.0)
        return model.predict(append_ones(X_test)).reshape(-1, n_outputs)

    expected = refit_and_predict(np.arange(40), X_test)
    assert_allclose(part.compute_test_outputs(1), expected, atol=1e-4)
    for fold, actual in zip(folds, split_by_fold(part, folds), strict=True):
        expected = refit_and_predict(np.setdiff1d(range(40), fold), X[fold])
        if n_outputs > 1:
            expected -= expected.mean(axis=1, keepdims=True)
        expected *= np.sqrt(weights[fold, None])
        assert_allclose(interpolate_to_grid(part, actual)[:, 1], expected, atol=1e-3)


@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 3), (2, 30), (3, 30), (9, 30)])
def test_small_folds_of_many_trials_equal_refitting(n_classes, n_features):
    X, y = make_blob_data(0, 2000, n_features, n_classes)
    X[:, 0] *= 30
    folds, grid = np.array_split(np.arange(2000), 41), np.logspace(0, 6, 31)
    targets = make_signed_targets(y)
    *_, part = solve_closed_form(Design(X), targets, np.ones(2000), grid, folds, X[:0])
    held_out = split_by_fold(part, folds)
    for index in (0, 7, -1):
        for fold, outputs in list(zip(folds, held_out, strict=True))[::20]:
            train = np.setdiff1d(range(2000), fold)
            reference = fit_reference_ridge(X[train], targets[train], None, part.grid[index])
            expected = reference.predict(append_ones(X[fold]))
            expected -= expected.mean(axis=1, keepdims=True)
            actual = interpolate_to_grid(part, outputs)[:, index]
            assert_allclose(actual, expected, atol=3e-5 * np.abs(expected).max())
