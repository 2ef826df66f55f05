"""Speed of the analyses against MNE and rsatoolbox, and their growth with the trial count."""

import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from mne.decoding import GeneralizingEstimator, SlidingEstimator

from benchmarks import analyses_peers
from benchmarks.analyses_checked import make_analysis_subject
from benchmarks.common import (
    format_duration,
    format_markdown_table,
    format_ratio,
    make_synthetic_trials,
    time_call,
)
from onelayer.analyses.base import MAIN_TABLE, Analysis, AnalysisSubject, Tables
from onelayer.analyses.registry import ANALYSES
from onelayer.config.split import SplitConfig
from onelayer.decoders.base import Decoder
from onelayer.decoders.registry import PRESETS, build_decoder
from onelayer.evaluation.channel_ranking import rank_channels
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep import SweepResult, run_sweep
from onelayer.model_selection.training_set import TrainingSet

N_SPLITS = 5
# Trials, channels, samples and classes. The code was tuned on the first three only.
SHAPES = [
    (600, 64, 150, 2),
    (600, 64, 150, 12),
    (240, 128, 120, 6),
    (2000, 32, 100, 4),
    (900, 19, 200, 3),
]
PAPER_SHAPE = (2000, 15, 175, 100)
GROWTH_SHAPE = (1000, 16, 50, 4)
PEERS = {"time": SlidingEstimator, "generalization": GeneralizingEstimator}
ACCURACY_TOLERANCE = 0.005  # float32 may flip a trial on the decision boundary


def format_shape(shape: tuple[int, ...]) -> str:
    return "{} × {} × {}, {} classes".format(*shape)


def format_times(seconds: float, peer_seconds: float) -> list[str]:
    return [
        format_duration(seconds),
        format_duration(peer_seconds),
        format_ratio(peer_seconds / seconds),
    ]


def run_analysis(
    analysis: Analysis, subject: AnalysisSubject, decoder: Decoder | None = None
) -> Tables:
    return analysis.compute_tables([replace(subject)], decoder)  # a copy has no cache


def compare_with_mne() -> Iterator[list[str]]:
    """Yield timings. Ours include whitening and the test over times, and MNE's include neither."""
    for shape in SHAPES:
        subject = make_analysis_subject(make_synthetic_trials(*shape), split_count=N_SPLITS)
        X, y = subject.trials.X, subject.trials.y
        for name, estimator_class in PEERS.items():
            seconds, tables = time_call(run_analysis, ANALYSES[name](), subject)
            peer_seconds, accuracies = 0.0, []
            for split in subject.splits:
                X_whitened, start = (
                    analyses_peers.whiten_trials(X, y, split.train),
                    time.perf_counter(),
                )
                scores = analyses_peers.score_with_mne(
                    estimator_class, X_whitened, y, split, "balanced_accuracy"
                )
                accuracies.append(scores)
                peer_seconds += time.perf_counter() - start
            expected = np.mean(accuracies, axis=0).ravel()
            difference = np.abs(expected - tables[MAIN_TABLE]["test_rate"]).max()
            assert difference < ACCURACY_TOLERANCE, (name, shape, difference)
            yield [f"`{name}`", format_shape(shape), *format_times(seconds, peer_seconds)]


def compare_pairs_with_peers() -> Iterator[list[str]]:
    trials, split_config = make_synthetic_trials(*PAPER_SHAPE), SplitConfig()
    splits = SubjectSplits.from_trials(trials, split_config, [0, 1])
    by_index = splits.by_index
    rankings = {i: rank_channels(trials, split, split_config) for i, split in by_index.items()}
    linear = build_decoder(PRESETS["linear"])

    def run_sweeps() -> dict[int, SweepResult]:
        return {
            i: run_sweep(trials, split, rankings[i], linear, split_config)
            for i, split in by_index.items()
        }

    sweep_seconds, sweeps = time_call(run_sweeps)
    subject = AnalysisSubject.from_splits("01", trials, split_config, splits, sweeps, None)
    seconds, tables = time_call(run_analysis, ANALYSES["pairs"](), subject)

    def compute_peer_distances() -> np.ndarray:
        distances = []
        for split in subject.splits:
            root = np.linalg.cholesky(
                analyses_peers.compute_noise_precision(trials.X, trials.y, split.train)
            ).T
            X_whitened = (root @ trials.X).reshape(len(trials), -1)
            distances.append(
                analyses_peers.compute_rsatoolbox_distances(X_whitened, trials.y, split)
            )
        return np.mean(distances, axis=0)

    peer_seconds, expected = time_call(compute_peer_distances)
    np.testing.assert_allclose(tables[MAIN_TABLE]["distance"], expected, rtol=1e-5)
    yield ["The `linear` sweep", *format_times(seconds, sweep_seconds)]
    yield ["rsatoolbox, distances alone", *format_times(seconds, peer_seconds)]


def measure_cost(analysis: Analysis, n_trials: int) -> tuple[float, float]:
    """Return the seconds, and the peak megabytes excluding the trials."""
    trials = make_synthetic_trials(n_trials, *GROWTH_SHAPE[1:])
    trials = replace(trials, table=trials.table.assign(session=np.arange(n_trials) * 3 // n_trials))
    subject = make_analysis_subject(trials, split_count=2)
    structured = build_decoder(PRESETS["structured"])
    if analysis.required_input == "scores":
        scores = []
        for split in subject.splits:
            fitted = structured.fit(TrainingSet(trials.take(split.train), SplitConfig()))
            scores.append(fitted.compute_scores(trials.X[split.test]))
        subject = replace(subject, scores=scores)
    decoder = None if analysis.builtin_approach else structured
    seconds, _ = time_call(run_analysis, analysis, subject, decoder)
    tracemalloc.start()
    run_analysis(analysis, subject, decoder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def measure_growth() -> Iterator[list[str]]:
    for name, analysis_class in ANALYSES.items():
        if analysis_class.required_input != "model":
            small, large = (
                measure_cost(analysis_class(), factor * GROWTH_SHAPE[0]) for factor in (1, 10)
            )
            times = format_times(small[0], large[0])
            memory = [f"{small[1]:.1f} MB", f"{large[1]:.1f} MB", format_ratio(large[1] / small[1])]
            yield [f"`{name}`", *times, *memory]


def build_section() -> str:
    sizes = [f"{GROWTH_SHAPE[0]} trials", f"{10 * GROWTH_SHAPE[0]} trials", "Growth"]
    shape = "Trials × channels × times"
    growth_header = ["Analysis, 2 splits", *sizes, *(f"Memory, {size.lower()}" for size in sizes)]
    mne_header = [f"Analysis, {N_SPLITS} splits", shape, "onelayer", "MNE", "Ratio"]
    pairs_header = [f"{format_shape(PAPER_SHAPE)}, 2 splits", "`pairs`", "That", "Ratio"]
    tables = [
        format_markdown_table(mne_header, compare_with_mne()),
        format_markdown_table(pairs_header, compare_pairs_with_peers()),
        format_markdown_table(growth_header, measure_growth()),
    ]
    return "\n\n".join(tables)
