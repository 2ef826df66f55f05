"""Format a study's result for the console."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from onelayer.core.metrics import get_metric
from onelayer.report import summary_text
from onelayer.utils.formatting import format_decimal, format_p_value

MAX_CONSOLE_ROWS = 12  # a longer summary is replaced by the group table
MAX_CONSOLE_WARNINGS = 5
COLUMN_HEADINGS = {
    "subject": "Subject",
    "approach": "Approach",
    "test_rate": "Balanced accuracy",
    "ci_low": "95% from",
    "ci_high": "to",
    "chance": "Chance",
    "auc": "AUC",
    "r2": "R²",
    "p_value": "p",
}


def format_console_summary(tables: Mapping[str, pd.DataFrame]) -> str:
    summary = tables["summary"]
    metric = get_metric(summary)
    table = summary if len(summary) <= MAX_CONSOLE_ROWS else tables.get("group", summary)
    formats: Any = dict.fromkeys(["chance", "test_rate", "ci_low", "ci_high"], metric.format_value)
    formats |= {"p_value": format_p_value, "auc": format_decimal, "r2": format_decimal}
    headings = COLUMN_HEADINGS | {"test_rate": metric.name.capitalize()}
    table = table.filter(list(headings)).dropna(axis=1, how="all")
    header = [headings[name] for name in table.columns]
    warnings = list(summary_text.generate_result_warnings(summary))
    omitted_count = len(warnings) - MAX_CONSOLE_WARNINGS
    if omitted_count > 0:
        warnings[MAX_CONSOLE_WARNINGS:] = [f"The report has {omitted_count} more warnings."]
    text = table.to_string(index=False, header=header, formatters=formats)
    return "\n".join([text, "", summary_text.summarize_study(tables), *warnings])
