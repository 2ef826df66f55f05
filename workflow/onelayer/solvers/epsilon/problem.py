"""The proximal map and the duality gap of min Σ weight·max(0, |r| − ε) + λ²‖w‖², the bias free."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.epsilon.newton import AT_BOUND_FRACTION, solve_active_set
from onelayer.solvers.precision import FLOAT32_ROUNDING, FLOAT64_ROUNDING, MIN_DIVISOR
from onelayer.solvers.problem import BatchProblem, BatchSolution, dot_rows
from onelayer.utils.typing import Array

TIE_TOLERANCE = 1e-12  # fractions of the total weight that are this close are equal
# The best step size is about λ² / (PENALTY_FRACTION × the mean eigenvalue). A linear network, which
# leaves many trials outside the tube, adds LINEAR_STEP_SIZE over the range of the targets.
PENALTY_FRACTION = 1.5
LINEAR_STEP_SIZE = 1.0
MAX_NEWTON_START_GAP = 0.05  # at this gap, the iterate shows nearly all the support vectors
NEWTON_STEPS_SAVED = 80  # ADMM steps, by switching to Newton's method at that gap
GAP_AMPLIFICATION = 10  # of the gap, where the outputs follow from β alone
EDGE_ROUNDING_ULPS = 4  # units in the last place of ε
# The relative rounding error of β at its bound.
BOUND_ROUNDING32, BOUND_ROUNDING64 = 2 * FLOAT32_ROUNDING, 10 * FLOAT64_ROUNDING


def fit_constant(low: Array, high: Array, weights: Array) -> Array:
    """Compute each row's best constant b: the central weighted median of the tube's edges."""
    edges = np.hstack([low, high])
    if np.ptp(weights) == 0:
        return np.median(edges, axis=1)
    order = np.argsort(edges, axis=1)
    fraction = np.cumsum(np.tile(weights, 2)[order], axis=1) / (2 * weights.sum())
    lower = (fraction < 0.5 - TIE_TOLERANCE).sum(axis=1)
    upper = (fraction < 0.5 + TIE_TOLERANCE).sum(axis=1)
    middle = np.take_along_axis(order, np.stack([lower, upper], axis=1), axis=1)
    return np.take_along_axis(edges, middle, axis=1).mean(axis=1)


def _snap_to_bounds(beta: Array, beta_max: Array) -> Array:
    """Undo the rounding of multipliers at their bound, which can outweigh a small gain."""
    rounding = BOUND_ROUNDING32 if beta.dtype == np.float32 else BOUND_ROUNDING64
    return np.where(np.abs(beta) > beta_max * (1 - rounding), np.copysign(beta_max, beta), beta)


@dataclass(frozen=True)
class EpsilonProblem(BatchProblem):
    """The ε-insensitive problem. Targets are relative to their best constant: w = 0 has b = 0."""

    epsilon: float
    expansion: bool  # whether w must be exactly Xᵀβ / λ²

    zero_gain_tolerance = 1e-8

    @cached_property
    def tube_bounds(self) -> tuple[Array, Array]:
        """The bounds t ± ε of the outputs with zero loss. Values within rounding of 0 are 0."""
        rounding = EDGE_ROUNDING_ULPS * np.finfo(self.targets.dtype).eps * self.epsilon
        low, high = self.targets - self.epsilon, self.targets + self.epsilon
        return low * (np.abs(low) > rounding), high * (np.abs(high) > rounding)

    @cached_property
    def objective_at_zero(self) -> Array:
        low, high = self.tube_bounds
        return (np.maximum(low, 0) - np.minimum(high, 0)) @ self.weights

    def prox(self, z: Array, rho: float) -> Array:
        """Move z toward the tube by at most weight / 2ρ."""
        low, high = self.tube_bounds
        max_step = (self.weights / (2 * rho)).astype(z.dtype)
        step = np.minimum(np.maximum(z, low), high) - z
        return z + np.minimum(np.maximum(step, -max_step), max_step)

    def is_on_tube_edge(self, beta: Array) -> Array:
        """Return a mask of the trials whose multipliers are neither zero nor at their bound."""
        return (beta != 0) & (np.abs(beta) < AT_BOUND_FRACTION * self.weights / 2)

    def count_active_trials(self, beta: Array) -> Array:
        return np.count_nonzero(self.is_on_tube_edge(beta), axis=1)

    def estimate_step_size(self) -> float:
        gamma = self.lambda2 / (PENALTY_FRACTION * self.design.mean_eigenvalue)
        if self.design.kernel.name != "linear":
            return gamma
        return gamma + LINEAR_STEP_SIZE / float(np.ptp(self.targets))

    def _compute_gain(self, fitted: Array, norm2: Array) -> Array:
        """Compute the objective at w = 0 minus that at w, without cancellation."""
        low, high = self.tube_bounds
        below = np.minimum(fitted - np.minimum(low, 0), np.maximum(low, 0))
        above = np.minimum(np.maximum(high, 0) - fitted, -np.minimum(high, 0))
        return (below + above) @ self.weights.astype(fitted.dtype) - self.lambda2 * norm2

    def _compute_slack(self, beta: Array) -> Array:
        """Compute the objective at w = 0 minus the dual's linear part 2β·t − 2ε‖β‖₁."""
        low, high = self.tube_bounds
        beta_max = (self.weights / 2).astype(beta.dtype)
        positive, negative = np.maximum(beta, 0), np.maximum(-beta, 0)
        lower_slack = dot_rows(beta_max * (low > 0) - positive, low)
        return 2 * (lower_slack - dot_rows(beta_max * (high < 0) - negative, high))

    def compute_gain_bounds(self, fitted: Array, norm2: Array, beta: Array) -> tuple[Array, Array]:
        # The tangent of ‖Xᵀβ‖²/λ² at the optimum is 2β·f − λ²‖w‖².
        slack = self._compute_slack(_snap_to_bounds(beta, (self.weights / 2).astype(beta.dtype)))
        bound = slack + 2 * dot_rows(beta, fitted) - self.lambda2 * norm2
        return self._compute_gain(fitted, norm2), bound

    def project_to_feasible(self, beta: Array) -> Array:
        """Move β into its box with sum zero, taking as few entries as possible off their bounds."""
        beta_max = self.weights / 2
        beta = _snap_to_bounds(beta, beta_max)
        headroom = np.minimum(np.abs(beta), beta_max - np.abs(beta))
        fraction = beta.sum(axis=1) / headroom.sum(axis=1).clip(MIN_DIVISOR)
        beta = beta - headroom * np.clip(fraction, -1, 1)[:, None]
        if (np.abs(fraction) <= 1).all():
            return beta
        excess = beta.sum(axis=1, keepdims=True) * (np.abs(fraction) > 1)[:, None]
        dominant = beta * (beta * excess > 0)
        dominant_sum = np.abs(dominant).sum(axis=1, keepdims=True).clip(MIN_DIVISOR)
        return beta - dominant * np.abs(excess) / dominant_sum

    @property
    def accepts_primal_weights(self) -> bool:
        return not self.expansion

    def get_repairable_gap(self, beta: Array, tol: float) -> float:
        """Return the gap to stop at. Outputs derived from β amplify its error, unless repaired."""
        if not self.expansion:
            return tol
        if self._is_newton_faster(beta):
            return max(tol, MAX_NEWTON_START_GAP)
        return tol / GAP_AMPLIFICATION

    def _is_newton_faster(self, beta: Array) -> bool:
        edge_count, output_count = int(self.is_on_tube_edge(beta).sum()), len(self.targets)
        step_seconds = costs.ADMM_STEP_COST(len(beta), self.design.gram_size, output_count)
        return costs.NEWTON_COST(edge_count) < NEWTON_STEPS_SAVED * (step_seconds / output_count)

    def repair_iterate(self, fitted: Array, beta: Array, tol: float) -> tuple[Array, Array]:
        if not self.expansion:
            return fitted, beta
        beta, C = self.project_to_feasible(beta), self.weights / (2 * self.lambda2)
        for row, low, high in zip(beta, *self.tube_bounds, strict=True):
            if self._is_newton_faster(row):
                alpha = solve_active_set(self.design, low, high, C, row / self.lambda2)
                row[:] = self.lambda2 * alpha
        return fitted, beta

    def certify_solution(self, coef: Array, intercept: Array, beta: Array) -> BatchSolution:
        if self.expansion:
            return self.certify_multipliers(beta)
        beta = self.project_to_feasible(beta)
        w = self.design.dual_to_coef(beta)
        dual_norm2 = dot_rows(w, w @ self.design.gram if self.design.is_dual else w)
        fitted, norm2 = self.design.evaluate_coef(coef)
        fitted += intercept[:, None]
        gap = np.ones(len(beta))
        solution = BatchSolution(coef, intercept, fitted, norm2, beta, dual_norm2, gap)
        return self._evaluate_gap(solution)

    def certify_multipliers(self, beta: Array) -> BatchSolution:
        """Build and certify the solution w = Xᵀβ / λ² from the multipliers alone."""
        beta, (low, high) = self.project_to_feasible(beta), self.tube_bounds
        coef = self.design.dual_to_coef(beta / self.lambda2)
        fitted, norm2 = self.design.evaluate_coef(coef)
        intercept = fit_constant(low - fitted, high - fitted, self.weights)
        fitted += intercept[:, None]
        dual_norm2, gap = self.lambda2**2 * norm2, np.ones(len(beta))
        solution = BatchSolution(coef, intercept, fitted, norm2, beta, dual_norm2, gap)
        return self._evaluate_gap(solution)

    def transfer_solution(self, previous: BatchSolution) -> BatchSolution:
        """Keep w, β or both, whichever has the smallest gap. At the optimum, w = Xᵀβ / λ².

        Where λ² is so large that every trial keeps its side of the tube, β stays. Where it is so
        small that all trials are fitted, w does. Both stay where the penalty no longer matters.
        """
        if self.expansion:
            return self.certify_multipliers(previous.beta)
        penalty = (self.lambda2 * previous.norm2).clip(MIN_DIVISOR)
        ratio = dot_rows(previous.beta, previous.fitted) / penalty
        shrink = 1 / np.maximum(ratio, 1)
        beta, dual_norm2 = previous.beta * shrink[:, None], previous.dual_norm2 * shrink**2
        solution = self._evaluate_gap(previous)
        solution.merge_best(self._evaluate_gap(previous.scale_weights(ratio, previous.gap)))
        rescaled_dual = replace(previous, beta=beta, dual_norm2=dual_norm2)
        solution.merge_best(self._evaluate_gap(rescaled_dual))
        return solution

    def _evaluate_gap(self, solution: BatchSolution) -> BatchSolution:
        """Return ``solution`` with its duality gaps, and with w = 0 where that is optimal."""
        quadratic = np.maximum(solution.dual_norm2, 0) / self.lambda2
        bound = self._compute_slack(solution.beta) + quadratic
        is_zero = self.is_zero_optimal(bound, solution.beta) | ~self.design.kernel_diagonal.any()
        gap = self.compute_relative_gap(self._compute_gain(solution.fitted, solution.norm2), bound)
        return solution.scale_weights(np.where(is_zero, 0.0, 1.0), np.where(is_zero, 0, gap))
