"""Speed of each exact solver against DAQP and PIQP, on the same working set."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from unittest.mock import patch

import numpy as np
import piqp
from scipy import sparse

from benchmarks.common import Row, format_duration, format_markdown_table, format_ratio, time_call
from benchmarks.problems import (
    EPSILON,
    generate_features_and_targets,
    make_epsilon_problem,
    make_minmax_problem,
    solve_approximately,
)
from onelayer.solvers.design import Design, Kernel
from onelayer.solvers.epsilon import libsvm
from onelayer.solvers.epsilon.dual import JITTER, CenteredKernel, EpsilonDual
from onelayer.solvers.epsilon.exact import solve_epsilon_exactly
from onelayer.solvers.epsilon.newton import solve_active_set
from onelayer.solvers.epsilon.problem import MAX_NEWTON_START_GAP
from onelayer.solvers.minmax import complement
from onelayer.solvers.minmax.exact import solve_minmax_exactly
from onelayer.solvers.qp import solve_qp
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

TOLERANCE, N_CLASSES = 1e-6, 100
MAX_DENSE_VARIABLES = {"PIQP": 3000, "DAQP": 1500}  # beyond which each is far slower


def format_row(
    name: str, design: Design, working_set_size: str, seconds: float, peer_seconds: dict[str, float]
) -> Row:
    best, shape = min(peer_seconds, key=peer_seconds.__getitem__), "{} × {}".format(*design.X.shape)
    times = (
        format_duration(peer_seconds[best]),
        format_duration(seconds),
        format_ratio(peer_seconds[best] / seconds),
    )
    return name, shape, working_set_size, best, *times


def compute_linear_term(dual: EpsilonDual, sides: Array) -> Array:
    return -sides * np.where(sides > 0, *dual.edges)


def solve_dense(solver: str, dual: EpsilonDual, sides: Array) -> Array:
    """Return α − α′ from a dense QP with one variable per trial."""
    P = dual.K.get_submatrix(np.arange(len(sides))) * np.outer(sides, sides) / dual.mean_eigenvalue
    q = compute_linear_term(dual, sides) / dual.mean_eigenvalue
    limits = {"A": sides[None], "b": np.array([dual.alpha_sum]), "lb": 0 * sides, "ub": dual.C}
    return sides * solve_qp(solver, P + JITTER * np.eye(len(P)), q, **limits).x


def solve_low_rank(dual: EpsilonDual, sides: Array) -> Array:
    """Return α − α′ from a sparse QP with w as extra variables, which makes P diagonal."""
    X, solver = dual.K.rows, piqp.SparseSolver()
    zeros, unbounded = np.zeros(X.shape[1]), np.full(X.shape[1], np.inf)
    A = sparse.bmat([[X.T * sides, -sparse.eye(len(zeros))], [sides[None], None]], format="csc")
    P = sparse.diags(np.append(0 * sides, zeros + 1), format="csc")
    q, b = np.append(compute_linear_term(dual, sides), zeros), np.append(zeros, dual.alpha_sum)
    solver.setup(P, q, A, b, x_l=np.append(0 * sides, -unbounded), x_u=np.append(dual.C, unbounded))
    solver.solve()
    return sides * solver.result.x[: len(sides)]


def time_libraries(dual: EpsilonDual, alpha: Array) -> dict[str, float]:
    """Return the seconds of each library that reaches the objective of `alpha`, given its signs."""

    def compute_objective(alpha: Array) -> float:
        return float(alpha @ (np.where(alpha > 0, *dual.edges) - dual.K @ alpha / 2))

    solvers: dict[str, Callable[[EpsilonDual, Array], Array]] = {
        name: partial(solve_dense, name.lower())
        for name, max_variables in MAX_DENSE_VARIABLES.items()
        if len(alpha) <= max_variables
    }
    if not dual.K.is_full_matrix:
        solvers["PIQP, sparse"] = solve_low_rank
    sides, expected, timings = np.where(alpha < 0, -1.0, 1.0), compute_objective(alpha), {}
    for name, solve in solvers.items():
        try:
            seconds, peer_alpha = time_call(solve, dual, sides, time_budget_seconds=1)
        except InputError:  # DAQP can fail on a singular matrix
            continue
        assert compute_objective(peer_alpha) <= expected + TOLERANCE * abs(expected), name
        if np.isclose(compute_objective(peer_alpha), expected, rtol=TOLERANCE, atol=0):
            timings[name] = seconds
    return timings


def measure_minmax() -> Iterator[Row]:
    for shape in (1400, 175), (1400, 700), (1400, 1225), (14000, 525):
        X, targets = generate_features_and_targets(*shape, N_CLASSES)
        problem = make_minmax_problem(Design(X), targets[:1], 0)
        solve = partial(solve_minmax_exactly, problem, solve_approximately(problem), TOLERANCE)
        seconds, solution = time_call(solve, time_budget_seconds=1)
        with patch.object(complement, "solve_on_complement", lambda *_, **__: None):
            peer_seconds, peer_solution = time_call(solve, time_budget_seconds=1)
        assert max(solution.gap[0], peer_solution.gap[0]) <= TOLERANCE
        name = "Interior point, `minmax` at λ = 0"
        yield format_row(name, problem.design, "near the margin", seconds, {"PIQP": peer_seconds})


def measure_svr() -> Iterator[Row]:
    """Yield timings with and without signal. Without it, most trials are near the tube's edge."""
    settings = [(1400, 175, True), (14000, 525, True), (3000, 200, False), (20000, 32, False)]
    for n_trials, n_features, has_signal in settings:
        X, targets = generate_features_and_targets(
            n_trials, n_features, N_CLASSES if has_signal else 10
        )
        X = X if has_signal else np.random.default_rng(0).permutation(X)
        problem = make_epsilon_problem(Design(X), targets[:1], 1)
        solve = EpsilonDual.solve_interior_point
        with patch.object(EpsilonDual, solve.__name__, autospec=True, side_effect=solve) as mock:
            solution = solve_epsilon_exactly(problem, solve_approximately(problem), TOLERANCE)
        assert solution.gap[0] <= TOLERANCE
        (dual,) = mock.call_args.args
        seconds, alpha = time_call(solve, dual, time_budget_seconds=1)
        peer_seconds = time_libraries(dual, alpha)
        yield format_row(
            "Interior point, `svr`", problem.design, str(len(alpha)), seconds, peer_seconds
        )


def measure_newton() -> Iterator[Row]:
    """Yield timings, where the libraries get only the trials on the edge or that Newton changed."""
    lambda2 = 20
    for n_features in 175, 700, 2625:
        X, targets = generate_features_and_targets(1400, n_features, N_CLASSES)
        problem = make_epsilon_problem(Design(X @ X.T, Kernel("precomputed")), targets[:1], lambda2)
        design, (low, high) = problem.design, problem.tube_bounds
        C = problem.weights / (2 * lambda2)
        approximate = solve_approximately(problem, MAX_NEWTON_START_GAP)
        warm_start = problem.project_to_feasible(approximate.beta)[0] / lambda2
        seconds, alpha = time_call(solve_active_set, design, low[0], high[0], C, warm_start)
        assert problem.certify_multipliers(lambda2 * alpha[None]).gap[0] <= TOLERANCE
        working_set = ~np.isclose(alpha, warm_start) | problem.is_on_tube_edge(lambda2 * alpha)
        fixed_alpha = alpha * ~working_set
        kernel_seconds, K = time_call(CenteredKernel, design, working_set)
        shifted_bounds = np.vstack(problem.tube_bounds) - design.gram @ fixed_alpha
        edges = shifted_bounds[:, working_set] + K.means * fixed_alpha.sum()
        dual = EpsilonDual(K, edges, C[working_set], -fixed_alpha.sum())
        peer_seconds = time_libraries(dual, alpha[working_set])
        peer_seconds = {name: kernel_seconds + elapsed for name, elapsed in peer_seconds.items()}
        yield format_row(
            "Newton's method", Design(X), str(working_set.sum()), seconds, peer_seconds
        )


def measure_libsvm() -> Iterator[Row]:
    for n_trials in 300, 2500:
        X, _ = generate_features_and_targets(n_trials, 5, N_CLASSES)
        curve = np.sin(4 * X[:, 0]) + np.random.default_rng(1).normal(0, EPSILON, n_trials)
        problem = make_epsilon_problem(Design(X, Kernel("rbf")), curve[None], 0.5)
        K = CenteredKernel(problem.design, np.arange(n_trials))
        seconds, solution = time_call(libsvm.solve_with_libsvm, problem, TOLERANCE)
        assert solution.gap[0] <= TOLERANCE
        dual = EpsilonDual(K, np.vstack(problem.tube_bounds), np.ones(n_trials), 0.0)
        peer_seconds = time_libraries(dual, solution.beta[0] / problem.lambda2)
        yield format_row(
            "libsvm's start, RBF", problem.design, str(n_trials), seconds, peer_seconds
        )


def build_section() -> str:
    header = "Finisher", "Trials × features", "Working set", "Library", "Library's time", "Ours"
    rows = chain(measure_minmax(), measure_svr(), measure_newton(), measure_libsvm())
    return format_markdown_table([*header, "Ratio"], rows)
