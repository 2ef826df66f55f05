"""The tables of several subjects, with the subject as the unit."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr, ndtri, stdtr, stdtrit

from onelayer.core.metrics import UPPER_QUANTILE, get_metric
from onelayer.stats.best_approach import DIFFERENCE_COLUMNS
from onelayer.stats.estimates import (
    ALPHA,
    MetricEstimate,
    apply_holm_correction,
    reconcile_interval_with_test,
)
from onelayer.stats.pooled_test import MIN_P_VALUE
from onelayer.utils.typing import Array

STUDY_TABLE_NAMES = ["summary", "rates", "differences"]
GROUP_TABLE_NAMES = ["group", "group_differences"]
CONFOUND_FALSE_POSITIVE_RATE = 0.02  # of the confound check, per subject
# A subject whose scores are constant has p = 1, which is no evidence against an effect.
MAX_SUBJECT_P_VALUE = 0.999


def gather_subject_tables(
    subjects: Sequence[Mapping[str, pd.DataFrame]],
) -> dict[str, pd.DataFrame]:
    """Concatenate the subjects' tables, and add the group's if there are several subjects."""
    tables = {
        name: pd.concat([subject_tables[name] for subject_tables in subjects], ignore_index=True)
        for name in STUDY_TABLE_NAMES
    }
    if len(subjects) > 1:
        tables["group"] = build_group_summary_table(tables["summary"])
        confounded = tables["group"]["confounded"].any()
        paired = build_group_differences_table(tables["differences"])
        tables["group_differences"] = paired.assign(confounded=confounded)
    return tables


def compute_group_standard_error(values: Array, subject_errors: Array) -> float:
    """Return the standard error of the subjects' mean, no smaller than their own errors imply."""
    return float(np.sqrt(max(np.var(values, ddof=1), np.mean(subject_errors**2)) / len(values)))


def estimate_group_metric(subjects: pd.DataFrame, inflation: float = 1) -> MetricEstimate:
    """Return the group's mean metric, interval and p from a row per subject.

    ``subjects`` has the columns test_rate, ci_low, ci_high, p_value, chance and metric.
    The group is above chance only if Student's test of the metric and Stouffer's sum of the
    subjects' own tests both say so. Drift that raises every metric a little passes the first alone.
    ``inflation`` multiplies the variance of both, for subjects whose results are not independent.
    """
    values, n = subjects["test_rate"].to_numpy(), len(subjects)
    half_widths = np.maximum(subjects["ci_high"] - values, values - subjects["ci_low"]).to_numpy()
    error = compute_group_standard_error(
        values - subjects["chance"].to_numpy(), half_widths / ndtri(UPPER_QUANTILE)
    )
    error *= np.sqrt(inflation)
    mean, chance = round(float(values.mean()), 10), float(subjects["chance"].mean())
    student = stdtr(n - 1, -(mean - chance) / error)
    stouffer = ndtr(
        ndtri(subjects["p_value"].clip(upper=MAX_SUBJECT_P_VALUE)).sum() / np.sqrt(n * inflation)
    )
    half_width = stdtrit(n - 1, UPPER_QUANTILE) * error
    low, high = max(mean - half_width, get_metric(subjects).minimum), min(mean + half_width, 1.0)
    return reconcile_interval_with_test(
        MetricEstimate(mean, low, high, float(max(student, stouffer, MIN_P_VALUE))), chance
    )


def is_group_confounded(marks: Sequence[bool] | pd.Series) -> bool:
    """Return whether more subjects are marked as confounded than chance explains."""
    return any(marks) and bool(
        bdtrc(sum(marks) - 1, len(marks), CONFOUND_FALSE_POSITIVE_RATE) < ALPHA
    )


def build_group_summary_table(summary: pd.DataFrame) -> pd.DataFrame:
    """Return a row per approach."""
    rows = []
    for name, approach_rows in summary.groupby("approach", sort=False):
        estimate = estimate_group_metric(approach_rows)
        rows.append({
            "approach": name,
            "n_subjects": len(approach_rows),
            "chance": approach_rows["chance"].mean(),
            "test_rate": estimate.metric_value,
            "ci_low": estimate.ci_low,
            "ci_high": estimate.ci_high,
            "p_value": estimate.p_value,
            "validation_rate": approach_rows["validation_rate"].mean(),
            "confounded": is_group_confounded(approach_rows["confounded"]),
            **approach_rows.filter(["auc", "correlation", "r2", "marker_rate"]).mean(),
            "metric": get_metric(approach_rows).key,
        })  # fmt: skip
    table = pd.DataFrame(rows)
    index = list(table).index("p_value") + 1
    table.insert(index, "p_holm", apply_holm_correction(table["p_value"].to_numpy()))
    return table


def build_group_differences_table(differences: pd.DataFrame) -> pd.DataFrame:
    """Return Holm-corrected paired t-tests over subjects between every two approaches."""
    rows = []
    for (approach, reference), approach_rows in differences.groupby(
        ["approach", "reference"], sort=False
    ):
        paired, dof = approach_rows["difference"].to_numpy(float), len(approach_rows) - 1
        half_widths = (approach_rows["difference_high"] - approach_rows["difference"]).to_numpy(
            float
        )
        mean, error = (
            paired.mean(),
            compute_group_standard_error(paired, half_widths / ndtri(UPPER_QUANTILE)),
        )
        half_width, p = stdtrit(dof, UPPER_QUANTILE) * error, 2 * stdtr(dof, -abs(mean) / error)
        rows.append((approach, reference, mean, mean - half_width, mean + half_width, p))
    table = pd.DataFrame(rows, columns=["approach", "reference", *DIFFERENCE_COLUMNS, "p_value"])
    return table.assign(p_holm=apply_holm_correction(table["p_value"].to_numpy(float)))


def build_group_ranking_table(rankings: pd.DataFrame) -> pd.DataFrame:
    """Return each channel's mean rank, and the range of its rank over subjects."""
    table = rankings.groupby("channel", sort=False).agg(
        mean_rank=("mean_rank", "mean"),
        best_rank=("mean_rank", "min"),
        worst_rank=("mean_rank", "max"),
        validation_rate=("validation_rate", "mean"),
    )
    return table.sort_values("mean_rank", kind="stable").reset_index()
