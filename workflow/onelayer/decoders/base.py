"""The interfaces that every approach implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from onelayer.config.base import ConfigModel
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import Trials
from onelayer.decoders.calibration import Calibration
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array


class FittedDecoder(ABC):
    """The result of `Decoder.fit`."""

    @abstractmethod
    def compute_scores(self, X: Array) -> Array:
        """Return scores (trials, outputs) for X (trials, channels, samples), each independently."""

    def compute_outputs(self, X: Array) -> Array:
        """Return the scores before any rule that ranks outputs. Activation patterns use these."""
        return self.compute_scores(X)


class SerializableDecoder(FittedDecoder):
    """A fitted decoder that a model file can store as JSON and plain arrays, without code."""

    @abstractmethod
    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]: ...

    @classmethod
    @abstractmethod
    def from_state(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self: ...


@dataclass(frozen=True)
class OutOfFoldScores:
    """Scores of training trials, each from a fit that excluded that trial."""

    trial_indices: Array
    scores: Array  # (rows, outputs)

    @classmethod
    def from_folds(cls, trial_indices: list[Array], scores: list[Array]) -> Self:
        return cls(np.concatenate(trial_indices), np.concatenate(scores))

    def compute_metric(self, trials: Trials) -> float:
        predictions = trials.target.predict_from_scores(self.scores)
        return float(trials.target.compute_metric(trials.y[self.trial_indices], predictions))


class Decoder(ConfigModel, ABC):
    """An approach. Its fields are its keys in a study."""

    saves_model: ClassVar[bool] = True
    default_analysis: ClassVar[str | None] = None
    """An analysis that every study with this approach gets, to show which features it used."""

    @abstractmethod
    def fit(self, training_set: TrainingSet) -> FittedDecoder:
        """Fit on all channels. Hyperparameters are selected on the training set's folds only."""

    def fit_and_validate(self, training_set: TrainingSet) -> tuple[FittedDecoder, OutOfFoldScores]:
        """Return the fit and its out-of-fold scores. Override this if `fit` computes them."""
        trials, scores, test_indices = training_set.trials, [], []
        for fold in training_set.split.holdout_folds:
            fitted = self.fit(TrainingSet(trials.take(fold.train), training_set.split_config))
            scores.append(fitted.compute_scores(trials.X[fold.test]))
            test_indices.append(fold.test)
        return self.fit(training_set), OutOfFoldScores.from_folds(test_indices, scores)

    def fit_calibration(self, training: Trials, validation: OutOfFoldScores) -> Calibration:
        indices, scores = validation.trial_indices, validation.scores
        return Calibration.fit(training.target, training.y, indices, scores)

    @abstractmethod
    def describe_method(self, config: PreprocessingConfig) -> str:
        """Return the text, starting with a verb, after the approach's name in the methods."""

    @abstractmethod
    def estimate_cost(self, data_shape: DataShape) -> ComputeCost:
        """Estimate the FLOPs and peak memory of one `fit` call."""

    def find_errors(self, config: PreprocessingConfig) -> Iterator[str]:
        """Yield each conflict with ``config``, as the end of the sentence "The approach X …"."""
        yield from ()
