from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qpsolvers import solve_qp
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVR

from helpers.factories import make_blob_data, make_signed_targets
from helpers.solvers import UNUSABLE_EXACT_SOLVER, spy_on_admm_steps
from onelayer import EpsilonClassifier, EpsilonSVR
from onelayer.solvers import batch
from onelayer.solvers.design import Design, Kernel
from onelayer.solvers.epsilon import exact, libsvm
from onelayer.solvers.epsilon.loss import (
    EpsilonLoss,
    compute_empirical_risk,
    compute_insensitive_loss,
)
from onelayer.solvers.epsilon.newton import solve_active_set

SEEDS = st.integers(0, 10**6)
KERNELS = st.sampled_from(["linear", "rbf", "poly", "precomputed"])
KERNEL_PARAMETERS = {"gamma": 0.3, "degree": 2, "coef0": 1.0}


def make_regression_data(seed, n_trials, kernel, has_duplicates=False):
    """Return the estimator's input, its kernel matrix and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_trials, 4))
    if has_duplicates:
        X[n_trials // 2 :] = X[: n_trials - n_trials // 2]
    metric = "laplacian" if kernel == "precomputed" else kernel
    K = pairwise_kernels(X, metric=metric, filter_params=True, **KERNEL_PARAMETERS)
    return (
        K if kernel == "precomputed" else X,
        K,
        np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, n_trials),
    )


def get_multipliers(model, n_trials):
    alpha = np.zeros(n_trials)
    alpha[model.support_] = model.dual_coef_[0]
    return alpha


def compute_objective(model, K, d):
    alpha = get_multipliers(model, len(d))
    excess = np.abs(d - K @ alpha - model.intercept_[0]) - model.epsilon
    return model.C * np.maximum(excess, 0).sum() + alpha @ K @ alpha / 2


def test_loss_and_risk_match_their_definitions():
    loss = compute_insensitive_loss(np.array([-2, -0.5, 0, 0.4, 1.5]), 0.5)
    assert_allclose(loss, [1.5, 0, 0, 0, 1])
    risk = compute_empirical_risk(np.array([1.0, 4.0]), np.array([1.2, 2.0]), 0.5)
    assert risk == pytest.approx(0.75)


@given(
    SEEDS,
    KERNELS,
    st.sampled_from([0.01, 1.0, 10.0]),
    st.sampled_from([0, 0.2, 30]),
    st.booleans(),
    st.sampled_from([25, 150]),
)
def test_svr_matches_scikit_learn(seed, kernel, C, epsilon, has_duplicates, n_trials):
    X, K, d = make_regression_data(seed, n_trials, kernel, has_duplicates)
    settings = {"C": C, "epsilon": epsilon, "kernel": kernel, **KERNEL_PARAMETERS}
    # Without the patch, the solver would start from the reference's solution.
    with patch.object(libsvm, "is_libsvm_faster", lambda *_: False):
        model = EpsilonSVR(**settings).fit(X, d)
    reference = SVR(tol=1e-7, **settings).fit(X, d)
    assert model.gap_[0] <= 1e-6
    assert compute_objective(model, K, d) <= compute_objective(reference, K, d) * (1 + 2e-6) + 1e-12
    assert compute_objective(model, K, d) == pytest.approx(
        compute_objective(reference, K, d), rel=1e-4, abs=1e-9
    )
    assert_allclose(model.predict(X), reference.predict(X), atol=5e-3)


@given(SEEDS, KERNELS, st.sampled_from([1e-6, 1e-3, 1.0, 1e3, 1e5]), st.booleans())
def test_svr_matches_dual_optimum_and_satisfies_kkt_conditions(seed, kernel, C, has_duplicates):
    X, K, d = make_regression_data(seed, 24, kernel, has_duplicates)
    model = EpsilonSVR(C, 0.2, kernel, tol=1e-7, **KERNEL_PARAMETERS).fit(X, d)

    P, q = np.block([[K, -K], [-K, K]]), np.concatenate([0.2 - d, 0.2 + d])
    scale = min(C, 1)
    equality = {"A": np.repeat([[1.0, -1.0]], 24, axis=1), "b": np.zeros(1)}
    box = {"lb": np.zeros(48), "ub": np.full(48, C / scale)}
    x = (
        solve_qp(P * scale, q, **equality, **box, solver="piqp", eps_abs=1e-8, max_iter=2000)
        * scale
    )
    assert compute_objective(model, K, d) == pytest.approx(-(x @ P @ x / 2 + q @ x), rel=1e-4)

    alpha, residual = get_multipliers(model, 24), d - model.predict(X)
    assert_allclose(model.predict(X), K @ alpha + model.intercept_, atol=1e-6)
    assert abs(alpha.sum()) <= 1e-9 * C and np.abs(alpha).max() <= C * (1 + 1e-12)
    excess = np.sign(alpha) * residual - 0.2
    assert (np.abs(residual[alpha == 0]) <= 0.2 + 1e-3).all()
    assert (excess[np.abs(alpha) > 1e-6 * np.abs(alpha).max()] >= -1e-3).all()
    assert (excess[np.abs(alpha) < C * (1 - 1e-6)] <= 1e-3).all()


@pytest.mark.parametrize("solver", ["quadprog", "daqp", "piqp"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_qpsolvers_backend_matches_scikit_learn(solver, kernel):
    X, _, d = make_regression_data(0, 30, kernel, has_duplicates=True)
    model = EpsilonSVR(2, 0.2, kernel, solver=solver, **KERNEL_PARAMETERS).fit(X, d)
    assert model.gap_[0] <= 1e-6
    reference = SVR(C=2, epsilon=0.2, kernel=kernel, tol=1e-8, **KERNEL_PARAMETERS).fit(X, d)
    assert_allclose(model.predict(X), reference.predict(X), atol=1e-3)


def test_tube_wider_than_targets_has_no_support_vectors():
    X, _, d = make_regression_data(1, 30, "rbf")
    model = EpsilonSVR(epsilon=50).fit(X, d)
    assert model.support_vectors_.shape == (0, 4)
    assert_allclose(model.predict(X), (d.max() + d.min()) / 2)


@pytest.mark.parametrize("C", [1, 300])
def test_single_target_skips_admm_and_matches_it(monkeypatch, C):
    X, K, d = make_regression_data(5, 500, "rbf")
    with patch.object(libsvm, "is_libsvm_faster", lambda *_: False):
        admm_model = EpsilonSVR(C, gamma=0.3).fit(X, d)
    monkeypatch.delattr(batch, "_iterate_until_certified")
    model = EpsilonSVR(C, gamma=0.3).fit(X, d)
    assert compute_objective(model, K, d) == pytest.approx(
        compute_objective(admm_model, K, d), rel=2e-6
    )
    assert_allclose(model.predict(X), K @ get_multipliers(model, 500) + model.intercept_, atol=1e-8)


def test_zero_features_give_median_intercept():
    d = np.random.default_rng(0).normal(size=251)
    model = EpsilonSVR(5, epsilon=0, kernel="linear").fit(np.zeros((251, 2)), d)
    assert model.gap_[0] == 0 and model.intercept_[0] == pytest.approx(np.median(d))


def test_multi_output_fit_matches_separate_fits():
    X, _, d = make_regression_data(2, 80, "rbf")
    targets = np.column_stack([d, -2 * d, d**2])
    expected = np.column_stack([EpsilonSVR().fit(X, target).predict(X) for target in targets.T])
    assert_allclose(EpsilonSVR().fit(X, targets).predict(X), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("kernel", "n_features", "lambda2"), [("linear", 60, 5), ("linear", 300, 50), ("rbf", 40, 0.1)]
)
def test_admm_alone_matches_libsvm_with_class_weights(monkeypatch, kernel, n_features, lambda2):
    monkeypatch.setattr(exact, "EPSILON_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    X, y = make_blob_data(3, 200, n_features, 5, effect_size=0.5)
    y = np.minimum(y, 3)
    actual = EpsilonClassifier(lambda2, kernel=kernel, tol=1e-7).fit(X, y).decision_function(X)
    reference = SVR(C=1 / (2 * lambda2), epsilon=0.5, kernel=kernel, tol=1e-7)
    weights = 50 / np.bincount(y)[y]
    expected = [reference.fit(X, t, weights).predict(X) for t in make_signed_targets(y).T]
    assert_allclose(actual, np.transpose(expected), atol=1e-2)


def test_precomputed_linear_kernel_matches_primal():
    X, y = make_blob_data(4, 90, 12, 3)
    primal = EpsilonClassifier(tol=1e-8).fit(X, y).decision_function(X)
    dual = EpsilonClassifier(kernel="precomputed", tol=1e-8).fit(X @ X.T, y)
    assert_allclose(dual.decision_function(X @ X.T), primal, atol=5e-3)


@given(SEEDS, KERNELS, st.booleans(), st.sampled_from([6, 60]))
def test_integer_weights_match_repeated_trials(seed, kernel, expansion, n_trials):
    X, K, d = make_regression_data(seed, n_trials, kernel)
    counts = np.random.default_rng(seed).permutation(n_trials) % 4
    design, rows = (
        Design(X, Kernel(kernel, **KERNEL_PARAMETERS)),
        np.arange(n_trials).repeat(counts),
    )
    loss = EpsilonLoss(0.2, 1e-8, expansion=expansion)
    solution = next(loss.solve_path(design, d[:, None], counts, [0.5]))
    reference = SVR(kernel="precomputed", epsilon=0.2, tol=1e-8).fit(K[np.ix_(rows, rows)], d[rows])
    actual = solution.compute_outputs(design.training_inputs)[:, 0]
    assert_allclose(actual, reference.predict(K[:, rows]), atol=5e-3)
    assert not solution.dual[counts == 0].any()


@given(SEEDS, st.sampled_from(["linear", "rbf"]))
def test_active_set_method_recovers_libsvm_multipliers_from_close_start(seed, kernel):
    rng = np.random.default_rng(seed)
    X, d = rng.normal(size=(60, 30)), rng.normal(size=60)
    design = Design(X, Kernel(kernel))
    K = design.kernel(X, X)
    reference = SVR(C=0.02, epsilon=0.3, kernel="precomputed", tol=1e-9).fit(K, d)
    expected = get_multipliers(reference, 60)
    edge = np.flatnonzero((expected != 0) & (np.abs(expected) < 0.02))
    start = expected.copy()
    start[edge] *= 0.9
    if len(edge):
        actual = solve_active_set(design, d - 0.3, d + 0.3, np.full(60, 0.02), start)
        assert_allclose(actual, expected, atol=1e-5)


def test_path_warm_started_from_fewer_features_matches_libsvm():
    (X, y), grid = make_blob_data(3, 150, 60, 6, effect_size=0.5), [1, 30, 1e3]
    loss, weights, targets = EpsilonLoss(tol=1e-7), np.ones(150), make_signed_targets(y)
    similar = list(loss.solve_path(Design(X[:, :50]), targets, weights, grid))
    path = loss.solve_path(Design(X), targets, weights, grid, similar)
    for lambda2, solution in zip(grid, path, strict=True):
        reference = SVR(C=0.5 / lambda2, epsilon=0.5, kernel="linear", tol=1e-7).fit(
            X, targets[:, 0]
        )
        assert_allclose(solution.compute_outputs(X)[:, 0], reference.predict(X), atol=1e-2)
        assert_allclose(solution.fitted, solution.compute_outputs(X), atol=1e-10)


def test_admm_stops_when_gain_is_far_below_objective(monkeypatch):
    """In float32, multipliers at their bound must not look like a gap that never closes."""
    monkeypatch.setattr(exact, "EPSILON_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    X, y = make_blob_data(0, 600, 200, 30, effect_size=0.3)
    targets = make_signed_targets(y)
    with spy_on_admm_steps() as run_steps:
        (solution,) = EpsilonLoss().solve_path(Design(X / 3), targets, np.ones(600), [1e5])
    assert solution.gap.max() <= 1e-4 and run_steps.call_count < 50


@pytest.mark.parametrize("C", [1e-3, 1e-5, 1e-7])
def test_exact_solver_resolves_gain_far_below_objective(monkeypatch, C):
    """The outlier lies just beyond the other trials, so the optimum is very close to w = 0."""
    monkeypatch.setattr(batch, "_is_iteration_cheaper", lambda *_: False)
    X, d = np.linspace(-1, 1, 41)[:, None], np.full(41, -4.6)
    X[-1], d[-1] = X[-2] + 1e-3, 4.6
    model = EpsilonSVR(C, 0.5, "linear", tol=1e-4).fit(X, d)
    assert model.gap_[0] <= 1e-4
    assert model.dual_coef_ @ model.support_vectors_ == pytest.approx(C * 1e-3, rel=1e-2)
