"""Exact multipliers of one ε-insensitive output, by Newton's method from a close start."""

import numpy as np
from scipy import linalg

from onelayer.solvers.design import Design
from onelayer.utils.typing import Array

MAX_ACTIVE_SET_ROUNDS = 10  # it converges in two to five, or cycles
AT_BOUND_FRACTION = 0.999  # of its bound, for a multiplier that rounding may have moved off it


def solve_active_set(design: Design, low: Array, high: Array, C: Array, start: Array) -> Array:
    """Compute α − α′ (trials,) by the primal-dual active-set method, or return ``start``.

    A trial is inside the tube from ``low`` to ``high`` (α = 0), outside it (|α| = C), or on its
    edge. Given that partition, the multipliers solve one linear system and show which trials to
    reassign. If that does not converge, ``start`` is returned unchanged.
    """
    sign, is_outside = np.sign(start), np.abs(start) >= AT_BOUND_FRACTION * C
    for _ in range(MAX_ACTIVE_SET_ROUNDS):
        alpha, edge = sign * C * is_outside, np.flatnonzero((sign != 0) & ~is_outside)
        if not 0 < len(edge) <= design.gram_size:
            break
        rows, fixed = design.training_inputs[edge], np.flatnonzero(is_outside)
        w = alpha[fixed] @ design.training_inputs[fixed]  # or Kα, in the dual form
        if design.is_dual:
            K, fixed_outputs = rows.take(edge, 1), w[edge]
        else:
            K, fixed_outputs = rows @ rows.T, rows @ w
        rhs = np.array([np.where(sign > 0, low, high)[edge] - fixed_outputs, np.ones(len(edge))])
        _, solution, failed = linalg.lapack.dposv(K.T, rhs.T, lower=True, overwrite_a=True)
        if failed:
            break
        bias = (solution[:, 0].sum() + alpha.sum()) / solution[:, 1].sum()  # so that Σ α = 0
        alpha[edge] = solution[:, 0] - bias * solution[:, 1]
        w += alpha[edge] @ rows
        fitted = (w if design.is_dual else design.X @ w) + bias

        side = (fitted < low) * 1.0 - (fitted > high)
        entering = np.where(is_outside, side != sign, (sign == 0) & (side != 0))
        to_inside, to_outside = alpha * sign < 0, alpha * sign > C
        if not (entering | to_inside | to_outside).any():
            return alpha
        sign = np.where(entering & ~is_outside, side, sign * ~to_inside)
        is_outside = (is_outside & ~entering) | to_outside
    return start
