"""A batch of problems min loss(Xw + b) + λ²‖w‖², and the duality gap that certifies a solution.

Arrays hold one output per row. Multipliers β are scaled so that w = Xᵀβ / λ² at the optimum.
A solution's *gain* is the objective at w = 0 minus its objective. Multipliers give an upper *bound*
on the gain of any solution, and the duality gap is the bound minus the gain.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from onelayer.solvers.design import Design
from onelayer.solvers.precision import FLOAT32_ROUNDING, FLOAT64_ROUNDING, MIN_DIVISOR
from onelayer.solvers.ridge.subspace import Subspace
from onelayer.utils.typing import Array

MIN_FLOAT32_GAP = 1e-5  # the smallest gap that sums over thousands of float32 trials resolve
MIN_RELATIVE_OBJECTIVE = 1e-11  # of that at w = 0: the precision of their difference
BETA_ERROR_WEIGHT = 0.05  # of the mean eigenvalue. Errors in β last longest where K is small.
MIN_KERNEL_DIAGONAL = 1e-15  # added to k(x, x), so that an all-zero trial contributes
MAX_ROUNDING_GAIN = 1e-6  # of the objective. No larger bound is attributed to rounding.


@dataclass
class BatchSolution:
    """A primal and a dual point for each output, and the relative gap between them."""

    coef: Array  # (outputs, inputs)
    intercept: Array
    fitted: Array  # Xw + b, (outputs, trials)
    norm2: Array  # ‖w‖², with the bias if that is penalised
    beta: Array  # (outputs, trials)
    dual_norm2: Array  # ‖Xᵀβ‖², likewise
    gap: Array

    @classmethod
    def zeros(cls, outputs: int, design: Design) -> Self:
        """Create the uncertified solution w = 0, β = 0, with a gap of 1."""
        coef = np.zeros((outputs, design.gram_size))
        fitted, beta = np.zeros((2, outputs, len(design)))
        intercept, norm2, dual_norm2 = np.zeros((3, outputs))
        return cls(coef, intercept, fitted, norm2, beta, dual_norm2, np.ones(outputs))

    def __getitem__(self, outputs: Array) -> BatchSolution:
        return BatchSolution(*(getattr(self, field.name)[outputs] for field in fields(self)))

    def __setitem__(self, outputs: Array, solution: BatchSolution) -> None:
        for field in fields(self):
            getattr(self, field.name)[outputs] = getattr(solution, field.name)

    def scale_weights(self, factor: Array, gap: Array) -> BatchSolution:
        """Return a copy with the weights multiplied by ``factor`` (outputs,), and a new ``gap``."""
        coef, fitted = self.coef * factor[:, None], self.fitted * factor[:, None]
        intercept, norm2 = self.intercept * factor, self.norm2 * factor**2
        beta, dual_norm2 = self.beta.copy(), self.dual_norm2.copy()
        return BatchSolution(coef, intercept, fitted, norm2, beta, dual_norm2, gap)

    def merge_best(self, other: BatchSolution) -> None:
        """Replace, in place, each output for which ``other`` has the smaller gap."""
        improved = np.flatnonzero(other.gap < self.gap)
        self[improved] = other[improved]


@dataclass(frozen=True)
class BatchProblem(ABC):
    """The interface that a loss implements for `AdmmIteration`."""

    design: Design
    targets: Array  # (outputs, trials)
    weights: Array
    lambda2: float
    subspace: Subspace | None  # at λ = 0, where no ridge system is definite

    zero_gain_tolerance: ClassVar[float]
    """A bound on the gain below this fraction of its terms and of the objective proves w = 0."""

    def select_outputs(self, outputs: Array, dtype: type = float) -> Self:
        return replace(self, targets=self.targets[outputs].astype(dtype, copy=False))

    @cached_property
    @abstractmethod
    def objective_at_zero(self) -> Array:
        """The objective at w = 0."""

    @abstractmethod
    def prox(self, z: Array, rho: float) -> Array:
        """Compute the argmin over f of loss(f) + ρ‖f − z‖², for z (outputs, trials)."""

    @abstractmethod
    def count_active_trials(self, beta: Array) -> Array:
        """Count each output's trials at a kink of the loss, from the multipliers of `prox`."""

    @abstractmethod
    def estimate_step_size(self) -> float:
        """Estimate the step size γ of the ridge regression, whose penalty is λ²/γ."""

    @abstractmethod
    def compute_gain_bounds(self, fitted: Array, norm2: Array, beta: Array) -> tuple[Array, Array]:
        """Compute an iterate's gain, and its bound without the term that needs a matrix product."""

    @abstractmethod
    def certify_solution(self, coef: Array, intercept: Array, beta: Array) -> BatchSolution:
        """Refine a primal and a dual point, and compute their duality gap in float64."""

    @abstractmethod
    def transfer_solution(self, previous: BatchSolution) -> BatchSolution:
        """Adapt the solution at another λ² to this λ², and compute its gap."""

    def get_repairable_gap(self, beta: Array, tol: float) -> float:
        """Return the gap from which `repair_iterate` reaches ``tol``, for one output's β."""
        return tol

    def repair_iterate(self, fitted: Array, beta: Array, tol: float) -> tuple[Array, Array]:
        """Improve a nearly optimal iterate by a method that is faster than more ADMM steps."""
        return fitted, beta

    @property
    def accepts_primal_weights(self) -> bool:
        """Whether `certify_solution` uses its ``coef``, instead of deriving the weights from β."""
        return True

    def estimate_gap(
        self, fitted: Array, beta: Array, ridge_beta: Array, absolute_gap: Array | None = None
    ) -> tuple[Array, Array]:
        """Estimate the relative gap without a matrix product, and its resolution in float32.

        ``fitted`` are the outputs of w = Xᵀ·ridge_beta / λ². The bound lacks the squared norm of
        Xᵀ(β − ridge_beta), which is approximated unless ``absolute_gap`` is provided.
        """
        if not self.lambda2:
            gain, bound = self.compute_gain_bounds(fitted, np.zeros(len(beta)), ridge_beta)
        else:
            norm2 = dot_rows(fitted, ridge_beta).astype(float) / self.lambda2
            gain, bound = self.compute_gain_bounds(fitted, norm2, beta)
            if absolute_gap is None:
                error = beta - ridge_beta
                error_norm2 = BETA_ERROR_WEIGHT * dot_rows(error, error)
                missing_term = error_norm2 * self.design.kernel_diagonal.mean() / self.lambda2
                bound = gain + np.abs(bound - gain) + missing_term
            else:
                gain = np.where(gain > 0, bound - absolute_gap, 0)
        gap = np.where(gain > 0, self.compute_relative_gap(gain, np.maximum(bound, gain)), 1.0)
        rounding = FLOAT32_ROUNDING * self.objective_at_zero / self._compute_objective(gain)
        return gap, MIN_FLOAT32_GAP + rounding

    def compute_relative_gap(self, gain: Array, bound: Array) -> Array:
        """Compute the duality gap, relative to the smaller of the objective and ``bound``.

        At large λ² the optimum is barely better than w = 0, so relative to the objective alone any
        solution would pass.
        """
        objective, gap = self._compute_objective(gain), np.abs(bound - gain)
        if self.subspace:  # near the rank cutoff, the outputs themselves have rounding error
            error = self.subspace.rounding_error * np.sqrt(self.objective_at_zero)
            rounding = error * (2 * np.sqrt(objective) + error)
            gap = np.maximum(gap - (rounding + FLOAT64_ROUNDING * self.objective_at_zero), 0)
        return gap / np.maximum(np.minimum(bound, objective), MIN_DIVISOR)

    def _compute_objective(self, gain: Array) -> Array:
        floor = MIN_RELATIVE_OBJECTIVE * self.objective_at_zero + MIN_DIVISOR
        return np.maximum(self.objective_at_zero - gain, floor)

    def is_zero_optimal(self, bound: Array, beta: Array) -> Array:
        """Return whether each output's ``bound`` on the gain is within rounding error of zero."""
        threshold = self.zero_gain_tolerance * self.objective_at_zero
        if self.lambda2:
            # The value of ‖Xᵀβ‖²/λ² without cancellation between trials.
            terms = beta**2 @ (self.design.kernel_diagonal + MIN_KERNEL_DIAGONAL) / self.lambda2
            max_rounding = MAX_ROUNDING_GAIN * self.objective_at_zero
            rounding = np.minimum(FLOAT64_ROUNDING * terms, max_rounding)
            threshold = np.minimum(threshold, self.zero_gain_tolerance * terms) + rounding
        return (bound <= threshold) | (self.objective_at_zero == 0)


@dataclass(frozen=True)
class ExactSolver[AnyProblem: BatchProblem]:
    """A loss's exact solver for a single output."""

    solve: Callable[[AnyProblem, BatchSolution, float], BatchSolution]
    """Solves (problem, start, tol), taking the initial working set from the start."""
    estimate_seconds: Callable[[AnyProblem, float, float], float]
    """Estimates the runtime from (problem, the start's count of nonzero multipliers, its gap)."""


def dot_rows(a: Array, b: Array) -> Array:
    """Compute the inner product of each pair of rows."""
    return np.vecdot(a, b)
