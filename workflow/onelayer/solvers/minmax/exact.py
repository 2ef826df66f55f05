"""Solve one min-max output exactly, on a working set of constraints that grows as needed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.minmax import complement, libraries
from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.minmax.working import WorkingSet, WorkingSetSolution
from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.solvers.problem import BatchSolution, ExactSolver
from onelayer.utils.typing import Array

WorkingSetSolver = Callable[[MinMaxProblem, WorkingSet], WorkingSetSolution | None]
"""Solves the problem restricted to a working set, or returns None on failure."""

INVERSE_GOLDEN_RATIO = 0.6180339887  # its multiples scatter evenly over [0, 1)
TIE_TOLERANCE = 1e-12  # of the largest output
ZERO_OUTPUT_TOLERANCE = 1e-5  # of the distance between a trial's bounds
EXTRA_CONSTRAINTS = 20  # added to every estimate of the working set's size
CONSTRAINTS_PER_MULTIPLIER = 1.3  # per constraint that is active in the start
MAX_CONSTRAINTS_PER_WEIGHT = 3  # proving that classes are inseparable takes two per weight
MAX_EXTRA_CONSTRAINTS = 200  # in addition to that maximum
CONSTRAINTS_PER_VIOLATION = 3  # to add, since nearly violated ones are likely to follow
CONSTRAINTS_PER_SQRT_GAP = 4  # at λ = 0, a start with gap g has about 4√g wrong ones per weight


def solve_minmax_exactly(problem: MinMaxProblem, start: BatchSolution, tol: float) -> BatchSolution:
    """Try the working-set solvers, fastest first, until one's solution is certified."""
    interior = partial(complement.solve_on_complement, tol=tol)
    methods: list[WorkingSetSolver]
    if not problem.subspace:
        methods = [
            partial(libraries.solve_regularized, use_active_set=True),
            partial(libraries.solve_regularized, use_active_set=False),
        ]
    elif start.coef.any():
        methods = [interior, libraries.solve_unregularized, libraries.solve_inseparable]
    else:
        methods = [libraries.solve_inseparable, interior, libraries.solve_unregularized]
    size = _estimate_working_set_size(problem, int(np.count_nonzero(start.beta)), start.gap[0])
    best, constraints = start, _rank_constraints(problem, start)[: int(size)]
    for method in methods:
        solution, constraints = _grow_working_set(problem, constraints, start.beta[0], method, tol)
        if solution and solution.gap[0] <= best.gap[0]:
            best = solution
        if best.gap[0] <= tol:
            break
    return best


def estimate_minmax_seconds(problem: MinMaxProblem, multiplier_count: float, gap: float) -> float:
    rows = min(_estimate_working_set_size(problem, multiplier_count, gap), len(problem.design))
    subspace = problem.subspace
    if not subspace:
        return costs.DAQP_COST(rows, problem.design.gram_size + 1, min(gap, 1))
    if subspace.has_small_complement:
        return costs.COMPLEMENT_COST(len(subspace.U), len(subspace.U) - subspace.dof, 0)
    return costs.COMPLEMENT_COST(rows, rows - subspace.dof, subspace.dof)


MINMAX_EXACT_SOLVER = ExactSolver(solve_minmax_exactly, estimate_minmax_seconds)


def _estimate_working_set_size(
    problem: MinMaxProblem, multiplier_count: float, gap: float
) -> float:
    """Estimate how many constraints the initial working set needs."""
    if problem.subspace:
        per_weight = min(1 + CONSTRAINTS_PER_SQRT_GAP * np.sqrt(gap), MAX_CONSTRAINTS_PER_WEIGHT)
        return problem.subspace.dof * per_weight + EXTRA_CONSTRAINTS
    max_size = MAX_CONSTRAINTS_PER_WEIGHT * problem.design.gram_size + MAX_EXTRA_CONSTRAINTS
    if not multiplier_count:
        return min(len(problem.design), max_size)
    return min(CONSTRAINTS_PER_MULTIPLIER * multiplier_count + EXTRA_CONSTRAINTS, max_size)


def _compute_constraint_margins(problem: MinMaxProblem, fitted: Array) -> Array:
    """Compute the margins (2 × trials,) of the lower and then the upper constraints."""
    low, high = problem.output_bounds
    return np.concatenate([fitted - low[0], high[0] - fitted])


def _rank_constraints(problem: MinMaxProblem, start: BatchSolution) -> Array:
    """Sort the constraint indices from the largest multiplier to the widest margin."""
    multipliers = np.maximum(np.concatenate([start.beta[0], -start.beta[0]]), 0)
    margins = _compute_constraint_margins(problem, start.fitted[0])
    if problem.subspace:  # where every trial has a multiplier, and the small ones are noise
        spread = np.minimum(*margins.reshape(2, -1)).std() or 1
        distance = margins / spread - multipliers / (start.beta.std() + MIN_DIVISOR)
    else:
        distance = np.where(multipliers > 0, -multipliers, margins - margins.min())
    # Ties are broken quasi-randomly, so that the working set does not come from one class.
    jitter = np.arange(len(margins)) * INVERSE_GOLDEN_RATIO % 1
    order = np.argsort(distance + TIE_TOLERANCE * jitter * (np.abs(start.fitted).max() or 1))
    # The far bound of a trial whose output is zero cannot become active.
    relative_margins = margins[order] / (2 * problem.max_error_at_zero[0])
    return order[np.abs(relative_margins - 1) > ZERO_OUTPUT_TOLERANCE]


def _grow_working_set(
    problem: MinMaxProblem, constraints: Array, beta: Array, solve: WorkingSetSolver, tol: float
) -> tuple[BatchSolution | None, Array]:
    """Solve, add the violated constraints and repeat. Return the solution and the final set."""
    solution = None
    while result := solve(problem, WorkingSet.from_constraints(constraints, beta)):
        coef, intercept, beta = result
        solution = problem.certify_solution(coef[None], np.atleast_1d(intercept), beta[None])
        if solution.gap[0] <= tol:
            break
        fitted = problem.design.training_inputs @ coef + intercept
        margins = _compute_constraint_margins(problem, fitted)
        delta = margins[constraints].min()
        margins[constraints] = np.inf
        violation_count = np.count_nonzero(margins < delta)
        if delta <= 0 or not violation_count:
            break
        count = CONSTRAINTS_PER_VIOLATION * violation_count + EXTRA_CONSTRAINTS
        nearest = np.argsort(margins)[: min(count, problem.design.gram_size + 1)]
        is_near = margins[nearest] < max(delta, problem.max_error_at_zero[0])
        constraints = np.append(constraints, nearest[is_near])
    return solution, constraints
