"""The report text of the analysis `contributions`."""

from onelayer.analyses.base import Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.contributions.compute import ContributionsAnalysis, average_over_subjects
from onelayer.utils.errors import format_list
from onelayer.utils.formatting import format_percent

QUESTION = "What did the decoder read?"
CAPTION = "Each part's share of the scores, the frequencies it weighs, and where they show."
MAX_LISTED_CHANNELS = 3


def summarize_results(analysis: ContributionsAnalysis, tables: Tables, approach: str) -> str:
    fractions = get_overall_table(tables, approach).groupby("part", sort=False)["share"].mean()
    spectrum, pattern = average_over_subjects(tables, approach, str(fractions.idxmax()))
    sources = " and ".join(
        f"{format_percent(fraction)} from its {part} part" for part, fraction in fractions.items()
    )
    return (
        f"The scores of “{approach}” came {sources}. The {fractions.idxmax()} part weighed "
        f"{spectrum.idxmax()} Hz most, and its scores followed "
        f"{format_list(pattern.nlargest(MAX_LISTED_CHANNELS).index)} most closely. "
        "This means something only if the approach is above chance."
    )


def describe_method(analysis: ContributionsAnalysis) -> str:
    return (
        "A part's share is its covariance with the summed validation scores over their "
        "variance. Its pattern is each channel's correlation with its scores, as the root mean "
        "square over outputs and over the frequencies that it weighs."
    )
