"""Solve one min-max output at λ = 0 by an interior-point method on the orthogonal complement.

With a basis N of the complement of the columns of [X 1], the problem is min ε² over the outputs f,
subject to |f − t| ≤ ε and Nᵀf = 0. If the working set has only a few more trials than weights,
N has few columns, so that the Newton system is far smaller than a general solver's.
"""

from functools import partial

import numpy as np
from scipy import linalg

from onelayer.solvers.interior import (
    CONSTRAINT_SIGNS,
    InteriorPoint,
    NewtonDirection,
    factorize_semidefinite,
    iterate_central_path,
)
from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.minmax.working import WorkingSet, WorkingSetSolution
from onelayer.solvers.precision import FLOAT64_ROUNDING
from onelayer.utils.typing import Array

MAX_COLUMNS_PER_WEIGHT = 1.5  # columns of N per weight, beyond which a general solver is faster
MIN_RELATIVE_PIVOT = 1e-8  # of the largest. Below it, the working set does not determine w.
INITIAL_ERROR_FACTOR = 1.5  # times the largest target, which puts f = 0 well inside the constraints
TOLERANCE_SAFETY_FACTOR = 0.02  # of the tolerance, for the method's own measure of the gap


def solve_on_complement(
    problem: MinMaxProblem, working_set: WorkingSet, tol: float
) -> WorkingSetSolution | None:
    """Solve on the working set's trials, or return None if they do not suit this method.

    Both constraints of a trial are included at no extra cost. Near full rank, using all trials is
    faster than using a subset.
    """
    subspace, t = problem.subspace, problem.targets[0]
    assert subspace
    trials, rank = np.unique(working_set.trial_indices), subspace.dof
    if subspace.has_small_complement and rank < len(t):
        fitted, beta = _solve_interior_point(subspace.complement, t, tol)
        coef, intercept = subspace.fit(fitted)
        return WorkingSetSolution(coef, float(intercept), beta)
    if not 0 < len(trials) - rank <= MAX_COLUMNS_PER_WEIGHT * rank:
        return None
    # The rows are [L₁; L₂]R. The first trials' outputs are free, and L₂L₁⁻¹ gives the others.
    pivot_order, L, R = linalg.lu(subspace.U[trials], p_indices=True, check_finite=False)
    if (pivots := np.abs(np.diag(R))).min() < MIN_RELATIVE_PIVOT * pivots.max():
        return None
    trials, beta = trials[np.argsort(pivot_order)], np.zeros(len(t))
    tableau = linalg.solve_triangular(L[:rank].T, L[rank:].T, check_finite=False)
    N = np.vstack([tableau, -np.eye(len(trials) - rank)])
    fitted, beta[trials] = _solve_interior_point(N, t[trials], tol)
    intermediate = linalg.solve_triangular(L[:rank], fitted[:rank], lower=True, check_finite=False)
    loadings = linalg.solve_triangular(R, intermediate, check_finite=False)
    return WorkingSetSolution(subspace.coef @ loadings, float(subspace.intercept @ loadings), beta)


def _solve_interior_point(N: Array, t: Array, tol: float) -> tuple[Array, Array]:
    """Return the outputs f and their multipliers β. The free variables are (f, ε)."""
    max_error = np.abs(t).max()
    initial_error = INITIAL_ERROR_FACTOR * max_error
    slack, free_variables = initial_error - CONSTRAINT_SIGNS * t, np.append(0 * t, initial_error)
    start = InteriorPoint(slack, max_error / slack / np.sum(1 / slack), free_variables)
    for point in iterate_central_path(start, partial(_build_newton_direction, N)):
        objective = point.free_variables[-1] ** 2
        target_gap = TOLERANCE_SAFETY_FACTOR * tol * min(objective, max_error**2 - objective)
        if point.gap < max(target_gap, FLOAT64_ROUNDING * max_error**2):
            break
    return point.free_variables[:-1], point.multiplier[0] - point.multiplier[1]


def _build_newton_direction(N: Array, point: InteriorPoint) -> NewtonDirection:
    """Eliminate f and then ε, which leaves a system in the multipliers of Nᵀf = 0."""
    low, high = point.multiplier / point.slack  # the barrier's curvature from each side
    inverse_hessian, coupling = 1 / (low + high), (low - high) / (low + high)  # of f, and with ε
    curvature = 1 + 4 * (low * high) @ inverse_hessian  # of ε, with f eliminated
    scaled, border = N * np.sqrt(inverse_hessian)[:, None], coupling @ N
    solve = factorize_semidefinite(scaled.T @ scaled + np.outer(border, border / curvature))

    def compute_direction(target: Array) -> tuple[Array, Array]:
        gradient = target / point.slack
        d_fitted = (gradient[0] - gradient[1]) * inverse_hessian
        d_error = gradient.sum() - point.free_variables[-1] - coupling @ (gradient[0] - gradient[1])
        d_error /= curvature
        multipliers = solve((point.free_variables[:-1] + d_fitted) @ N - border * d_error)
        d_error += border @ multipliers / curvature
        d_fitted -= coupling * d_error + inverse_hessian * (N @ multipliers)
        return d_error + CONSTRAINT_SIGNS * d_fitted, np.append(d_fitted, d_error)

    return compute_direction
