"""Independent references and instrumentation for the solvers' tests."""

from unittest.mock import patch

import numpy as np
from hypothesis import strategies as st
from qpsolvers import solve_qp
from scipy.optimize import linprog
from sklearn.linear_model import Ridge

from helpers.factories import TARGET_MAGNITUDE, make_signed_targets
from onelayer.solvers.admm import AdmmIteration
from onelayer.solvers.problem import ExactSolver

FEATURE_COUNTS = st.sampled_from([1, 5, 38, 39, 40, 90])  # primal and dual forms of 40 trials
# Its estimate of 10 seconds makes ADMM the faster method, and calling it fails the test.
UNUSABLE_EXACT_SOLVER = ExactSolver(None, lambda *_: 10.0)


def spy_on_admm_steps():
    """Return a context manager whose mock counts the calls of `AdmmIteration.run_steps`."""
    run_steps = AdmmIteration.run_steps
    return patch.object(AdmmIteration, "run_steps", autospec=True, side_effect=run_steps)


def append_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def fit_reference_ridge(X, targets, weights, lambda2):
    """Fit scikit-learn's ridge regression to [X 1], so that the bias is penalised."""
    return Ridge(lambda2, fit_intercept=False, solver="svd").fit(append_ones(X), targets, weights)


def compute_minmax_optimum(X, t, lambda2):
    """Compute the optimal objective of the paper's program by quadprog, or by HiGHS at λ = 0."""
    rows, slack = np.column_stack([np.ones(len(X)), X]), np.ones((len(X), 1))
    G, h = np.block([[rows, -slack], [-rows, -slack]]), np.concatenate([t, -t])
    c = np.eye(G.shape[1])[-1]  # selects ε
    if not lambda2:
        return linprog(c, G, h, bounds=(None, None), method="highs").fun ** 2
    P = np.diag(lambda2 * (1 - c) + c)
    x = solve_qp(P, np.zeros_like(c), G, h, solver="quadprog")
    return x @ P @ x


def assert_within_gap(model, X, y, tol):
    """Assert that each min-max output's objective is within the relative gap of the reference."""
    assert model.gap_.max() <= tol
    targets = make_signed_targets(y).T[-len(model.coef_) :]  # of two classes, only the second
    for t, w, b in zip(targets, model.coef_, model.intercept_, strict=True):
        objective = np.max((X @ w + b - t) ** 2) + model.lambda2 * (w @ w + b**2)
        optimum = compute_minmax_optimum(X, t, model.lambda2)
        gap_scale = min(optimum, TARGET_MAGNITUDE**2 - optimum)
        assert -1e-7 <= objective - optimum <= 1.05 * tol * gap_scale + 1e-9
