"""Time and memory of a sweep step at the paper's size, and with 10 times the trials or channels."""

import sys
import time
import tracemalloc
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import (
    Row,
    format_duration,
    format_markdown_table,
    make_synthetic_trials,
    measure_process,
)
from onelayer.config.split import SplitConfig
from onelayer.core.targets import encode_class_targets
from onelayer.decoders.registry import PRESETS, build_decoder
from onelayer.decoders.regularization_path import compute_path_results
from onelayer.features.scaling import RangeScaling
from onelayer.model_selection.splits import make_split
from onelayer.solvers.minmax.loss import DEFAULT_GAP_TOLERANCE, UNREGULARIZED_GAP_TOLERANCE
from onelayer.utils.typing import Array

N_SAMPLES, N_CLASSES, TRAINING_FRACTION = 175, 100, 0.7
SWEEP_STEPS = 15
ITERATIVE_APPROACHES = ("minmax", "svr")
# Trials, timed channel counts and outputs. 4 and 12 are the midpoints of the halves of a sweep.
ITERATIVE_SHAPES = [(2000, (4, 12), 100), (2000, (150,), 100), (20000, (4, 12), 50)]
CLOSED_FORM_APPROACHES = ("linear", "structured")
CLOSED_FORM_SHAPES = [(2000, 15), (2000, 150), (20000, 15)]  # trials and channels


def measure_step(approach: str, X: Array, targets: Array) -> tuple[float, float]:
    """Return the seconds and peak gigabytes of a fit along the grid, and check its duality gaps."""
    with TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.npz"), Path(directory, "output.npz")
        np.savez(input_path, X=X, targets=targets)
        command = [sys.executable, "-m", "benchmarks.fit_path", approach]
        _, gigabytes = measure_process([*command, input_path, output_path])
        with np.load(output_path) as fit:
            limits = np.where(fit["grid"] > 0, DEFAULT_GAP_TOLERANCE, UNREGULARIZED_GAP_TOLERANCE)
            assert (fit["gap"].max(axis=1) <= limits).all()
            return float(fit["seconds"]), gigabytes


def measure_iterative_approach(approach: str) -> list[Row]:
    rows: list[Row] = []
    for n_trials, channel_counts, n_outputs in ITERATIVE_SHAPES:
        n_train = round(TRAINING_FRACTION * n_trials)
        trials = make_synthetic_trials(n_train, max(channel_counts), N_SAMPLES, N_CLASSES)
        targets = encode_class_targets(trials.labels, N_CLASSES)[:, :n_outputs]
        prefix, step_seconds = (f"`{approach}`", f"{n_trials:,}"), []
        for count in channel_counts:
            X = RangeScaling()(trials.X[:, :count])
            seconds, gigabytes = measure_step(approach, X, targets)
            rows.append((*prefix, str(count), str(n_outputs), _format_cost(seconds, gigabytes)))
            step_seconds.append(N_CLASSES / n_outputs * seconds)
        if len(channel_counts) > 1:
            total = format_duration(SWEEP_STEPS * float(np.mean(step_seconds)))
            rows.append((*prefix, f"1 to {SWEEP_STEPS}", str(N_CLASSES), f"{total}, estimated"))
    return rows


def measure_closed_form_approaches() -> Iterator[Row]:
    for n_trials, n_channels in CLOSED_FORM_SHAPES:
        trials = make_synthetic_trials(n_trials, n_channels, N_SAMPLES, N_CLASSES)
        split, costs = make_split(trials, SplitConfig(), 0), []
        for approach in CLOSED_FORM_APPROACHES:
            path = build_decoder(PRESETS[approach]).build_path(trials)
            tracemalloc.start()
            start = time.perf_counter()
            list(compute_path_results(path, trials, split, np.arange(n_channels), [n_channels]))
            seconds = time.perf_counter() - start
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            costs.append(_format_cost(seconds, peak_bytes / 1e9))
        yield f"{n_trials:,}", str(n_channels), *costs


def _format_cost(seconds: float, gigabytes: float) -> str:
    return f"{format_duration(seconds)}, {gigabytes:.2f} GB"


def build_section() -> str:
    """Build both tables. The iterative approaches run concurrently, like two jobs of a study."""
    header = "Approach", "Trials", "Channels", "Outputs", "Time and memory"
    with ThreadPoolExecutor(len(ITERATIVE_APPROACHES)) as executor:
        rows = executor.map(measure_iterative_approach, ITERATIVE_APPROACHES)
        iterative_table = format_markdown_table(header, chain.from_iterable(rows))
    columns = ["Trials", "Channels", *(f"`{approach}`" for approach in CLOSED_FORM_APPROACHES)]
    closed_form_table = format_markdown_table(columns, measure_closed_form_approaches())
    return f"{iterative_table}\n\n{closed_form_table}"
