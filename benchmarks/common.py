"""Timers, table formatting and test data shared by the benchmark sections."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from onelayer import load_trials
from onelayer.config.loader import read_config_file
from onelayer.config.shipped import resolve_study_path
from onelayer.core.trials import Trials
from onelayer.evaluation.channel_ranking import ChannelRanking, rank_channels
from onelayer.features.scaling import RangeScaling
from onelayer.model_selection.splits import Split, make_split
from onelayer.study.schema import Study
from onelayer.utils.typing import Array

ROOT = Path(__file__).parents[1]
SYNTHETIC_SFREQ = 62.5
NOISE_BATCH_SIZE = 100  # trials, which bounds the memory of the float64 noise

Row = Sequence[str]  # of a Markdown table


def time_call[T](
    function: Callable[..., T], *arguments: Any, repeats: int = 3, time_budget_seconds: float = 3
) -> tuple[float, T]:
    """Return the shortest time and the result of `repeats` calls, or of those within the budget."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < time_budget_seconds:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def measure_process(command: Sequence[str | Path], directory: Path = ROOT) -> tuple[float, float]:
    """Run `command`, and return its seconds and peak memory in gigabytes.

    A child inherits its parent's peak RSS, so a small launcher process starts the command.
    """
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    process = subprocess.run(
        [sys.executable, "-c", launcher, *command], cwd=directory, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    seconds, kilobytes = map(float, process.stdout.split())
    return seconds, kilobytes / 1e6


def build_onelayer_command(*arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "onelayer", *arguments]


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table, and print each row as it is computed."""
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    for row in rows:
        lines.append(f"| {' | '.join(map(str, row))} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.2g} ms".replace("1e+02", "100")
    return f"{seconds:.3g} s" if seconds < 999 else f"{seconds:.0f} s"


def format_ratio(value: float) -> str:
    if value < 0.1:
        return f"{value:.2f}×"
    return f"{value:.1f}×" if value < 20 else f"{value:.0f}×"


def format_speedup(seconds: float, peer_seconds: float) -> str:
    return f"{format_duration(seconds)}, {format_ratio(peer_seconds / seconds)}"


@cache
def load_ranked_subject(study: str, name: str = "01") -> tuple[Trials, Split, ChannelRanking]:
    """Return the trials of a shipped study's subject, its first split, and that split's ranking."""
    trials = load_trials(study, name)
    config = Study.from_mapping(read_config_file(resolve_study_path(study)))
    split = make_split(trials, config, 0)
    return trials, split, rank_channels(trials, split, config)


def load_training_data(study: str, n_channels: int, name: str = "01") -> tuple[Array, Array]:
    """Return the training trials' scaled features of the top channels, and their labels."""
    trials, split, ranking = load_ranked_subject(study, name)
    X = trials.X[np.ix_(split.train, ranking.channel_order[:n_channels])]
    return RangeScaling()(X), trials.labels[split.train]


def make_synthetic_trials(n_trials: int, n_channels: int, n_samples: int, n_classes: int) -> Trials:
    """Simulate two sources in autoregressive noise. No solver was tuned on these trials."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n_trials) % n_classes)
    waveforms = lfilter([1], [1, -0.7], rng.standard_normal((n_classes, 2, n_samples)))
    signal = (0.25 * rng.standard_normal((n_channels, 2)) @ waveforms).astype("f4")
    mixing = np.eye(n_channels) + rng.standard_normal((n_channels, n_channels)) / np.sqrt(
        n_channels
    )
    X = np.empty((n_trials, n_channels, n_samples), "f4")
    for start in range(0, n_trials, NOISE_BATCH_SIZE):
        batch = slice(start, start + NOISE_BATCH_SIZE)
        labels = y[batch]
        noise = lfilter([1], [1, -0.8], rng.standard_normal((len(labels), n_channels, n_samples)))
        X[batch] = mixing @ noise + signal[labels]
    index = np.arange(n_trials)
    columns = {"label": y.astype(str), "run": 0, "onset": index, "duration": 0.0, "group": index}
    names = [f"ch{i}" for i in range(n_channels)]
    times = np.arange(n_samples) / SYNTHETIC_SFREQ
    return Trials(X, SYNTHETIC_SFREQ, names, pd.DataFrame(columns), times)


def load_muse_trials(name: str) -> Trials | None:
    """Load a Muse study from ONELAYER_TEST_DATA, or return None if its files are missing."""
    files = sorted(Path(os.environ.get("ONELAYER_TEST_DATA", "")).glob(f"muse-{name}/*.csv"))
    if not files:
        return None
    directory = ROOT / "data/generated" / f"muse-{name}"
    directory.mkdir(parents=True, exist_ok=True)
    table_path = directory / "recordings.csv"
    paths = [file.resolve() for file in files]
    pd.DataFrame({"subject": "01", "path": paths}).to_csv(table_path, index=False)
    config = {"study": directory.name, "recordings": str(table_path), "window": [0, 0.8]}
    return load_trials(config, bandpass=[1, 30], decimate=4)
