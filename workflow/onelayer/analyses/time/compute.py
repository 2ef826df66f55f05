"""Compute the tables of the analysis `time`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, AnalysisSubject, Tables
from onelayer.analyses.common import time_tests
from onelayer.analyses.common.sliding import (
    RIDGE_APPROACH,
    estimate_sliding_cost,
    fit_sliding_decoders,
)
from onelayer.analyses.common.tables import (
    METRIC_DECIMALS,
    align_time_columns,
    has_multiple_subjects,
)
from onelayer.analyses.common.windows import WindowedAnalysis
from onelayer.core.metrics import get_metric
from onelayer.decoders.base import Decoder
from onelayer.stats.estimates import ALPHA, compute_class_aucs
from onelayer.stats.multiple_comparisons import Z_DECIMALS, Correction
from onelayer.stats.patterns import compute_activation_patterns
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

PATTERN_TABLE, GROUP_PATTERN_TABLE = "patterns", "patterns_group"
FLOPS_PER_SCORE, BYTES_PER_SCORE = 1000, 30  # of the AUC and the significance test


class TimeAnalysis(WindowedAnalysis):
    correction: Correction = "clusters"
    """How p is corrected over times. `clusters` finds weak and long effects, and `maximum` gives a
    p that holds for each single time."""

    builtin_approach = RIDGE_APPROACH

    def get_table_keys(self, is_group: bool) -> list[str]:
        pattern_keys = [PATTERN_TABLE, GROUP_PATTERN_TABLE] if is_group else [PATTERN_TABLE]
        return super().get_table_keys(is_group) + pattern_keys

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        windows = self.make_windows(data_shape, decoder)
        n_scores = data_shape.n_trials * data_shape.n_classes * len(windows)
        scoring_cost = ComputeCost(FLOPS_PER_SCORE * n_scores, BYTES_PER_SCORE * n_scores)
        return estimate_sliding_cost(data_shape, windows, decoder) + scoring_cost

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        trials, target = subject.trials, subject.trials.target
        windows = self.make_windows(trials.data_shape, decoder)
        times, series = windows.compute_center_times(trials.axis), windows.compute_means(trials.X)
        score_sums = np.zeros((len(trials), len(target.names), len(windows)), dtype=np.float32)
        metric_values, aucs = [], []
        for split, sliding in fit_sliding_decoders(subject, windows, decoder, series):
            scores, y = sliding.compute_diagonal_scores(split.test), trials.y[split.test]
            predictions = target.predict_from_scores(scores.transpose(2, 0, 1))
            metric_values.append(target.compute_metric(y, predictions))
            if target.metric.is_proportion:
                scores -= scores.mean(axis=1, keepdims=True)
                aucs.append(compute_class_aucs(y, scores).mean(axis=1))
            score_sums[split.test] += time_tests.center_scores(scores)
        if time_tests.has_exact_test(subject, decoder):
            result = time_tests.run_ridge_test(subject, series, self.correction)
        else:
            result = time_tests.run_score_test(subject, score_sums, self.correction)
        columns = {
            "time": times,
            "test_rate": np.mean(metric_values, axis=0).round(METRIC_DECIMALS),
            "auc": np.mean(aucs, axis=0).round(METRIC_DECIMALS) if aucs else np.nan,
            "p_value": result.p_values,
            "chance": target.chance_level,
            "z": result.z.round(Z_DECIMALS),
            "min_p_value": subject.min_p_value,
        }
        return {
            MAIN_TABLE: time_tests.mask_chance_rates(pd.DataFrame(columns)),
            PATTERN_TABLE: _compute_pattern_table(subject, times, series, score_sums),
        }

    def aggregate_tables(self, tables: Tables) -> Tables:
        table, patterns = tables[MAIN_TABLE], tables[PATTERN_TABLE]
        tables = tables | {PATTERN_TABLE: _select_peaks(patterns, table, ["subject", "approach"])}
        if has_multiple_subjects(table):
            tables[GROUP_TABLE] = time_tests.run_group_test(table, ["time"], self.correction)
            patterns = align_time_columns(patterns, ["time"])
            peaks = _select_peaks(patterns, tables[GROUP_TABLE], ["approach"])
            by_channel = peaks.groupby(["approach", "time", "channel"], sort=False)["pattern"]
            tables[GROUP_PATTERN_TABLE] = by_channel.mean().reset_index()
        return tables


def find_significant_spans(table: pd.DataFrame) -> list[tuple[float, float]]:
    """Return the first and last time of each run of consecutive significant times."""
    is_significant = table["p_value"] < ALPHA
    spans = table["time"][is_significant].groupby((~is_significant).cumsum())
    return list(zip(spans.min(), spans.max(), strict=True))


def get_peak_column(table: pd.DataFrame) -> str:
    """Return the name of the column whose maximum defines the peak time."""
    return "auc" if get_metric(table).is_proportion else "test_rate"


def _select_peaks(patterns: pd.DataFrame, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the rows of ``patterns`` at the best time in ``table``, for each value of ``keys``."""
    peaks = table.groupby(keys, sort=False)[get_peak_column(table)].idxmax()
    return patterns.merge(table.loc[peaks, [*keys, "time"]])


def _compute_pattern_table(
    subject: AnalysisSubject, times: Array, series: Array, score_sums: Array
) -> pd.DataFrame:
    """Compute each time's activation pattern from ``score_sums`` (trials, outputs, times).

    With up to two outputs it is that of the last, and with more their root mean square.
    """
    channels, test_counts = subject.trials.channels, subject.pooled_test_set.test_counts
    rows = np.flatnonzero(test_counts)
    mean_scores = score_sums[rows] / test_counts[rows, None, None].astype("f4")
    patterns = []
    for index, X in enumerate(series):
        values = compute_activation_patterns(X[rows], mean_scores[..., index]).astype(float)
        patterns.append(values[-1] if len(values) <= 2 else np.sqrt(np.mean(values**2, axis=0)))
    table = pd.DataFrame({"time": np.repeat(times, len(channels))})
    table["channel"] = np.tile(np.array(channels, object), len(times))
    return table.assign(pattern=np.ravel(patterns))
