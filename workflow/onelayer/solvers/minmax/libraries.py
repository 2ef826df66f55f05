"""Solve one min-max output on a working set of constraints s (x·w − t) + ε ≥ 0, by DAQP or PIQP."""

import numpy as np
from scipy import linalg

from onelayer.solvers.minmax.problem import MinMaxProblem
from onelayer.solvers.minmax.working import WorkingSet, WorkingSetSolution
from onelayer.solvers.qp import solve_with_daqp, solve_with_piqp

CONDITIONING_PENALTY = 0.1  # λ as a fraction of a row's norm, which gives w and ε similar sizes
MAX_BIAS_COLUMN_SCALE = 10  # times a row's norm. Beside larger ones, DAQP loses features in volts.
CANCELLATION_TOLERANCE = 1e-20  # of its squared terms: a smaller squared sum is rounding error


def solve_regularized(
    problem: MinMaxProblem, working_set: WorkingSet, use_active_set: bool
) -> WorkingSetSolution | None:
    """Solve at λ² > 0 by DAQP if ``use_active_set``, or else by the more robust PIQP."""
    trials, signs, active = working_set
    design, max_error = problem.design, problem.max_error_at_zero[0]
    bounds = signs * problem.targets[0, trials]
    rows = np.column_stack([design.compact_rows[trials], np.ones(len(trials))]) * signs[:, None]
    row_norm = np.sqrt(design.kernel_diagonal.mean()) or 1.0
    # If only constraints that are tight at w = 0 are present, this is a hard-margin machine, in
    # which λ only scales w. It is then solved at a well-conditioned λ, and rescaled.
    is_hard_margin = (bounds == max_error).all()
    sqrt_lambda2 = CONDITIONING_PENALTY * row_norm if is_hard_margin else np.sqrt(problem.lambda2)
    # In x = (λw, λb, ε) the problem is min ‖x‖² subject to Gx ≥ bounds. For tiny features the
    # bias column is scaled down, and its penalty to match. DAQP lacks that penalty, and may fail.
    scales, penalty = np.full(rows.shape[1], 1 / sqrt_lambda2), np.ones(rows.shape[1] + 1)
    bias_scale = min(MAX_BIAS_COLUMN_SCALE * row_norm, 1)
    scales[-1], penalty[-2] = bias_scale / sqrt_lambda2, bias_scale**2
    G = np.column_stack([rows * scales, np.ones(len(rows))])
    if use_active_set:
        result = solve_with_daqp(G, bounds, active)
    else:
        result = solve_with_piqp(penalty, G, bounds)
    if result is None:
        return None
    x, multipliers = result
    w, beta = x[:-1] * scales, np.bincount(trials, signs * multipliers, len(design))

    coef = w[:-1]
    if design.is_dual and use_active_set:  # fast, but it cancels where K is nearly singular
        coef = beta / sqrt_lambda2**2
    elif design.is_dual:
        coef = linalg.lstsq(design.compact_rows.T, coef)[0]
    if beta.min() < 0 < beta.max():
        # If weighted means of the two sides coincide, no hyperplane separates them.
        balanced_beta = beta / np.where(beta > 0, beta.clip(0).sum(), (-beta).clip(0).sum())
        distance2 = np.sum((balanced_beta @ design.compact_rows) ** 2)
        if distance2 <= CANCELLATION_TOLERANCE * balanced_beta**2 @ design.kernel_diagonal:
            return WorkingSetSolution(np.zeros(design.gram_size), 0.0, balanced_beta)
        if bias_scale < CONDITIONING_PENALTY:  # the bias is nearly free, so β sums to zero
            beta = balanced_beta
    scale = 1.0
    if is_hard_margin and (delta := (rows @ w).min()) > 0:
        scale = max_error * delta / (delta**2 + problem.lambda2 * w @ w)
    return WorkingSetSolution(scale * coef, scale * w[-1], beta)


def solve_unregularized(
    problem: MinMaxProblem, working_set: WorkingSet
) -> WorkingSetSolution | None:
    """Solve at λ = 0 by PIQP."""
    (trials, signs, _), subspace = working_set, problem.subspace
    assert subspace
    G = np.column_stack([subspace.U[trials] * signs[:, None], np.ones(len(trials))])
    penalty = np.append(np.zeros(subspace.dof), 1)
    result = solve_with_piqp(penalty, G, signs * problem.targets[0, trials])
    if result is None:
        return None
    x, multipliers = result
    loadings, beta = x[:-1], np.bincount(trials, signs * multipliers, len(problem.design))
    return WorkingSetSolution(subspace.coef @ loadings, float(subspace.intercept @ loadings), beta)


def solve_inseparable(problem: MinMaxProblem, working_set: WorkingSet) -> WorkingSetSolution | None:
    """Return w = 0 at λ = 0, with hard-margin multipliers that prove it optimal if it is."""
    assert problem.subspace
    bounds = working_set.signs * problem.targets[0, working_set.trial_indices]
    is_tight = bounds == problem.max_error_at_zero[0]
    design, (trials, signs, active) = problem.design, (array[is_tight] for array in working_set)
    rows = problem.subspace.U[trials] * signs[:, None] * np.sqrt(len(design)) / CONDITIONING_PENALTY
    bounds = np.ones(len(trials))
    result = solve_with_daqp(np.column_stack([rows, bounds]), bounds, active)
    if result is None:
        return None
    beta = np.bincount(trials, signs * result[1], len(design))
    return WorkingSetSolution(np.zeros(design.gram_size), 0.0, beta)
