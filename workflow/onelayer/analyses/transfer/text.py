"""The report text of the analysis `transfer`."""

from onelayer.analyses.base import Tables
from onelayer.analyses.common.text import describe_missing_rows
from onelayer.analyses.transfer.compute import (
    ACROSS_LEVELS,
    FROM_OTHER_LEVELS,
    WITHIN_LEVEL,
    TransferAnalysis,
)
from onelayer.core.metrics import get_metric
from onelayer.stats.estimates import ALPHA
from onelayer.utils.errors import format_list

QUESTION = "Does it hold in another session, condition or person?"
CAPTION = "Trained on the row and tested on the column. The diagonal is cross-validated."
MAX_LISTED_TRANSFERS = 4


def summarize_results(analysis: TransferAnalysis, tables: Tables, approach: str) -> str:
    table = analysis.get_matrix_table(tables, approach).dropna(subset="test_rate")
    means, metric = table.groupby("kind")["test_rate"].mean(), get_metric(table)
    phrases = {
        WITHIN_LEVEL: f"within one {analysis.by}",
        ACROSS_LEVELS: "from one to another",
        FROM_OTHER_LEVELS: "after training on all others",
    }
    values = ", ".join(
        f"{metric.format_value(means[kind])} {phrases[kind]}" for kind in phrases if kind in means
    )
    across = table[table["kind"] == ACROSS_LEVELS]
    failed = across[~(across["p_holm"] < ALPHA)]
    text = (
        f"With “{approach}”, the mean {metric.name} was {values}. It was above chance in "
        f"{len(across) - len(failed)} of {len(across)} transfers from one {analysis.by} to another "
        f"(p < {ALPHA:g}, Holm-corrected)"
    )
    if 0 < len(failed) < len(across):
        pairs = (f"{train} to {test}" for train, test in failed[["train", "test"]].to_numpy())
        text += f", and not shown to be for {format_list(pairs, MAX_LISTED_TRANSFERS)}"
    return f"{text}.{describe_missing_rows(tables)}"


def describe_method(analysis: TransferAnalysis) -> str:
    text = (
        f"For transfer, each approach was trained on each {analysis.by}, and on all but one, and "
        "tested on the others. Within one it was cross-validated as above. Levels that shared "
        "runs or groups kept to the study's splits, and any others were used whole, or if "
        "they shared an order of labels, trained and tested at different times."
    )
    if not analysis.spans_subjects:
        return f"{text} All channels were used."
    text += " The channels that all subjects share were used"
    if analysis.align:
        text += (
            ", and each subject was first whitened by their own mean covariance (Euclidean "
            "alignment; He and Wu 2020), or for spectra centred on their own mean. That used the "
            "test subject's trials but none of their labels, and was not done within a subject"
        )
    return f"{text}."
