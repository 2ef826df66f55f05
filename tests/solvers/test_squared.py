import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers.factories import make_blob_data, make_signed_targets
from helpers.solvers import FEATURE_COUNTS, append_ones, fit_reference_ridge
from onelayer import TikhonovClassifier
from onelayer.core.targets import inverse_sigmoid
from onelayer.solvers.design import Design
from onelayer.solvers.ridge.squared import SquaredLoss

SEEDS = st.integers(0, 10**6)


def make_degenerate_data(seed, n_features):
    """Return data with unequal classes, a duplicate trial and a constant feature."""
    X, y = make_blob_data(seed, 40, n_features + 1, 4)
    X[1], X[:, -1] = X[0], 0
    return X[:, -n_features:] if n_features > 1 else X[:, :1], np.minimum(y, 2)


def test_inverse_sigmoid_matches_paper_targets():
    assert_allclose([inverse_sigmoid(0.01), inverse_sigmoid(0.99)], [-4.6, 4.6], atol=0.005)


@given(SEEDS, FEATURE_COUNTS, st.sampled_from([1e-3, 1.0, 160.0, 1e6]))
def test_coefficients_match_scikit_learn_ridge(seed, n_features, lambda2):
    X, y = make_degenerate_data(seed, n_features)
    model = TikhonovClassifier(lambda2).fit(X, y)
    reference = fit_reference_ridge(X, make_signed_targets(y), 40 / 3 / np.bincount(y)[y], lambda2)
    assert_allclose(np.column_stack([model.coef_, model.intercept_]), reference.coef_, atol=1e-7)


@given(SEEDS, FEATURE_COUNTS, st.sampled_from([1.0, 1e-5, 1e3]))
def test_zero_penalty_gives_minimum_norm_solution(seed, n_features, scale):
    X, y = make_blob_data(seed, 40, n_features, 4)
    model = TikhonovClassifier(0).fit(X * scale, y)
    w = np.linalg.pinv(append_ones(X * scale)) @ make_signed_targets(y)
    X_test = make_blob_data(seed + 1, 9, n_features, 3)[0] * scale
    assert_allclose(model.decision_function(X_test), append_ones(X_test) @ w, rtol=1e-4, atol=1e-4)


@given(SEEDS, FEATURE_COUNTS)
def test_norm_decreases_and_error_increases_along_path(seed, n_features):
    X, y = make_degenerate_data(seed, n_features)
    design, targets, grid = Design(X), make_signed_targets(y), np.logspace(-2, 4, 9)
    path = SquaredLoss().solve_path(design, targets, np.ones(40), grid)
    norms, errors = [], []
    for lambda2, solution in zip(grid, path, strict=True):
        fitted = solution.compute_outputs(design.training_inputs)
        reference = fit_reference_ridge(X, targets, None, lambda2)
        assert_allclose(fitted, reference.predict(append_ones(X)), atol=1e-7)
        norms.append(design.evaluate_coef(solution.coef.T)[1].sum() + np.sum(solution.intercept**2))
        errors.append(np.sum((fitted - targets) ** 2))
    assert (np.diff(norms) < 0).all() and (np.diff(errors) > 0).all()


@given(SEEDS, FEATURE_COUNTS, st.floats(0.01, 100), st.floats(-10, 10))
def test_increasing_affine_map_of_targets_preserves_predictions(seed, n_features, alpha, beta):
    X, y = make_blob_data(seed, 40, n_features, 4)
    design, targets = Design(X), make_signed_targets(y)
    test_inputs = design.compute_inputs(make_blob_data(seed + 1, 30, n_features, 4)[0])

    def predict_classes(targets):
        solution = next(SquaredLoss().solve_path(design, targets, np.ones(40), [3.0]))
        return solution.compute_scores(test_inputs).argmax(axis=1)

    assert (predict_classes(alpha * targets + beta) == predict_classes(targets)).all()
    assert (predict_classes(-targets) != predict_classes(targets)).all()


@pytest.mark.parametrize("n_initial_features", [3, 60])
def test_appended_features_match_full_gram_matrix(n_initial_features):
    X, _ = make_blob_data(0, 40, 90, 2)
    narrow, X_test = Design(X[:, :n_initial_features]), make_blob_data(1, 7, 90, 2)[0]
    narrow_inputs = narrow.compute_inputs(X_test[:, :n_initial_features])
    wide, inputs = narrow.append_features(X, X_test, narrow_inputs)
    assert_allclose(wide.gram, X @ X.T)
    assert_allclose(inputs, X_test @ X.T)


@given(SEEDS, FEATURE_COUNTS, st.sampled_from([0, 1e-3, 160.0]))
def test_integer_weights_match_repeated_trials(seed, n_features, lambda2):
    X, y = make_blob_data(seed, 40, n_features, 4)
    X_test = make_blob_data(seed + 1, 9, n_features, 3)[0]
    counts = np.random.default_rng(seed).integers(0, 4, 40)

    def predict_outputs(X, targets, weights):
        design = Design(X)
        solution = next(SquaredLoss().solve_path(design, targets, weights, [lambda2]))
        return solution.compute_outputs(design.compute_inputs(X_test))

    targets = make_signed_targets(y)
    expected = predict_outputs(
        X.repeat(counts, 0), targets.repeat(counts, 0), np.ones(counts.sum())
    )
    assert_allclose(predict_outputs(X, targets, counts), expected, atol=1e-5)
