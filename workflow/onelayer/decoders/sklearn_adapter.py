"""Any scikit-learn estimator or pipeline as an approach."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import numpy as np
from pydantic import field_serializer, model_validator

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.targets import RegressionTarget, Target
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, FittedDecoder, OutOfFoldScores
from onelayer.decoders.calibration import Calibration
from onelayer.decoders.checks import check_finite_scores
from onelayer.decoders.nested_parameters import request_class_scores, seed_estimator
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.errors import InputError
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

MIN_PROBABILITY = 1e-12  # replaces 0 before taking the logarithm
MAX_PROBE_TRIALS = 60  # training trials that show whether three scores are per class or per pair


class SklearnDecoder(Decoder):
    estimator: Any
    """The dotted class name of a scikit-learn estimator, or a list of `{estimator, settings}` for a
    pipeline. In Python, it may also be an estimator instance."""
    settings: dict[str, Any] = {}
    """The constructor's arguments. Write a nested estimator as `{estimator, settings}`."""
    flatten: bool | None = None
    """Whether X is flattened to (trials, features). By default X is (trials, channels, samples),
    and is flattened only if the estimator rejects that shape."""

    saves_model = False  # saving would require a pickle

    @model_validator(mode="after")
    def _check_can_predict(self) -> Self:
        if not _supports_predict(self.build_estimator()):
            raise ValueError(f"{self.estimator_repr} has no predict. End it with a classifier")
        return self

    @field_serializer("estimator", when_used="json")
    def _serialize_estimator(self, estimator: Any) -> Any:
        return self.estimator_repr if hasattr(estimator, "get_params") else estimator

    @property
    def estimator_repr(self) -> str:
        return " ".join(repr(self.build_estimator()).split())

    def build_estimator(self) -> Any:
        """Return a new estimator that shares no nested object with the user's or another fit's."""
        from sklearn.base import clone

        return clone(_instantiate_estimator(self.estimator, self.settings))

    def find_errors(self, config: PreprocessingConfig) -> Iterator[str]:
        from sklearn.base import is_classifier, is_regressor

        if config.target and is_classifier(self.build_estimator()):
            yield "is a classifier, and target needs a regressor"
        if not config.target and is_regressor(self.build_estimator()):
            yield "is a regressor. Name a numeric column with target, or use a classifier"

    def fit(self, training_set: TrainingSet) -> FittedSklearnDecoder:
        trials, failures = training_set.trials, list[Exception]()
        for flatten in (False, True) if self.flatten is None else (self.flatten,):
            estimator = self.build_estimator()
            seed_estimator(estimator, training_set.split_config.seed)
            request_class_scores(estimator)
            try:
                estimator.fit(_prepare_input(trials.X, flatten), trials.y)
            except ValueError as failure:
                failures.append(failure)
                continue
            if not hasattr(estimator, "predict"):
                raise InputError(f"{self.estimator_repr} has no predict. End it with a classifier.")
            probe = _prepare_input(trials.X[:: 1 + len(trials) // MAX_PROBE_TRIALS], flatten)
            pairwise = _has_pairwise_scores(estimator, probe)
            return FittedSklearnDecoder(estimator, flatten, trials.target, pairwise)
        reasons = " With flattened trials: ".join(dict.fromkeys(map(str, failures)))
        raise InputError(f"{self.estimator_repr} could not be fitted. {reasons}") from failures[0]

    def fit_calibration(self, training: Trials, validation: OutOfFoldScores) -> Calibration:
        if isinstance(training.target, RegressionTarget):
            return Calibration()  # a regressor already predicts in the target's units
        return super().fit_calibration(training, validation)

    def describe_method(self, config: PreprocessingConfig) -> str:
        return f"was {self.estimator_repr}, on all channels"

    def estimate_cost(self, data_shape: DataShape) -> ComputeCost:
        """Estimate the unknown cost as that of quadratic discriminant analysis."""
        covariance_size = min(data_shape.n_channels * data_shape.n_samples, 4 * data_shape.n_trials)
        flops = 20 * covariance_size**2 * (covariance_size + data_shape.n_trials)
        return ComputeCost(flops, 8 * 6 * covariance_size**2 + 16 * data_shape.n_values)


@dataclass(frozen=True)
class FittedSklearnDecoder(FittedDecoder):
    estimator: Any
    flattens_input: bool
    target: Target
    has_pairwise_scores: bool = False  # whether decision_function has a column per class pair

    def compute_scores(self, X: Array) -> Array:
        """Return the decision function, or else log probabilities, or else one-hot predictions."""
        if not len(X):
            return np.empty((0, len(self.target.names)))
        X, estimator = _prepare_input(X, self.flattens_input), self.estimator
        source = type(estimator).__name__
        if isinstance(self.target, RegressionTarget):
            return check_finite_scores(np.reshape(estimator.predict(X), (len(X), 1)), source)
        classes = np.asarray(getattr(estimator, "classes_", range(len(self.target.names))))
        class_scores = np.empty((len(X), 0))
        if hasattr(estimator, "decision_function"):
            class_scores = np.reshape(estimator.decision_function(X), (len(X), -1))
            check_finite_scores(class_scores, source)
            if class_scores.shape[1] == 1:
                class_scores = np.hstack([-class_scores, class_scores])
            if self.has_pairwise_scores:
                class_scores = _convert_pairwise_scores(class_scores, len(classes))
        predictions = np.asarray(estimator.predict(X))
        # A decision function with any other number of columns is unusable.
        if class_scores.shape[1] != len(classes) and hasattr(estimator, "predict_proba"):
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                probabilities = check_finite_scores(estimator.predict_proba(X), source)
            class_scores = np.log(np.maximum(probabilities, MIN_PROBABILITY))
        if class_scores.shape[1] != len(classes):
            class_scores = (predictions[:, None] == classes).astype(float)
        scores = np.repeat(
            class_scores.min(axis=1, keepdims=True) - 1.0, len(self.target.names), axis=1
        )
        scores[:, classes] = class_scores
        # `predict` takes precedence, also where it breaks a tie or moves a threshold.
        mismatched = np.flatnonzero(self.target.predict_from_scores(scores) != predictions)
        scores[mismatched, predictions[mismatched]] = np.nextafter(
            scores[mismatched].max(axis=1), np.inf
        )
        return scores


def _supports_predict(estimator: Any) -> bool:
    """Return whether it can have ``predict`` once fitted. Stacking has none before that."""
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, Pipeline):
        return bool(estimator.steps) and _supports_predict(estimator.steps[-1][1])
    return hasattr(estimator, "predict") or hasattr(type(estimator), "predict")


def _has_pairwise_scores(estimator: Any, X: Array) -> bool:
    """Return whether the decision function explains the predictions of X better read as pairs.

    This finds the estimators that `request_class_scores` cannot reach, such as a user's wrapper.
    """
    classes = np.asarray(getattr(estimator, "classes_", ()))
    if len(classes) < 3 or not hasattr(estimator, "decision_function"):
        return False
    scores = np.reshape(estimator.decision_function(X.copy()), (len(X), -1))
    check_finite_scores(scores, type(estimator).__name__)
    if scores.shape[1] != math.comb(len(classes), 2):
        return False
    if scores.shape[1] != len(classes):
        return True
    predicted = estimator.predict(X)
    pairwise_winners = classes[_convert_pairwise_scores(scores, len(classes)).argmax(axis=1)]
    class_winners = classes[scores.argmax(axis=1)]
    return bool(np.sum(pairwise_winners == predicted) > np.sum(class_winners == predicted))


def _convert_pairwise_scores(scores: Array, n_classes: int) -> Array:
    """Convert (trials, pairs) in libsvm's order, where positive favours the pair's first class.

    A class scores its votes plus its summed margins mapped into (−⅓, ⅓), as in SVC's "ovr".
    """
    first, second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    votes = (scores >= 0) @ first + (scores < 0) @ second
    margins = scores @ (first - second)
    return votes + margins / (3 * (np.abs(margins) + 1))


def _prepare_input(X: Array, flatten: bool) -> Array:
    """Return a float64 copy, because an estimator may modify its input."""
    return np.array(X.reshape(len(X), -1) if flatten else X, dtype=float)


def _instantiate_estimator(estimator: Any, settings: Mapping[str, Any]) -> Any:
    """Return a new estimator. Only subclasses of scikit-learn's `BaseEstimator` are called."""
    from sklearn.base import BaseEstimator, clone
    from sklearn.pipeline import make_pipeline

    arguments = {name: _resolve_argument(value) for name, value in settings.items()}
    if isinstance(estimator, BaseEstimator):
        return clone(estimator).set_params(**arguments)
    if isinstance(estimator, list):
        steps = [{"estimator": step} if isinstance(step, str) else step for step in estimator]
        return make_pipeline(*map(_resolve_argument, steps)).set_params(**arguments)
    module, _, name = str(estimator).rpartition(".")
    if not all(part.isidentifier() and not part.startswith("__") for part in module.split(".")):
        raise ValueError(f"{estimator} is not a dotted class name, such as sklearn.svm.SVC")
    try:
        estimator_class = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{estimator} cannot be imported ({error})") from None
    if not (isinstance(estimator_class, type) and issubclass(estimator_class, BaseEstimator)):
        raise ValueError(f"{estimator} is not a scikit-learn estimator class")
    try:
        return estimator_class(**arguments)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _resolve_argument(value: Any) -> Any:
    if isinstance(value, Mapping) and "estimator" in value:
        if unknown := value.keys() - {"estimator", "settings"}:
            raise ValueError(f"put {unknown.pop()} of {value['estimator']} under its settings")
        return _instantiate_estimator(value["estimator"], value.get("settings") or {})
    return [_resolve_argument(item) for item in value] if isinstance(value, list) else value
