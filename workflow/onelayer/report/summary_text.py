"""Summarize a study's result in a few sentences, and list its warnings."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from onelayer.core.metrics import get_metric
from onelayer.stats.best_approach import select_best_approach
from onelayer.stats.estimates import ALPHA, apply_holm_correction
from onelayer.utils.errors import format_list
from onelayer.utils.formatting import (
    describe_unreachable_p,
    format_decimal,
    format_p_statement,
    format_percent,
    format_range,
)

MAX_DUALITY_GAP = 1e-3  # the default at λ = 0
MIN_GROUP_SIZE = 5  # below it, even a sign test of unanimous subjects cannot reach p < 0.05
MAX_REJECTED_FRACTION = 0.25  # a common criterion for excluding a subject from an ERP study


def summarize_study(tables: Mapping[str, pd.DataFrame]) -> str:
    summary = tables["summary"]
    table, metric = tables.get("group", summary), get_metric(summary)
    best = select_best_approach(summary)
    row = table[table["approach"] == best].iloc[0]
    value, low, high = map(metric.format_value, row[["test_rate", "ci_low", "ci_high"]])
    estimate = f"{value} (95% interval {low} to {high})"
    # Validation trials are test trials in other splits, so the selection biases the test too.
    p_value = min(row["p_value"] * len(table), 1)
    source, p_statement = f"with “{best}”", format_p_statement(p_value)
    if len(table) > 1:
        source += f", which validation chose among {len(table)} approaches"
        p_statement += ", corrected for that choice"
    if "group" in tables:
        source += f", over {row['n_subjects']} subjects"
    verdict = "above" if p_value < ALPHA else "not shown to be above"
    target = summary["classes"].iloc[0]
    if metric.is_proportion:
        if summary["classes"].nunique() != 1 or not target:
            target = f"{format_range(summary['n_classes'])} classes"
        sentence = (
            f"Balanced accuracy for {target} was {estimate} {source}. That is {verdict} the chance "
            f"level of {format_percent(row['chance'])} ({p_statement})."
        )
    else:
        sentence = (
            f"Predictions of {target} had a held-out correlation of {estimate} and an R² of "
            f"{format_decimal(row['r2'])} {source}. That is {verdict} chance ({p_statement})."
        )
    subjects = summary[summary["approach"] == best]
    if "group" in tables:
        sentence += _describe_subjects(subjects, len(table), is_group_significant=p_value < ALPHA)
    elif (min_p_value := row["min_p_value"] * len(table)) >= ALPHA:
        sentence += f" {describe_unreachable_p(min(min_p_value, 1))}"
    if not np.isnan(row["marker_rate"]):
        sentence += (
            f" On markers that were held out of training it was "
            f"{metric.format_value(row['marker_rate'])}. Only that figure shows whether the result "
            "extends to other stimuli."
        )
    return f"Confounded with run or time: {sentence}" if row["confounded"] else sentence


def _describe_subjects(
    subjects: pd.DataFrame, approach_count: int, is_group_significant: bool
) -> str:
    """Return the sentences on the subjects' own tests, and on a group that is too small."""
    p_values = apply_holm_correction(subjects["p_value"].to_numpy(float)) * approach_count
    significant_count = int(np.sum(p_values < ALPHA))
    text = (
        f" Tested alone, {significant_count} of {len(subjects)} subjects "
        f"{'was' if significant_count == 1 else 'were'} above chance (p < {ALPHA:g}, corrected "
        "over subjects)."
    )
    if len(subjects) < MIN_GROUP_SIZE and not is_group_significant:
        text += (
            f" The group's test asks whether that holds for other people, and {len(subjects)} "
            "subjects are too few to tell."
        )
    return text


def generate_result_warnings(summary: pd.DataFrame) -> Iterator[str]:
    """Yield the warnings on the design and the data, and then those on each approach."""
    if len(rows := summary[summary["confounded"]]):
        yield (
            f"Confounded ({_format_subjects(rows)}): under these splits, a time-only baseline "
            f"predicts {format_list(rows['confounded_classes'].unique(), 2)}, and scores up to "
            f"{get_metric(summary).format_value(rows['time_rate'].max())} without any EEG. Slow "
            "drift could do the same. If classes come in several blocks or runs each, use split: "
            "blocks. If epochs are only stored class by class, give their true onsets."
        )
    if summary["subject"].nunique() > 1 and len(rows := summary[summary["min_p_value"] >= ALPHA]):
        reason = describe_unreachable_p(rows["min_p_value"].min())
        yield f"Untestable ({_format_subjects(rows)}). {reason}"
    if len(rows := summary[summary["n_purged"] > summary["n_train"]]):
        yield (
            "Most training trials were left out because they overlap test trials "
            f"({_format_subjects(rows)}): {format_range(rows['n_train'])} of "
            f"{format_range(rows['n_trials'])} trials remain to train on, so the rate is too low. "
            "Use split: auto, or a shorter window."
        )
    rejected = summary["n_rejected"] / (summary["n_rejected"] + summary["n_trials"])
    if len(rows := summary[rejected > MAX_REJECTED_FRACTION]):
        yield (
            f"reject removed up to {rejected.max():.0%} of the trials ({_format_subjects(rows)}). "
            "Those that remain may not be typical. Raise reject, or leave a noisy channel out of "
            "channels."
        )
    for name, table in summary.groupby("approach", sort=False):
        yield from (f"{name} {warning}" for warning in _generate_approach_warnings(table))


def _generate_approach_warnings(table: pd.DataFrame) -> Iterator[str]:
    if len(rows := table[table["zero_outputs"] == table["n_classes"]]):
        yield (
            f"finds nothing to separate ({_format_subjects(rows)}): every output has w = 0, so it "
            "is at chance."
        )
    if len(rows := table[table["zero_outputs"].between(0, table["n_classes"], "neither")]):
        yield (
            f"has up to {rows['zero_outputs'].max():.3g} outputs with w = 0, on average "
            f"({_format_subjects(rows)}). Those classes are never predicted."
        )
    if len(rows := table[table["lambda2_at_edge"]]):
        yield f"chose a λ² at the edge of its grid ({_format_subjects(rows)}). Widen lambda2."
    if len(rows := table[table["gap"] > MAX_DUALITY_GAP]):
        yield f"has duality gaps of up to {rows['gap'].max():.1e} ({_format_subjects(rows)})."


def _format_subjects(rows: pd.DataFrame) -> str:
    names = rows["subject"].unique()
    return f"{'subjects' if len(names) > 1 else 'subject'} {format_list(names)}"
