"""A warm start from libsvm, for kernel fits with too few outputs to amortise factorising K."""

import warnings

import numpy as np

from onelayer.solvers.design import Design
from onelayer.solvers.epsilon.exact import solve_epsilon_exactly
from onelayer.solvers.epsilon.problem import EpsilonProblem
from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.solvers.problem import BatchSolution
from onelayer.utils.typing import Array

MAX_STEPS_PER_TRIAL = 50  # a large C needs more, and the exact solvers are then faster
TRIALS_PER_FIT = 700  # a libsvm fit costs about n², and ADMM's factorisation n³
LIBSVM_TOLERANCE_FACTOR = 0.1  # libsvm's tol, in standard deviations of d per unit of gap
MAX_GAP_FOR_REFINEMENT = 0.5  # a gap below it shows which trials are support vectors


def is_libsvm_faster(design: Design, fit_count: int) -> bool:
    """Return whether libsvm is faster than ADMM for ``fit_count`` = outputs × values of λ²."""
    return design.kernel.name != "linear" and fit_count <= 1 + len(design) / TRIALS_PER_FIT


def solve_with_libsvm(problem: EpsilonProblem, tol: float) -> BatchSolution:
    """Solve every output with libsvm, and refine the nearly optimal ones exactly."""
    K, C = problem.design.gram, problem.weights / (2 * problem.lambda2)
    alpha = np.array([_fit_multipliers(K, d, C, problem.epsilon, tol) for d in problem.targets])
    solution = problem.certify_multipliers(problem.lambda2 * alpha)
    needs_refinement = (solution.gap > tol) & (solution.gap < MAX_GAP_FOR_REFINEMENT)
    for output in np.flatnonzero(needs_refinement)[:, None]:
        subproblem = problem.select_outputs(output)
        solution[output] = solve_epsilon_exactly(subproblem, solution[output], tol)
    return solution


def _fit_multipliers(K: Array, d: Array, C: Array, epsilon: float, tol: float) -> Array:
    """Compute α − α′ for one output, to a relative gap of about ``tol`` if libsvm converges."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVR

    stopping = {
        "tol": LIBSVM_TOLERANCE_FACTOR * tol * d.std() + MIN_DIVISOR,
        "max_iter": MAX_STEPS_PER_TRIAL * len(d),
    }
    with warnings.catch_warnings(), config_context(assume_finite=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = SVR(kernel="precomputed", epsilon=epsilon, **stopping).fit(K, d, sample_weight=C)
    return np.bincount(model.support_, model.dual_coef_[0], len(d))
