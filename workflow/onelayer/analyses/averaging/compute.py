"""Compute the tables of the analysis `averaging`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from onelayer.analyses.base import (
    GROUP_TABLE,
    MAIN_TABLE,
    Analysis,
    AnalysisSubject,
    SubjectMetadata,
    Tables,
)
from onelayer.analyses.common.tables import (
    METRIC_DECIMALS,
    compute_group_means,
    has_multiple_subjects,
    mask_incomplete_rows,
)
from onelayer.config.base import OneOrMore
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import MIN_TRIALS_PER_CLASS
from onelayer.decoders.base import Decoder
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

DEFAULT_TRIAL_COUNTS = [1, 2, 3, 4, 6, 8, 12, 16]
SHUFFLE_COUNT = 5  # of each class's test trials, in each split
RNG_STREAM_ID = 3  # distinct from the streams of the splits and the learning curve
FLOPS_PER_SCORE = 100


class AveragingAnalysis(Analysis):
    counts: OneOrMore[Annotated[int, Field(ge=1)]] | None = None
    """How many test trials to average. By default 1 to 16, as far as every split has so many of
    every class."""

    required_input = "scores"

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        if config.target:
            yield f"averages trials of one class, and the target {config.target} has no classes"
            return
        max_count = max(self.counts or [2])
        for subject in subjects:
            name, class_size = min(subject.class_counts.items(), key=lambda item: item[1])
            if class_size - (MIN_TRIALS_PER_CLASS - 1) < max_count:
                yield (
                    f"cannot average {max_count} test trials, since subject {subject.name} has "
                    f"only {class_size} trials of {name} to train on and to test"
                )

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        repeats = SHUFFLE_COUNT * len(self.counts or DEFAULT_TRIAL_COUNTS)
        return ComputeCost(FLOPS_PER_SCORE * repeats * data_shape.n_trials * data_shape.n_classes)

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        trials = subject.trials
        rng = np.random.default_rng([subject.split_config.seed, RNG_STREAM_ID])
        class_scores = [
            (label, scores[trials.labels[split.test] == label])
            for split, scores in zip(subject.splits, subject.scores, strict=True)
            for label in range(len(trials.classes))
        ]
        min_class_size = min(len(scores) for _, scores in class_scores)
        requested_counts = sorted(set(self.counts or DEFAULT_TRIAL_COUNTS))
        counts = [count for count in requested_counts if count <= min_class_size]
        recalls = [_compute_recalls(scores, label, counts, rng) for label, scores in class_scores]
        table = pd.DataFrame({"n_averaged": requested_counts if self.counts else counts})
        table["test_rate"] = pd.Series(np.mean(recalls, axis=0).round(METRIC_DECIMALS), dtype=float)
        table["chance"] = trials.target.chance_level
        note = f"A split tests only {min_class_size} trials of a class. Raise test_fraction."
        return {MAIN_TABLE: table.assign(note=np.where(table["test_rate"].isna(), note, ""))}

    def aggregate_tables(self, tables: Tables) -> Tables:
        table = tables[MAIN_TABLE]
        if not has_multiple_subjects(table):
            return tables
        means = compute_group_means(table, ["n_averaged"])
        return tables | {GROUP_TABLE: mask_incomplete_rows(means, table)}


def _compute_recalls(
    scores: Array, label: int, counts: list[int], rng: np.random.Generator
) -> Array:
    """Return, for each of ``counts``, the recall of sums of one class's scores (trials, outputs).

    The sums are circular windows over the shuffled trials, so every trial has the same weight.
    """
    n_trials, recalls = len(scores), np.zeros(len(counts))
    for _ in range(SHUFFLE_COUNT):
        shuffled, sums = rng.permutation(scores), np.zeros(scores.shape)
        for count in range(1, max(counts, default=0) + 1):
            sums += shuffled[(np.arange(n_trials) + count - 1) % n_trials]
            if count in counts:
                recalls[counts.index(count)] += np.mean(sums.argmax(axis=1) == label)
    return recalls / SHUFFLE_COUNT
