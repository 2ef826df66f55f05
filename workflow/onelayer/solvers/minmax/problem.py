"""The proximal map and the duality gap of min max r² + λ²‖w‖².

At w = 0 the largest error is T = max |t|. The code tracks the margin δ = T − max |r| and never the
error itself, because at large λ² the margin is far below the rounding error of T.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from onelayer.solvers.minmax.repair import IterateRepairer
from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.solvers.problem import BatchProblem, BatchSolution, dot_rows
from onelayer.utils.typing import Array

MAX_NEWTON_STEPS = 50  # of `prox`, which takes two or three from the previous margin
# The best step size is about STEP_PER_TRIAL / n + λ² / (PENALTY_FRACTION × the mean eigenvalue).
STEP_PER_TRIAL = 1.6
ASPECT_RATIO_EXPONENT = 0.25  # the first term grows with this power of the trials per weight
PENALTY_FRACTION = 0.7
MAX_REPAIRABLE_GAP_RATIO = 4.2  # of gap to tolerance, which a repair nearly always closes
REPAIR_TARGET_FRACTION = 0.87  # of the tolerance. A repair slightly misses its target.
MIN_PROJECTED_FRACTION = 1e-12  # of ‖β‖². A smaller projection is rounding error.


class MinMaxProblem(BatchProblem):
    """The min-max problem, in which the bias is penalised like a weight."""

    zero_gain_tolerance = 1e-11

    @cached_property
    def max_error_at_zero(self) -> Array:
        """T (outputs,), the largest error at w = 0."""
        return np.abs(self.targets).max(axis=1)

    @cached_property
    def objective_at_zero(self) -> Array:
        return self.max_error_at_zero.astype(float) ** 2

    @cached_property
    def output_bounds(self) -> tuple[Array, Array]:
        """The bounds t − T and t + T, between which outputs are no worse than at w = 0."""
        max_error = self.max_error_at_zero[:, None]
        return self.targets - max_error, self.targets + max_error

    @cached_property
    def _last_margin(self) -> Array:
        """The initial δ of `prox`, which affects its runtime but not its result."""
        return self.max_error_at_zero.copy()

    def compute_margins(self, fitted: Array) -> Array:
        """Compute T − |r| for each output and trial."""
        low, high = self.output_bounds
        return np.minimum(fitted - low, high - fitted)

    def _clip_to_margin(self, z: Array, delta: Array) -> Array:
        """Project z onto the outputs that have a margin of at least δ."""
        low, high = self.output_bounds
        clipped = np.maximum(z, low + delta[:, None])
        return np.minimum(clipped, high - delta[:, None], out=clipped)

    def prox(self, z: Array, rho: float) -> Array:
        """Clip z to the margin δ that solves T − δ = ρ Σ max(0, δ − margin)."""
        margins, ones = self.compute_margins(z), np.ones(z.shape[1], z.dtype)
        # The equation is convex and piecewise linear, so Newton's method terminates exactly.
        delta, previous_count, is_below = self._last_margin, None, np.empty_like(z)
        for _ in range(MAX_NEWTON_STEPS):
            count = np.less(margins, delta[:, None], out=is_below) @ ones
            if previous_count is not None and np.array_equal(count, previous_count):
                break
            delta = (self.max_error_at_zero + rho * dot_rows(is_below, margins)) / (1 + rho * count)
            previous_count = count
        self._last_margin[:] = delta
        return self._clip_to_margin(z, delta)

    def count_active_trials(self, beta: Array) -> Array:
        return np.count_nonzero(beta, axis=1)

    def estimate_step_size(self) -> float:
        penalty_term = self.lambda2 / (PENALTY_FRACTION * self.design.mean_eigenvalue)
        aspect_factor = (len(self.design) / self.design.gram_size) ** ASPECT_RATIO_EXPONENT
        return STEP_PER_TRIAL * aspect_factor / len(self.design) + penalty_term

    def _compute_scaled_gain(
        self, fitted: Array, norm2: Array, max_factor: Array | float = 1
    ) -> tuple[Array, Array]:
        """Compute the best factor on w, up to ``max_factor``, and the gain that it guarantees."""
        delta = np.maximum(self.compute_margins(fitted).min(axis=1), 0).astype(float)
        curvature = delta**2 + self.lambda2 * np.maximum(norm2, 0)
        best_factor = self.max_error_at_zero * delta / np.where(delta > 0, curvature, 1)
        factor = np.minimum(best_factor, max_factor)
        return factor, factor * (2 * self.max_error_at_zero * delta - factor * curvature)

    def _compute_gain_bound(self, beta: Array, quadratic: Array) -> Array:
        """Compute T² minus the dual objective 2β·t − ‖β‖₁² − quadratic, at β's best multiple."""
        low, high = self.output_bounds
        positive = np.maximum(beta, 0)
        negative = beta - positive
        slack = -dot_rows(positive, low) - dot_rows(negative, high)  # T‖β‖₁ − β·t
        l1_norm = (positive - negative).sum(axis=1).astype(float)
        curvature = l1_norm**2 + quadratic
        slack_term = slack * (2 * self.max_error_at_zero * l1_norm - slack)
        bound = self.objective_at_zero * quadratic + slack_term
        bound = bound / np.where(curvature > 0, curvature, 1)
        return np.where(curvature > 0, bound, self.objective_at_zero)

    def compute_gain_bounds(self, fitted: Array, norm2: Array, beta: Array) -> tuple[Array, Array]:
        # By Cauchy–Schwarz, ‖Xᵀβ‖² ≥ (β·Xw)² / ‖w‖², with equality at the optimum.
        quadratic = np.zeros(len(beta))
        if self.lambda2:
            penalty = self.lambda2 * abs(norm2) + MIN_DIVISOR
            quadratic = dot_rows(beta, fitted).astype(float) ** 2 / penalty
        _, gain = self._compute_scaled_gain(fitted, norm2)
        return gain, self._compute_gain_bound(beta, quadratic)

    def certify_solution(self, coef: Array, intercept: Array, beta: Array) -> BatchSolution:
        fitted, norm2 = self.design.evaluate_coef(coef)
        fitted += intercept[:, None]
        beta, dual_norm2 = self._project_multipliers(beta.astype(float))
        norm2, gap = norm2 + intercept**2, np.ones(len(beta))
        solution = BatchSolution(coef, intercept, fitted, norm2, beta, dual_norm2, gap)
        return self._evaluate_gap(solution)

    def transfer_solution(self, previous: BatchSolution) -> BatchSolution:
        """Rescale ``previous``: until an output reaches its far bound, λ only scales w."""
        if self.subspace:
            beta, _ = self._project_multipliers(previous.beta)
            return self._evaluate_gap(replace(previous, beta=beta))
        low, high = self.output_bounds
        delta = self.compute_margins(previous.fitted).min(axis=1, keepdims=True)
        # sw has the margin sδ as long as s·(δ − f) ≤ −low and s·(δ + f) ≤ high.
        below = (delta - previous.fitted) / np.where(low < 0, -low, np.inf)
        above = (delta + previous.fitted) / np.where(high > 0, high, np.inf)
        max_factor = 1 / np.maximum(below, above).max(axis=1).clip(MIN_DIVISOR, 1)
        return self._evaluate_gap(previous, max_factor)

    def _project_multipliers(self, beta: Array) -> tuple[Array, Array]:
        """Return feasible multipliers and their ‖Xᵀβ‖². At λ = 0 the dual requires Xᵀβ = 0."""
        if self.subspace:
            projected = beta - beta @ self.subspace.U @ self.subspace.U.T
            min_norm2 = MIN_PROJECTED_FRACTION * dot_rows(beta, beta)
            is_nonzero = dot_rows(projected, projected) > min_norm2
            return projected * is_nonzero[:, None], np.zeros(len(beta))
        w = self.design.dual_to_coef(beta)
        norm2 = dot_rows(w, w @ self.design.gram if self.design.is_dual else w)
        return beta, np.maximum(norm2, 0) + beta.sum(axis=1) ** 2

    def _evaluate_gap(
        self, solution: BatchSolution, max_factor: Array | float = 1
    ) -> BatchSolution:
        """Return ``solution`` at its best scale, with its duality gaps."""
        factor, gain = self._compute_scaled_gain(solution.fitted, solution.norm2, max_factor)
        quadratic = solution.dual_norm2 / self.lambda2 if self.lambda2 else np.zeros(len(gain))
        bound = self._compute_gain_bound(solution.beta, quadratic)
        is_zero = self.is_zero_optimal(bound, solution.beta)
        gap = np.where(is_zero, 0, self.compute_relative_gap(gain, bound))
        return solution.scale_weights(factor * ~is_zero, gap)

    def get_repairable_gap(self, beta: Array, tol: float) -> float:
        return MAX_REPAIRABLE_GAP_RATIO * tol if self.subspace else tol

    def repair_iterate(self, fitted: Array, beta: Array, tol: float) -> tuple[Array, Array]:
        """At λ = 0, tighten the bound, then move the outputs to a margin that closes the gap."""
        if not self.subspace:
            return fitted, beta
        batch = self.select_outputs(np.arange(len(beta)), fitted.dtype.type)
        repairer = IterateRepairer(self.subspace, batch.targets)
        margins, quadratic = batch.compute_margins(fitted), np.zeros(len(beta))
        sparse_beta = repairer.repair_multipliers(beta, margins, np.sign(batch.targets - fitted))
        old_bound = self._compute_gain_bound(beta, quadratic)
        new_bound = self._compute_gain_bound(sparse_beta, quadratic)
        beta = np.where((new_bound < old_bound)[:, None], sparse_beta, beta)

        bound = np.minimum(old_bound, new_bound).clip(0, self.objective_at_zero)
        gap_scale = np.minimum(bound, self.objective_at_zero - bound)
        target_gain = bound - REPAIR_TARGET_FRACTION * tol * gap_scale
        delta = self.max_error_at_zero - np.sqrt(self.objective_at_zero - target_gain)
        delta = delta.astype(fitted.dtype)
        repaired = repairer.repair_outputs(fitted, lambda z: batch._clip_to_margin(z, delta))
        is_better = batch.compute_margins(repaired).min(axis=1) > margins.min(axis=1)
        return np.where(is_better[:, None], repaired, fitted), beta
