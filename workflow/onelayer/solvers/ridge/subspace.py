"""The column space of [X 1], which is all that a fit at λ = 0 depends on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.solvers.ridge.cholesky import MIN_OUTPUTS_FOR_DENSE_HAT, WIDE_DESIGN_RATIO
from onelayer.solvers.ridge.spectrum import RidgeSvd, factorize_full_rank
from onelayer.utils.typing import Array


@dataclass(frozen=True)
class Subspace:
    """An orthonormal basis U (trials, rank) of the columns of [X 1].

    ``coef`` (inputs, rank) and ``intercept`` (rank,) are the networks that give U's columns, and
    ``rounding_error`` is the relative error of their outputs.
    """

    U: Array
    coef: Array
    intercept: Array
    rounding_error: float

    @classmethod
    def from_design(cls, design: Design) -> Self:
        factorization = None if design.is_dual else factorize_full_rank(design)
        if factorization is None:
            svd = RidgeSvd(design, np.ones(len(design)))
            return cls(svd.U, svd.coef, svd.intercept, svd.rounding_error)
        # With [X 1]ᵀ[X 1] = LLᵀ, the basis is [X 1] L⁻ᵀ, at a quarter of an eigensolver's cost.
        cholesky, rcond = factorization
        inverse, _ = linalg.lapack.dtrtri(cholesky.factor, lower=True)
        rows = np.column_stack([design.X, np.ones(len(design))])
        U = linalg.blas.dtrmm(1.0, inverse, rows.T, lower=True, overwrite_b=True).T
        return cls(U, inverse.T[:-1], inverse.T[-1], np.finfo(float).eps / rcond)

    @property
    def dof(self) -> int:
        """The rank."""
        return self.U.shape[1]

    def fit(self, targets: Array) -> tuple[Array, Array]:
        """Compute minimum-norm coefficients and intercepts for ``targets`` (outputs, trials)."""
        loadings = targets @ self.U
        return loadings @ self.coef.T, loadings @ self.intercept

    @property
    def has_small_complement(self) -> bool:
        """Whether `complement` is clearly smaller than U."""
        return self.dof >= WIDE_DESIGN_RATIO * len(self.U)

    @cached_property
    def complement(self) -> Array:
        """An orthonormal basis (trials, trials − rank) of the orthogonal complement."""
        trials, rank = self.U.shape
        basis = np.random.default_rng(0).standard_normal((trials, trials - rank))
        for _ in range(2):  # U is orthogonal only to `rounding_error`
            basis -= self.U @ (self.U.T @ basis)
        return linalg.qr(basis, mode="economic", check_finite=False)[0]

    def apply_hat_matrix(self, rows: Array) -> Array:
        """Project ``rows`` (outputs, trials) onto the subspace, in float32."""
        if self.has_small_complement and len(rows) >= MIN_OUTPUTS_FOR_DENSE_HAT:
            return rows - rows @ self._complement32 @ self._complement32.T
        return rows @ self._basis32 @ self._basis32.T

    def compute_signal_direction(self, targets: Array) -> Array:
        """Compute the unit vector of each row's centred least-squares fit, for damping steps.

        The active trials are the extremes of that direction, so their leverage along it is far
        higher than along any other. A step size that suits the others would diverge along it.
        """
        signal = self.apply_hat_matrix(targets.astype(np.float32, copy=False))
        signal -= signal.mean(axis=1, keepdims=True)
        norms = np.linalg.norm(signal, axis=1, keepdims=True)
        return signal / np.where(norms > 0, norms, 1)

    @cached_property
    def _complement32(self) -> Array:
        return self.complement.astype(np.float32)

    @cached_property
    def _basis32(self) -> Array:
        return self.U.astype(np.float32)
