"""Peer decoders, each in its commonly used variants. All learn from labels alone.

A decoder takes training trials, their labels (0, 1, ...), test trials and the sampling rate, and
returns the test trials' scores (trials, classes).
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from pyntbci import classifiers
from pyriemann.estimation import Covariances, XdawnCovariances
from pyriemann.spatialfilters import CSP
from pyriemann.tangentspace import TangentSpace
from scipy import linalg, signal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, normalize
from toeplitzlda.classification import ToeplitzLDA

from onelayer.utils.typing import Array

PeerDecoder = Callable[[Array, Array, Array, float], Array]

CLIP_THRESHOLD = 4 * 1.4826  # four robust standard deviations, in median absolute deviations
SUB_BAND_EDGES_HZ = (0, 6, 14, 22)  # lower edges of a template decoder's sub-bands
TANGENT_EDGES_HZ = (4, 8, 12, 16, 20, 24, 28, 35)  # seven adjacent bands
WIDE_EDGES_HZ = tuple(range(4, 57, 4))
SENSORIMOTOR_BAND_HZ = (8, 30)
TDCA_DELAYS, TDCA_FILTERS = 4, 8
DIAGONAL_LOADING = 1e-6  # of a covariance's mean eigenvalue, for channels that are not independent
MAX_LDA_FEATURES = 2000  # above this, neighbouring samples are averaged


def apply_bandpass(X: Array, sfreq: float, low: float, high: float = np.inf) -> Array:
    if not low:
        return X
    edges, filter_type = ([low, high], "bandpass") if high < sfreq / 2 else (low, "highpass")
    return signal.sosfiltfilt(signal.butter(4, edges, filter_type, fs=sfreq, output="sos"), X)


def add_clipping(decode: PeerDecoder) -> PeerDecoder:
    """Clip each channel about its median, to suppress blinks."""

    def decode_preprocessed(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
        train, test = (X - np.median(X, axis=2, keepdims=True) for X in (train, test))
        limit = CLIP_THRESHOLD * np.median(np.abs(train), axis=(0, 2))[:, None]
        train, test = (np.clip(X, -limit, limit) for X in (train, test))
        train, test = (X - X.mean(axis=2, keepdims=True) for X in (train, test))
        return decode(train, labels, test, sfreq)

    return decode_preprocessed


def add_whitening(decode: PeerDecoder) -> PeerDecoder:
    """Clip, then take x[t] − a·x[t − 1], where a is the training trials' autocorrelation."""

    def decode_preprocessed(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
        a = np.sum(train[..., 1:] * train[..., :-1]) / np.sum(train**2)
        train, test = (X[..., 1:] - a * X[..., :-1] for X in (train, test))
        return decode(train, labels, test, sfreq)

    return add_clipping(decode_preprocessed)


def add_filter_bank(decode: PeerDecoder) -> PeerDecoder:
    """Sum the scores of the SSVEP filter bank, where sub-band n has weight n^−1.25 + 0.25."""

    def decode_sub_bands(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
        return sum(
            (n**-1.25 + 0.25)
            * decode(
                apply_bandpass(train, sfreq, low), labels, apply_bandpass(test, sfreq, low), sfreq
            )
            for n, low in enumerate(SUB_BAND_EDGES_HZ, start=1)
        )

    return decode_sub_bands


def wrap_estimator(make_estimator: Callable[[int, float], Any]) -> PeerDecoder:
    """Wrap a factory that builds a scikit-learn classifier from `n_classes` and `sfreq`."""

    def decode(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
        scores = make_estimator(labels.max() + 1, sfreq).fit(train, labels).decision_function(test)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    return decode


def decode_tdca(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
    """Apply task-discriminant component analysis, without the known flicker frequencies."""

    def stack_delays(X: Array) -> Array:
        padded = np.pad(X, [(0, 0), (0, 0), (0, TDCA_DELAYS)])
        X = np.hstack([padded[..., lag : lag + X.shape[2]] for lag in range(TDCA_DELAYS + 1)])
        return X - X.mean(axis=2, keepdims=True)

    train, test = stack_delays(train), stack_delays(test)
    means = np.stack([train[labels == label].mean(axis=0) for label in np.unique(labels)])
    grand_mean, within = means.mean(axis=0), compute_scatter(train - means[labels])
    filters = _compute_leading_filters(compute_scatter(means - grand_mean), within, TDCA_FILTERS)
    return _correlate(filters @ (test - grand_mean), filters @ (means - grand_mean))


def decode_etrca(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
    """Apply ensemble task-related component analysis, with one filter per class."""
    classes = [train[labels == label] for label in np.unique(labels)]
    filters = np.vstack(
        [
            _compute_leading_filters(compute_scatter(X.mean(axis=0)[None]), compute_scatter(X), 1)
            for X in classes
        ]
    )
    means = np.stack([X.mean(axis=0) for X in classes])
    return _correlate(filters @ test, filters @ means)


def compute_scatter(X: Array) -> Array:
    return np.tensordot(X, X, axes=[(0, 2), (0, 2)]) / len(X)


def _compute_leading_filters(signal_covariance: Array, noise: Array, count: int) -> Array:
    noise = noise + DIAGONAL_LOADING * np.trace(noise) / len(noise) * np.eye(len(noise))
    return linalg.eigh(signal_covariance, noise)[1][:, -count:].T


def _correlate(trials: Array, templates: Array) -> Array:
    return (
        normalize(trials.reshape(len(trials), -1))
        @ normalize(templates.reshape(len(templates), -1)).T
    )


def flatten_trials(X: Array) -> Array:
    """Return (trials, features) in time-major order, averaging samples to fit the size limit."""
    step = -(-X[0].size // MAX_LDA_FEATURES)
    X = X[..., : X.shape[2] // step * step].reshape(*X.shape[:2], -1, step).mean(axis=3)
    return X.transpose(0, 2, 1).reshape(len(X), -1)


def decode_toeplitz_lda(train: Array, labels: Array, test: Array, sfreq: float) -> Array:
    lda = ToeplitzLDA(train.shape[1])
    lda.priors = np.ones(labels.max() + 1)
    lda.fit(flatten_trials(train), labels)
    # Its own decision_function calls a method that scikit-learn no longer has.
    return flatten_trials(test) @ lda.coef_.T + lda.intercept_


def _make_lda(n_classes: int) -> LinearDiscriminantAnalysis:
    return LinearDiscriminantAnalysis("lsqr", "auto", priors=np.full(n_classes, 1 / n_classes))


def _make_logistic() -> LogisticRegression:
    return LogisticRegression(class_weight="balanced", max_iter=1000)


def _make_bandpass(sfreq: float, low: float, high: float) -> FunctionTransformer:
    return FunctionTransformer(partial(apply_bandpass, sfreq=sfreq, low=low, high=high))


def make_shrinkage_lda(n_classes: int, sfreq: float) -> Any:
    return make_pipeline(FunctionTransformer(flatten_trials), _make_lda(n_classes))


def make_xdawn(n_classes: int, sfreq: float, n_filters: int = 4) -> Any:
    """Build xDAWN with `n_filters` filters in total, and at least one per class."""
    covariances = XdawnCovariances(max(n_filters // n_classes, 1), estimator="oas")
    return make_pipeline(covariances, TangentSpace(), _make_logistic())


def make_csp(n_classes: int, sfreq: float, n_filters: int = 8) -> Any:
    return make_pipeline(
        _make_bandpass(sfreq, *SENSORIMOTOR_BAND_HZ),
        Covariances("oas"),
        CSP(n_filters),
        _make_lda(n_classes),
    )


def make_tangent_space(n_classes: int, sfreq: float, edges: tuple[float, ...] = (0, np.inf)) -> Any:
    bands = [
        make_pipeline(_make_bandpass(sfreq, low, high), Covariances("oas"), TangentSpace())
        for low, high in pairwise(edges)
        if low < sfreq / 2
    ]
    return make_pipeline(make_union(*bands), _make_logistic())


def _make_template_variants(decode: PeerDecoder) -> dict[str, PeerDecoder]:
    return {
        "clipped": add_clipping(decode),
        "whitened": add_whitening(decode),
        "whitened, filter bank": add_whitening(add_filter_bank(decode)),
    }


def _make_waveform_variants(decode: PeerDecoder) -> dict[str, PeerDecoder]:
    return {"plain": decode, "clipped": add_clipping(decode), "whitened": add_whitening(decode)}


def _make_power_variants(decode: PeerDecoder) -> dict[str, PeerDecoder]:
    return {"plain": decode, "clipped": add_clipping(decode)}


# One filter for all classes. pyntbci 1.9 removed eTRCA, so these variants need pyntbci 1.8.
_pyntbci_trca = wrap_estimator(lambda _, sfreq: classifiers.eTRCA(None, sfreq))
PEERS: dict[str, dict[str, PeerDecoder]] = {
    "eCCA": _make_template_variants(wrap_estimator(lambda _, sfreq: classifiers.eCCA(None, sfreq))),
    "eTRCA": _make_template_variants(decode_etrca)
    | {
        "pyntbci, clipped": add_clipping(_pyntbci_trca),
        "pyntbci, whitened": add_whitening(_pyntbci_trca),
    },
    "TDCA core": _make_template_variants(decode_tdca),
    "xDAWN + tangent space": _make_waveform_variants(wrap_estimator(make_xdawn))
    | {"clipped, 8 filters": add_clipping(wrap_estimator(partial(make_xdawn, n_filters=8)))},
    "Shrinkage LDA": _make_waveform_variants(wrap_estimator(make_shrinkage_lda)),
    "Toeplitz LDA": _make_waveform_variants(decode_toeplitz_lda),
    "CSP + LDA": _make_power_variants(wrap_estimator(make_csp)),
    "Tangent space": _make_power_variants(wrap_estimator(make_tangent_space))
    | {"8 to 30 Hz": wrap_estimator(partial(make_tangent_space, edges=SENSORIMOTOR_BAND_HZ))},
    "Filter bank + tangent space": _make_power_variants(
        wrap_estimator(partial(make_tangent_space, edges=TANGENT_EDGES_HZ))
    )
    | {
        "clipped, to 56 Hz": add_clipping(
            wrap_estimator(partial(make_tangent_space, edges=WIDE_EDGES_HZ))
        )
    },
}
"""Each decoder's variants. The tables report the one with the lowest test error per dataset."""
