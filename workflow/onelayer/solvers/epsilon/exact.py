"""Solve one ε-insensitive output exactly: by the lecture's full dual, or on a working set."""

from collections.abc import Callable
from functools import partial

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.epsilon.dual import CenteredKernel, EpsilonDual
from onelayer.solvers.epsilon.newton import AT_BOUND_FRACTION
from onelayer.solvers.epsilon.problem import EpsilonProblem
from onelayer.solvers.problem import BatchSolution, ExactSolver
from onelayer.utils.typing import Array

EXTRA_TRIALS_PER_ROUND = 30  # trials near the tube's edge that each round adds
WORKING_SET_GROWTH = 0.25  # each round also adds this fraction of the working set


def solve_reference_dual(problem: EpsilonProblem, solver: str, tol: float) -> BatchSolution:
    """Solve the lecture's dual for one output with the qpsolvers back end ``solver``."""
    mask = np.ones(len(problem.weights), dtype=bool)
    solve = partial(EpsilonDual.solve_with_qpsolvers, solver=solver)
    return _solve_restricted_dual(problem, mask, np.zeros(len(mask)), solve, tol)


def solve_epsilon_exactly(
    problem: EpsilonProblem, start: BatchSolution, tol: float
) -> BatchSolution:
    """Solve for the trials near the tube's edge with the others fixed, and grow that set."""
    beta_max, solution = problem.weights / 2, start
    mask = np.zeros(len(beta_max), dtype=bool)
    while solution.gap[0] > tol and not mask.all():
        beta, residuals = solution.beta[0], problem.targets[0] - solution.fitted[0]
        excess = np.abs(residuals) - problem.epsilon
        at_bound = (beta * np.sign(residuals) > AT_BOUND_FRACTION * beta_max) & (excess > 0)
        mask |= (beta != 0) & ~at_bound
        # Near w = 0 half of all trials are just outside the tube, and few of them will matter.
        max_count = max(problem.design.gram_size + EXTRA_TRIALS_PER_ROUND, int(mask.sum()))
        farthest = np.argsort(np.where(mask | (beta != 0), np.inf, -excess))[:max_count]
        mask[farthest[(excess[farthest] >= 0) & (beta[farthest] == 0)]] = True
        nearest = np.argsort(np.where(mask, np.inf, np.abs(excess)))
        mask[nearest[: EXTRA_TRIALS_PER_ROUND + int(WORKING_SET_GROWTH * mask.sum())]] = True
        fixed_beta = np.sign(beta) * beta_max * ~mask
        solve = EpsilonDual.solve_interior_point
        solution = _solve_restricted_dual(problem, mask, fixed_beta, solve, tol)
    return solution


def estimate_epsilon_seconds(problem: EpsilonProblem, multiplier_count: float, gap: float) -> float:
    size = (1 + WORKING_SET_GROWTH) * multiplier_count + EXTRA_TRIALS_PER_ROUND
    rows = min(size, len(problem.design))
    return costs.EPSILON_COST(rows, min(rows, problem.design.gram_size))


EPSILON_EXACT_SOLVER = ExactSolver(solve_epsilon_exactly, estimate_epsilon_seconds)


def _solve_restricted_dual(
    problem: EpsilonProblem,
    mask: Array,
    fixed_beta: Array,
    solve: Callable[[EpsilonDual], Array],
    tol: float,
) -> BatchSolution:
    """Solve the dual over the trials in ``mask``, with all other multipliers at ``fixed_beta``."""
    design, lambda2 = problem.design, problem.lambda2
    fixed_outputs = design.training_inputs @ design.dual_to_coef(fixed_beta / lambda2)
    edges = (np.vstack(problem.tube_bounds) - fixed_outputs)[:, mask]
    # The multipliers' sum is fixed, so centring K only moves the bias, and preserves precision.
    K, alpha_sum = CenteredKernel(design, mask), -fixed_beta.sum() / lambda2
    C = problem.weights[mask] / (2 * lambda2)
    dual = EpsilonDual(K, edges - K.means * alpha_sum, C, alpha_sum)

    candidates = []
    for alpha in dual.iterate_polished_solutions(solve(dual)):
        beta = fixed_beta.copy()
        beta[mask] = lambda2 * alpha
        candidates.append(problem.certify_multipliers(beta[None]))
        if candidates[-1].gap[0] <= tol:
            break
    return min(candidates, key=lambda solution: solution.gap[0])
