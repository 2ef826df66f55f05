"""At λ = 0, bring a nearly optimal iterate within the gap, in fewer products than ADMM needs.

Both repairs are gradient steps with momentum. Arrays are (outputs, trials), in the iterate's dtype.
"""

from collections.abc import Callable

import numpy as np

from onelayer.solvers.ridge.subspace import Subspace
from onelayer.utils.typing import Array

REPAIR_STEP_COUNT = 18  # per repair. Further steps converge no faster than ADMM.
PRIMAL_MOMENTUM, DUAL_MOMENTUM = 0.75, 0.65
SUPPORT_TRIALS_PER_WEIGHT = 1.7  # trials per weight that may carry a multiplier
DUAL_STEP_SIZE = 0.85  # of the reciprocal of the fraction of trials in the support


class IterateRepairer:
    """The primal and dual repairs for a batch with ``targets`` (outputs, trials)."""

    def __init__(self, subspace: Subspace, targets: Array) -> None:
        self.subspace, self.signal_direction = subspace, subspace.compute_signal_direction(targets)
        self.leverage = subspace.dof / targets.shape[1]

    def _compute_gradient(self, rows: Array) -> Array:
        """Project ``rows`` onto the subspace, damped along the signal direction as in ADMM."""
        projected = self.subspace.apply_hat_matrix(rows.astype(np.float32, copy=False))
        damping = (1 - self.leverage) * np.vecdot(projected, self.signal_direction)
        return projected - damping[:, None] * self.signal_direction

    def repair_outputs(self, fitted: Array, clip: Callable[[Array], Array]) -> Array:
        """Move the few trials whose margin is below the one that ``clip`` enforces.

        The active trials scatter about the optimal margin, and the worst of them determines the
        loss. Projection scales a trial's step by its leverage, so the step is divided by that.
        """
        step = np.zeros_like(fitted)
        for _ in range(REPAIR_STEP_COUNT):
            gradient = self._compute_gradient(clip(fitted) - fitted)
            step = PRIMAL_MOMENTUM * step + gradient / self.leverage
            fitted = fitted + step
        return fitted

    def repair_multipliers(self, beta: Array, margins: Array, signs: Array) -> Array:
        """Concentrate β on the trials of smallest margin, with their ``signs`` and with Xᵀβ = 0.

        ADMM leaves a small multiplier on every trial, and each loosens the bound by its margin.
        """
        fraction = min(SUPPORT_TRIALS_PER_WEIGHT * self.leverage, 1)
        signs = signs * (margins <= np.quantile(margins, fraction, axis=1, keepdims=True))
        beta = previous = np.maximum(beta * signs, 0) * signs
        for _ in range(REPAIR_STEP_COUNT):
            step = DUAL_STEP_SIZE / fraction * self._compute_gradient(beta)
            updated = beta - step + DUAL_MOMENTUM * (beta - previous)
            beta, previous = np.maximum(updated * signs, 0) * signs, beta
        return beta - self.subspace.apply_hat_matrix(beta.astype(np.float32, copy=False))
