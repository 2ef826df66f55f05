"""Accelerators for the fixed-point iteration z ↦ T(z). Each row of z is independent."""

import numpy as np

from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.utils.typing import Array

ANDERSON_MEMORY = 6  # steps. Fewer leave slow directions, and more cost as much as they save.
ANDERSON_DAMPING = 0.9  # an undamped step oscillates in directions that the network fits exactly
ANDERSON_SHRINKAGE = 1e-5  # relative to the residuals' inner products, which come from float32
MOMENTUM_ALPHA = 9  # from 6 to 14, the step count hardly changes


class AndersonAccelerator:
    """Anderson acceleration: combine the last ``memory`` steps to minimise their residual.

    It removes the few slow or growing directions of an iteration that otherwise contracts well.
    With a memory of one step it is the plain iteration, which cannot stall.
    """

    def __init__(self, z: Array, memory: int = ANDERSON_MEMORY) -> None:
        self.memory = memory
        self.iterates, self.residuals = np.empty((2, len(z), memory, z.shape[1]), z.dtype)
        self.residual_products, self.step_count = np.zeros((len(z), memory, memory)), 0

    def __call__(self, z: Array, residual: Array) -> Array:
        """Return the next z (rows, trials), given ``residual`` = T(z) − z."""
        slot, depth = self.step_count % self.memory, min(self.step_count + 1, self.memory)
        self.step_count += 1
        self.residuals[:, slot] = residual
        np.add(z, ANDERSON_DAMPING * residual, out=self.iterates[:, slot])
        products = np.matvec(self.residuals[:, :depth], residual)
        self.residual_products[:, slot, :depth] = self.residual_products[:, :depth, slot] = products
        identity, gram = np.eye(depth), self.residual_products[:, :depth, :depth]
        system = gram * (1 + ANDERSON_SHRINKAGE * identity) + MIN_DIVISOR * identity
        weights = np.linalg.solve(system, np.ones(depth))
        weights /= weights.sum(axis=1, keepdims=True)
        return np.vecmat(weights.astype(z.dtype), self.iterates[:, :depth])

    def select_rows(self, rows: Array) -> None:
        self.iterates, self.residuals = self.iterates[rows], self.residuals[rows]
        self.residual_products = self.residual_products[rows]


class MomentumAccelerator:
    """The fast Krasnosel'skii–Mann iteration of Boţ and Nguyen, resumed at ``step_count``.

    It suits a linear program, where T rotates about the optimum and does not contract.
    """

    def __init__(self, step_count: int) -> None:
        self.step_count = step_count
        self.previous_iterate: Array | None = None

    def __call__(self, z: Array, residual: Array) -> Array:
        """Return the next z (rows, trials), given ``residual`` = T(z) − z."""
        self.step_count += 1
        inertia, mapped = self.step_count / (self.step_count + MOMENTUM_ALPHA), z + residual
        z = z + (1 - inertia) / 2 * residual
        if self.previous_iterate is not None:
            z += inertia * (mapped - self.previous_iterate)
        self.previous_iterate = mapped
        return z

    def select_rows(self, rows: Array) -> None:
        if self.previous_iterate is not None:
            self.previous_iterate = self.previous_iterate[rows]
