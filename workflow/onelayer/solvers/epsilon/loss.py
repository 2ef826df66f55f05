"""The lecture's support vector regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onelayer.solvers.batch import PathStage, solve_batch, solve_nonzero_outputs, solve_path_stages
from onelayer.solvers.design import Design, Solution
from onelayer.solvers.epsilon import exact, libsvm
from onelayer.solvers.epsilon.problem import EpsilonProblem, fit_constant
from onelayer.solvers.problem import BatchSolution
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array


def compute_insensitive_loss(residuals: Array, epsilon: float) -> Array:
    """Compute L_ε(d, y) = max(0, |d − y| − ε) from the residuals d − y."""
    return np.maximum(np.abs(residuals) - epsilon, 0)


def compute_empirical_risk(targets: Array, outputs: Array, epsilon: float) -> Array:
    """Compute R_emp, the mean of L_ε over the samples on the first axis."""
    return compute_insensitive_loss(targets - outputs, epsilon).mean(axis=0)


@dataclass(frozen=True)
class EpsilonLoss:
    """For each output, minimise Σᵢ weightᵢ·max(0, |xᵢ·w + b − tᵢ| − ε) + λ²‖w‖², the bias free.

    The trials xᵢ are the rows of X (trials, features), and t (trials,) is a column of the targets.
    Dividing by 2λ² gives the lecture's C Σ (ξ + ξ′) + ½‖w‖² with C = 1/(2λ²). Its α − α′ is
    `Solution.dual`.

    Parameters
    ----------
    epsilon
        Half the width of the tube.
    tol
        The relative duality gap to reach.
    solver
        "admm", or a qpsolvers name for the lecture's dual as written.
    expansion
        Make w exactly Σ (α − α′) φ(x) over the support vectors. That takes longer than certifying
        the primal iterate of ADMM against α.

    Examples
    --------
    >>> X = np.array([[0.0], [1.0], [2.0]])
    >>> (solution,) = EpsilonLoss(0.5, tol=1e-8).solve_path(Design(X), 2 * X, np.ones(3), [0.01])
    >>> np.round(solution.compute_outputs(X), 3).ravel()
    array([0.5, 2. , 3.5])
    """

    epsilon: float = 0.5
    tol: float = 1e-4
    solver: str = "admm"
    expansion: bool = False

    def solve_path(
        self,
        design: Design,
        targets: Array,
        weights: Array,
        grid: Sequence[float],
        similar: Sequence[Solution] | None = None,
    ) -> Iterator[Solution]:
        """See `Loss.solve_path`."""
        if min(grid) <= 0:
            raise InputError(
                f"`lambda2` contains {min(grid):g}, but the ε-insensitive loss needs λ² > 0, "
                "because C = 1/(2λ²)."
            )
        if not weights.all():  # a weight of zero makes a multiplier's bounds coincide
            indices = np.flatnonzero(weights)
            subset = design.select_trials(indices)
            path = self.solve_path(subset, targets[indices], weights[indices], grid)
            return (_pad_solution(solution, design, indices) for solution in path)
        # Relative to the best constant, a small gain is not lost in the rounding of the bias.
        offset = fit_constant(targets.T - self.epsilon, targets.T + self.epsilon, weights)
        solve = partial(self._solve_stage, design, weights, len(grid))
        similar = similar and [_shift_solution(solution, -offset) for solution in similar]
        path = solve_path_stages(design, targets - offset, grid, similar, solve, free_bias=True)
        return (_shift_solution(solution, offset) for solution in path)

    def _solve_stage(
        self, design: Design, weights: Array, grid_size: int, stage: PathStage
    ) -> BatchSolution:
        problem = EpsilonProblem(
            design, stage.targets, weights, stage.lambda2, None, self.epsilon, self.expansion
        )
        previous = stage.previous_solution
        start = problem.transfer_solution(previous) if previous else None
        is_unsolved = not start or start.gap.max() > self.tol
        if is_unsolved and libsvm.is_libsvm_faster(design, len(stage.targets) * grid_size):
            start = libsvm.solve_with_libsvm(problem, self.tol)
        solution = solve_batch(problem, start, self.tol, stage, exact.EPSILON_EXACT_SOLVER)
        if self.solver == "admm":
            return solution
        solve = partial(exact.solve_reference_dual, solver=self.solver, tol=self.tol)
        return solve_nonzero_outputs(problem, solution, solve, self.tol)


def _shift_solution(solution: Solution, offset: Array) -> Solution:
    if (fitted := solution.fitted) is not None:
        fitted = fitted + offset.astype(fitted.dtype)
    return replace(solution, intercept=solution.intercept + offset, fitted=fitted)


def _pad_solution(solution: Solution, design: Design, indices: Array) -> Solution:
    """Extend a solution on the trials ``indices`` to all trials, with multipliers of zero."""
    coef, dual = np.zeros((2, len(design), len(solution.intercept)))
    dual[indices] = solution.dual
    if not design.is_dual:
        return replace(solution, dual=dual, fitted=None)
    coef[indices] = solution.coef
    return replace(solution, coef=coef, dual=dual, fitted=None)
