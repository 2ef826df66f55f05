"""The ε-insensitive loss as a classifier and as a regressor."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_scalar

from onelayer.estimators.base import NetworkClassifier, NetworkEstimator
from onelayer.estimators.inputs import check_number, validate_sample_weight
from onelayer.solvers.design import Kernel
from onelayer.solvers.epsilon.loss import EpsilonLoss
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array


class _EpsilonEstimator(NetworkEstimator):
    """The settings of the ε-insensitive loss and its kernel."""

    epsilon: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    solver: str

    def _build_loss(self, expansion: bool) -> EpsilonLoss:
        check_number(self.epsilon, "epsilon")
        check_number(self.tol, "tol", positive=True)
        return EpsilonLoss(self.epsilon, self.tol, self.solver, expansion)

    def _build_kernel(self, features: Array) -> Kernel:
        if self.kernel not in ("linear", "rbf", "poly", "precomputed"):
            raise InputError(f"kernel is '{self.kernel}': use linear, rbf, poly or precomputed.")
        if self.kernel == "precomputed" and features.shape[0] != features.shape[1]:
            raise InputError(f"A precomputed kernel must be square, not {features.shape}.")
        gamma: Any = {"scale": None, "auto": 1 / features.shape[1]}.get(str(self.gamma), self.gamma)
        if gamma is not None:
            check_number(gamma, "gamma", positive=True)
        check_scalar(self.degree, "degree", Integral, min_val=1)
        if self.kernel == "poly":
            check_number(self.coef0, "coef0")  # a negative one makes the problem non-convex
        return Kernel(self.kernel, gamma, self.degree, self.coef0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


class EpsilonClassifier(_EpsilonEstimator, NetworkClassifier):
    """Support vector regression on the class targets: min Σ max(0, abs(r) − ε) + λ²‖w‖².

    X and the attributes are as for `TikhonovClassifier`. Only the linear kernel has ``coef_``.

    Parameters
    ----------
    lambda2 : float, default=1
        λ², which is 1 / (2C).
    epsilon : float, default=0.5
        Residuals up to this size have no loss. Class targets are ±4.6.
    kernel : {"linear", "rbf", "poly", "precomputed"}, default="linear"
    gamma, degree, coef0
        The kernel's parameters, as in scikit-learn.
    tol : float, default=1e-4
        The tolerance on the relative duality gap.
    solver : str, default="admm"
        Or a qpsolvers solver, which solves the dual quadratic program as published.

    Examples
    --------
    >>> from onelayer import EpsilonClassifier
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> EpsilonClassifier(lambda2=0.01, kernel="rbf").fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        lambda2: float = 1.0,
        epsilon: float = 0.5,
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-4,
        solver: str = "admm",
    ) -> None:
        self.lambda2, self.epsilon, self.tol, self.solver = lambda2, epsilon, tol, solver
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the classifier. The folds that calibrate `predict_proba` keep ``groups`` whole."""
        loss = self._build_loss(expansion=False)
        return self._fit(X, y, sample_weight, groups, loss, self.lambda2)


class EpsilonSVR(RegressorMixin, _EpsilonEstimator):
    """Support vector regression on one target or many: f(x) = Σ (α − α′) k(xᵢ, x) + b.

    X is (samples, features), or trials or Epochs, which are flattened. y is (samples,) or
    (samples, targets).

    Parameters
    ----------
    C : float, default=1
    epsilon : float, default=0.1
        Residuals up to this size, in the units of y, have no loss.
    kernel : {"linear", "rbf", "poly", "precomputed"}, default="rbf"
    gamma, degree, coef0
        The kernel's parameters, as in scikit-learn.
    tol : float, default=1e-6
        The tolerance on the relative duality gap.
    solver : str, default="admm"
        Or a qpsolvers solver, which solves the dual quadratic program as published.

    Attributes
    ----------
    support_ : ndarray of shape (support vectors,)
        The indices of the samples with a nonzero dual coefficient for any target.
    support_vectors_ : ndarray of shape (support vectors, features)
    dual_coef_ : ndarray of shape (targets, support vectors)
        α − α′.
    gap_ : ndarray of shape (targets,)

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import EpsilonSVR
    >>> x = np.linspace(-3, 3, 80)[:, None]
    >>> curve = EpsilonSVR(C=10, epsilon=0.1, gamma=1).fit(x, np.sinc(x[:, 0]))
    >>> bool(np.abs(curve.predict(x) - np.sinc(x[:, 0])).max() < 0.101)
    True
    """

    def __init__(
        self,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-6,
        solver: str = "admm",
    ) -> None:
        self.C, self.epsilon, self.tol, self.solver = C, epsilon, tol, solver
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the regressor. ``sample_weight`` multiplies each sample's C."""
        X, y = self._validate_training_data(X, y, multi_output=True, y_numeric=True)
        check_number(self.C, "C", positive=True)
        self._target_shape = y.shape[1:]
        targets = y.reshape(len(X), -1)
        weights = validate_sample_weight(sample_weight, len(X))
        loss = self._build_loss(expansion=True)
        self._fit_readout(X, targets, weights, loss, 1 / (2 * self.C))
        dual = np.asarray(self.readout_.solution.dual)
        self.support_ = np.flatnonzero(dual.any(axis=1))
        self.support_vectors_ = self._compute_features(X)[self.support_]
        self.dual_coef_ = dual[self.support_].T
        return self

    def predict(self, X: Any) -> Array:
        """Return predictions (samples,) or (samples, targets), shaped like the training y."""
        X = self._validate_trials(X)
        return self._compute_outputs(X).reshape(len(X), *self._target_shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
