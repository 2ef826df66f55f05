"""Plot the analysis `duration`."""

from matplotlib.figure import Figure

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.duration.compute import DurationAnalysis
from onelayer.viz.style import FigureContext


def plot_results(analysis: DurationAnalysis, context: FigureContext, tables: Tables) -> Figure:
    has_bit_rate, note = context.metric.is_proportion, plotting.format_curves_note(tables)
    figure, axes = context.create_figure("Shorter trials", note, columns=2 if has_bit_rate else 1)
    plotting.plot_approach_curves(axes[0], context, tables, "seconds")
    plotting.add_legend(axes[0])
    if has_bit_rate:
        label = f"Bits per minute, with pauses of {analysis.pause:g} s"
        plotting.plot_approach_curves(axes[1], context, tables, "seconds", "bits_per_minute", label)
        axes[1].set_ylim(0, None)
    for ax in axes:
        ax.set(xlabel="End of the trial (s after the event)", xlim=(0, None))
    return figure
