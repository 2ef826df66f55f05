"""Accuracy of our decoders and of each paradigm's specialized peers, on identical folds."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import balanced_accuracy_score

from benchmarks.common import Row, format_markdown_table
from benchmarks.paradigms import EXTRA_PARADIGMS, PARADIGMS, SubjectEpochs
from benchmarks.peer_decoders import PEERS, PeerDecoder
from onelayer import CombinedClassifier, CovarianceClassifier, StructuredClassifier
from onelayer.core.targets import compute_class_weights
from onelayer.utils.typing import Array

N_CONFIDENCE_BINS = 10

ScoreFunction = Callable[[SubjectEpochs, Array], Array]  # (training epochs, test X) to scores


def compute_held_out_scores(epochs: SubjectEpochs, score: ScoreFunction) -> Array:
    """Return each trial's scores (trials, classes), from a fit to the other folds."""
    scores = np.empty((len(epochs.labels), epochs.labels.max() + 1))
    for train, test in epochs.make_folds():
        scores[test] = score(epochs.take(train), epochs.X[test])
    return scores


def compute_error_percent(labels: Array, scores: Array) -> float:
    return 100 * (1 - balanced_accuracy_score(labels, scores.argmax(axis=1)))


def compute_calibration_error(labels: Array, probabilities: Array) -> float:
    """Return the class-balanced expected calibration error, in percentage points."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum(confidence * N_CONFIDENCE_BINS, N_CONFIDENCE_BINS - 1).astype(int)
    gaps = np.bincount(bins, compute_class_weights(labels) * (is_correct - confidence))
    return 100 * np.abs(gaps).sum() / len(labels)


def score_with_components(
    estimator_class: type[CombinedClassifier], train: SubjectEpochs, test: Array
) -> Array:
    return estimator_class(train.sfreq).fit(train.X, train.labels, train.groups).predict_proba(test)


def score_with_structured(train: SubjectEpochs, test: Array) -> Array:
    scores = StructuredClassifier().fit(train.X, train.labels).decision_function(test)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def score_with_peer(decode: PeerDecoder, train: SubjectEpochs, test: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):
        return decode(train.X, train.labels, test, train.sfreq)


def compute_mean_error(subjects: list[SubjectEpochs], score: ScoreFunction) -> float:
    errors = [
        compute_error_percent(epochs.labels, compute_held_out_scores(epochs, score))
        for epochs in subjects
    ]
    return float(np.mean(errors))


def compute_peer_errors(subjects: list[SubjectEpochs]) -> dict[tuple[str, str], float]:
    """Return the mean error by peer and variant."""
    return {
        (name, variant): compute_mean_error(subjects, partial(score_with_peer, decode))
        for name, variants in PEERS.items()
        for variant, decode in variants.items()
    }


def build_section() -> str:
    errors_by_paradigm, ratios = {}, []
    score_combined = partial(score_with_components, CombinedClassifier)
    score_covariance = partial(score_with_components, CovarianceClassifier)

    def measure_paradigm(name: str, subjects: list[SubjectEpochs]) -> Row:
        errors = errors_by_paradigm[name] = pd.Series(compute_peer_errors(subjects))
        results = [
            (epochs.labels, compute_held_out_scores(epochs, score_combined)) for epochs in subjects
        ]
        combined_error = np.mean([compute_error_percent(*result) for result in results])
        ratios.append(combined_error / errors.min())
        return (
            name,
            f"**{combined_error:.1f}**",
            f"{errors.min():.1f}: {', '.join(errors.idxmin())}",
            f"{ratios[-1]:.2f}",
            f"{compute_mean_error(subjects, score_with_structured):.1f}",
            f"{compute_mean_error(subjects, score_covariance):.1f}",
            f"{max(compute_calibration_error(*result) for result in results):.1f}",
        )

    def generate_rows() -> Iterator[Row]:
        yield from (measure_paradigm(name, load()) for name, load in PARADIGMS.items())
        yield "**Geometric mean of these**", "", "", f"**{gmean(ratios):.3f}**", "", "", ""
        yield from (measure_paradigm(name, load()) for name, load in EXTRA_PARADIGMS.items())

    header = "Error (%)", "`combined`", "Best peer", "Ratio", "`structured`", "`covariance`"
    main_table = format_markdown_table([*header, "Calibration error"], generate_rows())
    best = pd.DataFrame(errors_by_paradigm).groupby(level=0, sort=False).min().T
    rows = best.map("{:.1f}".format).itertuples()
    peer_table = format_markdown_table(["Each peer's best variant", *best.columns], rows)
    return f"{main_table}\n\n{peer_table}"
