"""Ridge regression at every c ≥ 0 from one decomposition, and full-rank factors at c = 0."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.solvers.ridge.cholesky import RidgeCholesky, compute_weighted_gram
from onelayer.utils.typing import Array

RANK_CUTOFF = 1e-6
"""Singular values below this fraction of the largest count as zero."""
MIN_FULL_RANK_RCOND = 10 * RANK_CUTOFF**2  # with a margin, since rcond is only estimated
POWER_ITERATION_COUNT = 4  # enough to find an extreme eigenvalue to a factor of about two
MAX_SCALE_IMBALANCE = 100  # between the features and the column of ones, in either direction


class RidgeSvd:
    """The decomposition [X 1] = U diag(σ) Vᵀ of the weighted rows.

    Attributes
    ----------
    U : (trials, rank)
    sigma : (rank,)
    coef, intercept : (inputs, rank) and (rank,)
        The networks whose weighted training outputs are U's columns. A *loading* is the
        coefficient of one such network in a fit.
    """

    def __init__(self, design: Design, weights: Array) -> None:
        self.design, self.sqrt_weights = design, np.sqrt(weights)
        scale_ratio = _compute_scale_ratio(design)
        self.uses_direct_svd = scale_ratio < 1 / MAX_SCALE_IMBALANCE
        if self.uses_direct_svd:
            # Squaring would lose either the features or the ones in rounding.
            rows = np.column_stack([design.X, np.ones(len(weights))]) * self.sqrt_weights[:, None]
            U, sigma, Vt = linalg.svd(rows, full_matrices=False, check_finite=False)
            keep_mask = sigma > RANK_CUTOFF * scale_ratio * sigma[0]
            self.U, self.sigma, V = U[:, keep_mask], sigma[keep_mask], Vt[keep_mask].T
        else:
            gram = compute_weighted_gram(design, self.sqrt_weights)
            if design.is_dual:
                gram += np.outer(self.sqrt_weights, self.sqrt_weights)
            eigenvalues, V = linalg.eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
            start = np.searchsorted(eigenvalues, RANK_CUTOFF**2 * eigenvalues[-1])
            self.sigma, V = np.sqrt(eigenvalues[start:]), V[:, start:]
            self.U = V
            if not design.is_dual:
                self.U = design.X @ (V[:-1] / self.sigma)
                self.U += V[-1] / self.sigma
                self.U *= self.sqrt_weights[:, None]
        if design.is_dual:
            self.coef = self.U * self.sqrt_weights[:, None] / self.sigma**2
            self.intercept = V[-1] / self.sigma if self.uses_direct_svd else self.coef.sum(axis=0)
        else:
            self.coef, self.intercept = V[:-1] / self.sigma, V[-1] / self.sigma

    @property
    def rounding_error(self) -> float:
        """The relative error of an unregularised fit."""
        largest, smallest = self.sigma.max(), self.sigma.min()
        if not self.uses_direct_svd:  # a Gram matrix squares the condition
            condition = (largest / smallest) ** 2
        elif self.design.is_dual:  # its outputs still go through K, though without the ones
            feature_norm = np.sqrt(self.design.kernel_diagonal.sum())
            condition = largest * min(largest, feature_norm) / smallest**2
        else:
            condition = largest / smallest
        return float(np.finfo(float).eps * min(condition, RANK_CUTOFF**-2))

    def compute_filter_factors(self, c: Array | float) -> Array:
        """Compute Tikhonov's filter factors σ² / (σ² + c)."""
        return self.sigma**2 / (self.sigma**2 + c)

    def fit(self, targets: Array, c: float = 0.0) -> tuple[Array, Array]:
        """Compute coefficients (outputs, inputs) and intercepts for ``targets`` (outputs, trials).

        At c = 0 this is the minimum-norm least-squares solution.
        """
        loadings = (targets * self.sqrt_weights) @ self.U * self.compute_filter_factors(c)
        return loadings @ self.coef.T, loadings @ self.intercept


def factorize_full_rank(
    design: Design, free_bias: bool = False
) -> tuple[RidgeCholesky, float] | None:
    """Return the factor at c = 0 and its reciprocal condition, or None near the rank cutoff."""
    if _compute_scale_ratio(design) <= 1 / MAX_SCALE_IMBALANCE:
        return None
    try:
        cholesky = RidgeCholesky(design, 0.0, np.ones(len(design)), free_bias)
    except linalg.LinAlgError:
        return None
    # The column of ones adds at most the trial count to the largest eigenvalue.
    largest = _estimate_max_eigenvalue(design.gram.dot, design.gram_size) + len(design)
    rcond = 1 / (largest * _estimate_max_eigenvalue(cholesky.solve, len(cholesky.factor)))
    return (cholesky, rcond) if rcond > MIN_FULL_RANK_RCOND else None


def find_interpolation_factor(design: Design) -> RidgeCholesky | None:
    """Return the factor for minimum-norm interpolation, or None if K is rank-deficient."""
    factorization = factorize_full_rank(design) if design.is_dual else None
    return factorization[0] if factorization else None


def _estimate_max_eigenvalue(matvec: Callable[[Array], Array], dimension: int) -> float:
    """Estimate the largest eigenvalue of a positive definite operator by power iteration."""
    vector = np.random.default_rng(0).standard_normal(dimension)
    for _ in range(POWER_ITERATION_COUNT):
        vector = matvec(vector / (linalg.norm(vector) or 1))
    return float(linalg.norm(vector))


def _compute_scale_ratio(design: Design) -> float:
    """Compute the features' root mean square or its reciprocal, whichever is at most 1."""
    scale = float(np.sqrt(design.kernel_diagonal.mean() / design.X.shape[1])) or 1.0
    return min(scale, 1 / scale)
