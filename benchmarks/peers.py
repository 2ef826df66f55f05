"""Time the peers of the iterative solvers, at the same accuracy as ours.

A peer runs at the loosest of a few tolerances at which its objective is within our gap of ours.
Ours must be within that gap of the peer's too.
"""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from qpsolvers import solve_qp
from scipy.optimize import linprog
from sklearn.svm import SVR

from benchmarks.common import time_call
from onelayer import MinMaxClassifier
from onelayer.core.targets import encode_class_targets
from onelayer.solvers.epsilon.loss import compute_insensitive_loss
from onelayer.solvers.minmax.loss import DEFAULT_GAP_TOLERANCE, UNREGULARIZED_GAP_TOLERANCE
from onelayer.solvers.minmax.printed import build_quadratic_program
from onelayer.utils.typing import Array

TOLERANCE_FACTORS = (1, 0.03, 1e-3, 1e-5)  # a QP solver's tolerances, relative to the gap
TOLERANCE_KEYS = {
    "daqp": ["primal_tol"],
    "piqp": ["eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"],
    "quadprog": [],
}
LIBSVM_TOLERANCES = (0.1, 0.01, 0.001)  # the last is libsvm's default
MAX_LIBSVM_OUTPUT_ERROR = 0.05  # of an output, against targets of ±4.6
OBJECTIVE_TOLERANCE = 1e-9  # relative to the objective at w = 0
TIMEOUT_SECONDS = 60.0  # for HiGHS, or twice the fastest solver's time if that is less


def compute_minmax_objective(X: Array, t: Array, w: Array, bias: float, lambda2: float) -> float:
    return float(np.max((X @ w + bias - t) ** 2) + lambda2 * (w @ w + bias**2))


def compute_absolute_tolerance(objective: float, zero_objective: float, gap: float) -> float:
    """Convert a relative duality gap to a difference of objectives, as our certificate does."""
    scale = max(min(objective, zero_objective - objective), 0)
    return gap * scale + OBJECTIVE_TOLERANCE * zero_objective


def _solve_program(
    solver: str, tolerance: float, timeout: float, program: Sequence[Array]
) -> Array | None:
    if solver == "highs":
        options = {"time_limit": timeout, "ipm_optimality_tolerance": tolerance}
        return linprog(*program[1:], bounds=(None, None), method="highs-ipm", options=options).x
    with warnings.catch_warnings(action="ignore"):
        return solve_qp(*program, solver=solver, **dict.fromkeys(TOLERANCE_KEYS[solver], tolerance))


def time_fastest_minmax_peer(
    X: Array,
    y: Array,
    model: MinMaxClassifier,
    solvers: Sequence[str],
    max_timed_outputs: int = 3,
    reduce_rank: bool = True,
) -> tuple[str, float]:
    """Return the fastest solver, and its seconds for all outputs, extrapolated from a few.

    All solvers get the first output, and the fastest the others. Two classes count as one output.
    With `reduce_rank`, the features are first reduced to at most as many as there are trials.
    """
    targets = encode_class_targets(y, len(model.classes_)).T[-len(model.coef_) :]
    lambda2 = model.lambda2
    gap = model.tol or (DEFAULT_GAP_TOLERANCE if lambda2 else UNREGULARIZED_GAP_TOLERANCE)
    assert model.gap_.max() <= gap
    reduction_seconds, rows = (
        time_call(reduce_feature_rank, X, repeats=1) if reduce_rank else (0.0, X)
    )

    def time_solver(solver: str, output: int, timeout: float) -> float:
        """Return the seconds, or infinity if the solver fails or does not reach our objective."""
        t, program = targets[output], build_quadratic_program(rows, targets[output], lambda2)
        objective = compute_minmax_objective(
            X, t, model.coef_[output], model.intercept_[output], lambda2
        )
        for factor in TOLERANCE_FACTORS:
            solve = partial(_solve_program, solver, factor * gap, timeout, program)
            elapsed, x = time_call(solve, time_budget_seconds=0.1)
            if x is None:
                break
            peer_objective = compute_minmax_objective(rows, t, x[1:-1], x[0], lambda2)
            tolerance = compute_absolute_tolerance(
                min(objective, peer_objective), np.max(t**2), gap
            )
            assert objective <= peer_objective + tolerance, (solver, objective, peer_objective)
            if peer_objective <= objective + tolerance:
                return elapsed
        return np.inf

    first_output_seconds: dict[str, float] = {}
    for solver in solvers:
        fastest = min(first_output_seconds.values(), default=np.inf)
        first_output_seconds[solver] = time_solver(solver, 0, min(2 * fastest, TIMEOUT_SECONDS))
    best = min(first_output_seconds, key=first_output_seconds.__getitem__)
    times = [first_output_seconds[best]]
    for output in range(1, min(max_timed_outputs, len(targets))):
        times.append(time_solver(best, output, TIMEOUT_SECONDS))
    assert np.isfinite(times).all(), "no peer reached the gap"
    return best, reduction_seconds + float(np.mean(times)) * len(targets)


def reduce_feature_rank(X: Array) -> Array:
    """Return features with the same Gram matrix, and no more columns than rows."""
    return np.linalg.qr(X.T, mode="r").T if X.shape[1] > len(X) else X


def time_libsvm(
    K: Array, t: Array, C: float, epsilon: float, fitted: Array, norm2: float, gap: float
) -> float:
    """Return libsvm's seconds for one output. `fitted` and `norm2` are our outputs and ‖w‖²."""

    def compute_objective(outputs: Array, squared_norm: float) -> float:
        return float(C * compute_insensitive_loss(t - outputs, epsilon).sum() + squared_norm / 2)

    objective = compute_objective(fitted, norm2)
    best_constant = np.full(len(t), np.median([t - epsilon, t + epsilon]))
    tolerance = compute_absolute_tolerance(objective, compute_objective(best_constant, 0), gap)
    for tol in LIBSVM_TOLERANCES:
        peer = SVR(kernel="precomputed", C=C, epsilon=epsilon, tol=tol)
        seconds, _ = time_call(peer.fit, K, t, time_budget_seconds=0.1)
        peer_fitted = peer.predict(K)
        peer_norm2 = peer.dual_coef_[0] @ (peer_fitted - peer.intercept_)[peer.support_]
        peer_objective = compute_objective(peer_fitted, peer_norm2)
        assert objective <= peer_objective + tolerance
        if peer_objective <= objective + tolerance:
            return seconds
    assert np.abs(peer_fitted - fitted).max() < MAX_LIBSVM_OUTPUT_ERROR
    return seconds
