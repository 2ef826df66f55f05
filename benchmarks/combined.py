"""Fit and prediction times of `combined` and `structured`."""

import warnings
from collections.abc import Iterator

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from benchmarks import peer_decoders
from benchmarks.accuracy import compute_error_percent
from benchmarks.common import (
    Row,
    format_duration,
    format_markdown_table,
    format_ratio,
    make_synthetic_trials,
    time_call,
)
from benchmarks.paradigms import PARADIGMS, SubjectEpochs
from onelayer import CombinedClassifier, StructuredClassifier

INNER_FOLDS = 4
SINGLE_TRIAL_SHAPES = (0.8, 128), (1, 250), (3, 160), (4, 250), (2, 1000)  # seconds and Hz
STRUCTURED_SHAPES = (1400, 15, 175, 100), (1400, 8, 175, 20), (600, 64, 128, 2), (100, 4, 32, 2)
MIN_TRAINING_ACCURACY = 0.8  # of `structured` at those shapes


def fit_best_peer(train: SubjectEpochs) -> GridSearchCV:
    """Select xDAWN, filter-bank tangent space or LDA by validation, and refit it on all trials."""
    n_classes, sfreq = train.labels.max() + 1, train.sfreq
    candidates = [
        peer_decoders.make_xdawn(n_classes, sfreq),
        peer_decoders.make_tangent_space(n_classes, sfreq, peer_decoders.TANGENT_EDGES_HZ),
        peer_decoders.make_shrinkage_lda(n_classes, sfreq),
    ]
    search = GridSearchCV(
        Pipeline([("decoder", candidates[0])]),
        {"decoder": candidates},
        scoring="balanced_accuracy",
        cv=train.make_folds(INNER_FOLDS),
        error_score="raise",
    )
    with warnings.catch_warnings(action="ignore"):
        return search.fit(train.X, train.labels)


def fit_combined(train: SubjectEpochs) -> CombinedClassifier:
    return CombinedClassifier(train.sfreq).fit(train.X, train.labels, train.groups)


def measure_fits() -> Iterator[Row]:
    for name, load_subjects in PARADIGMS.items():
        epochs = load_subjects()[0]
        train, test = map(epochs.take, epochs.make_folds()[0])
        seconds, model = time_call(fit_combined, train)
        peer_seconds, peer = time_call(fit_best_peer, train)
        error = compute_error_percent(test.labels, model.predict_proba(test.X))
        peer_error = compute_error_percent(test.labels, peer.predict_proba(test.X))
        yield (
            name,
            " × ".join(map(str, train.X.shape)),
            format_duration(seconds),
            format_duration(peer_seconds),
            format_ratio(peer_seconds / seconds),
            f"{error:.0f}% and {peer_error:.0f}%",
        )


def measure_single_trial_predictions() -> Iterator[Row]:
    for duration, sfreq in SINGLE_TRIAL_SHAPES:
        trials = make_synthetic_trials(41, 64, round(duration * sfreq), 4)
        model = CombinedClassifier(sfreq).fit(trials.X[1:], trials.labels[1:])
        seconds, label = time_call(model.predict, trials.X[:1], repeats=50)
        assert label == trials.labels[0]
        yield f"{duration} s at {sfreq} Hz", format_duration(seconds)


def measure_structured_predictions() -> Iterator[Row]:
    for shape in STRUCTURED_SHAPES:
        trials = make_synthetic_trials(*shape)
        for dtype in "float32", "float64":
            X = trials.X.astype(dtype)
            model = StructuredClassifier().fit(X, trials.labels)
            seconds, _ = time_call(model.predict, X, repeats=20)
            assert model.score(X, trials.labels) > MIN_TRAINING_ACCURACY
            yield " × ".join(map(str, X.shape)), dtype, format_duration(seconds)


def build_fitting_section() -> str:
    header = "Fit", "Trials × channels × samples", "`combined`", "Choosing a peer", "Ratio"
    return format_markdown_table([*header, "Their errors"], measure_fits())


def build_labelling_section() -> str:
    header = "One trial of 64 channels", "`predict`"
    return format_markdown_table(header, measure_single_trial_predictions())


def build_structured_section() -> str:
    header = "Trials × channels × samples", "X", "`predict`"
    return format_markdown_table(header, measure_structured_predictions())
