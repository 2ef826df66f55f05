"""Significance tests over times, for one subject and for a group."""

import numpy as np
import pandas as pd

from onelayer.analyses.base import AnalysisSubject
from onelayer.analyses.common.tables import align_time_columns, compute_group_means, order_columns
from onelayer.decoders.base import Decoder
from onelayer.model_selection.splits import get_held_out_sets
from onelayer.stats.estimates import P_AT_CHANCE
from onelayer.stats.kernel_test import run_kernel_test
from onelayer.stats.multiple_comparisons import (
    VARIANCE_PRIOR_UNITS,
    Correction,
    MapTestResult,
    combine_conservatively,
    compute_group_p_values,
)
from onelayer.stats.randomization import MAX_Z_SCORE
from onelayer.stats.score_test import AgreementMaps
from onelayer.utils.typing import Array

MAD_TO_SD = 1.4826  # for a normal distribution


def has_exact_test(subject: AnalysisSubject, decoder: Decoder | None) -> bool:
    """Return whether `run_ridge_test` applies. No relabelling keeps two crossed units whole."""
    return decoder is None and subject.pooled_test_set.crossed_units is None


def run_ridge_test(
    subject: AnalysisSubject, series: Array, correction: Correction
) -> MapTestResult:
    """Test each time of ``series`` (times, trials, channels) exactly."""
    config, units = subject.split_config, subject.pooled_test_set.used_units
    held_out_sets = get_held_out_sets(subject.trials, config)
    return run_kernel_test(series, units, held_out_sets, correction, config.seed)


def center_scores(scores: Array) -> Array:
    """Centre one split's scores (times, outputs, trials), and return (trials, outputs, times)."""
    if scores.shape[1] > 1:
        scores = scores - scores.mean(axis=1, keepdims=True)
    return np.asarray((scores - scores.mean(axis=2, keepdims=True)).T)


def run_score_test(
    subject: AnalysisSubject, summed_scores: Array, correction: Correction
) -> MapTestResult:
    """Test each time by the sum (trials, outputs, times) of `center_scores` over the splits."""
    test_rows = np.flatnonzero(subject.pooled_test_set.test_counts)
    counts = subject.pooled_test_set.test_counts[test_rows, None, None].astype(np.float32)
    scores, results = _clip_outliers(summed_scores[test_rows] / counts) * counts, []
    for test_set in subject.pooled_test_set.unit_variants:
        agreement = AgreementMaps(test_set, scores.shape[2:])
        agreement.add_scores(test_rows, scores)
        results.append(agreement.run_time_test(correction, subject.split_config.seed))
    return combine_conservatively(results)


def _clip_outliers(scores: Array) -> Array:
    """Clip and centre ``scores`` (trials, …). Sign flips need symmetry, which artefacts destroy."""
    deviations = scores - np.median(scores, axis=0)
    limits = MAX_Z_SCORE * MAD_TO_SD * np.median(np.abs(deviations), axis=0)
    clipped = np.where(limits > 0, deviations.clip(-limits, limits), deviations)
    return np.asarray(clipped - clipped.mean(axis=0))


def insert_diagonal(matrix: MapTestResult, diagonal: MapTestResult) -> MapTestResult:
    """Replace the diagonal of ``matrix``, and raise each row's p to at least its diagonal p."""
    is_diagonal = np.eye(len(diagonal.z), dtype=bool)
    p_values = np.maximum(np.where(is_diagonal, 0, matrix.p_values), diagonal.p_values[:, None])
    return MapTestResult(np.where(is_diagonal, diagonal.z, matrix.z), p_values)


def mask_chance_rates(table: pd.DataFrame) -> pd.DataFrame:
    """Raise `p_value` wherever the metric or the AUC is not above chance."""
    at_chance = table["test_rate"].to_numpy() <= table["chance"].to_numpy()
    if "auc" in table:
        at_chance |= table["auc"].to_numpy() <= 0.5
    return table.assign(p_value=np.maximum(table["p_value"].to_numpy(), P_AT_CHANCE * at_chance))


def run_group_test(table: pd.DataFrame, axes: list[str], correction: Correction) -> pd.DataFrame:
    """Return the subjects' means at each time, with p from sign flips of their maps of `z`."""
    means = compute_group_means(align_time_columns(table, axes), axes)
    prior_units = VARIANCE_PRIOR_UNITS if correction == "maximum" else 0

    def test_maps(maps: Array) -> MapTestResult:
        p_values = compute_group_p_values(maps, correction, prior_units)
        return MapTestResult(maps.mean(axis=0), p_values)

    p_values = []
    for approach, rows in means.groupby("approach", sort=False):
        maps = table.loc[table["approach"] == approach, "z"].to_numpy()
        maps = maps.reshape(-1, *rows[axes].nunique())
        result = test_maps(maps)
        if len(axes) > 1:
            result = insert_diagonal(result, test_maps(maps.diagonal(axis1=1, axis2=2)))
        p_values.append(result.p_values.ravel())
    return order_columns(mask_chance_rates(means.assign(p_value=np.concatenate(p_values))), axes)
