"""Synthetic problems and warm starts for timing the solvers' components."""

import numpy as np
from scipy.signal import lfilter

from onelayer.solvers.admm import AdmmIteration, WarmStart
from onelayer.solvers.design import Design
from onelayer.solvers.epsilon.problem import EpsilonProblem, fit_constant
from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.problem import BatchProblem, BatchSolution
from onelayer.solvers.ridge.factors import FactorizationCache
from onelayer.solvers.ridge.subspace import Subspace
from onelayer.utils.typing import Array

TARGET_MAGNITUDE, EPSILON = np.log(99), 0.5
WARM_START_GAP, MAX_ITERATIONS = 0.01, 300


def generate_features_and_targets(
    n_trials: int, n_features: int, n_classes: int
) -> tuple[Array, Array]:
    """Return smooth, EEG-like X (trials, features), and targets (classes, trials)."""
    rng, labels = np.random.default_rng(0), np.arange(n_trials) % n_classes
    white = rng.standard_normal((n_trials, n_features))
    white += 0.2 * rng.standard_normal((n_classes, n_features))[labels]
    targets = np.where(labels == np.arange(n_classes)[:, None], TARGET_MAGNITUDE, -TARGET_MAGNITUDE)
    return lfilter([0.25], [1, -0.8], white), targets


def make_minmax_problem(design: Design, targets: Array, lambda2: float) -> MinMaxProblem:
    subspace = None if lambda2 else Subspace.from_design(design)
    return MinMaxProblem(design, targets, np.ones(len(design)), lambda2, subspace)


def make_epsilon_problem(design: Design, targets: Array, lambda2: float) -> EpsilonProblem:
    ones = np.ones(len(design))
    offset = fit_constant(targets - EPSILON, targets + EPSILON, ones)[:, None]
    return EpsilonProblem(design, targets - offset, ones, lambda2, None, EPSILON, False)


def solve_approximately(problem: BatchProblem, gap: float = WARM_START_GAP) -> BatchSolution:
    """Return the ADMM solution of one output, at about the gap where an exact solver starts."""
    design, outputs = problem.design, np.arange(1)
    factors = FactorizationCache(design, free_bias=isinstance(problem, EpsilonProblem))
    state = AdmmIteration(problem, WarmStart(*np.zeros((2, 1, len(design)))), factors)
    state.start_outputs(outputs)
    while state.run_steps(3)[0][0] > gap and state.step_count < MAX_ITERATIONS:
        pass
    return state.certify_outputs(outputs, gap)
