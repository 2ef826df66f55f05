"""The report text of the analysis `averaging`."""

from onelayer.analyses.averaging.compute import AveragingAnalysis
from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import (
    describe_missing_rows,
    format_row_metric,
    select_reported_rows,
)

QUESTION = "What do repeats of a stimulus add?"
CAPTION = "One decision from several test trials of the same class."


def summarize_results(analysis: AveragingAnalysis, tables: Tables, approach: str) -> str:
    table = get_overall_table(tables, approach).dropna(subset="test_rate")
    if not (table["n_averaged"] > 1).any():
        return "A split tests too few trials of a class to average them. Raise test_fraction."
    values = ", ".join(
        f"{format_row_metric(row)} from {row['n_averaged']}" for row in select_reported_rows(table)
    )
    sentence = f"With “{approach}”, balanced accuracy was {values} test trials of one class."
    return sentence + describe_missing_rows(tables)


def describe_method(analysis: AveragingAnalysis) -> str:
    return (
        "To show what repeats add, the scores of random sets of test trials of one class were "
        "averaged within each split before the decision. For a linear read-out this equals "
        "averaging the trials' features. The decoders were those trained on single trials, and "
        "no average held a training trial."
    )
