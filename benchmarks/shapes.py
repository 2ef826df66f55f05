"""Solver speed on shapes and datasets that were not used for tuning."""

from collections.abc import Iterator

from benchmarks import linear
from benchmarks.common import (
    Row,
    format_markdown_table,
    format_speedup,
    load_muse_trials,
    load_ranked_subject,
    make_synthetic_trials,
    time_call,
)
from benchmarks.peers import time_fastest_minmax_peer
from onelayer import EpsilonClassifier, MinMaxClassifier
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.evaluation.channel_ranking import rank_channels
from onelayer.features.scaling import RangeScaling
from onelayer.model_selection.splits import make_split

# Trials, channels, samples and classes.
SHAPES = [
    (100, 4, 32, 2),
    (100, 128, 16, 2),
    (720, 4, 64, 72),
    (720, 128, 12, 72),
    (20000, 4, 32, 2),
    (20000, 4, 32, 72),
]
LAMBDA2_VALUES = (1e-4, 1.0, 1e4)


def generate_datasets() -> Iterator[tuple[str, Trials]]:
    for shape in SHAPES:
        yield "{} trials, {} ch. × {}, {} classes".format(*shape), make_synthetic_trials(*shape)
    yield "Thielen, subject 2", load_ranked_subject("thielen2021", "02")[0]
    if trials := load_muse_trials("n170"):
        yield "Muse, faces and houses", trials


def generate_rows() -> Iterator[Row]:
    for name, trials in generate_datasets():
        split = make_split(trials, SplitConfig(), 0)
        ranking = rank_channels(trials, split, SplitConfig())
        seconds, peer_times = linear.time_sweep_and_peers(trials, split, ranking)
        cells = [format_speedup(seconds, min(peer_times.values()))]
        X, y = RangeScaling()(trials.X[split.train]), trials.labels[split.train]
        gaps = []
        for lambda2 in LAMBDA2_VALUES:
            seconds, model = time_call(MinMaxClassifier(lambda2).fit, X, y, time_budget_seconds=0.5)
            solvers = ["daqp", "piqp"]
            if model.coef_[0].any():  # quadprog can cycle forever where the optimum is w = 0
                solvers.append("quadprog")
            _, peer_seconds = time_fastest_minmax_peer(X, y, model, solvers, max_timed_outputs=2)
            cells.append(format_speedup(seconds, peer_seconds))
            gaps += [model.gap_.max(), EpsilonClassifier(lambda2).fit(X, y).gap_.max()]
        yield name, *cells, f"{max(gaps):.1e}"


def build_section() -> str:
    fits = (f"`minmax`, λ² = {lambda2:g}" for lambda2 in LAMBDA2_VALUES)
    header = "Data", "`linear` sweep", *fits, "Worst gap, `minmax` and `svr`"
    return format_markdown_table(header, generate_rows())
