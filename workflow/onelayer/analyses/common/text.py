"""Sentences and phrases that the ``text`` modules share."""

import pandas as pd

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, Tables
from onelayer.analyses.common.windows import DEFAULT_WINDOW_SECONDS, WindowedAnalysis
from onelayer.core.metrics import METRICS
from onelayer.stats.estimates import ALPHA
from onelayer.stats.multiple_comparisons import (
    CORRECTION_DESCRIPTIONS,
    Correction,
    compute_min_sign_flip_p,
)
from onelayer.utils.formatting import describe_unreachable_p


def select_reported_approach(tables: Tables, best_approach: str) -> str:
    """Return ``best_approach`` if the analysis used it, and otherwise its first approach."""
    approaches = list(tables[MAIN_TABLE]["approach"].unique())
    return best_approach if best_approach in approaches else str(approaches[0])


def select_reported_rows(table: pd.DataFrame) -> list[pd.Series]:
    """Return the first, middle and last row of a curve, without duplicates."""
    return [table.iloc[index] for index in sorted({0, len(table) // 2, len(table) - 1})]


def format_row_metric(row: pd.Series) -> str:
    return METRICS[row["metric"]].format_value(row["test_rate"])


def describe_missing_rows(tables: Tables) -> str:
    """Return a sentence to append if any row has no `test_rate`, or ""."""
    count = tables[MAIN_TABLE]["test_rate"].isna().sum()
    return f" The table has no rate in {count} of its rows, and says why." if count else ""


def describe_underpowered_test(tables: Tables, approach: str) -> str:
    """Return why the test over times cannot reach significance in this design, or ""."""
    rows = tables[MAIN_TABLE][tables[MAIN_TABLE]["approach"] == approach]
    if GROUP_TABLE not in tables:
        min_p_value = rows["min_p_value"].iloc[0]
        return describe_unreachable_p(min_p_value) if min_p_value >= ALPHA else ""
    best_p_values = rows.groupby("subject")["p_value"].min()
    if compute_min_sign_flip_p(len(best_p_values)) < ALPHA:
        return ""
    return (
        f"{len(best_p_values)} subjects are too few for a test over times, which takes 5. Tested "
        f"alone, {(best_p_values < ALPHA).sum()} of them were above chance at some time."
    )


def describe_sliding_ridge(analysis: WindowedAnalysis) -> str:
    inputs = f"to means over {analysis.window:g} s" if analysis.window else "at each sample"
    return (
        f"ridge regression was fitted {inputs}, on all channels after whitening by the noise "
        "covariance of the training trials, with classes weighed equally and λ² equal to the "
        "number of training trials"
    )


def describe_sliding_decoder(analysis: WindowedAnalysis) -> str:
    if not analysis.approaches:
        return describe_sliding_ridge(analysis)
    seconds = analysis.window or DEFAULT_WINDOW_SECONDS
    return (
        f"each approach was fitted to each window of {seconds:g} s, on all channels, with any "
        "scaling to [−1, 1] replaced by one learned from training trials"
    )


def describe_time_test(analysis: WindowedAnalysis, correction: Correction) -> str:
    test = (
        "Each trial's held-out scores were averaged over the splits, and their agreement with "
        "its label was tested by flips of its sign, allowing for each trial both training and "
        "testing"
        if analysis.approaches
        else "Each time was tested by relabelling: the statistic was the agreement of the "
        "labels with the inner products of whitened trials that the splits separate"
    )
    return (
        f"{test}. Groups and blocks were kept whole, slow trends in time were removed, and p "
        f"was corrected over times by {CORRECTION_DESCRIPTIONS[correction]}. In a group, the "
        "signs of the subjects' z-scores were flipped."
    )
