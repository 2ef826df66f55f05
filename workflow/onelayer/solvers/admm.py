"""ADMM on all outputs at once, shared by the min-max and ε-insensitive losses.

Split min loss(f) + λ²‖w‖² on the constraint Xw + b = f. With a state z (outputs, trials), a step is

    f  = argmin loss(f) + ρ‖f − z‖²                the proximal map, with multipliers β = ρ(f − z)
    v  = z + (f − z) / a
    Xw + b = Hv                                    a ridge regression with the penalty c = λ²/γ
    z ← z + (Hv − f) / (1 − a)

where ρ = γ(1 − a)/a. All outputs share the hat matrix H, so a step is one matrix product.

Every relaxation a in (0, 1) has the same fixed point, and a = ½ is the Peaceman–Rachford step.
As in vector approximate message passing, convergence is fastest where a equals both the mean
leverage tr(H)/n and the fraction of trials at a kink of the loss. That determines a and tunes c.

The outputs Hv miss the kinks by r = f − Hv, and their gap is proportional to r. If K is invertible,
a network can interpolate f. Its gap is γ·rᵀ(cK⁻¹ + 2I + K/c)r, which converges twice as fast.
"""

from typing import NamedTuple

import numpy as np

from onelayer.solvers import costs
from onelayer.solvers.acceleration import AndersonAccelerator, MomentumAccelerator
from onelayer.solvers.precision import MIN_DIVISOR
from onelayer.solvers.problem import BatchProblem, BatchSolution, dot_rows
from onelayer.solvers.ridge.cholesky import RidgeCholesky
from onelayer.solvers.ridge.factors import FactorizationCache
from onelayer.solvers.ridge.subspace import Subspace
from onelayer.utils.typing import Array

RELAXATION_BOUNDS = (0.02, 0.85)  # beyond these, the steps grow too long to be stable
RELAXATION_SHRINKAGE = 0.08  # at λ = 0, a moves this far toward ½, so that no direction grows
MIN_INITIAL_LEVERAGE = 0.25  # at λ = 0 until the first checkpoint, while more trials are active
SAFE_RELAXATION = 0.5  # converges on every convex problem
DIVERGENCE_RATIO = 100  # of the residual's norm to the first residual's
MAX_RESIDUAL_RATIO = 0.7  # while the steps double, even a linear program halves its residual
MAX_ACTIVE_FRACTION = 0.95  # of the rank. Degrees of freedom near the rank would need c near zero.
MAX_GAMMA_FACTOR = 30  # the largest change of γ at one checkpoint
BALANCE_COEFFICIENT, ODDS_EXPONENT = 0.8, 0.25  # fitted to the best γ at 1.1 to 8 trials per weight
MIN_UNREGULARIZED_GAMMA_FACTOR = 1.6  # a smaller change does not make up for resetting the momentum
INTERPOLATION_STEPS_SAVED = 10  # by interpolating f, at the default gap
MAX_ERROR_AMPLIFICATION = 1000  # mean eigenvalue of cK⁻¹, above which interpolation saves little
GAP_COEFFICIENTS = (1.2, 4, 0.8)  # of r² by the means of cK⁻¹, I and K/c, fitted to the true gaps


class WarmStart(NamedTuple):
    """Initial outputs and multipliers, both (outputs, trials)."""

    fitted: Array
    beta: Array


class AdmmIteration:
    """The latest iterate of every output, and the state z of the ``running_outputs``."""

    def __init__(
        self, problem: BatchProblem, start: WarmStart, factors: FactorizationCache
    ) -> None:
        self.problem, self.factors = problem, factors
        self.dtype: type = np.float32
        self.fitted, self.beta = start.fitted.astype(self.dtype), start.beta.astype(self.dtype)
        self.ridge_beta = np.zeros_like(self.beta)  # γ(v − Hv), the exact dual of `fitted`
        self.proximal = self.fitted.copy()  # f
        self.step_count, self.is_safe_mode = 0, False
        shape = len(problem.design), problem.design.gram_size
        saved_seconds = INTERPOLATION_STEPS_SAVED * costs.ADMM_STEP_COST(*shape, len(self.beta))
        is_faster = saved_seconds > costs.FACTORIZATION_COST(*shape)
        self.may_interpolate = is_faster and problem.accepts_primal_weights
        self._set_step_size(problem.estimate_step_size())

    @property
    def ridge(self) -> Subspace | RidgeCholesky:
        """The operator H. Only `factors` holds it, so that it is freed before its replacement."""
        ridge = self.problem.subspace or self.factors.cached_factor
        assert ridge
        return ridge

    def start_outputs(self, outputs: Array) -> None:
        """Start iterating on the output indices ``outputs``, from their latest iterates."""
        self.running_outputs = outputs
        self.running_problem = self.problem.select_outputs(outputs, self.dtype)
        self.z = self.fitted[outputs] - self.beta[outputs] / self.rho
        subspace = self.problem.subspace  # with λ² > 0, Anderson acceleration needs no damping
        self.signal_direction: Array | None = None
        if subspace and not self.is_safe_mode:
            self.signal_direction = subspace.compute_signal_direction(self.running_problem.targets)
        self.reference_point: Array | None = None  # in float64, a v and its exact Hv
        self.accelerator: AndersonAccelerator | MomentumAccelerator
        if not self.problem.lambda2:
            self.accelerator = MomentumAccelerator(self.step_count)
        elif self.is_safe_mode:
            self.accelerator = AndersonAccelerator(self.z, memory=1)
        else:
            self.accelerator = AndersonAccelerator(self.z)
        self.first_residual, self.checkpoint_residual = 0.0, np.inf

    def run_steps(self, step_count: int) -> tuple[Array, Array]:
        """Run ``step_count`` steps, and return `BatchProblem.estimate_gap` of the result."""
        z, a = self.z, self.relaxation
        for _ in range(step_count):
            f = self.running_problem.prox(z, self.rho)
            prox_step = f - z
            v = z + prox_step / a
            fitted = self._apply_hat_matrix(v)
            residual = (fitted - f) / (1 - a)
            if self.signal_direction is not None:
                damping = (1 - a) * dot_rows(residual, self.signal_direction)
                residual -= damping[:, None] * self.signal_direction
            self.first_residual = self.first_residual or float(np.linalg.norm(residual))
            z = self.accelerator(z, residual)
        self.z, self.step_count = z, self.step_count + step_count
        beta, ridge_beta = self.rho * prox_step, self.gamma * (v - fitted)
        self.fitted[self.running_outputs], self.beta[self.running_outputs] = fitted, beta
        self.ridge_beta[self.running_outputs], self.proximal[self.running_outputs] = ridge_beta, f
        self.residual_norm = float(np.median(dot_rows(residual, residual)) ** 0.5)
        is_diverging = np.linalg.norm(residual) > DIVERGENCE_RATIO * self.first_residual
        if is_diverging and not self.is_safe_mode:
            self._restart_in_safe_mode()
        absolute_gap = None
        if self._uses_interpolation:
            absolute_gap = self._estimate_interpolation_gap(f - fitted)
        return self.running_problem.estimate_gap(fitted, beta, ridge_beta, absolute_gap)

    def _estimate_interpolation_gap(self, r: Array) -> Array:
        """Estimate γ·rᵀ(cK⁻¹ + 2I + K/c)r from the mean eigenvalue of each term."""
        c = self.problem.lambda2 / self.gamma
        means = c * self.factors.mean_inverse_eigenvalue, 1, self.problem.design.mean_eigenvalue / c
        return self.gamma * np.dot(GAP_COEFFICIENTS, means) * dot_rows(r, r)

    @property
    def _uses_interpolation(self) -> bool:
        """Whether the solution is the network that interpolates f, instead of that of Hv."""
        c = self.problem.lambda2 / self.gamma
        if not (self.may_interpolate and c):
            return False
        return c * self.factors.mean_inverse_eigenvalue < MAX_ERROR_AMPLIFICATION

    def _apply_hat_matrix(self, v: Array) -> Array:
        """Compute Hv. With a float64 state, only the change in v is multiplied, in float32."""
        if self.dtype is np.float32:
            return self.ridge.apply_hat_matrix(v)
        if self.reference_point is None:
            coef, intercept = self.ridge.fit(v)
            fitted = self.problem.design.evaluate_coef(coef)[0] + intercept[:, None]
            self.reference_point = np.stack([v, fitted])
        change = (v - self.reference_point[0]).astype(np.float32)
        return self.reference_point[1] + self.ridge.apply_hat_matrix(change)

    def drop_finished_outputs(self, keep_mask: Array) -> None:
        """Keep only the running outputs where ``keep_mask`` is true."""
        if not keep_mask.all():
            self.running_outputs, self.z = self.running_outputs[keep_mask], self.z[keep_mask]
            self.running_problem = self.problem.select_outputs(self.running_outputs, self.dtype)
            self.accelerator.select_rows(keep_mask)
            if self.signal_direction is not None:
                self.signal_direction = self.signal_direction[keep_mask]
            if self.reference_point is not None:
                self.reference_point = self.reference_point[:, keep_mask]

    def promote_to_float64(self) -> None:
        """Keep the state in float64, from the next call of `start_outputs`."""
        self.dtype = float
        self.fitted, self.beta = self.fitted.astype(float), self.beta.astype(float)
        self.ridge_beta, self.proximal = self.ridge_beta.astype(float), self.proximal.astype(float)

    def certify_outputs(self, outputs: Array, tol: float) -> BatchSolution:
        """Recompute the latest iterate of ``outputs`` in float64, with its duality gap."""
        problem, ridge_beta = self.problem.select_outputs(outputs), self.ridge_beta[outputs]
        if self._uses_interpolation and (interpolator := self.factors.interpolation_factor):
            coef, intercept = interpolator.fit(self.proximal[outputs])
            return problem.certify_solution(coef, intercept, self.beta[outputs])
        # At λ = 0, only multipliers that are orthogonal to the subspace give a bound.
        beta = self.beta[outputs] if problem.lambda2 else ridge_beta
        fitted, beta = problem.repair_iterate(self.fitted[outputs], beta, tol)
        v = fitted + ridge_beta.astype(float) / self.gamma
        return problem.certify_solution(*self.ridge.fit(v), beta)

    def update_step_size(self, update_gamma: bool) -> None:
        """Enter safe mode if the residual stagnates, and retune γ if ``update_gamma``."""
        previous_settings = self.gamma, self.relaxation, self.is_safe_mode
        self.is_safe_mode |= self.residual_norm > MAX_RESIDUAL_RATIO * self.checkpoint_residual
        self.checkpoint_residual, self.reference_point = self.residual_norm, None
        if not update_gamma:
            factor = 1.0
        elif self.problem.lambda2:
            factor = self._compute_dof_factor()
        else:
            factor = self._compute_balance_factor()
        factor = float(np.clip(factor, 1 / MAX_GAMMA_FACTOR, MAX_GAMMA_FACTOR))
        self._set_step_size(self.gamma * factor)
        if (self.gamma, self.relaxation, self.is_safe_mode) != previous_settings:
            self.start_outputs(self.running_outputs)

    def _compute_dof_factor(self) -> float:
        """Compute the factor on γ that gives H one degree of freedom per active trial.

        It is exact for equal eigenvalues, where tr(H) = rank / (1 + c/σ²). With more trials than
        features the active count itself depends on γ, so the square root of the factor is returned.
        """
        rank = min(self.problem.design.gram_size + 1, len(self.problem.design))
        beta = self.beta[self.running_outputs]
        active_count = np.median(self.running_problem.count_active_trials(beta))
        target_dof, dof = np.clip([active_count, self.ridge.dof], 1, MAX_ACTIVE_FRACTION * rank)
        factor = target_dof / (rank - target_dof) * (rank - dof) / dof
        return float(factor if self.problem.design.is_dual else np.sqrt(factor))

    def _compute_balance_factor(self) -> float:
        """Compute the factor on γ that gives Hv and v − Hv about the same norm."""
        fitted = self.fitted[self.running_outputs].astype(float)
        residuals = fitted - self.running_problem.targets
        beta = self.ridge_beta[self.running_outputs].astype(float)
        primal_norm2 = np.minimum(dot_rows(fitted, fitted), dot_rows(residuals, residuals))
        ratio = np.median(np.sqrt(dot_rows(beta, beta) / (primal_norm2 + MIN_DIVISOR))) / self.gamma
        odds = self.relaxation / (1 - self.relaxation)
        factor = float(ratio * BALANCE_COEFFICIENT * odds**ODDS_EXPONENT)
        is_negligible = 1 / MIN_UNREGULARIZED_GAMMA_FACTOR < factor < MIN_UNREGULARIZED_GAMMA_FACTOR
        return 1.0 if is_negligible else factor

    def _set_step_size(self, gamma: float) -> None:
        lambda2, subspace = self.problem.lambda2, self.problem.subspace
        self.gamma = gamma if subspace else lambda2 / self.factors.get_factor(lambda2 / gamma).c
        leverage = self.ridge.dof / len(self.problem.design)
        shrinkage = RELAXATION_SHRINKAGE if subspace else 0
        if self.is_safe_mode:
            shrinkage = 1
        if subspace and not self.step_count:
            leverage = max(leverage, MIN_INITIAL_LEVERAGE)
        relaxation = leverage + shrinkage * (SAFE_RELAXATION - leverage)
        self.relaxation = float(np.clip(relaxation, *RELAXATION_BOUNDS))
        self.rho = self.gamma * (1 - self.relaxation) / self.relaxation

    def _restart_in_safe_mode(self) -> None:
        """Restart the running outputs from zero, with a relaxation that cannot diverge."""
        self.is_safe_mode = True
        for array in (self.fitted, self.beta, self.ridge_beta, self.proximal):
            array[self.running_outputs] = 0
        self._set_step_size(self.gamma)
        self.start_outputs(self.running_outputs)
