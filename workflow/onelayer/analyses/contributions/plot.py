"""Plot the analysis `contributions`."""

from matplotlib.figure import Figure

from onelayer.analyses.base import MAIN_TABLE, Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.contributions.compute import ContributionsAnalysis, average_over_subjects
from onelayer.utils.formatting import format_percent
from onelayer.viz.style import FigureContext, get_series_style

PLOTTED_WEIGHT_FRACTION = 0.99  # the frequency axis ends at this quantile of the squared weights


def plot_results(analysis: ContributionsAnalysis, context: FigureContext, tables: Tables) -> Figure:
    fractions = tables[MAIN_TABLE].groupby(["approach", "part"], sort=False)["share"].mean()
    note = "Of the final models. A part with a small share shows mostly noise."
    figure, axes = context.create_figure("What the decoder read", note, len(fractions), 2)
    for row, (approach, part, fraction) in enumerate(fractions.reset_index().to_numpy()):
        spectrum, pattern = average_over_subjects(tables, approach, part)
        spectrum = spectrum[spectrum.cumsum().shift(fill_value=0) < PLOTTED_WEIGHT_FRACTION]
        spectrum_ax, pattern_ax = axes[2 * row : 2 * row + 2]
        color = get_series_style(0 if part == "evoked" else 1)["color"]
        spectrum_ax.bar(spectrum.index, 100 * spectrum, width=1, color=color)
        spectrum_ax.set_title(f"{approach}, {part}: {format_percent(fraction)} of the scores")
        spectrum_ax.set(xlabel="Frequency (Hz)", ylabel="Share of the weights (%)")
        plotting.plot_channel_pattern(pattern_ax, pattern, "Correlation with scores")
    return figure
