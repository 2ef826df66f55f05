"""The features of the two components of `combined`, as scikit-learn transformers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from onelayer.decoders.combined.components import PrecomputedFeatures
from onelayer.estimators.inputs import EpochsEstimator, ensure_channel_axis
from onelayer.estimators.transformers import encode_class_labels
from onelayer.features.whitening import Whitening
from onelayer.utils.batching import apply_in_batches
from onelayer.utils.typing import Array


class _ComponentTransformer(TransformerMixin, EpochsEstimator):
    _component_name: ClassVar[str]

    def __init__(self, sfreq: float | None = None) -> None:
        self.sfreq = sfreq

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to X (trials, channels, samples) or Epochs, and y of classes or continuous values."""
        X, y = self._validate_training_data(X, y)
        X = ensure_channel_axis(X)
        self.whitening_ = Whitening.fit(X, self._resolve_sfreq(self.sfreq))
        whitened, sfreq = self.whitening_(X), float(self.whitening_.sfreq)
        precomputed = PrecomputedFeatures.from_trials(self._component_name, whitened, sfreq)
        self.extractors_ = precomputed.fit_supervised(precomputed.arrays, encode_class_labels(y))
        return self

    def transform(self, X: Any) -> Array:
        """Return the features (trials, features)."""
        trials = self._validate_trials(X)
        return apply_in_batches(self._compute_features, ensure_channel_axis(trials))

    def _compute_features(self, X: Array) -> Array:
        whitened = self.whitening_(X)
        blocks = [
            extractor.compute_features(extractor.precompute_features(whitened))
            for extractor in self.extractors_
        ]
        return np.hstack(blocks, dtype=float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class EvokedTransformer(_ComponentTransformer):
    """The waveform, whitened by each trial's own noise and filtered to where the classes differ.

    It learns from the labels, so fit it inside the cross-validation, as a `Pipeline` does.

    Parameters
    ----------
    sfreq : float, optional
        The sampling rate in Hz. For Epochs it is read from their info.

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import EvokedTransformer
    >>> X, y = np.random.default_rng(0).normal(size=(40, 16, 50)), np.arange(40) % 2
    >>> EvokedTransformer(sfreq=100).fit_transform(X, y).shape  # 8 spatial directions
    (40, 400)
    """

    _component_name = "evoked"


class CovarianceTransformer(_ComponentTransformer):
    """The log covariance of each frequency band, weighted by its class separation.

    It takes ``sfreq`` and learns from the labels, as `EvokedTransformer` does.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from onelayer import CovarianceTransformer
    >>> X, y = np.random.default_rng(0).normal(size=(60, 4, 100)), np.arange(60) % 2
    >>> X[y == 1, 2] *= 3
    >>> decoder = make_pipeline(CovarianceTransformer(sfreq=100), LogisticRegression())
    >>> decoder.fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    _component_name = "oscillatory"
