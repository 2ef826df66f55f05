"""Ridge regression, min Σ weight·r² + c‖w‖², at a single c.

Targets are rows here, (outputs, trials), as in ADMM, the main caller.
"""

from functools import cached_property

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.utils.typing import Array

# With H = BBᵀ, one product with H is faster than two with B above this many columns of B per trial,
# if the batch has enough outputs to amortise forming H.
WIDE_DESIGN_RATIO = 0.6
MIN_OUTPUTS_FOR_DENSE_HAT = 8
# The trace over c bounds the condition of K + cI. Between these, float32 can invert it:
# above them it is too near singular, and below them I − c(K + cI)⁻¹ cancels.
MIN_FLOAT32_CONDITION, MAX_FLOAT32_CONDITION = 10, 1e6


def compute_weighted_gram(design: Design, sqrt_weights: Array) -> Array:
    """Compute the Gram matrix of the weighted rows. The primal one includes the column of ones."""
    is_unweighted = bool((sqrt_weights == 1).all())
    if design.is_dual:
        return (
            design.gram.copy()
            if is_unweighted
            else design.gram * sqrt_weights * sqrt_weights[:, None]
        )
    X = design.X if is_unweighted else design.X * sqrt_weights[:, None]
    gram = np.empty((design.gram_size + 1, design.gram_size + 1))
    gram[:-1, :-1] = design.gram if is_unweighted else X.T @ X
    gram[-1] = gram[:, -1] = np.append(sqrt_weights @ X, sqrt_weights @ sqrt_weights)
    return gram


class RidgeCholesky:
    """The factor of XᵀX + cI or K + cI, for min Σᵢ weightᵢ·(xᵢ·w + b − tᵢ)² + c‖w‖².

    ``weights`` are (trials,). The bias is free, or penalised as one more weight.
    """

    def __init__(self, design: Design, c: float, weights: Array, free_bias: bool = False) -> None:
        self.design, self.c, self.sqrt_weights = design, c, np.sqrt(weights)
        system = compute_weighted_gram(design, self.sqrt_weights)
        penalty = np.full(len(system), c)
        if free_bias and not design.is_dual:
            penalty[-1] = 0
        system[np.diag_indices_from(system)] += penalty
        self.factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        if design.is_dual:
            # The bias stays out of K, where features in volts would be lost beside its ones.
            self.solved_ones = self.solve(self.sqrt_weights)
            bias_curvature = self.solved_ones @ self.sqrt_weights + (0 if free_bias else 1)
            self.bias_projection = self.solved_ones / bias_curvature

    def solve(self, rows: Array) -> Array:
        """Multiply ``rows`` by the inverse of the factorised system."""
        return linalg.cho_solve((self.factor, True), rows.T, check_finite=False).T

    def fit(self, targets: Array) -> tuple[Array, Array]:
        """Compute coefficients (outputs, inputs) and intercepts: w = (XᵀX + cI)⁻¹ Xᵀt."""
        targets = targets * self.sqrt_weights
        if self.design.is_dual:
            intercept = targets @ self.bias_projection
            alpha = self.solve(targets) - np.outer(intercept, self.solved_ones)
            return alpha * self.sqrt_weights, intercept
        targets = targets * self.sqrt_weights
        w = self.solve(np.column_stack([targets @ self.design.X, targets.sum(axis=1)]))
        return w[:, :-1], w[:, -1]

    @cached_property
    def dof(self) -> float:
        """The degrees of freedom, tr(H)."""
        hat = self._hat
        return float(np.trace(hat) if self.design.is_dual else np.vecdot(hat, hat).sum())

    def apply_hat_matrix(self, rows: Array) -> Array:
        """Multiply ``rows`` by the hat matrix H = K(K + cI)⁻¹, for unit weights and in float32."""
        if self.design.is_dual:
            return rows @ self._hat
        is_wide = self.design.gram_size > WIDE_DESIGN_RATIO * len(self.design)
        if is_wide and len(rows) >= MIN_OUTPUTS_FOR_DENSE_HAT:
            return rows @ self._dense_hat
        return rows @ self._hat @ self._hat.T

    @cached_property
    def _dense_hat(self) -> Array:
        return self._hat @ self._hat.T

    @cached_property
    def _hat(self) -> Array:
        """In float32, H itself in the dual form, and a factor B of H = BBᵀ in the primal."""
        trace = self.design.kernel_diagonal.sum()
        use_float32 = trace / MAX_FLOAT32_CONDITION < self.c < trace / MIN_FLOAT32_CONDITION
        factor = self.factor.astype(np.float32 if use_float32 else float)
        if not self.design.is_dual:
            rows = np.ones((len(self.design), len(factor)), factor.dtype)
            rows[:, :-1] = self.design.X
            B = linalg.solve_triangular(
                factor, rows.T, lower=True, overwrite_b=True, check_finite=False
            )
            return B.T.astype(np.float32, copy=False)
        lower, _ = linalg.get_lapack_funcs("potri", (factor,))(factor, lower=True, overwrite_c=True)
        lower *= -self.c
        hat = np.add(lower, lower.T, order="F")
        np.fill_diagonal(hat, 1 + np.diag(lower))
        add_outer = linalg.get_blas_funcs("ger", (hat,))
        scaled_ones = self.c * self.solved_ones
        hat = add_outer(1.0, scaled_ones, self.bias_projection, a=hat, overwrite_a=True)
        return hat.T.astype(np.float32, copy=False)
