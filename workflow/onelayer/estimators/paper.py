"""The paper's two approaches as classifiers."""

from typing import Any, Self

from sklearn.utils import Tags

from onelayer.estimators.base import NetworkClassifier
from onelayer.estimators.inputs import check_number
from onelayer.solvers.minmax.loss import MinMaxLoss
from onelayer.solvers.ridge.squared import SquaredLoss


class TikhonovClassifier(NetworkClassifier):
    """Least squares: min Σ r² + λ²‖w‖² for each class's output, with balanced class weights.

    X is (trials, features), or trials or Epochs, which are flattened. It is never scaled.

    Parameters
    ----------
    lambda2 : float, default=160
        λ². The default suits features in [−1, 1], such as those of `RangeScaler`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, features), or (1, features) with two classes
    intercept_ : ndarray of shape (classes,), or (1,) with two classes
    patterns_ : ndarray
        An activation pattern in the shape of a trial, for each row of ``coef_``.

    Examples
    --------
    >>> from onelayer import TikhonovClassifier
    >>> X, y = [[0.0, 1.0], [0.1, 0.9], [1.0, 0.0], [0.9, 0.2]], ["up", "up", "down", "down"]
    >>> TikhonovClassifier(lambda2=0.1).fit(X, y).predict([[0.2, 0.8]]).tolist()
    ['up']
    """

    def __init__(self, lambda2: float = 160.0) -> None:
        self.lambda2 = lambda2

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the classifier. The folds that calibrate `predict_proba` keep ``groups`` whole."""
        return self._fit(X, y, sample_weight, groups, SquaredLoss(), self.lambda2)


class MinMaxClassifier(NetworkClassifier):
    """Min-max: min max r² + λ²‖w‖² for each class's output. It takes no sample weights.

    A class that no hyperplane separates from the rest gets w = 0, and ranks below all others.
    X and the other attributes are as for `TikhonovClassifier`.

    Parameters
    ----------
    lambda2 : float, default=0.1
    tol : float, optional
        The tolerance on the relative duality gap. By default 10⁻⁴, and 10⁻³ at λ = 0.
    solver : str, default="admm"
        Or a qpsolvers solver, which solves the paper's quadratic program as published.
    least_norm : bool, default=False
        At λ = 0, select the minimum-norm solution. Requires a qpsolvers solver.

    Attributes
    ----------
    gap_ : ndarray of shape (classes,)
        Each output's relative duality gap.

    Examples
    --------
    >>> from onelayer import MinMaxClassifier
    >>> X, y = [[0.0, 1.0], [0.1, 0.9], [1.0, 0.0], [0.9, 0.2]], ["up", "up", "down", "down"]
    >>> bool(MinMaxClassifier().fit(X, y).gap_.max() <= 1e-4)
    True
    """

    def __init__(
        self,
        lambda2: float = 0.1,
        tol: float | None = None,
        solver: str = "admm",
        least_norm: bool = False,
    ) -> None:
        self.lambda2, self.tol, self.solver, self.least_norm = lambda2, tol, solver, least_norm

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the classifier. The folds that calibrate `predict_proba` keep ``groups`` whole."""
        if self.tol is not None:
            check_number(self.tol, "tol", positive=True)
        loss = MinMaxLoss(self.tol, self.solver, self.least_norm)
        return self._fit(X, y, None, groups, loss, self.lambda2)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that overlap, by definition
        return tags
