"""Track the convergence of ADMM, and decide when the exact solver would be faster."""

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.solvers.problem import BatchProblem, ExactSolver
from onelayer.utils.typing import Array

GAP_CHECK_INTERVAL = 3  # steps between estimates of the gap, each of which costs a fifth of a step
UNREGULARIZED_CHECK_INTERVAL = 10  # the linear program takes ten times the steps
FIRST_CHECKPOINT_STEP = 12  # later checkpoints follow at each doubling of the step count
MIN_ADMM_STEPS = 24  # earlier gaps do not predict the convergence rate
EXPECTED_EXACT_ROUNDS = 1.5  # an output that stalls often needs a second working set

# The time budget of ADMM, as a fraction of the exact solver's estimated runtime.
BUDGET_FRACTION = 0.3
UNREGULARIZED_BUDGET_FRACTION = 0.5  # its exact solver gains much from a close start
ZERO_GAIN_BUDGET_FRACTION = 0.2  # w = 0 is then likely, and quickly proved
MAX_BUDGET_MULTIPLE = 4  # a hard limit, however few steps are predicted to remain


class ConvergenceMonitor[AnyProblem: BatchProblem]:
    """The convergence state of one ADMM run.

    Attributes
    ----------
    completed_fraction
        The estimated fraction of the required steps that is done.
    is_stalled
        Whether the exact solver should take over.
    is_at_checkpoint
        Whether the step size is due for an update.
    is_past_transient
        Whether the initial oscillations are over, so that the iterate can guide that update.
    """

    def __init__(
        self, problem: AnyProblem, exact_solver: ExactSolver[AnyProblem], tol: float
    ) -> None:
        self.problem, self.exact_solver, self.tol = problem, exact_solver, tol
        self.check_interval = (
            GAP_CHECK_INTERVAL if problem.lambda2 else UNREGULARIZED_CHECK_INTERVAL
        )
        self.completed_fraction = 0.0
        self.is_stalled = self.is_at_checkpoint = self.is_past_transient = False
        self._step_count, self._elapsed_seconds = 0, 0.0
        self._next_checkpoint_step = FIRST_CHECKPOINT_STEP
        self._gaps: list[float] = []  # one per call of `record_gap`

    def record_gap(self, step_count: int, output_count: int, gap: float, beta: Array) -> None:
        """Update the state from a typical output's ``gap`` and β after ``step_count`` steps."""
        problem, design = self.problem, self.problem.design
        batch_seconds = costs.ADMM_STEP_COST(len(design), design.gram_size, output_count)
        self._elapsed_seconds += (step_count - self._step_count) * (batch_seconds / output_count)
        self._step_count = step_count
        self.is_at_checkpoint = step_count >= self._next_checkpoint_step
        if self.is_at_checkpoint:
            self._next_checkpoint_step *= 2

        target_gap = problem.get_repairable_gap(beta, self.tol)
        gap = max(gap, target_gap) if gap < 1 else 1.0
        self._gaps.append(gap)
        # `remaining_ratio` is the predicted number of remaining steps per completed step.
        if problem.lambda2:  # the gap falls geometrically
            budget = BUDGET_FRACTION
            self.completed_fraction = np.log(gap) / np.log(target_gap) if gap < 1 else 0.0
            # Near a linear program convergence slows, so the rate is that of the later half.
            log_decrease = np.log(self._gaps[(len(self._gaps) - 1) // 2] / gap)
            remaining_ratio = np.log(gap / target_gap) / max(2 * log_decrease, MIN_DIVISOR)
        else:  # the gap falls with the square of the step count
            budget = UNREGULARIZED_BUDGET_FRACTION
            self.completed_fraction = np.sqrt(target_gap / gap)
            remaining_ratio = 1 / self.completed_fraction - 1
        self.is_past_transient = gap < 1 or step_count >= 2 * MIN_ADMM_STEPS
        if gap == 1:
            budget = ZERO_GAIN_BUDGET_FRACTION
        exact_seconds = self.exact_solver.estimate_seconds(
            problem, int(np.count_nonzero(beta)), gap
        )
        spent = self._elapsed_seconds / (EXPECTED_EXACT_ROUNDS * exact_seconds)
        is_exact_faster = spent > budget and spent * remaining_ratio > 1
        is_over_limit = spent > MAX_BUDGET_MULTIPLE * budget
        self.is_stalled = step_count >= MIN_ADMM_STEPS and bool(is_exact_faster or is_over_limit)
