"""`combined` and `covariance` as classifiers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length

from onelayer.core.targets import ClassificationTarget
from onelayer.decoders.calibration import softmax
from onelayer.decoders.combined.fitted import fit_combined_decoder
from onelayer.estimators.folds import make_ordered_folds, make_stratified_folds
from onelayer.estimators.inputs import EpochsEstimator, ensure_channel_axis, validate_sample_weight
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array


class CombinedClassifier(ClassifierMixin, EpochsEstimator):
    """One decoder for evoked responses, flicker and rhythms. Nothing needs tuning.

    It adds a ridge regression on the waveform to one on the covariance in frequency bands, with
    weights from four validation folds. X is (trials, channels, samples) in any unit, or Epochs.
    Two dimensions are a single channel.

    Parameters
    ----------
    sfreq : float, optional
        The sampling rate in Hz. For Epochs it is read from their info.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    shares_ : dict
        The fraction of "evoked" and of "oscillatory" in the variance of the validation scores.

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import CombinedClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(60, 8, 100)), np.tile(["face", "house"], 30)
    >>> X[y == "face", 2, 10:20] += 3
    >>> decoder = CombinedClassifier(sfreq=100).fit(X[:40], y[:40])
    >>> decoder.score(X[40:], y[40:]), decoder.predict_proba(X[40:]).shape
    (1.0, (20, 2))
    """

    __metadata_request__fit = {"groups": True}
    _dtypes = (float, np.float32)
    _component_names: ClassVar[tuple[str, ...]] = ("evoked", "oscillatory")

    def __init__(self, sfreq: float | None = None) -> None:
        self.sfreq = sfreq

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the components, and weight them by validation that keeps ``groups`` (runs) whole.

        Without groups, or if no group can be held out with every class left in training, each class
        is split into four consecutive folds. ``sample_weight`` weights the losses. The filters
        weight all trials with a nonzero weight equally.
        """
        X, y = self._validate_training_data(X, y)
        check_classification_targets(y)
        check_consistent_length(y, groups)
        sfreq = self._resolve_sfreq(self.sfreq)
        weights = validate_sample_weight(sample_weight, len(y))
        if not (has_weight := weights > 0).all():
            X, y, weights = X[has_weight], y[has_weight], weights[has_weight]
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds one class, and a classifier needs at least two.")
        folds = (
            [] if groups is None else make_stratified_folds(labels, np.asarray(groups)[has_weight])
        )
        folds = folds or make_ordered_folds(labels)
        target = ClassificationTarget(tuple(map(str, self.classes_)))
        self.decoder_, _ = fit_combined_decoder(
            self._component_names, ensure_channel_axis(X), labels, target, sfreq, folds, weights
        )
        fractions = self.decoder_.variance_fractions.tolist()
        self.shares_ = dict(zip(self._component_names, fractions, strict=True))
        return self

    def _compute_scores(self, X: Any) -> Array:
        trials = self._validate_trials(X)
        return self.decoder_.compute_scores(ensure_channel_axis(trials))

    def decision_function(self, X: Any) -> Array:
        """Return scores (trials, classes), or with two classes the second's log odds (trials,)."""
        scores = self._compute_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the most probable class, as (trials,)."""
        scores = self._compute_scores(X)
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities (trials, classes) under a uniform class prior."""
        return softmax(self._compute_scores(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on a few features that are not a time series
        return tags


class CovarianceClassifier(CombinedClassifier):
    """The oscillatory component of `CombinedClassifier`, for responses in band power.

    It takes the same X and ``sfreq``, and has the same attributes.

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import CovarianceClassifier
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(60, 8, 100)), np.tile(["rest", "move"], 30)
    >>> X[y == "rest", 2] += 2 * np.sin(0.2 * np.pi * np.arange(100) + rng.uniform(0, 7, (30, 1)))
    >>> CovarianceClassifier(sfreq=100).fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    _component_names = ("oscillatory",)
