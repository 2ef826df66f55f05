import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.factories import make_blob_data, make_signed_targets
from helpers.solvers import (
    UNUSABLE_EXACT_SOLVER,
    assert_within_gap,
    compute_minmax_optimum,
    spy_on_admm_steps,
)
from onelayer import InputError, MinMaxClassifier
from onelayer.solvers import admm, batch
from onelayer.solvers.design import Design
from onelayer.solvers.minmax import complement, exact, libraries, loss, printed
from onelayer.solvers.minmax.loss import MinMaxLoss
from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.problem import BatchProblem, BatchSolution
from onelayer.solvers.qp import solve_with_daqp
from onelayer.solvers.ridge.cholesky import RidgeCholesky


@pytest.mark.parametrize(
    ("n_features", "lambda2", "tol"),
    [(110, 0.1, 1e-4), (200, 0.01, 1e-6), (200, 100, 1e-4), (110, 0, 1e-3)],
)
def test_admm_alone_reaches_gap(monkeypatch, n_features, lambda2, tol):
    monkeypatch.setattr(loss, "MINMAX_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    X, y = make_blob_data(1, 160, n_features, 5, effect_size=0.3)
    assert_within_gap(MinMaxClassifier(lambda2, tol).fit(X, y), X, y, tol)


@pytest.mark.parametrize("solver", ["quadprog", "daqp", "piqp"])
@pytest.mark.parametrize("n_features", [3, 20, 70])
def test_qpsolvers_backend_reaches_gap(solver, n_features):
    X, y = make_blob_data(3, 50, n_features, 3, effect_size=0.5)
    assert_within_gap(MinMaxClassifier(0.1, solver=solver).fit(X, y), X, y, 1e-4)


def test_qpsolvers_backend_is_skipped_for_zero_outputs(monkeypatch):
    monkeypatch.delattr(printed, "solve_qp")
    X, y = make_blob_data(0, 200, 5, 2, effect_size=0)
    assert not MinMaxClassifier(1, solver="quadprog").fit(X, y).coef_.any()


def test_quadprog_raises_input_error_on_singular_program():
    with pytest.raises(InputError, match="singular"):
        MinMaxClassifier(0, solver="quadprog").fit(*make_blob_data(0, 30, 9, 2))


def test_interpolating_fit_skips_admm(monkeypatch):
    monkeypatch.delattr(batch, "_iterate_until_certified")
    X, y = make_blob_data(5, 30, 80, 3)
    rows = np.column_stack([X, np.ones(30)])
    expected = np.linalg.pinv(rows) @ make_signed_targets(y)
    assert_allclose(MinMaxClassifier(0).fit(X, y).coef_.T, expected[:-1])


@pytest.mark.parametrize(
    ("method", "n_trials", "n_features", "lambda2"),
    [
        ("solve_on_complement", 150, 60, 0),
        ("solve_on_complement", 150, 110, 0),
        ("solve_with_piqp", 400, 60, 0),
        ("solve_with_piqp", 700, 70, 1e-4),
        ("solve_with_piqp", 60, 70, 1),
        ("solve_with_daqp", 700, 70, 1e-4),
        ("solve_with_daqp", 60, 70, 1),
    ],
)
def test_each_exact_method_alone_reaches_gap(monkeypatch, method, n_trials, n_features, lambda2):
    monkeypatch.setattr(batch, "_is_iteration_cheaper", lambda *_: False)
    for module, name in [
        (complement, "solve_on_complement"),
        (libraries, "solve_with_piqp"),
        (libraries, "solve_with_daqp"),
    ]:
        if name != method:
            monkeypatch.setattr(module, name, lambda *_, **__: None)
    X, y = make_blob_data(1, n_trials, n_features, 3, effect_size=0.5)
    model = MinMaxClassifier(lambda2, 1e-6).fit(X, y)
    assert model.coef_.any(axis=1).all()
    assert_within_gap(model, X, y, 1e-6)


def test_suboptimal_solution_has_large_gap():
    X, y = make_blob_data(9, 50, 30, 2)
    problem = MinMaxProblem(Design(X), make_signed_targets(y).T[:1], np.ones(50), 0.1, None)
    optimal = exact.solve_minmax_exactly(problem, BatchSolution.zeros(1, problem.design), 1e-8)
    assert optimal.gap[0] <= 1e-8
    wrong_primal = problem.certify_solution(optimal.coef * 0.9, optimal.intercept, optimal.beta)
    wrong_dual = problem.certify_solution(optimal.coef, optimal.intercept, np.roll(optimal.beta, 1))
    assert wrong_primal.gap[0] > 1e-3 and wrong_dual.gap[0] > 1e-3


@pytest.mark.parametrize("n_classes", [2, 10])
def test_warm_start_from_fewer_features_reaches_optimum(monkeypatch, n_classes):
    monkeypatch.setattr(loss, "MINMAX_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    (X, y), grid = make_blob_data(2, 100, 150, n_classes, effect_size=0.3), [0.01, 10, 0.1]
    design, targets = Design(X), make_signed_targets(y)
    similar = list(MinMaxLoss().solve_path(Design(X[:, :130]), targets, None, grid))
    path, t = MinMaxLoss().solve_path(design, targets, None, grid, similar), targets[:, -1]
    for lambda2, solution in zip(grid, path, strict=True):
        expected_scores = solution.compute_scores(design.training_inputs)
        assert_allclose(solution.compute_training_scores(design), expected_scores, atol=1e-10)
        w, b = X.T @ solution.coef[:, -1], solution.intercept[-1]
        objective = np.max((X @ w + b - t) ** 2) + lambda2 * (w @ w + b**2)
        assert objective == pytest.approx(compute_minmax_optimum(X, t, lambda2), rel=1.1e-4)


@pytest.mark.parametrize("lambda2", [0, 0.1])
def test_diverging_admm_recovers_in_safe_mode(monkeypatch, lambda2):
    monkeypatch.setattr(loss, "MINMAX_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    monkeypatch.setattr(admm, "RELAXATION_BOUNDS", (0.01, 0.5))
    monkeypatch.setattr(admm, "MIN_INITIAL_LEVERAGE", 0)
    monkeypatch.setattr(admm, "RELAXATION_SHRINKAGE", 0)
    # One degree of freedom gives far too long a step. It must not affect the tuning of γ.
    monkeypatch.setattr(RidgeCholesky, "dof", 1)
    monkeypatch.setattr(admm.AdmmIteration, "_compute_dof_factor", lambda _: 1)
    X, y = make_blob_data(1, 160, 20, 5, effect_size=3)
    assert_within_gap(MinMaxClassifier(lambda2, 1e-3).fit(X, y), X, y, 1e-3)


@pytest.mark.parametrize("lambda2", [0.01, 10])
def test_interpolation_reaches_gap_in_fewer_steps(monkeypatch, lambda2):
    monkeypatch.setattr(loss, "MINMAX_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    X, y = make_blob_data(3, 200, 400, 8, effect_size=0.3)
    with spy_on_admm_steps() as with_interpolation:
        assert_within_gap(MinMaxClassifier(lambda2).fit(X, y), X, y, 1e-4)
    monkeypatch.setattr(admm, "MAX_ERROR_AMPLIFICATION", 0)
    with spy_on_admm_steps() as without_interpolation:
        MinMaxClassifier(lambda2).fit(X, y)
    assert with_interpolation.call_count < without_interpolation.call_count


def test_daqp_recovers_from_inconsistent_active_set():
    G, h = np.array([[1.0, 0, 0], [1.0, 0, 0], [0, 1.0, 0]]), np.array([1.0, 2.0, -1.0])
    x, multipliers = solve_with_daqp(G, h, np.ones(3, dtype=bool))
    assert_allclose([x, multipliers], [[2, 0, 0], [0, 2, 0]], atol=1e-12)


def test_repair_reaches_gap_in_fewer_steps(monkeypatch):
    monkeypatch.setattr(loss, "MINMAX_EXACT_SOLVER", UNUSABLE_EXACT_SOLVER)
    X, y = make_blob_data(1, 400, 120, 8, effect_size=0.3)
    with spy_on_admm_steps() as with_repair:
        assert_within_gap(MinMaxClassifier(0).fit(X, y), X, y, 1e-3)
    monkeypatch.setattr(MinMaxProblem, "repair_iterate", BatchProblem.repair_iterate)
    monkeypatch.setattr(MinMaxProblem, "get_repairable_gap", BatchProblem.get_repairable_gap)
    with spy_on_admm_steps() as without_repair:
        MinMaxClassifier(0).fit(X, y)
    assert with_repair.call_count < without_repair.call_count
