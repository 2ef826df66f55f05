"""The report text of the analysis `time`."""

from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import (
    describe_sliding_decoder,
    describe_time_test,
    describe_underpowered_test,
    format_row_metric,
)
from onelayer.analyses.common.windows import format_seconds
from onelayer.analyses.time.compute import TimeAnalysis, find_significant_spans, get_peak_column
from onelayer.core.metrics import get_metric
from onelayer.utils.formatting import format_decimal, format_p_statement

QUESTION = "When is the information there?"
CAPTION = "Decoding at each time, and the scalp pattern where it is best."
MAX_LISTED_SPANS = 4


def summarize_results(analysis: TimeAnalysis, tables: Tables, approach: str) -> str:
    table = get_overall_table(tables, approach)
    peak = table.iloc[int(table[get_peak_column(table)].argmax())]
    auc = f" and the AUC {format_decimal(peak['auc'])}" if get_metric(table).is_proportion else ""
    text = (
        f"With “{approach}”, decoding peaked at {format_seconds(peak['time'])} s, where "
        f"{get_metric(table).name} was {format_row_metric(peak)}{auc}."
    )
    if warning := describe_underpowered_test(tables, approach):
        return f"{text} {warning}"
    spans = find_significant_spans(table)
    if not spans:
        return f"{text} It was not shown to be above chance at any time, so the peak may be noise."
    phrases = [_format_span(start, end) for start, end in spans[:MAX_LISTED_SPANS]]
    if len(spans) > MAX_LISTED_SPANS:
        phrases.append(f"{len(spans) - MAX_LISTED_SPANS} more times")
    qualifier = "at best " if len(spans) > 1 else ""
    unit = "cluster" if analysis.correction == "clusters" else "span"
    return (
        f"{text} It was above chance {' and '.join(phrases)} "
        f"({qualifier}{format_p_statement(table['p_value'].min())}, corrected over times). "
        f"The edge of a {unit} is not an onset: it moves with the number of trials and the filters."
    )


def _format_span(start: float, end: float) -> str:
    if start == end:
        return f"at {format_seconds(end)} s"
    return f"from {format_seconds(start)} to {format_seconds(end)} s"


def describe_method(analysis: TimeAnalysis) -> str:
    return (
        f"To decode over time, {describe_sliding_decoder(analysis)}, under the same splits. "
        f"{describe_time_test(analysis, analysis.correction)} Patterns are covariances of the "
        "channels with the held-out scores (Haufe et al. 2014)."
    )
