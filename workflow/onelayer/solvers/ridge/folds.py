"""Out-of-fold outputs of least squares, computed from the fit to all trials.

With the hat matrix H = U diag(filters) Uᵀ, the fitted values f and the targets t, a held-out fold
has the outputs g that solve (I − H) g = f − Ht, all restricted to the fold's rows. The fastest
method depends on the fold's size relative to the rank and to the number of trials.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from onelayer.utils.typing import Array

MAX_BATCHED_FOLD_TRIALS = 24  # up to this size, LAPACK's call overhead dominates
MAX_GROUP_ELEMENTS = 2**18  # array elements for one group of folds
MAX_SERIES_NORM = 0.25  # up to this bound on ‖H‖, a few terms of I + H + H² + … give (I − H)⁻¹
MAX_SERIES_OUTPUTS = 4  # and with so few outputs, they cost less than H itself
MAX_RANK_PER_FOLD_TRIAL = 1.5  # up to this ratio, a system of the rank's size costs less than H


def apply_filter_factors(bases: Sequence[Array], filters: Array, loadings: Array) -> list[Array]:
    """Compute basis · diag(filter) · loadings, (rows, filters, outputs) in the filters' dtype."""
    stacked = filters.T.copy()[:, :, None] * loadings.astype(filters.dtype)[:, None]
    columns = stacked.reshape(len(loadings), -1)
    return [(basis @ columns).reshape(len(basis), *stacked.shape[1:]) for basis in bases]


def compute_leverage_bound(U: Array, folds: Sequence[Array]) -> float:
    """Bound ‖H‖ over all folds and λ². The bound is 1 unless the folds are small."""
    trial_count, rank = U.shape
    max_fold_size = max(map(len, folds), default=0)
    # The expected squared Frobenius norm of a fold's H is the left side over the right.
    if not max_fold_size or max_fold_size * rank * (rank + max_fold_size) >= trial_count**2:
        return 1.0
    blocks = (U[fold] for fold in folds)
    norms = (np.linalg.norm(B @ B.T if len(B) < rank else B.T @ B) for B in blocks)
    return min(float(max(norms)), 1.0)


@dataclass(frozen=True)
class FullDataFit:
    """The fit to all trials at several λ². Rows are scaled by √weight."""

    U: Array  # (trials, rank), in the working dtype
    filters: Array  # (λ², rank), in the working dtype
    loadings: Array  # Uᵀt, (rank, outputs)
    targets: Array  # (trials, outputs)
    fitted: Array  # (trials, λ², outputs)

    def compute_held_out_outputs(self, folds: Sequence[Array], bound: float) -> Iterator[Array]:
        """Yield outputs (rows, λ², outputs) per fold or group, given `compute_leverage_bound`."""
        max_fold_size, (rank, outputs) = max(map(len, folds), default=0), self.loadings.shape
        if max_fold_size <= MAX_BATCHED_FOLD_TRIALS:
            return self._solve_fold_groups(folds, max_fold_size, use_series=False)
        if bound < MAX_SERIES_NORM and outputs <= MAX_SERIES_OUTPUTS:
            return self._solve_fold_groups(folds, max_fold_size, use_series=True)
        is_low_rank = rank < MAX_RANK_PER_FOLD_TRIAL * max_fold_size
        solve = self._solve_over_loadings if is_low_rank else self._solve_over_trials
        return (solve(fold) for fold in folds if len(fold))

    def _solve_fold_groups(
        self, folds: Sequence[Array], fold_size: int, use_series: bool
    ) -> Iterator[Array]:
        """Solve groups of folds at once, each fold zero-padded to ``fold_size`` rows."""
        solve = _solve_neumann_series if use_series else _solve_batched_systems
        fold_elements = fold_size * self.U.shape[1] * (1 if use_series else fold_size)
        group_size = 1 + MAX_GROUP_ELEMENTS // (1 + fold_elements)
        for start in range(0, len(folds), group_size):
            group = folds[start : start + group_size]
            is_trial = np.arange(fold_size) < np.array([len(fold) for fold in group])[:, None]
            rows = np.zeros(is_trial.shape, dtype=int)
            rows[is_trial] = np.concatenate(group)
            U = self.U[rows] * is_trial[..., None]
            yield solve(U, self.filters, self.fitted[rows], self.targets[rows])[is_trial]

    def _solve_over_trials(self, fold: Array) -> Array:
        """Solve one system of the fold's size for each λ²."""
        U, outputs, targets = self.U[fold], self.fitted[fold], self.targets[fold]
        identity = np.eye(len(U), dtype=U.dtype)
        for index, sqrt_filter in enumerate(np.sqrt(self.filters)):
            hat_factor = U * sqrt_filter
            hat = hat_factor @ hat_factor.T
            outputs[:, index] = _solve_symmetric(identity - hat, outputs[:, index] - hat @ targets)
        return outputs

    def _solve_over_loadings(self, fold: Array) -> Array:
        """Solve one system of the rank's size for each λ²: the other trials' normal equations.

        Their fit l solves (diag(1 / filters) − UᵀU) l = loadings − Uᵀt, with the fold's U and t.
        """
        U = self.U[fold]
        system = -(U.T @ U)
        rhs = np.asfortranarray(self.loadings - U.T @ self.targets[fold], U.dtype)
        refitted = np.empty((len(self.filters), *rhs.T.shape), U.dtype)
        filters = self.filters.clip(np.finfo(U.dtype).tiny)  # features in tesla cause underflow
        for index, diagonal in enumerate(1 / filters + system.diagonal()):
            np.fill_diagonal(system, diagonal)
            refitted[index] = _solve_symmetric(system, rhs).T
        return (U @ refitted.reshape(-1, len(system)).T).reshape(len(U), *refitted.shape[:2])


def _solve_symmetric(system: Array, rhs: Array) -> Array:
    """Solve by Cholesky factorisation, or by least squares if rounding made it indefinite."""
    solve = linalg.lapack.sposv if system.dtype == np.float32 else linalg.lapack.dposv
    _, solution, failed = solve(system.T, rhs, lower=True)
    return linalg.lstsq(system, rhs)[0] if failed else solution


def _solve_batched_systems(U: Array, filters: Array, fitted: Array, targets: Array) -> Array:
    """Solve (I − H) g = f − Ht. The first axis of U, ``fitted`` and ``targets`` is the fold."""
    fold_count, fold_size, rank = U.shape
    row_products = (U[:, :, None] * U[:, None]).reshape(fold_count, -1, rank)
    hats = filters @ row_products.swapaxes(1, 2)
    hats = hats.reshape(fold_count, len(filters), fold_size, fold_size)
    rhs = fitted.swapaxes(1, 2) - hats @ targets[:, None]
    return np.linalg.solve(np.eye(fold_size) - hats, rhs).swapaxes(1, 2)


def _solve_neumann_series(U: Array, filters: Array, fitted: Array, targets: Array) -> Array:
    """Sum g = f + H(f − t) + H²(f − t) + … without forming H."""
    weights = np.repeat(filters.T, fitted.shape[-1], axis=1)
    total = fitted.reshape(*U.shape[:2], -1)
    term = (fitted - targets[:, :, None]).reshape(total.shape)
    rounding = np.finfo(U.dtype).eps * np.abs(total).max(axis=(0, 1))
    for _ in range(np.finfo(U.dtype).nmant):
        term = U @ (weights * (U.swapaxes(1, 2) @ term))
        total += term
        if (np.abs(term) <= rounding).all():
            break
    return total.reshape(fitted.shape)
