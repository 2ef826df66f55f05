"""A working set of one min-max output's constraints, and the solution restricted to it.

A constraint is a trial and a sign s = ±1: s (x·w − t) + ε ≥ 0. Of the 2n constraints, index i is
trial i's lower constraint and index n + i its upper one.
"""

from typing import NamedTuple, Self

import numpy as np

from onelayer.utils.typing import Array


class WorkingSet(NamedTuple):
    """Arrays with one entry per constraint. ``is_active`` marks the likely equalities."""

    trial_indices: Array
    signs: Array
    is_active: Array

    @classmethod
    def from_constraints(cls, constraints: Array, beta: Array) -> Self:
        """Build the set from constraint indices and approximate multipliers β (trials,)."""
        trials, signs = constraints % len(beta), np.where(constraints < len(beta), 1, -1)
        return cls(trials, signs, signs * beta[trials] > 0)


class WorkingSetSolution(NamedTuple):
    coef: Array  # (inputs,)
    intercept: float
    beta: Array  # (trials,)
