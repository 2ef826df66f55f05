"""Mehrotra's predictor-corrector method, shared by the exact solvers of both losses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from onelayer.solvers.precision import FLOAT64_ROUNDING
from onelayer.utils.typing import Array

MAX_NEWTON_STEPS = 100  # 10 to 25 are typical
FRACTION_TO_BOUNDARY = 0.99  # of the distance to the nearest bound, per step
SHIFT_GROWTH = 10  # of the diagonal's shift, after each factorisation that fails
MAX_DIAGONAL_SHIFTS = 16  # the last is larger than the diagonal, so only NaN fails them all
CENTERING_EXPONENT = 3  # Mehrotra's heuristic
CONSTRAINT_SIGNS = np.array([[1.0], [-1.0]])  # of each trial's lower and upper constraint


@dataclass(frozen=True)
class InteriorPoint:
    """Each inequality's slack and multiplier, both positive, and the unknowns without bounds."""

    slack: Array
    multiplier: Array
    free_variables: Array

    @property
    def gap(self) -> float:
        return float(np.vdot(self.slack, self.multiplier))


NewtonDirection = Callable[[Array], tuple[Array, Array]]
"""Maps a target for slack × multiplier to the Newton steps of ``slack`` and ``free_variables``."""


def iterate_central_path(
    point: InteriorPoint, build_direction: Callable[[InteriorPoint], NewtonDirection]
) -> Iterator[InteriorPoint]:
    """Yield successive iterates. Each factorisation by ``build_direction`` serves two solves."""
    for _ in range(MAX_NEWTON_STEPS):
        yield point
        direction, slack, multiplier = build_direction(point), point.slack, point.multiplier
        target = np.zeros_like(slack)
        for _ in ("predict", "correct"):
            d_slack, d_free = direction(target)
            d_multiplier = (target - multiplier * d_slack) / slack - multiplier
            max_decrease = -min((d_slack / slack).min(), (d_multiplier / multiplier).min())
            step = FRACTION_TO_BOUNDARY / max(FRACTION_TO_BOUNDARY, max_decrease)
            candidate = InteriorPoint(
                slack + step * d_slack,
                multiplier + step * d_multiplier,
                point.free_variables + step * d_free,
            )
            centering = (candidate.gap / point.gap) ** CENTERING_EXPONENT
            target = centering * point.gap / slack.size - d_slack * d_multiplier
        point = candidate


def factorize_semidefinite(system: Array) -> Callable[[Array], Array]:
    """Factorise a semidefinite ``system``, and return a function that solves it.

    A diagonal shift costs precision, so it is applied, in place, only if the system is singular.
    """
    shift = FLOAT64_ROUNDING * system.diagonal().max()
    for _ in range(MAX_DIAGONAL_SHIFTS):
        factor, failed = linalg.lapack.dpotrf(system.T, lower=True, clean=False)
        if not failed:
            break
        system[np.diag_indices_from(system)] += shift
        shift *= SHIFT_GROWTH
    return lambda rhs: linalg.lapack.dpotrs(factor, rhs, lower=True)[0]
