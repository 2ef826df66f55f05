"""Least squares under the learned penalty, as a classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from onelayer.decoders.checks import check_finite_scores
from onelayer.estimators.base import NetworkClassifier
from onelayer.estimators.inputs import ensure_channel_axis
from onelayer.features.structured import STRUCTURED_LAMBDA2, StructuredPenalty, transform_in_batches
from onelayer.solvers.ridge.squared import SquaredLoss
from onelayer.utils.typing import Array

FLOAT32_TIE_TOLERANCE = 1e-4  # between two outputs, which single precision moves by a few 10⁻⁶


class StructuredClassifier(NetworkClassifier):
    """Least squares under the learned penalty ‖Γw‖², for phase-locked responses.

    Nothing needs tuning: Γ, its shrinkage and λ² follow from the training trials by formula, in
    any unit. X is (trials, channels, samples) or Epochs. Two dimensions are a single channel.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, channels × samples), or (1, …) with two classes
        The weights Γ⁻¹v on a flattened trial. With ``intercept_`` they give the scores of a trial
        that is not clipped and whose features have the median norm, and approximate others.
    intercept_ : ndarray of shape (classes,), or (1,) with two classes
    patterns_ : ndarray of shape (classes, channels, samples), or (1, …) with two classes
        The activation patterns, which show the channels and times of the signal.

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import StructuredClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(60, 8, 50)), np.tile(["face", "house"], 30)
    >>> X[y == "face", 2, 10:20] += 3
    >>> StructuredClassifier().fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    _dtypes = (float, np.float32)

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the classifier. The folds that calibrate `predict_proba` keep ``groups`` whole.

        ``sample_weight`` weights the loss. Γ weights all trials with a nonzero weight equally.
        """
        self.lambda2_ = STRUCTURED_LAMBDA2
        return self._fit(X, y, sample_weight, groups, SquaredLoss(), STRUCTURED_LAMBDA2)

    def _fit_feature_transform(self, X: Array, labels: Array, weights: Array) -> None:
        if not weights.all():
            X, labels = X[weights > 0], labels[weights > 0]
        sfreq = getattr(self, "sfreq_", np.nan)
        self.feature_transform_ = StructuredPenalty.fit(ensure_channel_axis(X), labels, sfreq)

    def _compute_features(self, X: Array) -> Array:
        return self.feature_transform_(ensure_channel_axis(X))

    def _compute_scores(self, X: Any) -> Array:
        """Return scores in the trials' dtype, because float32 is twice as fast."""
        trials = ensure_channel_axis(self._validate_trials(X))
        return check_finite_scores(self._compute_scores_in_dtype(trials.dtype, trials))

    def _compute_scores_in_dtype(self, dtype: DTypeLike, trials: Array) -> Array:
        transform, solution = self.feature_transform_.astype(trials.dtype), self.readout_.solution
        solution = replace(solution, coef=solution.coef.astype(dtype, copy=False))
        return transform_in_batches(
            lambda batch: solution.compute_scores(transform.compute_features(batch, dtype)), trials
        )

    def predict(self, X: Any) -> Array:
        """Return the class of the largest output, as (trials,)."""
        trials = ensure_channel_axis(self._validate_trials(X))
        # float32 decides all but near ties, which are scored again in float64.
        scores = self._compute_scores_in_dtype(np.float32, trials)
        near_max = scores > scores.max(axis=1, keepdims=True) - FLOAT32_TIE_TOLERANCE
        is_tied = near_max.sum(axis=1) != 1
        if trials.dtype != np.float32 and is_tied.any():
            scores[is_tied] = self._compute_scores_in_dtype(float, trials[is_tied])
        return self.classes_[check_finite_scores(scores).argmax(axis=1)]

    @property
    def coef_(self) -> Array:
        return self._compute_linear_weights()[0]

    @property
    def intercept_(self) -> Array:
        return self._compute_linear_weights()[1]

    def _compute_linear_weights(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        assert self._X is not None
        transform, X = self.feature_transform_, ensure_channel_axis(self._X)
        norms = np.linalg.norm(transform_in_batches(transform.compute_unscaled_features, X), axis=1)
        scale = transform.feature_norm / (np.median(norms) or 1.0)
        weights, intercept = transform.to_trial_weights(scale * super().coef_)
        return weights.reshape(len(weights), -1), intercept + super().intercept_
