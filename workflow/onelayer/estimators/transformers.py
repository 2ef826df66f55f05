"""The feature transforms as scikit-learn transformers, for a `Pipeline` or a `FeatureUnion`.

Each takes (trials, channels, samples) or Epochs, and gives (trials, features).
"""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.targets import RegressionTarget
from onelayer.estimators.inputs import EpochsEstimator, check_number, ensure_channel_axis
from onelayer.features.base import FeatureTransform
from onelayer.features.scaling import RangeScaling
from onelayer.features.structured import StructuredPenalty
from onelayer.preprocessing.spectra import compute_welch_log_power
from onelayer.utils.typing import Array


def encode_class_labels(y: Array) -> Array:
    """Return the class indices for a supervised transform. Continuous y is binned."""
    if type_of_target(y, raise_unknown=True) == "continuous":
        return RegressionTarget("").to_class_labels(y)
    return np.unique(y, return_inverse=True)[1]


class BaseFeatureTransformer(TransformerMixin, EpochsEstimator):
    """Base class. A subclass sets ``transform_class``."""

    transform_class: ClassVar[type[FeatureTransform]]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transform. y holds classes or numbers, and unsupervised transforms ignore it."""
        if self.transform_class.is_channelwise:
            X = self._validate_training_data(X)
            labels = np.zeros(len(X), dtype=int)
        else:
            X, y = self._validate_training_data(X, y)
            labels = encode_class_labels(y)
        X = ensure_channel_axis(X)
        self.feature_transform_ = self.transform_class.fit(X, labels, self._get_sfreq())
        return self

    def transform(self, X: Any) -> Array:
        """Return the features (trials, features)."""
        trials = self._validate_trials(X)
        return self.feature_transform_(ensure_channel_axis(trials))

    def _get_sfreq(self) -> float:
        return getattr(self, "sfreq_", None) or getattr(self, "sfreq", None) or np.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = not self.transform_class.is_channelwise
        return tags


class RangeScaler(BaseFeatureTransformer):
    """The paper's scaling: each trial's channel to [−1, 1], with the channels concatenated.

    Examples
    --------
    >>> from onelayer import RangeScaler
    >>> RangeScaler().fit_transform([[[0, 5, 10], [3, 2, 1]]])
    array([[-1.,  0.,  1.,  1.,  0., -1.]])
    """

    transform_class = RangeScaling
    _is_scale_invariant = True


class StructuredTransformer(BaseFeatureTransformer):
    """Γ⁻¹ of the structured penalty: whiten the noise, and keep where the class means differ.

    It learns from the labels, so fit it inside the cross-validation, as a `Pipeline` does.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from onelayer import StructuredTransformer
    >>> X, y = np.random.default_rng(0).normal(size=(60, 8, 50)), np.arange(60) % 2
    >>> X[y == 1, 2, 10:20] += 3
    >>> make_pipeline(StructuredTransformer(), SVC()).fit(X[:40], y[:40]).score(X[40:], y[40:])
    1.0
    """

    transform_class = StructuredPenalty


class SpectrumTransformer(TransformerMixin, EpochsEstimator):
    """Each channel's log power by Welch's method, as ``features: spectrum`` gives it.

    Parameters
    ----------
    sfreq : float, optional
        The sampling rate in Hz. For Epochs it is read from their info.
    band : (float, float), optional
        The frequencies to keep.

    Attributes
    ----------
    frequencies_ : ndarray
        The frequencies of each channel's features, in Hz.

    Examples
    --------
    >>> import numpy as np
    >>> from onelayer import SpectrumTransformer
    >>> X = np.random.default_rng(0).normal(size=(5, 2, 200))
    >>> SpectrumTransformer(sfreq=100, band=(8, 12)).fit_transform(X).shape
    (5, 10)
    """

    def __init__(self, sfreq: float | None = None, band: tuple[float, float] | None = None) -> None:
        self.sfreq, self.band = sfreq, band

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the shape of the trials and the frequencies. Nothing else is learned."""
        self.frequencies_ = self._compute_spectra(self._validate_training_data(X)[:1])[1]
        return self

    def transform(self, X: Any) -> Array:
        """Return the log power (trials, channels × frequencies)."""
        power, _ = self._compute_spectra(self._validate_trials(X))
        return power.reshape(len(power), -1)

    def _compute_spectra(self, X: Array) -> tuple[Array, Array]:
        sfreq: Any = getattr(self, "sfreq_", self.sfreq)
        check_number(sfreq, "sfreq", positive=True)
        config = PreprocessingConfig.from_mapping({"bandpass": self.band})
        return compute_welch_log_power(ensure_channel_axis(X), sfreq, config)
