"""Compute the tables of the analysis `pairs`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from onelayer.analyses.base import (
    BYTES_PER_ROW,
    GROUP_TABLE,
    MAIN_TABLE,
    AnalysisSubject,
    SubjectMetadata,
    Tables,
)
from onelayer.analyses.common.sliding import (
    RIDGE_APPROACH,
    estimate_sliding_cost,
    fit_sliding_decoders,
)
from onelayer.analyses.common.tables import (
    METRIC_DECIMALS,
    align_time_columns,
    compute_group_means,
    has_multiple_subjects,
)
from onelayer.analyses.common.windows import SlidingWindows, WindowedAnalysis
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.decoders.base import Decoder
from onelayer.stats.distances import compute_crossnobis_distances, compute_pairwise_accuracies
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

PAIR_COLUMNS = ["class_a", "class_b"]
TIME_TABLE, GROUP_TIME_TABLE = "time", "time_group"
FLOPS_PER_ROW = 1e4
BYTES_PER_PRODUCT = 32  # of two class means at one sample


class PairsAnalysis(WindowedAnalysis):
    over_time: bool = False
    """Also write `pairs_time.tsv`, with the distance and the rate of `ridge` in each window."""

    required_input = "scores"

    def get_table_keys(self, is_group: bool) -> list[str]:
        keys = super().get_table_keys(is_group)
        if self.over_time:
            keys += [TIME_TABLE, GROUP_TIME_TABLE] if is_group else [TIME_TABLE]
        return keys

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        if config.target:
            yield f"compares classes, and the target {config.target} is a number"
        if self.over_time:
            yield from super().find_errors(config, subjects)
        elif self.window or self.step:
            yield "uses window and step only with over_time: true"

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        n_products = data_shape.n_samples * data_shape.n_classes**2
        n_rows = self.estimate_row_count(data_shape, decoder)
        flops = 2 * data_shape.n_channels * (data_shape.n_values + n_products)
        cost = ComputeCost(flops, BYTES_PER_PRODUCT * n_products)
        cost += ComputeCost(FLOPS_PER_ROW * n_rows, BYTES_PER_ROW * n_rows)
        if self.over_time:
            cost += estimate_sliding_cost(data_shape, self.make_windows(data_shape, None), None)
        return cost

    def estimate_row_count(self, data_shape: DataShape, decoder: Decoder | None) -> int:
        n_windows = len(self.make_windows(data_shape, None)) if self.over_time else 0
        return data_shape.n_classes**2 // 2 * (1 + n_windows)

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        trials = subject.trials
        accuracies = [
            compute_pairwise_accuracies(trials.labels[split.test], scores.T)
            for split, scores in zip(subject.splits, subject.scores, strict=True)
        ]
        single_samples = SlidingWindows(range(len(trials.axis)), 1)
        distances = _compute_mean_distances(subject, single_samples).mean(axis=0)
        table = _build_pair_table(trials.classes, np.mean(accuracies, axis=0), distances)
        if not self.over_time:
            return {MAIN_TABLE: table}
        windows = self.make_windows(trials.data_shape, None)
        return {MAIN_TABLE: table, TIME_TABLE: _compute_time_table(subject, windows)}

    def aggregate_tables(self, tables: Tables) -> Tables:
        tables = dict(tables)
        if self.over_time:  # it uses `ridge`, so the rows of all approaches are identical
            table = tables[TIME_TABLE]
            table = table[table["approach"] == table["approach"].iloc[0]]
            tables[TIME_TABLE] = table.assign(approach=RIDGE_APPROACH).reset_index(drop=True)
        if has_multiple_subjects(tables[MAIN_TABLE]):
            tables[GROUP_TABLE] = compute_group_means(tables[MAIN_TABLE], PAIR_COLUMNS)
            if self.over_time:
                table = align_time_columns(tables[TIME_TABLE], ["time"])
                tables[GROUP_TIME_TABLE] = compute_group_means(table, ["time", *PAIR_COLUMNS])
        return tables


def _compute_time_table(subject: AnalysisSubject, windows: SlidingWindows) -> pd.DataFrame:
    """Compute the distance and the accuracy of `ridge` for each window and pair."""
    trials = subject.trials
    fits = fit_sliding_decoders(subject, windows, None, windows.compute_means(trials.X))
    total = sum(
        compute_pairwise_accuracies(
            trials.labels[split.test], fit.compute_diagonal_scores(split.test)
        )
        for split, fit in fits
    )
    distances = _compute_mean_distances(subject, windows)
    table = _build_pair_table(trials.classes, np.asarray(total) / len(subject.splits), distances)
    times = windows.compute_center_times(trials.axis)
    table.insert(0, "time", np.repeat(times, distances.shape[1]))
    return table


def _compute_mean_distances(subject: AnalysisSubject, windows: SlidingWindows) -> Array:
    """Return the crossnobis distances (windows, pairs), averaged over the splits."""
    series, labels = windows.compute_means(subject.trials.X), subject.trials.labels
    total = sum(compute_crossnobis_distances(series, labels, split) for split in subject.splits)
    return np.asarray(total) / len(subject.splits)


def _build_pair_table(classes: list[str], accuracies: Array, distances: Array) -> pd.DataFrame:
    """Flatten ``accuracies`` and ``distances`` (…, pairs) to one row per value."""
    names = pd.Index(classes)
    first, second = (np.resize(index, accuracies.size) for index in np.triu_indices(len(names), 1))
    table = pd.DataFrame({"class_a": names[first], "class_b": names[second]})
    table["test_rate"] = accuracies.ravel().round(METRIC_DECIMALS)
    return table.assign(distance=distances.ravel(), chance=0.5)
