"""Wrappers for the quadratic programming libraries."""

import warnings
from typing import Any

import numpy as np

from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

# Default tolerances leave duality gaps too large to certify.
QP_SOLVER_OPTIONS: dict[str, dict[str, Any]] = {
    "daqp": {"primal_tol": 1e-12, "iter_limit": 10**6},
    "piqp": {"eps_abs": 1e-12, "eps_rel": 1e-13, "eps_duality_gap_abs": 1e-12,
             "eps_duality_gap_rel": 1e-13, "backend": "dense", "max_iter": 80},
}  # fmt: skip
MAX_STEPS_PER_CONSTRAINT = 20  # DAQP takes one or two, unless it cycles


def solve_qp(solver: str, P: Array, q: Array, **constraints: Array) -> Any:
    """Minimise ½xᵀPx + qᵀx subject to G, h, A, b, lb and ub, and return qpsolvers' solution."""
    import qpsolvers  # slow to import: it loads every installed solver

    if solver not in qpsolvers.available_solvers:
        installed = ", ".join(sorted(qpsolvers.available_solvers))
        raise InputError(
            f"`solver` '{solver}' is not installed; expected one of: admm, {installed}."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # dense input or slow convergence; the gap is checked
        try:
            problem = qpsolvers.Problem(P, q, **constraints)
            solution = qpsolvers.solve_problem(problem, solver, **QP_SOLVER_OPTIONS.get(solver, {}))
        except qpsolvers.ProblemError as error:
            raise InputError(
                f"`solver` '{solver}' rejected the problem ({error}). "
                "At λ² = 0 the matrix is singular: set `solver` to piqp or admm."
            ) from error
    if solution.x is None:
        raise InputError(f"`solver` '{solver}' found no solution: set `solver` to admm.")
    return solution


def solve_with_daqp(G: Array, h: Array, active: Array) -> tuple[Array, Array] | None:
    """Minimise ½‖x‖² subject to Gx ≥ h, and return x and the multipliers, or None on failure.

    The ``active`` rows start as equalities. If they are inconsistent, it restarts without them.
    """
    import daqp

    variable_count = G.shape[1]
    max_steps = MAX_STEPS_PER_CONSTRAINT * (len(G) + variable_count)
    settings = QP_SOLVER_OPTIONS["daqp"] | {"iter_limit": max_steps}
    sense = (active & (np.cumsum(active) < variable_count)).astype(np.intc)
    program = np.eye(variable_count), np.zeros(variable_count), -G, -h, np.full(len(h), -np.inf)
    x, _, status, details = daqp.solve(*program, sense, **settings)
    if status <= 0 and active.any():
        return solve_with_daqp(G, h, np.zeros_like(active))
    return (x, details["lam"]) if status > 0 and len(G) else None


def solve_with_piqp(penalty: Array, G: Array, h: Array) -> tuple[Array, Array] | None:
    """Minimise ½ Σ penalty·x² subject to Gx ≥ h, and return x and the multipliers, or None."""
    import piqp

    solver = piqp.DenseSolver()
    for name, value in QP_SOLVER_OPTIONS["piqp"].items():
        if name != "backend":
            setattr(solver.settings, name, value)
    solver.setup(np.diag(penalty), np.zeros(len(penalty)), G=np.asfortranarray(G), h_l=h)
    solver.solve()  # the status is ignored: an unconverged solution may still be certified
    x, multipliers = np.array(solver.result.x), np.array(solver.result.z_l)
    return (x, multipliers) if np.isfinite(x).all() and np.isfinite(multipliers).all() else None
