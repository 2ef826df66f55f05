"""A component of `combined`: ridge regression on one kind of feature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from onelayer.core.targets import ClassificationTarget, Target
from onelayer.features.evoked import EvokedExtractor
from onelayer.features.oscillations import OscillatoryExtractor
from onelayer.utils.batching import apply_in_batches
from onelayer.utils.typing import Array

FeatureExtractor = EvokedExtractor | OscillatoryExtractor
"""Both convert whitened trials in two stages. `precompute_features` needs only `fit_unsupervised`,
so all folds share its result. `compute_features` also needs `fit_supervised`."""

FEATURE_EXTRACTORS: dict[str, type[FeatureExtractor]] = {
    "evoked": EvokedExtractor,
    "oscillatory": OscillatoryExtractor,
}
RELATIVE_PENALTIES = {"evoked": 50.0, "oscillatory": 0.3}
"""λ² over the features' mean squared norm. The evoked features' noise is already white, so that
component is close to template matching. The oscillatory one must learn how bands covary."""


@dataclass(frozen=True)
class Component:
    """Its scores are the sum over extractors of their features times their ``coef``."""

    extractors: list[FeatureExtractor]
    coef: list[Array]  # (features, outputs)
    intercept: Array

    def compute_scores(self, whitened: Array) -> Array:
        arrays = [extractor.precompute_features(whitened) for extractor in self.extractors]
        return self.score_precomputed(arrays)

    def score_precomputed(self, arrays: list[Array]) -> Array:
        terms = zip(self.extractors, arrays, self.coef, strict=True)
        scores = (extractor.compute_features(array) @ coef for extractor, array, coef in terms)
        return self.intercept + sum(scores)


@dataclass(frozen=True)
class PrecomputedFeatures:
    """The label-independent stage of a component, computed for all training trials."""

    extractors: list[FeatureExtractor]
    arrays: list[Array]
    penalty: float

    @classmethod
    def from_trials(cls, name: str, whitened: Array, sfreq: float) -> Self:
        extractors: list[FeatureExtractor] = [
            *FEATURE_EXTRACTORS[name].fit_unsupervised(whitened, sfreq)
        ]
        arrays = [
            apply_in_batches(extractor.precompute_features, whitened) for extractor in extractors
        ]
        return cls(extractors, arrays, RELATIVE_PENALTIES[name])

    def select_trials(self, indices: Array | slice) -> list[Array]:
        return [array[indices] for array in self.arrays]

    def fit_supervised(self, arrays: list[Array], labels: Array) -> list[FeatureExtractor]:
        pairs = zip(self.extractors, arrays, strict=True)
        return [extractor.fit_supervised(array, labels) for extractor, array in pairs]

    def fit(
        self, indices: Array | slice, target: Target, y: Array, sample_weight: Array
    ) -> Component:
        """Fit to the trials at ``indices``. ``y`` and ``sample_weight`` cover all trials."""
        arrays, y = self.select_trials(indices), y[indices]
        extractors = self.fit_supervised(arrays, target.to_class_labels(y))
        pairs = zip(extractors, arrays, strict=True)
        blocks = [apply_in_batches(extractor.compute_features, array) for extractor, array in pairs]
        weights = balance_sample_weights(target, y, sample_weight[indices])
        features = np.hstack(blocks, dtype=np.float32)
        coef, intercept = _fit_readout(features, target, y, weights, self.penalty)
        ends = np.cumsum([block.shape[1] for block in blocks])
        return Component(extractors, np.split(coef, ends[:-1]), intercept)


def balance_sample_weights(target: Target, y: Array, sample_weight: Array) -> Array:
    """Rescale the weights to a mean of 1, with an equal total for each class."""
    if isinstance(target, ClassificationTarget):
        sample_weight = sample_weight / np.bincount(y, sample_weight)[y]
    return sample_weight / sample_weight.mean()


def _fit_readout(
    features: Array, target: Target, y: Array, weights: Array, penalty: float
) -> tuple[Array, Array]:
    """Return the coefficients (features, outputs) and intercepts. ``features`` is overwritten."""
    fractions, sqrt_weights = (weights / len(y)).astype(features.dtype), np.sqrt(weights)[:, None]
    mean, targets = fractions @ features, target.encode_targets(y)
    targets = targets - fractions @ targets
    features -= mean
    features *= sqrt_weights
    coef, leverage = solve_ridge(features, targets * sqrt_weights, penalty)
    intercept = -(mean @ coef).astype(float)
    if isinstance(target, ClassificationTarget):
        # Under a heavy penalty, least squares favours the classes with a large response.
        # Subtracting half of each class's mean leave-one-out score centres the decision boundaries.
        true_class, totals = (np.arange(len(y)), y), np.bincount(y, weights)[y]
        residuals = (targets - features @ coef / sqrt_weights)[true_class]
        leverage = np.where(totals > weights, leverage + fractions, 0)  # 0 for a class's only trial
        loo_scores = targets[true_class] - residuals / (1 - leverage)
        intercept -= np.bincount(y, weights / totals * loo_scores, minlength=len(intercept)) / 2
    return coef, intercept


def solve_ridge(X: Array, targets: Array, penalty: float) -> tuple[Array, Array]:
    """Return (XᵀX + λ²I)⁻¹XᵀT and each row's leverage, with λ² = ``penalty`` × mean ‖x‖²."""
    is_wide = X.shape[1] > len(X)
    gram = (X @ X.T if is_wide else X.T @ X).astype(float)
    lambda2 = penalty * np.trace(gram) / len(X) or 1.0
    gram[np.diag_indices_from(gram)] += lambda2
    # That λ² keeps the condition number below the number of rows over ``penalty``.
    inverse_factor = linalg.lapack.dtrtri(np.linalg.cholesky(gram), lower=True)[0].astype(X.dtype)
    targets = targets.astype(X.dtype)
    if is_wide:
        return X.T @ (inverse_factor.T @ (inverse_factor @ targets)), 1 - lambda2 * np.sum(
            inverse_factor**2, axis=0
        )
    whitened = X @ inverse_factor.T
    return inverse_factor.T @ (whitened.T @ targets), np.sum(whitened**2, axis=1)
