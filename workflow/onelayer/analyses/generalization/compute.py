"""Compute the tables of the analysis `generalization`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, AnalysisSubject, Tables
from onelayer.analyses.common import time_tests
from onelayer.analyses.common.sliding import (
    RIDGE_APPROACH,
    SlidingDecoder,
    estimate_sliding_cost,
    fit_sliding_decoders,
)
from onelayer.analyses.common.tables import METRIC_DECIMALS, has_multiple_subjects
from onelayer.analyses.common.windows import WindowedAnalysis
from onelayer.core.metrics import BALANCED_ACCURACY, CORRELATION
from onelayer.core.targets import standardize_columns
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.stats.multiple_comparisons import Z_DECIMALS, Correction, combine_conservatively
from onelayer.stats.score_test import MAX_UNIT_BUCKETS, AgreementMaps
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

TIME_COLUMNS = ["train_time", "test_time"]
BYTES_PER_CELL = 16 * MAX_UNIT_BUCKETS + 2500  # agreement maps, their sign flips, and a table row
BYTES_PER_CELL_AND_CLASS = 24

ScoreBatches = Iterator[tuple[Array, Array]]  # indices into the test trials, and their scores


class GeneralizationAnalysis(WindowedAnalysis):
    correction: Correction = "maximum"
    """How p is corrected over the matrix. `maximum` gives a p that holds for each single cell.
    `clusters` finds weaker effects, and cannot say that any one cell of a cluster is real."""

    builtin_approach = RIDGE_APPROACH

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        windows = self.make_windows(data_shape, decoder)
        n_cells = len(windows) ** 2
        n_features = data_shape.n_channels * (windows.width if decoder else 1)
        flops = n_cells * data_shape.n_trials * data_shape.n_classes * n_features
        memory = n_cells * (BYTES_PER_CELL + BYTES_PER_CELL_AND_CLASS * data_shape.n_classes)
        return estimate_sliding_cost(data_shape, windows, decoder) + ComputeCost(flops, memory)

    def estimate_row_count(self, data_shape: DataShape, decoder: Decoder | None) -> int:
        return len(self.make_windows(data_shape, decoder)) ** 2

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        trials, windows = subject.trials, self.make_windows(subject.trials.data_shape, decoder)
        times, series = windows.compute_center_times(trials.axis), windows.compute_means(trials.X)
        metric_sums = np.zeros((len(windows), len(windows)))
        variants = subject.pooled_test_set.unit_variants
        agreements = [AgreementMaps(test_set, metric_sums.shape) for test_set in variants]
        compute_metric = STREAMED_METRICS[trials.target.metric]
        is_exact = time_tests.has_exact_test(subject, decoder)
        diagonal_scores = np.zeros((len(trials), len(trials.classes), len(windows)), np.float32)
        for split, sliding in fit_sliding_decoders(subject, windows, decoder, series):
            batches = _generate_score_batches(trials, split.test, sliding, agreements)
            metric_sums += compute_metric(batches, trials.y[split.test])
            if not is_exact:
                scores = sliding.compute_diagonal_scores(split.test)
                diagonal_scores[split.test] += time_tests.center_scores(scores)
        matrix_result = combine_conservatively(
            maps.run_matrix_test(self.correction, subject.split_config.seed) for maps in agreements
        )
        if is_exact:
            diagonal_result = time_tests.run_ridge_test(subject, series, self.correction)
        else:
            diagonal_result = time_tests.run_score_test(subject, diagonal_scores, self.correction)
        result = time_tests.insert_diagonal(matrix_result, diagonal_result)
        columns = {
            "train_time": np.repeat(times, len(times)),
            "test_time": np.tile(times, len(times)),
            "test_rate": np.ravel(metric_sums / len(subject.splits)).round(METRIC_DECIMALS),
            "p_value": result.p_values.ravel(),
            "chance": trials.target.chance_level,
            "z": result.z.ravel().round(Z_DECIMALS),
            "min_p_value": subject.min_p_value,
        }
        return {MAIN_TABLE: time_tests.mask_chance_rates(pd.DataFrame(columns))}

    def aggregate_tables(self, tables: Tables) -> Tables:
        if not has_multiple_subjects(tables[MAIN_TABLE]):
            return tables
        group_table = time_tests.run_group_test(tables[MAIN_TABLE], TIME_COLUMNS, self.correction)
        return tables | {GROUP_TABLE: group_table}


def _generate_score_batches(
    trials: Trials, test: Array, sliding: SlidingDecoder, agreements: list[AgreementMaps]
) -> ScoreBatches:
    """Yield one split's scores (trials, outputs, times, times), and add them to ``agreements``.

    Each batch has a few trials of one class, because all scores would not fit in memory.
    """
    total = np.zeros((len(trials.classes), *agreements[0].shape), dtype=np.float32)
    for label in range(len(trials.classes)):
        indices = np.flatnonzero(trials.labels[test] == label)
        for batch in make_batch_slices(len(indices), total.size):
            scores = sliding.compute_cross_time_scores(test[indices[batch]])
            for maps in agreements:
                maps.add_scores(test[indices[batch]], scores)
            for trial_scores in scores:
                total += trial_scores
            yield indices[batch], scores
    for maps in agreements:
        maps.subtract_mean_score(test, total / len(test))


def _compute_balanced_accuracies(batches: ScoreBatches, labels: Array) -> Array:
    """Return (times, times). As in `predict_from_scores`, a tie goes to the first class."""
    hits: dict[int, Array] = {}
    for indices, scores in batches:
        label = labels[indices[0]]
        is_correct = scores[:, label] > scores[:, :label].max(axis=1, initial=-np.inf)
        is_correct &= scores[:, label] >= scores[:, label + 1 :].max(axis=1, initial=-np.inf)
        hits[label] = hits.get(label, 0) + is_correct.sum(axis=0, dtype=np.int32)
    class_sizes = np.bincount(labels)
    return np.mean([count / class_sizes[label] for label, count in hits.items()], axis=0)


def _compute_correlations(batches: ScoreBatches, y: Array) -> Array:
    """Return the correlation (times, times) of the scores with ``y``, or 0 if they are constant."""
    y, sums = standardize_columns(y), np.zeros((3, 1, 1))
    for indices, scores in batches:
        values = scores[:, 0].astype(float)
        products = np.tensordot(y[indices], values, 1)
        sums = sums + np.array([values.sum(axis=0), np.sum(values**2, axis=0), products])
    mean, mean_square, covariance = sums / len(y)
    std = np.sqrt((mean_square - mean**2).clip(0))
    return (covariance / np.where(std > 0, std, np.inf)).clip(-1, 1)


STREAMED_METRICS = {
    BALANCED_ACCURACY: _compute_balanced_accuracies,
    CORRELATION: _compute_correlations,
}
