"""Solver speed at the paper's size, on bipolar pairs and on channels of full rank."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, product

import numpy as np
from sklearn import config_context

from benchmarks import linear
from benchmarks.common import (
    Row,
    format_duration,
    format_markdown_table,
    format_ratio,
    load_ranked_subject,
    load_training_data,
    make_synthetic_trials,
    time_call,
)
from benchmarks.peers import time_fastest_minmax_peer, time_libsvm
from onelayer import EpsilonClassifier, EpsilonSVR, MinMaxClassifier
from onelayer.core.targets import encode_class_targets
from onelayer.features.scaling import RangeScaling
from onelayer.utils.typing import Array

DATASETS = ("bipolar", "full rank")
N_TRIALS, N_CHANNELS, N_SAMPLES, N_CLASSES = 1400, 15, 175, 100
EPSILON, LIBSVM_OUTPUTS = 0.5, 3
TIGHT_TOLERANCE = 1e-6

Times = tuple[float, float]  # the peer's seconds and ours


@cache
def load_features(dataset: str, n_channels: int) -> tuple[Array, Array]:
    """Return X (trials, features) and the labels."""
    if dataset == "bipolar":
        return load_training_data("default", n_channels)
    trials = make_synthetic_trials(N_TRIALS, N_CHANNELS, N_SAMPLES, N_CLASSES)
    return RangeScaling()(trials.X[:, :n_channels]), trials.labels


def format_row(label: str, dataset: str, peer: str, times: Sequence[Times]) -> Row:
    """Return a row with the total times, their ratio, and the range of the ratio per setting."""
    peer_seconds, seconds = np.sum(times, axis=0)
    ratios, ratio_range = np.divide(*np.transpose(times)), ""
    if len(times) > 1:
        ratio_range = f"{format_ratio(ratios.min())} to {format_ratio(ratios.max())}"
    durations = format_duration(peer_seconds), format_duration(seconds)
    return label, dataset, peer, *durations, format_ratio(peer_seconds / seconds), ratio_range


def compare_minmax(
    dataset: str,
    counts: Sequence[int],
    model: MinMaxClassifier,
    solvers: list[str],
    reduce_rank: bool = True,
) -> tuple[str, list[Times]]:
    """Return the names of the fastest peers, and the times at each channel count."""
    names, times = set(), []
    for X, y in (load_features(dataset, count) for count in counts):
        seconds, _ = time_call(model.fit, X, y, time_budget_seconds=0.5)
        name, peer_seconds = time_fastest_minmax_peer(
            X, y, model, solvers, max_timed_outputs=2, reduce_rank=reduce_rank
        )
        names.add(name)
        times.append((peer_seconds, seconds))
    return ", ".join(sorted(names)), times


def measure_minmax() -> Iterator[Row]:
    label, counts = "`minmax`, λ² = 0.1", (1, 4, 8, 15)
    for dataset in DATASETS:
        model = MinMaxClassifier(0.1)
        peer, times = compare_minmax(dataset, counts, model, ["daqp", "piqp"])
        yield format_row(f"{label}, gap 10⁻⁴", dataset, peer, times)
        # Up to 8 channels there is nothing to reduce.
        solvers = peer.split(", ")
        _, unreduced = compare_minmax(dataset, counts[-1:], model, solvers, reduce_rank=False)
        times = times[:-1] + unreduced
        yield format_row("the same, the peer's program as printed", dataset, peer, times)
        tight = compare_minmax(dataset, counts, MinMaxClassifier(0.1, TIGHT_TOLERANCE), solvers)
        yield format_row(f"{label}, gap 10⁻⁶", dataset, *tight)


def measure_linear_program() -> Iterator[Row]:
    label, counts = "`minmax`, λ = 0", (1, 2, 4, 7)
    for dataset in DATASETS:
        fastest, _ = compare_minmax(
            dataset, counts[:2], MinMaxClassifier(0), ["piqp", "daqp", "highs"]
        )
        for tol, gap in (None, "10⁻³"), (TIGHT_TOLERANCE, "10⁻⁶"):
            result = compare_minmax(dataset, counts, MinMaxClassifier(0, tol), fastest.split(", "))
            yield format_row(f"{label}, gap {gap}", dataset, *result)


def measure_svr() -> Iterator[Row]:
    for dataset in DATASETS:
        classifier_times, regressor_times = [], []
        for count, C in product((1, 4, 15), (0.003, 0.03, 0.3)):
            X, y = load_features(dataset, count)
            K, targets = X @ X.T, encode_class_targets(y, N_CLASSES)
            seconds, model = time_call(
                EpsilonClassifier(1 / (2 * C), EPSILON).fit, X, y, time_budget_seconds=0.3
            )
            norm2 = np.sum(model.coef_**2, axis=1)
            fitted = X @ model.coef_.T + model.intercept_
            peer_seconds = _time_libsvm_outputs(K, targets, C, fitted, norm2, model)
            classifier_times.append((peer_seconds, seconds))

            seconds, model = time_call(
                EpsilonSVR(C, EPSILON, "precomputed").fit, K, targets, time_budget_seconds=0.3
            )
            fitted = model.predict(K)
            norm2 = np.vecdot(model.dual_coef_, (fitted - model.intercept_)[model.support_].T)
            peer_seconds = _time_libsvm_outputs(K, targets, C, fitted, norm2, model)
            regressor_times.append((peer_seconds, seconds))
        yield format_row("`svr`, gap 10⁻⁴", dataset, "libsvm", classifier_times)
        yield format_row("`EpsilonSVR`, kernel given, gap 10⁻⁶", dataset, "libsvm", regressor_times)


def _time_libsvm_outputs(
    K: Array,
    targets: Array,
    C: float,
    fitted: Array,
    norm2: Array,
    model: EpsilonClassifier | EpsilonSVR,
) -> float:
    """Estimate libsvm's seconds for all outputs, without its repeated finiteness check of K."""
    assert model.gap_.max() <= model.tol
    with config_context(assume_finite=True):
        seconds = [
            time_libsvm(K, targets[:, j], C, EPSILON, fitted[:, j], norm2[j], model.tol)
            for j in range(LIBSVM_OUTPUTS)
        ]
    return N_CLASSES * float(np.mean(seconds))


def measure_linear_sweep() -> Iterator[Row]:
    seconds, peer_times = linear.time_sweep_and_peers(*load_ranked_subject("default"))
    for peer, peer_seconds in peer_times.items():
        yield format_row(
            "`linear` sweep, 15 counts × 31 λ²", "bipolar", peer, [(peer_seconds, seconds)]
        )


def build_section() -> str:
    rows = chain(measure_minmax(), measure_linear_program(), measure_svr(), measure_linear_sweep())
    header = "Work", "Channels", "Peer", "Peer's time", "Ours", "Ratio", "At each setting"
    return format_markdown_table(header, rows)
