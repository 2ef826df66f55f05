"""The paper's min-max programs exactly as printed, for a qpsolvers back end."""

import numpy as np
from scipy import linalg

from onelayer.solvers.problem import BatchProblem, BatchSolution
from onelayer.solvers.qp import solve_qp
from onelayer.utils.typing import Array

FEASIBILITY_TOLERANCE = 1e-9  # added to the optimal error, so that rounding leaves a feasible w


def build_quadratic_program(
    X: Array, t: Array, lambda2: float
) -> tuple[Array, Array, Array, Array]:
    """Build the paper's P, c, A_ineq and b_ineq over (w₀, w, ε): Castillo's LP at λ = 0."""
    ones = np.ones((len(X), 1))
    P = np.diag(np.append(np.full(X.shape[1] + 1, lambda2), 1.0 if lambda2 else 0.0))
    c = np.append(np.zeros(X.shape[1] + 1), 0.0 if lambda2 else 1.0)
    return P, c, np.block([[ones, X, -ones], [-ones, -X, -ones]]), np.concatenate([t, -t])


def solve_reference_program(problem: BatchProblem, solver: str, least_norm: bool) -> BatchSolution:
    """Solve the paper's program for one output with the qpsolvers back end ``solver``."""
    design, t = problem.design, problem.targets[0]
    P, c, A, b = build_quadratic_program(design.X, t, problem.lambda2)
    solution = solve_qp(solver, P, c, G=A, h=b)
    w, beta = solution.x[:-1], solution.z[len(t) :] - solution.z[: len(t)]
    if least_norm and not problem.lambda2:
        epsilon = (A[:, :-1] @ w - b).max() + FEASIBILITY_TOLERANCE
        w = solve_qp(solver, np.eye(len(w)), np.zeros(len(w)), G=A[:, :-1], h=b + epsilon).x
    coef = linalg.lstsq(design.X.T, w[1:])[0] if design.is_dual else w[1:]
    return problem.certify_solution(coef[None], w[:1], beta[None])
