"""The report text of the analysis `generalization`."""

from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import (
    describe_sliding_decoder,
    describe_time_test,
    describe_underpowered_test,
)
from onelayer.analyses.common.windows import format_seconds
from onelayer.analyses.generalization.compute import TIME_COLUMNS, GeneralizationAnalysis
from onelayer.core.metrics import get_metric
from onelayer.stats.estimates import ALPHA

QUESTION = "Does the code of one time hold at another?"
CAPTION = "A square means a code that lasts, and a narrow diagonal one that keeps changing."


def summarize_results(analysis: GeneralizationAnalysis, tables: Tables, approach: str) -> str:
    if warning := describe_underpowered_test(tables, approach):
        return warning
    table = get_overall_table(tables, approach)
    significant = table[table["p_value"] < ALPHA]
    diagonal = significant[significant["train_time"] == significant["test_time"]]
    if diagonal.empty:
        return f"With “{approach}”, no decoder was shown to be above chance at its own time."
    text = (
        f"With “{approach}”, {len(diagonal)} of {table['train_time'].nunique()} times could be "
        f"decoded (p < {ALPHA:g}, corrected over the matrix)."
    )
    submatrix = table[table[TIME_COLUMNS].isin(list(diagonal["train_time"])).all(axis=1)]
    off_diagonal, metric = submatrix.drop(diagonal.index), get_metric(table)
    if not off_diagonal.empty:
        text += (
            f" Among these, {metric.name} was {metric.format_value(diagonal['test_rate'].mean())} "
            f"at a decoder's own time and {metric.format_value(off_diagonal['test_rate'].mean())} "
            "at the other times. The closer the two, the more the code lasts."
        )
    peak_time = diagonal["train_time"][diagonal["test_rate"].idxmax()]
    test_times = significant.loc[significant["train_time"] == peak_time, "test_time"]
    text += f" The best decoder, of {format_seconds(peak_time)} s, was above chance"
    if len(test_times) == 1:
        return f"{text} at its own time alone."
    start, end = format_seconds(test_times.min()), format_seconds(test_times.max())
    return (
        f"{text} at {len(test_times)} of the times from {start} to {end} s. Filters widen such "
        "spans, and their edges are not onsets."
    )


def describe_method(analysis: GeneralizationAnalysis) -> str:
    return (
        "For generalization over time (King and Dehaene 2014), "
        f"{describe_sliding_decoder(analysis)}, and was tested at every time of the held-out "
        f"trials. {describe_time_test(analysis, analysis.correction)} A cell off the diagonal also "
        "had to pass a sign-flip test of the held-out scores, in both directions and corrected "
        "over the matrix."
    )
