"""Convert scores to probabilities, or to the units of a continuous target."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from onelayer.core.targets import RegressionTarget, Target, compute_class_weights
from onelayer.utils.typing import Array

MAX_NEWTON_STEPS = 50
STEP_TOLERANCE = 1e-6  # a relative step below this ends the search
MIN_SCALE = 1e-6  # per standard deviation of the scores; positive to preserve their order


@dataclass(frozen=True)
class Calibration:
    """Probabilities are softmax(scale · scores), and a predicted value is offset + scale · score.

    A single scale for all classes preserves the predicted class. The class prior is uniform.
    """

    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def fit(cls, target: Target, y: Array, indices: Array, scores: Array) -> Self:
        """Fit to the held-out ``scores`` of ``y[indices]``. ``y`` covers all training trials."""
        if not isinstance(target, RegressionTarget):
            return cls(_fit_inverse_temperature(y[indices], scores))
        score, centered_y = scores[:, 0], y[indices] - y.mean()
        if not score.any():
            return cls(0.0, float(y.mean()))
        min_scale = MIN_SCALE * y.std() / np.abs(score).max()
        return cls(float(max(score @ centered_y / (score @ score), min_scale)), float(y.mean()))

    def compute_probabilities(self, scores: Array) -> Array:
        return softmax(self.scale * scores)

    def predict_values(self, scores: Array) -> Array:
        return self.offset + self.scale * scores[:, 0].astype(float)


def softmax(scores: Array) -> Array:
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def _fit_inverse_temperature(labels: Array, scores: Array) -> float:
    """Return the scale that minimises the balanced log loss (Guo et al. 2017), by Newton's method.

    As in Platt scaling, labels are smoothed according to their count, so that error-free validation
    does not give probabilities of 1.
    """
    scores = scores - scores.mean(axis=1, keepdims=True, dtype=float)
    if not (std := scores.std()):
        return 0.0
    scores, (n_trials, n_classes) = scores / std, scores.shape
    weights = compute_class_weights(labels) / n_trials
    smoothing = n_classes / (n_classes - 1) / (n_trials + 2)  # label smoothing
    target_score = (1 - smoothing) * weights @ scores[np.arange(n_trials), labels]
    scale, low, high = 0.0, 0.0, np.inf
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = softmax(scale * scores)
        mean_scores = np.sum(probabilities * scores, axis=1)
        slope = weights @ mean_scores - target_score
        curvature = weights @ (np.sum(probabilities * scores**2, axis=1) - mean_scores**2)
        low, high = (scale, high) if slope < 0 else (low, scale)
        proposed = scale - slope / max(curvature, STEP_TOLERANCE**2)
        if not low <= proposed <= high:  # Newton's step left the bracket
            proposed = (low + high) / 2
        if abs(proposed - scale) <= STEP_TOLERANCE * scale:
            break
        scale = proposed
    return float(max(scale, MIN_SCALE) / std)
