"""Least squares at every λ² and on every validation fold, from one decomposition."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.solvers.ridge.folds import (
    MAX_SERIES_NORM,
    FullDataFit,
    apply_filter_factors,
    compute_leverage_bound,
)
from onelayer.solvers.ridge.spectrum import RidgeSvd
from onelayer.utils.typing import Array

MIN_FLOAT32_PENALTY_RATIO = 1e-3  # of λ² to the mean σ². Below it, 1 − H ≈ λ²/σ² needs float64.
CACHE_BLOCK_ELEMENTS = 2**16  # outputs per block of predictions, so that a block stays in the cache
# With fewer values of λ², or fewer multiplications at each, interpolation saves nothing.
MIN_GRID_SIZE_FOR_ANCHORS, MIN_PRODUCTS_FOR_ANCHORS = 16, 1e5
MAX_PENALTY_RATIO = 100  # of λ² to σ². Beyond it, all filters are proportional to 1/λ².
PROBE_FILTER_COUNT = 60  # values of σ² that sample the eigenvalue range
ANCHOR_TOLERANCE = 1e-6  # about the rounding of float32


@dataclass(frozen=True)
class GridOutputs:
    """A network's outputs over a part of the grid, computed at a subset of its λ², the *anchors*.

    The arrays are (rows, anchors, outputs). The mean over the outputs does not affect the argmax
    and is subtracted, unless there is one output. Training rows are scaled by √weight.
    """

    training: Array
    # The out-of-fold outputs in fold order; empty at λ = 0. They are computed lazily and can be
    # read once, so that they stay in the cache.
    held_out: Iterator[Array]
    test: Array
    test_mean: Array  # (rows, λ²)
    interpolation_weights: Array | None  # (λ², anchors), unless every λ² is an anchor
    grid: Array  # this part's λ²
    is_anchor: Array  # (λ²,)

    def compute_test_outputs(self, index: int) -> Array:
        """Compute the uncentred outputs (rows, outputs) of the test rows at ``grid[index]``."""
        if self.interpolation_weights is None:
            return self.test[:, index] + self.test_mean[:, [index]]
        return self.interpolation_weights[index] @ self.test + self.test_mean[:, [index]]

    def compute_predictions(self, outputs: Array, predict: Callable[[Array], Array]) -> Array:
        """Compute predictions (rows, λ²), where ``predict`` takes outputs (rows, λ², outputs)."""
        if self.interpolation_weights is None:
            return predict(outputs)
        predictions = np.empty((len(outputs), len(self.grid)), predict(outputs[:1]).dtype)
        block_size = 1 + CACHE_BLOCK_ELEMENTS // self.training[0].size
        is_interpolated = ~self.is_anchor
        weights = self.interpolation_weights[is_interpolated]
        for start in range(0, len(outputs), block_size):
            rows = slice(start, start + block_size)
            predictions[rows, self.is_anchor] = predict(outputs[rows])
            predictions[rows, is_interpolated] = predict(weights @ outputs[rows])
        return predictions


def solve_closed_form(
    design: Design,
    targets: Array,
    weights: Array,
    grid: Sequence[float],
    folds: Sequence[Array],
    inputs: Array,
) -> Iterator[GridOutputs]:
    """Minimise Σ weight·r² + λ²‖w‖² on all trials and without each fold, at every λ².

    Parameters
    ----------
    design
        The training trials.
    targets : (trials, outputs)
    weights : (trials,)
    grid
        Increasing values of λ².
    folds
        The indices of the trials that each fold leaves out.
    inputs : (rows, inputs)
        `Design.compute_inputs` of the test rows.

    Yields
    ------
    GridOutputs
        For successive parts of the grid.

    Examples
    --------
    >>> X = np.array([[-1.0], [0.0], [1.0], [2.0]])
    >>> (part,) = solve_closed_form(Design(X), 2 * X, np.ones(4), [1e-6], [np.array([3])], X[:0])
    >>> round(float(next(part.held_out).item()), 3)
    4.0
    """
    svd, penalties = RidgeSvd(design, weights), np.array(grid, dtype=float)
    # Centring lets float32 resolve the differences between outputs even at the largest λ².
    mean = targets.mean(axis=1) if targets.shape[1] > 1 else np.zeros(len(targets), targets.dtype)
    centered = (targets - mean[:, None]) * svd.sqrt_weights[:, None]
    is_mirrored = targets.shape[1] == 2  # the second output is then the negative of the first
    if is_mirrored:
        centered = centered[:, :1]
    loadings, mean_loadings = svd.U.T @ centered, (mean * svd.sqrt_weights) @ svd.U
    test_basis = inputs @ svd.coef + svd.intercept

    bound = compute_leverage_bound(svd.U, folds)
    # If every fold is a small fraction of the trials, 1 − H is near 1 at any λ².
    threshold = 0 if bound < MAX_SERIES_NORM else MIN_FLOAT32_PENALTY_RATIO * np.mean(svd.sigma**2)
    is_float32 = penalties > threshold
    product_count = svd.U.size * (loadings.shape[1] + max(map(len, folds), default=0))
    for mask in (penalties == 0, (penalties > 0) & ~is_float32, is_float32):
        if not mask.any():
            continue
        dtype = np.float32 if mask is is_float32 else np.float64
        U, subgrid = svd.U.astype(dtype, order="C", copy=False), penalties[mask]
        is_anchor, interpolation = np.ones(len(subgrid), dtype=bool), None
        is_long = len(subgrid) > MIN_GRID_SIZE_FOR_ANCHORS
        if mask is is_float32 and is_long and product_count > MIN_PRODUCTS_FOR_ANCHORS:
            eigenvalue_range = _compute_eigenvalue_range(svd, bound)
            is_anchor, interpolation = _select_anchors(subgrid, *eigenvalue_range)
        all_filters = svd.compute_filter_factors(subgrid[:, None])
        filters = all_filters[is_anchor].astype(dtype)
        training, test = apply_filter_factors([U, test_basis.astype(dtype)], filters, loadings)
        full_fit = FullDataFit(U, filters, loadings, centered.astype(dtype), training)
        held_out = full_fit.compute_held_out_outputs(folds if subgrid.all() else (), bound)
        if is_mirrored:
            training, test = _mirror_outputs(training), _mirror_outputs(test)
            held_out = map(_mirror_outputs, held_out)
        test_mean = test_basis @ (all_filters * mean_loadings).T
        yield GridOutputs(training, held_out, test, test_mean, interpolation, subgrid, is_anchor)


def _mirror_outputs(first: Array) -> Array:
    """Build the outputs of two classes from those of the first."""
    return np.concatenate([first, -first], axis=2)


def _compute_eigenvalue_range(svd: RidgeSvd, leverage: float) -> tuple[float, float]:
    """Bound σ², with or without a fold whose hat matrix has a norm of at most ``leverage``."""
    smallest, largest = svd.sigma.min() ** 2, svd.sigma.max() ** 2
    is_interlacing = len(svd.sigma) == len(svd.U)  # as for a principal submatrix of K
    return smallest if is_interlacing else smallest * (1 - leverage), largest


def _select_anchors(grid: Array, smallest: float, largest: float) -> tuple[Array, Array]:
    """Select the anchors as a mask (λ²,), and compute interpolation weights (λ², anchors).

    Every output, held-out or not, is a sum of filters σ² / (σ² + λ²) with σ² from ``smallest`` to
    ``largest``. These are so smooth in λ² that at most half of a long grid spans the rest, to
    float32 precision.
    """
    lowest = max(smallest, min(grid[0], largest) / MAX_PENALTY_RATIO)
    eigenvalues = np.geomspace(lowest, largest, PROBE_FILTER_COUNT)[:, None]
    filters = eigenvalues / (eigenvalues + grid)
    norms = np.linalg.norm(filters, axis=0)
    R, order = linalg.qr(filters / norms, mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(np.diag(R)) > ANCHOR_TOLERANCE)
    weights = linalg.solve_triangular(R[:rank, :rank], R[:rank, np.argsort(order)]).T
    weights *= norms[:, None] / norms[order[:rank]]
    return np.argsort(order) < rank, weights[:, np.argsort(order[:rank])].astype(np.float32)
