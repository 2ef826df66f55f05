"""Solve a batch of outputs to a duality gap: by warm start, by ADMM, or by an exact solver."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.admm import AdmmIteration, WarmStart
from onelayer.solvers.design import Design, Solution
from onelayer.solvers.problem import BatchProblem, BatchSolution, ExactSolver
from onelayer.solvers.progress import MIN_ADMM_STEPS, ConvergenceMonitor
from onelayer.solvers.ridge.factors import FactorizationCache
from onelayer.utils.typing import Array

EXPECTED_STEP_COUNT = 40  # of ADMM, for comparing its cost with the exact solver's
WARM_START_GAP_THRESHOLD = 0.05  # below it, the previous λ² is a better start than a similar path
MAX_PROGRESS_FOR_TUNING = 0.6  # of the steps. Later, a new step size costs more than it saves.
MAX_CERTIFY_ATTEMPTS = 4  # an output that fails more often is limited by rounding error
MAX_INTERPOLATED_ATTEMPTS = 2  # later attempts do not rely on K⁻¹
INITIAL_THRESHOLD_FACTOR = 0.9  # of the required gap, since its estimate can be slightly low
MAX_FLOAT32_GAP_RATIO = 1.3  # of gap to tolerance. A larger miss is due to float32 rounding.
THRESHOLD_DECAY_BOUNDS = (0.1, 0.6)  # of the factor on a threshold after a failed certificate


class UncertifiedWarning(RuntimeWarning):
    """A solution's duality gap is above the tolerance."""


@dataclass(frozen=True)
class PathStage:
    """One λ² of a regularization path, with its available warm starts."""

    targets: Array  # (outputs, trials)
    lambda2: float
    previous_solution: BatchSolution | None  # of the next larger λ²
    warm_start: WarmStart | None  # of a similar problem at this λ²
    factors: FactorizationCache


def solve_path_stages(
    design: Design,
    targets: Array,
    grid: Sequence[float],
    similar: Sequence[Solution] | None,
    solve_stage: Callable[[PathStage], BatchSolution],
    free_bias: bool,
) -> Iterator[Solution]:
    """Implement `Loss.solve_path` with ``solve_stage``, which solves one λ².

    The stages run in decreasing order of λ². A large λ² has few active trials, and its solution
    often only needs rescaling for the next.
    """
    factors = FactorizationCache(design, free_bias)
    # Two classes pose one problem: the second output is the negative of the first.
    is_mirrored = targets.shape[1] == 2 and np.array_equal(targets[:, 0], -targets[:, 1])
    target_rows = np.array(targets.T[:1] if is_mirrored else targets.T, dtype=float, order="C")
    sign = np.array([1.0, -1.0]) if is_mirrored else np.ones(len(target_rows))
    similar_by_lambda2 = dict(zip(grid, similar, strict=True)) if similar else {}
    solution, solutions = None, {}
    for lambda2 in sorted(set(grid), reverse=True):
        warm_start = _build_warm_start(similar_by_lambda2.get(lambda2), lambda2, len(target_rows))
        solution = solve_stage(PathStage(target_rows, lambda2, solution, warm_start, factors))
        solutions[lambda2] = Solution(
            solution.coef.T * sign,
            solution.intercept * sign,
            solution.gap * abs(sign),
            dual=solution.beta.T * (sign / lambda2) if lambda2 else None,
            fitted=solution.fitted.T * sign,
        )
    return (solutions[lambda2] for lambda2 in grid)


def _build_warm_start(similar: Solution | None, lambda2: float, outputs: int) -> WarmStart | None:
    """Build a warm start from the first ``outputs`` outputs, unless any output has w = 0."""
    if not similar or similar.fitted is None or similar.dual is None:
        return None
    if not similar.nonzero_mask.all():
        return None
    return WarmStart(similar.fitted.T[:outputs], lambda2 * similar.dual.T[:outputs])


def solve_batch[AnyProblem: BatchProblem](
    problem: AnyProblem,
    start: BatchSolution | None,
    tol: float,
    stage: PathStage,
    exact_solver: ExactSolver[AnyProblem],
) -> BatchSolution:
    """Solve every output to a gap of ``tol``, updating the certified ``start`` in place."""
    solution = start
    if solution is None:
        solution = BatchSolution.zeros(len(problem.targets), problem.design)
        solution.gap[problem.objective_at_zero == 0] = 0
    pending = np.flatnonzero(solution.gap > tol)
    if len(pending) and _is_iteration_cheaper(problem, len(pending), exact_solver):
        warm_start = WarmStart(solution.fitted[pending], solution.beta[pending])
        if stage.warm_start:
            is_far = solution.gap[pending] > WARM_START_GAP_THRESHOLD
            warm_start.fitted[is_far] = stage.warm_start.fitted[pending[is_far]]
            warm_start.beta[is_far] = stage.warm_start.beta[pending[is_far]]
        subproblem = problem.select_outputs(pending)
        admm = AdmmIteration(subproblem, warm_start, stage.factors)
        monitor = ConvergenceMonitor(subproblem, exact_solver, tol)
        solution[pending] = _iterate_until_certified(admm, solution[pending], monitor)
    for output in np.flatnonzero(solution.gap > tol)[:, None]:
        solution[output] = exact_solver.solve(problem.select_outputs(output), solution[output], tol)
    return _check_duality_gap(problem, solution, tol)


def solve_nonzero_outputs[AnyProblem: BatchProblem](
    problem: AnyProblem,
    solution: BatchSolution,
    solve_output: Callable[[AnyProblem], BatchSolution],
    tol: float,
) -> BatchSolution:
    """Re-solve each output with ``solve_output``, except w = 0, on which QP solvers can cycle."""
    for output in np.flatnonzero(solution.coef.any(axis=1))[:, None]:
        solution[output] = solve_output(problem.select_outputs(output))
    return _check_duality_gap(problem, solution, tol)


def _check_duality_gap(problem: BatchProblem, solution: BatchSolution, tol: float) -> BatchSolution:
    max_gap = solution.gap.max()
    if not max_gap <= tol:  # true for NaN too
        message = f"A duality gap of {max_gap:.1e} remains at λ² = {problem.lambda2:g}."
        warnings.warn(message, UncertifiedWarning, stacklevel=2)
    return solution


def _iterate_until_certified(
    admm: AdmmIteration, solution: BatchSolution, monitor: ConvergenceMonitor
) -> BatchSolution:
    """Iterate until each output is certified, or the exact solver would be faster.

    An output pauses when its estimated gap is below its threshold. Paused outputs are certified
    together, and any that fail resume with a lower threshold.
    """
    problem, tol = admm.problem, monitor.tol
    threshold_scale = np.full(len(solution.gap), INITIAL_THRESHOLD_FACTOR)
    for attempt in range(MAX_CERTIFY_ATTEMPTS):
        pending = np.flatnonzero(solution.gap > tol)
        if monitor.is_stalled or not len(pending):
            break
        admm.may_interpolate &= attempt < MAX_INTERPOLATED_ATTEMPTS
        admm.start_outputs(pending)
        _run_until_paused(admm, solution, monitor, threshold_scale)
        if len(pending := np.flatnonzero(solution.gap > tol)):
            solution[pending] = certified = admm.certify_outputs(pending, tol)
            decay = np.clip(tol / np.maximum(certified.gap, tol), *THRESHOLD_DECAY_BOUNDS)
            threshold_scale[pending] *= decay
            if problem.lambda2 and certified.gap.max() > MAX_FLOAT32_GAP_RATIO * tol:
                admm.promote_to_float64()
    return solution


def _run_until_paused(
    admm: AdmmIteration,
    solution: BatchSolution,
    monitor: ConvergenceMonitor,
    threshold_scale: Array,
) -> None:
    """Iterate until all outputs pause or stall, storing proofs of w = 0 in ``solution``."""
    while len(outputs := admm.running_outputs):
        gaps, resolution = admm.run_steps(monitor.check_interval)
        first_beta = admm.beta[outputs[0]]
        target_gap = admm.problem.get_repairable_gap(first_beta, monitor.tol)
        keep_mask = ~(gaps <= target_gap * threshold_scale[outputs])
        if not keep_mask.any():
            return
        median_gap = float(np.median(gaps[keep_mask]))
        monitor.record_gap(admm.step_count, len(outputs), median_gap, first_beta)
        if monitor.is_stalled:
            return
        # No gap certifies an output without any gain, but its dual point may prove that w = 0.
        zero_gain = outputs[gaps >= 1]
        if monitor.is_at_checkpoint and admm.step_count >= MIN_ADMM_STEPS and len(zero_gain):
            solution[zero_gain] = admm.certify_outputs(zero_gain, monitor.tol)
            keep_mask &= solution.gap[outputs] > monitor.tol
            if not keep_mask.any():
                return
        admm.drop_finished_outputs(keep_mask)
        if admm.dtype is not float and np.median((gaps / resolution)[keep_mask]) < 1:
            admm.promote_to_float64()
            admm.start_outputs(admm.running_outputs)
        if monitor.is_at_checkpoint:
            is_early = monitor.completed_fraction < MAX_PROGRESS_FOR_TUNING
            admm.update_step_size(update_gamma=is_early and monitor.is_past_transient)


def _is_iteration_cheaper[AnyProblem: BatchProblem](
    problem: AnyProblem, outputs: int, exact_solver: ExactSolver[AnyProblem]
) -> bool:
    shape = len(problem.design), problem.design.gram_size
    step_seconds = EXPECTED_STEP_COUNT * costs.ADMM_STEP_COST(*shape, outputs)
    exact_seconds = outputs * exact_solver.estimate_seconds(problem, len(problem.design), 1.0)
    return costs.FACTORIZATION_COST(*shape) + step_seconds < exact_seconds
