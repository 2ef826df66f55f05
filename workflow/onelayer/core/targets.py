"""Classification and regression targets, which encode outputs, predict and compute the metric.

``y`` holds each trial's class index or numeric value. ``scores`` are (trials, outputs), and
``predictions`` are (trials,), or (trials, settings) to score many settings at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from onelayer.core.columns import match_column_name
from onelayer.core.metrics import BALANCED_ACCURACY, CORRELATION
from onelayer.utils.typing import Array

N_QUANTILE_BINS = 3
"""Transforms that are fitted to class means use the terciles of a numeric target as classes."""

TARGET_PROBABILITY = 0.99  # of the true class; 1 has no finite inverse sigmoid
METRIC_DECIMALS = 12  # rounding makes equal metric values tie exactly


def inverse_sigmoid(y: float) -> float:
    """Compute f⁻¹(y) = ln(y / (1 − y))."""
    return float(np.log(y / (1 - y)))


def encode_class_targets(labels: Array, n_classes: int) -> Array:
    """Return (trials, classes): f⁻¹(0.99) for the true class, and f⁻¹(0.01) = −f⁻¹(0.99) else."""
    signs = np.where(labels[:, None] == np.arange(n_classes), 1, -1)
    return signs * inverse_sigmoid(TARGET_PROBABILITY)


def compute_class_weights(labels: Array) -> Array:
    """Return trial weights with the same sum in each class. Balanced classes get ones."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def compute_balanced_accuracy(labels: Array, correct: Array) -> Any:
    """Average the recall over the classes present. ``correct`` is (trials,) or (trials, n)."""
    if not len(labels):
        return np.full(correct.shape[1:], np.nan)
    return np.round(compute_class_weights(labels) @ correct / len(labels), METRIC_DECIMALS)


def standardize_columns(values: Array) -> Array:
    """Scale each column to mean 0 and variance 1, or to zeros if it is constant."""
    centred = values - values.mean(axis=0)
    std = np.sqrt(np.mean(centred**2, axis=0))
    return centred / np.where(np.ptp(values, axis=0) > 0, std, np.inf)


def _align_to_trials(values: Array, reference: Array) -> Array:
    return values if reference.ndim == 1 else values[:, None]


@dataclass(frozen=True)
class ClassificationTarget:
    """One output per class, with the largest as the prediction and balanced accuracy as metric."""

    names: tuple[str, ...] = ()

    column = None  # no numeric column
    metric = BALANCED_ACCURACY

    @property
    def chance_level(self) -> float:
        return 1 / len(self.names)

    def read_values(self, table: pd.DataFrame) -> Array:
        return pd.Index(self.names).get_indexer(pd.Index(table["label"]).astype(str))

    def to_class_labels(self, y: Array) -> Array:
        """Return the classes that supervised transforms are fitted to."""
        return y

    def encode_targets(self, y: Array) -> Array:
        return encode_class_targets(y, len(self.names))

    def compute_weights(self, y: Array) -> Array:
        return compute_class_weights(y)

    def predict_from_scores(self, scores: Array) -> Array:
        """Return the class with the largest score. Ties go to the lowest index."""
        return scores.argmax(axis=-1)

    def compute_trial_metrics(self, y: Array, predictions: Array) -> Array:
        """Return per-trial terms whose mean under `compute_weights` is the metric."""
        return (predictions == _align_to_trials(y, predictions)).astype(float)

    def compute_metric(self, y: Array, predictions: Array) -> Any:
        return compute_balanced_accuracy(y, predictions == _align_to_trials(y, predictions))


@dataclass(frozen=True)
class RegressionTarget:
    """One output, fitted to a numeric column, with Pearson's correlation as metric."""

    column: str

    metric = CORRELATION
    chance_level = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def read_values(self, table: pd.DataFrame) -> Array:
        return table[match_column_name(self.column, table.columns) or self.column].to_numpy(float)

    def to_class_labels(self, y: Array) -> Array:
        """Return quantile bins as classes for supervised transforms. Ties share a bin."""
        quantiles = (pd.Series(y).rank().to_numpy() - 0.5) / len(y)
        return np.unique((quantiles * N_QUANTILE_BINS).astype(int), return_inverse=True)[1]

    def encode_targets(self, y: Array) -> Array:
        """Scale ``y`` to the variance of two-class targets, so that λ² and ε are comparable."""
        return standardize_columns(y)[:, None] * inverse_sigmoid(TARGET_PROBABILITY)

    def compute_weights(self, y: Array) -> Array:
        return np.ones(len(y))

    def predict_from_scores(self, scores: Array) -> Array:
        return scores[..., 0].astype(float)

    def compute_trial_metrics(self, y: Array, predictions: Array) -> Array:
        """Return per-trial terms whose mean is the metric."""
        return _align_to_trials(standardize_columns(y), predictions) * standardize_columns(
            predictions
        )

    def compute_metric(self, y: Array, predictions: Array) -> Any:
        if not len(y):
            return np.full(predictions.shape[1:], np.nan)
        return np.round(self.compute_trial_metrics(y, predictions).mean(axis=0), METRIC_DECIMALS)


Target = ClassificationTarget | RegressionTarget
