"""Base classes of the network estimators: a fit at one λ², fitted attributes and predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from onelayer.core.targets import ClassificationTarget, encode_class_targets
from onelayer.decoders.calibration import Calibration
from onelayer.decoders.checks import check_finite_scores, check_finite_weights
from onelayer.estimators.folds import make_stratified_folds
from onelayer.estimators.inputs import EpochsEstimator, check_number, validate_sample_weight
from onelayer.solvers.design import LINEAR_KERNEL, Design, Kernel, Loss, Readout
from onelayer.stats.patterns import compute_activation_patterns
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array


class NetworkEstimator(EpochsEstimator):
    """Stores a copy of the training trials, to compute patterns and calibration on demand."""

    def _fit_readout(
        self, X: Array, targets: Array, weights: Array, loss: Loss, lambda2: float
    ) -> None:
        features = self._compute_features(X)
        design = Design(features, self._build_kernel(features))
        solution = next(loss.solve_path(design, targets, weights, [lambda2]))
        check_finite_weights({"coef_": solution.coef, "intercept_": solution.intercept})
        self.readout_ = Readout.from_solution(design, solution)
        self.gap_ = self.readout_.solution.gap
        self._X = None if design.kernel.name == "precomputed" else X.copy()

    def _compute_features(self, X: Array) -> Array:
        return X.reshape(len(X), -1)

    def _build_kernel(self, features: Array) -> Kernel:
        return LINEAR_KERNEL

    def _compute_outputs(self, X: Array) -> Array:
        inputs = self.readout_.compute_inputs(self._compute_features(X))
        return check_finite_scores(self.readout_.solution.compute_outputs(inputs))

    @property
    def _exposed_outputs(self) -> slice:
        """The outputs that `coef_`, `intercept_` and `patterns_` include."""
        return slice(None)

    @property
    def coef_(self) -> Array:
        """The weights (outputs, features), which only a linear kernel has."""
        check_is_fitted(self)
        if self.readout_.kernel.name != "linear":
            raise AttributeError("coef_ is only available with the linear kernel.")
        return self.readout_.solution.coef.T[self._exposed_outputs]

    @property
    def intercept_(self) -> Array:
        """The bias of each output, as (outputs,)."""
        check_is_fitted(self)
        return self.readout_.solution.intercept[self._exposed_outputs]

    @property
    def patterns_(self) -> Array:
        """Each output's activation pattern (Haufe et al. 2014), in the shape of a trial."""
        check_is_fitted(self)
        if self._X is None:
            raise AttributeError("patterns_ is not available with a precomputed kernel.")
        outputs = self._compute_outputs(self._X)[:, self._exposed_outputs]
        return compute_activation_patterns(self._X, outputs)


@dataclass
class _Calibrator:
    """Cross-validates a classifier on its training trials at the first `predict_proba` call."""

    base_estimator: Any
    X: Array
    labels: Array
    groups: Array | None
    weights: Array | None

    @cached_property
    def calibration(self) -> Calibration:
        if not (folds := make_stratified_folds(self.labels, self.groups)):
            raise InputError("Probabilities need two trials of each class, in different groups.")
        test_indices, scores = [], []
        has_weight = np.ones(len(self.X), dtype=bool) if self.weights is None else self.weights > 0
        for train, held_out in folds:
            test = held_out[has_weight[held_out]]
            if not len(test):
                continue
            fit_params = {} if self.weights is None else {"sample_weight": self.weights[train]}
            X_train, X_test = self.X[train], self.X[test]
            if getattr(self.base_estimator, "kernel", "") == "precomputed":
                X_train, X_test = X_train[:, train], X_test[:, train]
            estimator = clone(self.base_estimator).fit(X_train, self.labels[train], **fit_params)
            scores.append(estimator._compute_scores(X_test))
            test_indices.append(test)
        target = ClassificationTarget(tuple(map(str, range(self.labels.max() + 1))))
        return Calibration.fit(target, self.labels, np.concatenate(test_indices), np.vstack(scores))


class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """With two classes, the fitted attributes hold only the second class's output."""

    __metadata_request__fit = {"groups": True}

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, loss: Loss, lambda2: float
    ) -> Self:
        check_number(lambda2, "lambda2")
        X, y = self._validate_training_data(X, y)
        check_classification_targets(y)
        check_consistent_length(y, groups)
        base_weights = validate_sample_weight(sample_weight, len(y))
        self.classes_, labels = np.unique(y, return_inverse=True)
        totals = np.bincount(labels, base_weights)
        n_classes = np.count_nonzero(totals)
        if n_classes < 2:
            raise InputError("y holds one class, and a classifier needs at least two.")
        weights = (
            base_weights * base_weights.sum() / (n_classes * np.where(totals, totals, 1)[labels])
        )
        self._fit_feature_transform(X, labels, weights)
        targets = encode_class_targets(labels, len(self.classes_))
        self._fit_readout(X, targets, weights, loss, lambda2)
        self._calibrator = _Calibrator(
            type(self)(**self.get_params()),
            X if self._X is None else self._X,
            labels,
            None if groups is None else np.array(groups),
            None if sample_weight is None else base_weights.copy(),
        )
        return self

    def _fit_feature_transform(self, X: Array, labels: Array, weights: Array) -> None:
        """Fit whatever `_compute_features` needs. By default it needs nothing."""

    @property
    def _exposed_outputs(self) -> slice:
        return slice(1 if len(self.classes_) == 2 else 0, None)

    def _compute_scores(self, X: Any) -> Array:
        trials = self._validate_trials(X)
        return check_finite_scores(self.readout_.compute_scores(self._compute_features(trials)))

    def decision_function(self, X: Any) -> Array:
        """Return scores (trials, classes), or with two classes the second's as (trials,)."""
        scores = self._compute_scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the class of the largest output, as (trials,)."""
        scores = self._compute_scores(X)
        return self.classes_[ClassificationTarget(()).predict_from_scores(scores)]

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities (trials, classes) under a uniform class prior.

        The first call calibrates them by four-fold validation on the training trials.
        """
        scores = self._compute_scores(X)
        return self._calibrator.calibration.compute_probabilities(scores)
