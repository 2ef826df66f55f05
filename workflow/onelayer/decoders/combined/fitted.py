"""Fit, score and serialise the weighted sum of the components."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from onelayer.core.targets import Target
from onelayer.decoders.base import OutOfFoldScores, SerializableDecoder
from onelayer.decoders.checks import check_finite_scores
from onelayer.decoders.combined.components import (
    FEATURE_EXTRACTORS,
    Component,
    PrecomputedFeatures,
    balance_sample_weights,
)
from onelayer.decoders.combined.mixing import compute_variance_fractions, fit_mixing_weights
from onelayer.features.serialization import from_arrays, to_arrays
from onelayer.features.whitening import Whitening
from onelayer.utils.batching import apply_in_batches
from onelayer.utils.typing import Array

FoldIndices = Sequence[tuple[Array, Array]]  # (train, test) trial indices


@dataclass(frozen=True)
class FittedCombinedDecoder(SerializableDecoder):
    whitening: Whitening
    components: dict[str, Component]
    weights: Array  # (components,): multiply each component's scores
    variance_fractions: Array  # (components,): of the variance of the held-out scores
    validation_metrics: Array  # (components,): of each component alone

    def compute_scores(self, X: Array) -> Array:
        return check_finite_scores(apply_in_batches(self._compute_batch_scores, X))

    def _compute_batch_scores(self, X: Array) -> Array:
        whitened = self.whitening(X)
        scores = [component.compute_scores(whitened) for component in self.components.values()]
        return np.tensordot(self.weights, scores, axes=1)

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {"weights": self.weights, "shares": self.variance_fractions}
        arrays |= {"rates": self.validation_metrics} | to_arrays(self.whitening, "whitening")
        for name, component in self.components.items():
            arrays[f"{name}_intercept"] = component.intercept
            for index, (extractor, coef) in enumerate(
                zip(component.extractors, component.coef, strict=True)
            ):
                arrays |= to_arrays(extractor, f"{name}_{index}") | {f"{name}_{index}_coef": coef}
        counts = [[name, len(component.extractors)] for name, component in self.components.items()]
        return {"parts": counts}, arrays

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        components = {}
        for name, count in header["parts"]:
            if name not in FEATURE_EXTRACTORS:
                raise ValueError(f"header field 'parts' has the unknown component '{name}'.")
            prefixes = [f"{name}_{index}" for index in range(count)]
            extractors = [from_arrays(FEATURE_EXTRACTORS[name], key, arrays) for key in prefixes]
            coef = [arrays[f"{key}_coef"] for key in prefixes]
            components[name] = Component(extractors, coef, arrays[f"{name}_intercept"])
        whitening = from_arrays(Whitening, "whitening", arrays)
        return cls(whitening, components, arrays["weights"], arrays["shares"], arrays["rates"])


def fit_combined_decoder(
    component_names: Sequence[str],
    X: Array,
    y: Array,
    target: Target,
    sfreq: float,
    folds: FoldIndices,
    sample_weight: Array | None = None,
) -> tuple[FittedCombinedDecoder, OutOfFoldScores]:
    """Fit the components to training trials, and their mixing weights to out-of-fold scores.

    ``sample_weight`` is positive for each trial. The folds share only label-independent stages.
    """
    sample_weight = np.ones(len(y)) if sample_weight is None else sample_weight
    whitening = Whitening.fit(X, sfreq)
    whitened, components, component_scores = whitening(X), {}, []
    for name in component_names:
        precomputed = PrecomputedFeatures.from_trials(name, whitened, float(whitening.sfreq))
        components[name] = precomputed.fit(slice(None), target, y, sample_weight)
        fold_scores = []
        for train, test in folds:
            component = precomputed.fit(train, target, y, sample_weight)
            fold_scores.append(component.score_precomputed(precomputed.select_trials(test)))
        component_scores.append(check_finite_scores(np.concatenate(fold_scores)))
    held_out, test_indices = np.stack(component_scores), np.concatenate([test for _, test in folds])
    fold_indices = np.repeat(np.arange(len(folds)), [len(test) for _, test in folds])

    def fit_weights(selection: Array | slice) -> Array:
        indices = test_indices[selection]
        weights = balance_sample_weights(target, y[indices], sample_weight[indices])
        return fit_mixing_weights(held_out[:, selection], target, y[indices], weights)

    weights = fit_weights(slice(None))
    predictions = map(target.predict_from_scores, held_out)
    metrics = np.array(
        [target.compute_metric(y[test_indices], predicted) for predicted in predictions]
    )
    fractions = compute_variance_fractions(weights[:, None, None] * held_out)
    fitted = FittedCombinedDecoder(whitening, components, weights, fractions, metrics)
    # Approaches are compared by validation, so each fold's weights are fitted on the other folds.
    fold_weights = [weights]
    if len(folds) > 1:
        fold_weights = [fit_weights(fold_indices != fold) for fold in range(len(folds))]
    trial_weights = np.array(fold_weights)[fold_indices]
    return fitted, OutOfFoldScores(test_indices, np.einsum("tp,pto->to", trial_weights, held_out))
