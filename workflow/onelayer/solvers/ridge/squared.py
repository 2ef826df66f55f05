"""The paper's first approach: least squares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onelayer.solvers.design import Design, Solution
from onelayer.solvers.ridge.cholesky import RidgeCholesky
from onelayer.solvers.ridge.spectrum import RidgeSvd, find_interpolation_factor
from onelayer.utils.typing import Array

MAX_CHOLESKY_GRID_SIZE = 5  # up to this many Cholesky factors cost less than one eigendecomposition
MIN_RELATIVE_PENALTY = 1e-10  # of the Gram matrix's trace. A smaller λ² can be lost in rounding.


@dataclass(frozen=True)
class SquaredLoss:
    """For each output, minimise Σᵢ weightᵢ·(xᵢ·w + b − tᵢ)² + λ²(‖w‖² + b²).

    The trials xᵢ are the rows of X (trials, features), and t (trials,) is a column of the targets.

    Examples
    --------
    >>> X = np.array([[0.0], [1.0], [2.0]])
    >>> (solution,) = SquaredLoss().solve_path(Design(X), 2 * X + 1, np.ones(3), [0])
    >>> np.round(solution.coef, 3), np.round(solution.intercept, 3)
    (array([[2.]]), array([1.]))
    """

    def solve_path(
        self,
        design: Design,
        targets: Array,
        weights: Array,
        grid: Sequence[float],
        similar: Sequence[Solution] | None = None,
    ) -> Iterator[Solution]:
        """Yield w = (XᵀX + λ²I)⁻¹ Xᵀt, of minimum norm at λ = 0. See `Loss.solve_path`."""
        is_definite = min(grid) > MIN_RELATIVE_PENALTY * (weights @ design.kernel_diagonal)
        full_rank = None if any(grid) or not weights.all() else find_interpolation_factor(design)
        use_cholesky = full_rank or (is_definite and len(grid) <= MAX_CHOLESKY_GRID_SIZE)
        svd = None if use_cholesky else RidgeSvd(design, weights)
        for lambda2 in grid:
            if svd is None:
                coef, intercept = (full_rank or RidgeCholesky(design, lambda2, weights)).fit(
                    targets.T
                )
            else:
                coef, intercept = svd.fit(targets.T, lambda2)
            yield Solution(coef.T, intercept, np.zeros(len(intercept)))
