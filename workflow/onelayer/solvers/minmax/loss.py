"""The paper's second approach: the largest squared error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onelayer.solvers.batch import PathStage, solve_batch, solve_nonzero_outputs, solve_path_stages
from onelayer.solvers.design import Design, Solution
from onelayer.solvers.minmax.exact import MINMAX_EXACT_SOLVER
from onelayer.solvers.minmax.overlap import find_overlap_certificate
from onelayer.solvers.minmax.printed import solve_reference_program
from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.problem import BatchSolution
from onelayer.solvers.ridge.subspace import Subspace
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

DEFAULT_GAP_TOLERANCE = 1e-4
UNREGULARIZED_GAP_TOLERANCE = 1e-3  # the linear program converges too slowly for a smaller gap
SEPARABLE_TRIALS_PER_WEIGHT = 2  # below this ratio, two classes are mostly separable


@dataclass(frozen=True)
class MinMaxLoss:
    """For each output, minimise maxᵢ (xᵢ·w + b − tᵢ)² + λ²(‖w‖² + b²).

    The trials xᵢ are the rows of X (trials, features), and t (trials,) is a column of the targets.

    Parameters
    ----------
    tol
        The relative duality gap to reach. By default 10⁻⁴, and 10⁻³ at λ = 0.
    solver
        "admm", or a qpsolvers name for the paper's program as printed.
    least_norm
        At λ = 0, return the optimum of minimum norm. ``solver`` must be a qpsolvers name.

    Examples
    --------
    >>> X, targets = np.array([[-2.0], [-1.0], [1.0]]), np.array([[-1.0], [-1.0], [1.0]])
    >>> (solution,) = MinMaxLoss(tol=1e-8).solve_path(Design(X), targets, np.ones(3), [0])
    >>> np.round(solution.compute_outputs(X) - targets, 3).ravel()
    array([-0.333,  0.333, -0.333])
    """

    tol: float | None = None
    solver: str = "admm"
    least_norm: bool = False

    def solve_path(
        self,
        design: Design,
        targets: Array,
        weights: Array,
        grid: Sequence[float],
        similar: Sequence[Solution] | None = None,
    ) -> Iterator[Solution]:
        """See `Loss.solve_path`. ``weights`` is ignored, since any trial can attain the maximum."""
        if self.least_norm and self.solver == "admm":
            raise InputError("least_norm needs an exact solver, such as solver: piqp.")
        solve_stage = partial(self._solve_stage, design)
        return solve_path_stages(design, targets, grid, similar, solve_stage, free_bias=False)

    def _solve_stage(self, design: Design, stage: PathStage) -> BatchSolution:
        targets, lambda2 = stage.targets, stage.lambda2
        if not lambda2:
            stage.factors.cached_factor = None  # large, and not needed at λ = 0
            if interpolator := stage.factors.interpolation_factor:
                coef, intercept = interpolator.fit(targets)
                zeros, gap = BatchSolution.zeros(len(targets), design), np.zeros(len(targets))
                return replace(zeros, coef=coef, intercept=intercept, fitted=targets, gap=gap)
        subspace = None if lambda2 else Subspace.from_design(design)
        problem = MinMaxProblem(design, targets, np.ones(len(design)), lambda2, subspace)
        tol = self.tol or (DEFAULT_GAP_TOLERANCE if lambda2 else UNREGULARIZED_GAP_TOLERANCE)
        previous = stage.previous_solution
        start = problem.transfer_solution(previous) if previous else None
        if (subspace or not start) and (initial := _start_from_least_squares(problem)):
            if start:  # kept if it is certified, or if it has a gain and least squares has none
                has_more_gain = start.coef.any(axis=1) & ~initial.coef.any(axis=1)
                keep_mask = (start.gap <= tol) | has_more_gain
                initial[keep_mask] = start[keep_mask]
            start = initial
        solution = solve_batch(problem, start, tol, stage, MINMAX_EXACT_SOLVER)
        if self.solver == "admm":
            return solution
        solve = partial(solve_reference_program, solver=self.solver, least_norm=self.least_norm)
        return solve_nonzero_outputs(problem, solution, solve, tol)


def _start_from_least_squares(problem: MinMaxProblem) -> BatchSolution | None:
    """Build a start by least squares: its fit at λ = 0, or a proof that two classes overlap."""
    design, targets = problem.design, problem.targets
    beta = np.zeros_like(targets)
    if len(targets) == 1 and len(design) > SEPARABLE_TRIALS_PER_WEIGHT * design.gram_size:
        beta[0] = find_overlap_certificate(design.X, np.sign(targets[0]))
    if problem.subspace:
        return problem.certify_solution(*problem.subspace.fit(targets), beta)
    if not beta.any():
        return None
    return problem.certify_solution(np.zeros((1, design.gram_size)), np.zeros(1), beta)
