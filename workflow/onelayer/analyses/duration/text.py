"""The report text of the analysis `duration`."""

from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import (
    describe_missing_rows,
    format_row_metric,
    select_reported_rows,
)
from onelayer.analyses.common.windows import format_seconds
from onelayer.analyses.duration.compute import DurationAnalysis
from onelayer.core.metrics import get_metric
from onelayer.stats.estimates import ALPHA

QUESTION = "How short can a trial be?"
CAPTION = "Trials that end sooner, and how much information a minute of them carries."


def summarize_results(analysis: DurationAnalysis, tables: Tables, approach: str) -> str:
    table = get_overall_table(tables, approach).dropna(subset="test_rate")
    if table.empty:
        return f"“{approach}” could not be fitted. The table says why."
    values = ", ".join(
        f"{format_row_metric(row)} at {format_seconds(row['seconds'])} s"
        for row in select_reported_rows(table)
    )
    sentence = f"With “{approach}”, {get_metric(table).name} was {values}."
    significant = table[table["p_value"] * len(table) < ALPHA]  # noise alone gives some bits
    if len(significant) and get_metric(table).is_proportion:
        best = significant.loc[significant["bits_per_minute"].idxmax()]
        sentence += (
            f" With {analysis.pause:g} s between trials, trials of "
            f"{format_seconds(best['seconds'])} s carried the most, {best['bits_per_minute']:.3g} "
            "bits a minute. Test trials chose that length, so expect a little less."
        )
    return sentence + describe_missing_rows(tables)


def describe_method(analysis: DurationAnalysis) -> str:
    return (
        "To find how short a trial can be, the filtered epochs were ended sooner, and each "
        "approach was fitted anew on all channels under the same splits. For classes, bits per "
        f"minute follow Wolpaw's formula, with a pause of {analysis.pause:g} s between trials."
    )
