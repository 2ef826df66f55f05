"""The report text of the analysis `pairs`."""

import pandas as pd

from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import describe_sliding_ridge, format_row_metric
from onelayer.analyses.common.windows import format_seconds
from onelayer.analyses.pairs.compute import GROUP_TIME_TABLE, TIME_TABLE, PairsAnalysis

QUESTION = "Which classes are alike?"
CAPTION = "Every two classes: how well they are told apart, and how far apart they lie."


def summarize_results(analysis: PairsAnalysis, tables: Tables, approach: str) -> str:
    table = get_overall_table(tables, approach).sort_values("distance", kind="stable")
    closest, farthest = _format_pair(table.iloc[0]), _format_pair(table.iloc[-1])
    if len(table) == 1:
        text = f"The only pair is {closest}."
    else:
        text = f"Of {len(table)} pairs, the most alike were {closest}, "
        text += f"and the least alike {farthest}."
    text += (
        f" Rates are balanced accuracies by “{approach}”, where chance is 50%. Classes that do "
        "not differ have a distance near 0, on either side."
    )
    if analysis.over_time:
        time_table = tables.get(GROUP_TIME_TABLE, tables[TIME_TABLE])
        peak_time = float(time_table.groupby("time")["distance"].mean().idxmax())
        text += f" The mean distance was largest at {format_seconds(peak_time)} s."
    return text


def _format_pair(row: pd.Series) -> str:
    distance = f"{row['distance']:.3g}".replace("-", "−")
    return f"{row['class_a']} and {row['class_b']} (distance {distance}, {format_row_metric(row)})"


def describe_method(analysis: PairsAnalysis) -> str:
    text = (
        "For each pair of classes, a test trial counted as right if its own class scored "
        "higher than the other. Cross-validated Mahalanobis (crossnobis) distances "
        "multiplied the difference of the class means in each split's training trials by that "
        "in its test trials, under the training trials' noise covariance over channels, and "
        "were averaged over channels, samples and splits."
    )
    if analysis.over_time:
        text += f" For rates over time, {describe_sliding_ridge(analysis)}."
    return text
