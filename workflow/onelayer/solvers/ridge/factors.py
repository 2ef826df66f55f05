"""The factorisations of one design that the λ² of a path share."""

from functools import cached_property

import numpy as np

from onelayer.solvers.design import Design
from onelayer.solvers.ridge.cholesky import WIDE_DESIGN_RATIO, RidgeCholesky
from onelayer.solvers.ridge.spectrum import factorize_full_rank

# Reusing a factor whose c is off by up to this ratio costs less than refactorising.
MAX_REUSE_RATIO_NARROW, MAX_REUSE_RATIO_WIDE = 2, 3
MIN_RELATIVE_PENALTY = 1e-11  # of the Gram matrix's trace. Below it, K + cI can be indefinite.
MIN_INTERPOLATION_RCOND = 1e-8  # at a larger reciprocal condition, rounding is far below any gap
TRACE_PROBE_COUNT = 4  # random vectors, which give a trace to a few per cent


class FactorizationCache:
    """The latest ridge factor of ADMM, and the factor of K itself."""

    def __init__(self, design: Design, free_bias: bool) -> None:
        self.design, self.free_bias = design, free_bias
        self.cached_factor: RidgeCholesky | None = None

    def get_factor(self, c: float) -> RidgeCholesky:
        """Return the cached factor if its penalty is close to ``c``, or else compute a new one."""
        c = max(c, MIN_RELATIVE_PENALTY * float(self.design.kernel_diagonal.sum()))
        trial_count = len(self.design)
        is_wide = self.design.gram_size > WIDE_DESIGN_RATIO * trial_count
        max_ratio = MAX_REUSE_RATIO_WIDE if is_wide else MAX_REUSE_RATIO_NARROW
        if self.cached_factor is None or not 1 / max_ratio < c / self.cached_factor.c < max_ratio:
            self.cached_factor = None  # frees its memory first
            self.cached_factor = RidgeCholesky(self.design, c, np.ones(trial_count), self.free_bias)
        return self.cached_factor

    @cached_property
    def _full_rank_factor(self) -> tuple[RidgeCholesky, float] | None:
        return factorize_full_rank(self.design, self.free_bias) if self.design.is_dual else None

    @property
    def interpolation_factor(self) -> RidgeCholesky | None:
        """The factor for minimum-norm interpolation of any targets, if K has full rank."""
        return self._full_rank_factor[0] if self._full_rank_factor else None

    @cached_property
    def mean_inverse_eigenvalue(self) -> float:
        """The mean eigenvalue of K⁻¹, or infinity if K is too ill-conditioned to interpolate."""
        if not self._full_rank_factor or self._full_rank_factor[1] < MIN_INTERPOLATION_RCOND:
            return np.inf
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (TRACE_PROBE_COUNT, len(self.design)))
        return float(np.mean(probes * self._full_rank_factor[0].fit(probes)[0]))
