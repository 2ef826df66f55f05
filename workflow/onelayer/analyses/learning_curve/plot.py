"""Plot the analysis `learning_curve`."""

from matplotlib.figure import Figure

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.learning_curve.compute import LearningCurveAnalysis
from onelayer.viz.style import FigureContext


def plot_results(analysis: LearningCurveAnalysis, context: FigureContext, tables: Tables) -> Figure:
    figure, (ax,) = context.create_figure("Learning curve", plotting.format_curves_note(tables))
    plotting.plot_approach_curves(ax, context, tables, "n_trials")
    plotting.add_legend(ax)
    ax.set(xlabel="Training trials", xlim=(0, None))
    return figure
