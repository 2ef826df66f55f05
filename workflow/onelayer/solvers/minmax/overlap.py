"""A fast proof that no hyperplane separates two classes, so that the optimum is w = 0."""

import numpy as np
from scipy import linalg

from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.utils.typing import Array

RELATIVE_RIDGE = 1e-10  # of the Gram matrix's diagonal, for collinear features
MIN_TRIALS_PER_FEATURE = 1.5  # fewer are nearly always separable


def find_overlap_certificate(X: Array, signs: Array) -> Array:
    """Find multipliers (trials,) that prove the two ``signs`` inseparable, or return zeros.

    Least-squares residuals are orthogonal to X. If each has its trial's sign, they are such
    multipliers. Otherwise the trials fitted beyond their target are dropped, up to half of all.
    """
    indices, beta = np.arange(len(X)), np.zeros(len(X))
    rows = np.column_stack([X, np.ones(len(X))])
    gram = rows.T @ rows
    gram[np.diag_indices_from(gram)] *= 1 + RELATIVE_RIDGE
    while len(indices) > max(MIN_TRIALS_PER_FEATURE * len(gram), len(X) / 2):
        system = gram + MIN_DIVISOR * np.eye(len(gram))
        _, w, failed = linalg.lapack.dposv(system, signs[indices] @ rows)
        if failed:
            break
        residuals = signs[indices] - rows @ w
        is_overshot = residuals * signs[indices] < 0
        if not is_overshot.any():
            beta[indices] = residuals / (np.abs(residuals).sum() or 1)
            break
        gram -= rows[is_overshot].T @ rows[is_overshot]
        indices, rows = indices[~is_overshot], rows[~is_overshot]
    return beta
