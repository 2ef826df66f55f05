"""Table rows and group statistics that several analyses share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, Tables
from onelayer.core.metrics import UPPER_QUANTILE, get_metric
from onelayer.stats.estimates import ALPHA, compute_auc, estimate_metric
from onelayer.stats.group import estimate_group_metric, is_group_confounded
from onelayer.stats.pooled_test import PooledTestSet
from onelayer.utils.formatting import describe_unreachable_p
from onelayer.utils.typing import Array

TableRow = dict[str, Any]
ESTIMATE_COLUMNS = ["test_rate", "ci_low", "ci_high", "p_value"]
METRIC_DECIMALS = 10  # removes rounding error, so that equal means compare as equal


def has_multiple_subjects(table: pd.DataFrame) -> bool:
    return bool(table["subject"].nunique() > 1)


def get_overall_table(tables: Tables, approach: str | None = None) -> pd.DataFrame:
    """Return the group table, or the main table if there is only one subject."""
    table = tables.get(GROUP_TABLE, tables[MAIN_TABLE])
    return table if approach is None else table[table["approach"] == approach]


def build_estimate_row(test_set: PooledTestSet, scores: Sequence[Array]) -> TableRow:
    """Compute the metric, interval, p and AUC from each split's scores (test trials, outputs)."""
    estimate, trials = estimate_metric(test_set, scores), test_set.trials
    auc = np.nan
    if trials.target.metric.is_proportion:
        labels = [trials.y[split.test] for split in test_set.splits]
        auc = float(np.mean(list(map(compute_auc, labels, scores, strict=True))))
    min_p_value = test_set.min_p_value
    return {
        "test_rate": estimate.metric_value,
        "ci_low": estimate.ci_low,
        "ci_high": estimate.ci_high,
        "p_value": estimate.p_value,
        "auc": auc,
        "chance": trials.target.chance_level,
        "note": describe_unreachable_p(min_p_value) if min_p_value >= ALPHA else "",
    }


def build_missing_row(chance: float, error: Exception) -> TableRow:
    row = dict.fromkeys([*ESTIMATE_COLUMNS, "auc"], np.nan)
    return row | {"chance": chance, "note": str(error)}


def compute_group_means(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Average the numeric columns over subjects by approach and ``keys``, with a t interval."""
    groups, metric = table.groupby(["approach", *keys], sort=False), get_metric(table)
    excluded_columns = [*keys, *ESTIMATE_COLUMNS[1:], "min_p_value"]
    columns = table.select_dtypes("number").columns.difference(excluded_columns, sort=False)
    means = groups[list(columns)].mean()
    counts = groups["test_rate"].count()
    half_width = stdtrit(counts - 1, UPPER_QUANTILE) * groups["test_rate"].sem()
    means["ci_low"] = (means["test_rate"] - half_width).clip(lower=metric.minimum)
    means["ci_high"] = (means["test_rate"] + half_width).clip(upper=1.0)
    is_confounded = is_group_confounded(table.groupby("subject")["confounded"].any())
    means = means.assign(n_subjects=counts, confounded=is_confounded, metric=metric.key)
    return order_columns(means.reset_index(), keys)


def order_columns(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    first = [name for name in ["approach", *keys, "n_subjects", *ESTIMATE_COLUMNS] if name in table]
    return table[[*first, *table.columns.drop(first)]]


def compute_group_estimates(
    table: pd.DataFrame, keys: list[str], inflation: float = 1
) -> pd.DataFrame:
    """Average rows of `build_estimate_row` over subjects, and test them as a group."""
    estimates = []
    for _, rows in table.groupby(["approach", *keys], sort=False):
        valid_rows = rows.dropna(subset="test_rate")
        if len(valid_rows) > 1:
            result = estimate_group_metric(valid_rows, inflation)
            estimates.append([result.metric_value, result.ci_low, result.ci_high, result.p_value])
        else:  # such as a session that only one subject has
            estimates.append(valid_rows[ESTIMATE_COLUMNS].mean().tolist())
    means = compute_group_means(table, keys)
    return order_columns(means.assign(**pd.DataFrame(estimates, columns=ESTIMATE_COLUMNS)), keys)


def mask_incomplete_rows(means: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Set metrics to NaN where a subject is missing, so that a curve has one set of subjects."""
    is_complete = means["n_subjects"] == table["subject"].nunique()
    metrics = means.filter([*ESTIMATE_COLUMNS, "auc", "bits_per_minute"])
    return means.assign(**metrics.where(is_complete, axis=0))


def align_time_columns(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Replace all subjects' times with the first subject's, from which they may differ slightly."""
    aligned_times = {}
    for column in columns:
        ranks = table.groupby(["approach", "subject"])[column].rank(method="dense")
        aligned_times[column] = table.groupby(["approach", ranks])[column].transform("first")
    return table.assign(**aligned_times)
