"""Plot the analysis `averaging`."""

from matplotlib.figure import Figure

from onelayer.analyses.averaging.compute import AveragingAnalysis
from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.viz.style import FigureContext


def plot_results(analysis: AveragingAnalysis, context: FigureContext, tables: Tables) -> Figure:
    figure, (ax,) = context.create_figure("Averaging repeats", plotting.format_curves_note(tables))
    plotting.plot_approach_curves(ax, context, tables, "n_averaged")
    plotting.add_legend(ax)
    ax.set(xlabel="Test trials averaged")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return figure
