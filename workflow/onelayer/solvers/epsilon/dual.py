"""The lecture's dual problem for one output, over a subset of the trials."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.solvers.interior import (
    CONSTRAINT_SIGNS,
    InteriorPoint,
    NewtonDirection,
    factorize_semidefinite,
    iterate_central_path,
)
from onelayer.solvers.precision import FLOAT64_ROUNDING, MIN_DIVISOR
from onelayer.solvers.qp import solve_qp
from onelayer.utils.typing import Array

JITTER = 1e-9
"""The dual's matrix is only semidefinite. For a qpsolvers back end, this fraction of its mean
diagonal is added to the diagonal. The solution is then polished and certified without it."""
MIN_DIAGONAL_SHIFT = 1e-15  # of the trace: the smallest shift that exceeds the rounding error of K
BOUND_TOLERANCES = (1e-8, 1e-5, 1e-11)  # for snapping multipliers to a bound, likeliest first
MAX_EDGE_TRIALS_PER_COLUMN, EXTRA_EDGE_TRIALS = 4, 100  # more are on the tube's edge only at w = 0
MAX_DENSE_TRIALS_PER_FEATURE = 2  # above this ratio, a system in the features is faster
SINGULAR_VALUE_CUTOFF = 1e-13  # of the largest, for duplicate trials on the edge


class CenteredKernel:
    """The centred kernel matrix of the trials in ``mask``: in full, or as rows X with K = XXᵀ."""

    def __init__(self, design: Design, mask: Array) -> None:
        rows = design.training_inputs[mask]
        is_small = len(rows) <= MAX_DENSE_TRIALS_PER_FEATURE * design.gram_size
        self.is_full_matrix = design.is_dual or is_small
        if self.is_full_matrix:
            K = rows[:, mask] if design.is_dual else rows @ rows.T
            self.means, rounding = K.mean(axis=1), MIN_DIAGONAL_SHIFT * np.trace(K) / len(K) ** 0.5
            self.rows = K - self.means - self.means[:, None] + self.means.mean()
            self.rows[np.diag_indices_from(K)] += rounding
        else:
            self.rows, self.means = rows - rows.mean(axis=0), rows @ rows.mean(axis=0)
        self.trace = float(np.trace(self.rows) if self.is_full_matrix else np.sum(self.rows**2))

    def __matmul__(self, alpha: Array) -> Array:
        return self.rows @ (alpha if self.is_full_matrix else alpha @ self.rows)

    def get_submatrix(self, indices: Array) -> Array:
        if self.is_full_matrix:
            return self.rows[indices][:, indices]
        return self.rows[indices] @ self.rows[indices].T

    def factorize_shifted(self, diagonal: Array) -> Callable[[Array], Array]:
        """Return a solver for K + diag(diagonal), by Woodbury's identity if K is stored as X."""
        diagonal = diagonal + MIN_DIAGONAL_SHIFT * self.trace
        if self.is_full_matrix:
            return factorize_semidefinite(self.rows + np.diag(diagonal))
        sqrt_diagonal = np.sqrt(diagonal)
        B = self.rows / sqrt_diagonal[:, None]
        solve_inner = factorize_semidefinite(B.T @ B + np.eye(B.shape[1]))

        def solve_once(rhs: Array) -> Array:
            return (rhs / sqrt_diagonal - B @ solve_inner(rhs / sqrt_diagonal @ B)) / sqrt_diagonal

        def solve_refined(rhs: Array) -> Array:
            x = solve_once(rhs)
            return x + solve_once(rhs - self @ x - diagonal * x)

        return solve_refined


@dataclass(frozen=True)
class EpsilonDual:
    """The dual problem max Σ d(α − α′) − ε Σ (α + α′) − ½ (α − α′)ᵀK(α − α′).

    The constraints are Σ (α − α′) = alpha_sum and 0 ≤ α, α′ ≤ C. The tube's edges are stored
    instead of d, whose rounding error would dominate outputs far smaller than ε.
    """

    K: CenteredKernel
    edges: Array  # d − ε and d + ε, (2, trials)
    C: Array
    alpha_sum: float

    @property
    def mean_eigenvalue(self) -> float:
        return self.K.trace / len(self.C) or 1.0

    def solve_with_qpsolvers(self, solver: str) -> Array:
        """Compute α − α′ with the qpsolvers back end ``solver``."""
        K = self.K.get_submatrix(np.arange(len(self.C)))
        P = np.block([[K, -K], [-K, K]]) / self.mean_eigenvalue
        q = -(CONSTRAINT_SIGNS * self.edges).ravel() / self.mean_eigenvalue
        A, b = np.repeat([[1.0, -1.0]], len(self.C), axis=1), np.array([self.alpha_sum])
        lb, ub = np.zeros(len(P)), np.tile(self.C, 2)
        solution = solve_qp(solver, P + JITTER * np.eye(len(P)), q, A=A, b=b, lb=lb, ub=ub)
        return np.subtract(*solution.x.reshape(2, -1))

    def solve_interior_point(self) -> Array:
        """Compute α − α′ by an interior-point method, which is insensitive to the size of C."""
        slack = np.tile(self.C / 2, (2, 2, 1))  # of (lower bound, upper bound) × (α, α′)
        multiplier = np.full_like(slack, np.abs(self.edges).max() + MIN_DIVISOR)
        start = InteriorPoint(slack, multiplier, np.zeros(1))
        for point in iterate_central_path(start, self._build_newton_direction):
            alpha = point.slack[0, 0] - point.slack[0, 1]
            # At a small C, the whole gain over w = 0 lies in the quadratic term.
            linear, quadratic = np.abs(alpha) @ np.abs(self.edges.mean(axis=0)), alpha @ alpha
            scale = min(linear, quadratic * self.mean_eigenvalue)
            if point.gap < FLOAT64_ROUNDING * scale + MIN_DIVISOR:
                break
        return alpha

    def _build_newton_direction(self, point: InteriorPoint) -> NewtonDirection:
        """Factorise the Newton system. α and α′ share K, so it has n unknowns instead of 2n."""
        slack, bias = point.slack, point.free_variables
        alpha = slack[0, 0] - slack[0, 1]
        gradient = CONSTRAINT_SIGNS * (self.edges - self.K @ alpha - bias)  # by α and by α′
        inverse_hessian = 1 / (point.multiplier / slack).sum(axis=0)  # of the barrier, likewise
        inverse_sum = inverse_hessian.sum(axis=0)
        solve = self.K.factorize_shifted(1 / inverse_sum)
        solved_ones = solve(np.ones(len(alpha)))

        def compute_direction(target: Array) -> tuple[Array, Array]:
            uncoupled = (gradient + target[0] / slack[0] - target[1] / slack[1]) * inverse_hessian
            d_alpha = solve((uncoupled[0] - uncoupled[1]) / inverse_sum)
            d_bias = (d_alpha.sum() + alpha.sum() - self.alpha_sum) / solved_ones.sum()
            d_alpha -= d_bias * solved_ones
            # Split the step of α − α′ between α and α′.
            common = (uncoupled * inverse_hessian[::-1]).sum(axis=0)
            d_slack = (common + CONSTRAINT_SIGNS * inverse_hessian * d_alpha) / inverse_sum
            return np.stack([d_slack, -d_slack]), d_bias

        return compute_direction

    def iterate_polished_solutions(self, alpha: Array) -> Iterator[Array]:
        """Yield candidates with exact zeros and bounds, and other trials on the tube's edge."""
        max_free_count = MAX_EDGE_TRIALS_PER_COLUMN * self.K.rows.shape[1] + EXTRA_EDGE_TRIALS
        for tolerance in BOUND_TOLERANCES:
            sign = np.sign(alpha) * (np.abs(alpha) > tolerance * np.abs(alpha).max())
            is_free = (sign != 0) & (np.abs(alpha) < self.C * (1 - tolerance))
            polished = np.where(is_free, alpha, sign * self.C)
            if 0 < is_free.sum() <= max_free_count:
                border = np.full((is_free.sum(), 1), self.mean_eigenvalue)
                system = np.block([[self.K.get_submatrix(is_free), border], [border.T, 0.0]])
                edge_error = (np.where(sign > 0, *self.edges) - self.K @ polished)[is_free]
                sum_error = self.mean_eigenvalue * (self.alpha_sum - polished.sum())
                rhs = np.append(edge_error - edge_error.mean(), sum_error)
                step, *_ = linalg.lstsq(system, rhs, SINGULAR_VALUE_CUTOFF, lapack_driver="gelsy")
                polished[is_free] += step[:-1]
            yield np.clip(polished, -self.C, self.C)
        yield np.clip(alpha, -self.C, self.C)
