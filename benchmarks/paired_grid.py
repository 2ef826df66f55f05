"""False findings and power of the comparison of two approaches, per subject and for a group."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks import designs
from benchmarks.unit_grid import (
    ALPHA,
    Cell,
    PlainDecoder,
    add_effect,
    build_subject,
    format_rates,
    generate_units,
)
from onelayer.core.trials import Trials
from onelayer.model_selection.training_set import TrainingSet
from onelayer.stats.best_approach import DIFFERENCE_COLUMNS
from onelayer.stats.estimates import estimate_paired_difference
from onelayer.stats.group import build_group_differences_table

SPLIT_COUNT = 3
SHARED_EFFECT_SIZE = 0.8  # so that both approaches lie between chance and perfect decoding
EXTRA_EFFECT_SIZE = 1.2  # of the better approach, in the studies that measure power
DESIGNS: dict[str, tuple[int, Callable[[Generator], Trials]]] = {
    "2 subjects, 40 trials": (2, lambda rng: designs.generate_null_trials(rng, 40)),
    "8 subjects, 40 trials": (8, lambda rng: designs.generate_null_trials(rng, 40)),
    "8 subjects, 4 + 4 runs": (8, partial(generate_units, "runs", 4)),
    "8 subjects, 12 + 12 groups": (8, partial(generate_units, "groups", 12)),
    "8 subjects, 6 + 6 doses": (8, partial(generate_units, "doses", 6)),
}


def compare_channel_halves(
    trials: Trials, cell: Cell, rng: Generator, extra_effect_size: float
) -> tuple[float, float, float]:
    """Compare one decoder on each half of the channels. Without an extra effect they are equal."""
    subject, middle, scores = build_subject(trials, cell), len(trials.channels) // 2, []
    for channels, extra in (slice(middle), extra_effect_size), (slice(middle, None), 0):
        half = add_effect(trials.take(channels=channels), rng, SHARED_EFFECT_SIZE + extra)
        scores.append([
            PlainDecoder()
            .fit(TrainingSet(half.take(split.train), subject.split_config))
            .compute_scores(half.X[split.test])
            for split in subject.splits
        ])  # fmt: skip
    return estimate_paired_difference(subject.pooled_test_set, *scores)


def run_study(design: str, seed: int, extra_effect_size: float) -> dict[str, bool]:
    """Return whether the first subject's interval excludes 0, and whether the group's p is low."""
    rng = np.random.default_rng([seed, *design.encode()])
    subject_count, generate = DESIGNS[design]
    cell = Cell(design, generate, {}, SPLIT_COUNT)
    rows = [
        compare_channel_halves(generate(rng), cell, rng, extra_effect_size)
        for _ in range(subject_count)
    ]
    differences = pd.DataFrame(rows, columns=DIFFERENCE_COLUMNS).assign(approach="a", reference="b")
    _, low, high = rows[0]
    return {
        "One subject's interval excludes 0": low > 0 or high < 0,
        "The group's p": build_group_differences_table(differences)["p_value"].item() < ALPHA,
    }


def measure_differences() -> str:
    return format_rates(run_study, {name: name for name in DESIGNS}, EXTRA_EFFECT_SIZE)
