"""The report text of the analysis `learning_curve`."""

import pandas as pd

from onelayer.analyses.base import GROUP_TABLE, Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import describe_missing_rows, format_row_metric
from onelayer.analyses.learning_curve.compute import LearningCurveAnalysis
from onelayer.core.metrics import get_metric
from onelayer.utils.errors import format_list

QUESTION = "How many trials are needed?"
CAPTION = "The same test trials, after training on more and more of the others."


def summarize_results(analysis: LearningCurveAnalysis, tables: Tables, approach: str) -> str:
    table = get_overall_table(tables, approach).dropna(subset="test_rate")
    if table.empty:
        return f"“{approach}” could not be fitted. The table says why."
    last = table.iloc[-1]
    sentence = (
        f"With “{approach}”, {get_metric(table).name} was {format_row_metric(last)} after "
        f"{last['n_trials']:.0f} training trials{' a subject' if GROUP_TABLE in tables else ''}"
    )
    smaller = table[table["n_trials"] < last["n_trials"]]
    if not smaller.empty:
        middle = smaller.loc[(smaller["n_trials"] - last["n_trials"] / 2).abs().idxmin()]
        points = pd.DataFrame([middle, smaller.iloc[0]]).drop_duplicates("n_trials")
        sentence += ", against " + " and ".join(
            f"{format_row_metric(row)} after {row['n_trials']:.0f}" for _, row in points.iterrows()
        )
    return f"{sentence}.{describe_missing_rows(tables)}"


def describe_method(analysis: LearningCurveAnalysis) -> str:
    fractions = format_list(f"{100 * fraction:g}%" for fraction in sorted(set(analysis.fractions)))
    return (
        "For the learning curve, each approach was fitted anew on all channels to nested "
        f"random subsets of each class's training trials ({fractions}), and tested on the same "
        "held-out trials."
    )
