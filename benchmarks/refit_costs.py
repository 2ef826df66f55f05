"""Time the solvers' components, and print the coefficients for `onelayer/solvers/costs.py`.

Run it with one BLAS thread: ``OPENBLAS_NUM_THREADS=1 ./run python -m benchmarks.refit_costs``.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from scipy.optimize import nnls

from benchmarks.problems import (
    WARM_START_GAP,
    generate_features_and_targets,
    make_epsilon_problem,
    make_minmax_problem,
    solve_approximately,
)
from onelayer.solvers import costs
from onelayer.solvers.admm import AdmmIteration, WarmStart
from onelayer.solvers.design import Design
from onelayer.solvers.epsilon.exact import EPSILON_EXACT_SOLVER
from onelayer.solvers.epsilon.newton import solve_active_set
from onelayer.solvers.minmax.exact import MINMAX_EXACT_SOLVER
from onelayer.solvers.problem import BatchProblem, ExactSolver
from onelayer.solvers.progress import GAP_CHECK_INTERVAL
from onelayer.solvers.ridge.cholesky import RidgeCholesky
from onelayer.solvers.ridge.factors import FactorizationCache

SHAPES = [(100, 40), (100, 300), (400, 100), (400, 320), (1000, 150), (1000, 500), (1000, 1500)]
SHAPES += [(1500, 900), (1500, 1250), (3000, 800), (6000, 400)]  # trials and features
N_CLASSES, TOLERANCE = 50, 1e-6

Sample = tuple[str, tuple[float, ...], float]  # a name in `costs`, its arguments, and the seconds


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def time_exact_solver(
    name: str, problem: BatchProblem, solver: ExactSolver, gap: float = WARM_START_GAP
) -> Sample:
    start = solve_approximately(problem, gap)
    # With the cost model replaced, `estimate_seconds` returns that model's arguments.
    with patch.object(costs, name, lambda *shape: shape):
        shape = solver.estimate_seconds(problem, np.count_nonzero(start.beta), start.gap[0])
    return name, shape, measure_cpu_seconds(partial(solver.solve, problem, start, TOLERANCE))


def generate_samples(n_trials: int, n_features: int) -> Iterator[Sample]:
    X, targets = generate_features_and_targets(n_trials, n_features, N_CLASSES)
    design, ones = Design(X), np.ones(n_trials)
    shape = n_trials, design.gram_size
    seconds = measure_cpu_seconds(lambda: RidgeCholesky(design, 10, ones).dof)
    yield "FACTORIZATION_COST", shape, seconds
    for n_outputs in (1, 20, N_CLASSES):
        problem = make_minmax_problem(design, targets[:n_outputs], 0.1)
        start = WarmStart(*np.zeros((2, n_outputs, n_trials)))
        state = AdmmIteration(problem, start, FactorizationCache(design, free_bias=False))
        state.start_outputs(np.arange(n_outputs))
        seconds = measure_cpu_seconds(partial(state.run_steps, GAP_CHECK_INTERVAL))
        yield "ADMM_STEP_COST", (*shape, n_outputs), seconds / GAP_CHECK_INTERVAL
    for lambda2, gap in product((0.01, 1.0), (0.001, 0.03, 1.0)):
        problem = make_minmax_problem(design, targets[:1], lambda2)
        yield time_exact_solver("DAQP_COST", problem, MINMAX_EXACT_SOLVER, gap)
    if not design.is_dual:
        problem = make_minmax_problem(design, targets[:1], 0)
        yield time_exact_solver("COMPLEMENT_COST", problem, MINMAX_EXACT_SOLVER)
    for lambda2 in (1.0, 100.0):
        svr_problem = make_epsilon_problem(design, targets[:1], lambda2)
        yield time_exact_solver("EPSILON_COST", svr_problem, EPSILON_EXACT_SOLVER)
    beta, (low, high) = solve_approximately(svr_problem).beta[0], svr_problem.tube_bounds
    function = partial(
        solve_active_set, design, low[0], high[0], ones / (2 * lambda2), beta / lambda2
    )
    yield "NEWTON_COST", (svr_problem.is_on_tube_edge(beta).sum(),), measure_cpu_seconds(function)


def main() -> None:
    rows = defaultdict(list)
    for shape in SHAPES:
        for name, arguments, seconds in generate_samples(*shape):
            rows[name].append(np.array(getattr(costs, name).count_operations(*arguments)) / seconds)
    for name, terms in rows.items():
        # Each row is divided by its time, so the fit is to relative errors.
        scale = np.max(terms, axis=0)
        fitted = nnls(terms / scale, np.ones(len(terms)))[0] / scale
        ratios = terms @ fitted
        print(
            f"{name}: ({', '.join(f'{coefficient:.1e}' for coefficient in fitted)}), which is "
            f"{ratios.min():.1f} to {ratios.max():.1f} times the seconds measured"
        )


if __name__ == "__main__":
    main()
