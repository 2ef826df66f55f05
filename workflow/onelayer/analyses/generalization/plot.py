"""Plot the analysis `generalization`."""

import numpy as np
from matplotlib.figure import Figure

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.generalization.compute import GeneralizationAnalysis
from onelayer.stats.estimates import ALPHA
from onelayer.viz.style import GRAY, FigureContext


def plot_results(
    analysis: GeneralizationAnalysis, context: FigureContext, tables: Tables
) -> Figure:
    table, title = get_overall_table(tables), "Generalization over time"
    note = f"White is chance. Outlines mark p < {ALPHA:g}, corrected over the matrix."
    figure, subplots = plotting.create_approach_subplots(context, title, note, table)
    norm, cmap = plotting.make_chance_centered_norm(context, table), plotting.DIVERGING_COLORMAP
    for ax, rows in subplots:
        times = rows["train_time"].unique()
        values, p_values = rows[["test_rate", "p_value"]].to_numpy().T.reshape(2, len(times), -1)
        values = context.metric.display_scale * values
        step = np.ptp(times) / (len(times) - 1) if len(times) > 1 else analysis.window or 1
        edges = np.linspace(times[0] - step / 2, times[-1] + step / 2, len(times) + 1)
        image = ax.pcolormesh(edges, edges, values, norm=norm, cmap=cmap, rasterized=True)
        plotting.outline_cells(ax, edges, p_values < ALPHA)
        ax.plot(times, times, color=GRAY, linestyle=":", linewidth=0.6)
        ax.set(xlabel="Test time (s)", ylabel="Training time (s)", aspect="equal")
    plotting.add_colorbar(figure, image, context, table)
    return figure
