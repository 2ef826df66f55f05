"""Fit the weight of each component to its held-out scores."""

import numpy as np
import scipy  # which loads its slow optimize only on first use

from onelayer.core.targets import RegressionTarget, Target
from onelayer.utils.typing import Array

PRIOR_SHAPE, PRIOR_RATE = 0.3, 2.0
"""The prior of a weight a on standardised scores: a^SHAPE · exp(−RATE · a). With few trials, it
keeps a weight above 0, and finite even if validation has no error."""
MIN_MIXING_WEIGHT = 1e-6


def fit_mixing_weights(scores: Array, target: Target, y: Array, weights: Array) -> Array:
    """Return a weight ≥ 0 per component, from held-out scores (components, trials, outputs).

    For classes, the weighted sum is a log probability, up to a constant per trial.
    """
    if isinstance(target, RegressionTarget):
        sqrt_weights = np.sqrt(weights)
        design, targets = (
            (scores[..., 0] * sqrt_weights).T,
            target.encode_targets(y)[:, 0] * sqrt_weights,
        )
        return scipy.optimize.nnls(design, targets)[0] + MIN_MIXING_WEIGHT
    scores = scores - scores.mean(axis=2, keepdims=True)
    std = scores.std(axis=(1, 2))
    std = np.where(std > np.finfo(np.float32).resolution ** 2, std, np.inf)
    scores = scores / std[:, None, None]
    true_class_scores = scores[:, np.arange(len(y)), y] @ weights

    def compute_loss(mixing: Array) -> tuple[float, Array]:
        """Return the convex softmax loss plus the negative log prior, and its gradient."""
        logits = np.tensordot(mixing, scores, axes=1)
        max_logits = logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits - max_logits)
        total = exponentials.sum(axis=1, keepdims=True)
        value = weights @ (max_logits + np.log(total))[:, 0] - mixing @ true_class_scores
        gradient = (
            np.tensordot(scores, exponentials / total * weights[:, None], axes=2)
            - true_class_scores
        )
        penalty = np.sum(PRIOR_RATE * mixing - PRIOR_SHAPE * np.log(mixing))
        return value + penalty, gradient + PRIOR_RATE - PRIOR_SHAPE / mixing

    start = np.full(len(scores), PRIOR_SHAPE / PRIOR_RATE)
    bounds = [(MIN_MIXING_WEIGHT, None)] * len(scores)
    result = scipy.optimize.minimize(
        compute_loss, start, jac=True, bounds=bounds, method="L-BFGS-B"
    )
    return result.x / std


def compute_variance_fractions(scores: Array) -> Array:
    """Return each component's fraction of the variance of the sum of ``scores``.

    ``scores`` is (components, trials, outputs).
    """
    scores = scores - scores.mean(axis=1, keepdims=True)
    covariances = np.tensordot(scores, scores.sum(axis=0), axes=2).clip(0)
    total = covariances.sum()
    return covariances / total if total else np.full(len(scores), 1 / len(scores))
