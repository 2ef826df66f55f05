"""Plot the analysis `transfer`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.transfer.compute import FROM_OTHER_LEVELS, TRAIN_ALL_OTHERS, TransferAnalysis
from onelayer.core.trials import sort_unique_labels
from onelayer.stats.estimates import ALPHA
from onelayer.viz.style import FigureContext


def plot_results(analysis: TransferAnalysis, context: FigureContext, tables: Tables) -> Figure:
    table, title = analysis.get_matrix_table(tables), f"Transfer by {analysis.by}"
    note = f"White is chance. * marks p < {ALPHA:g}, corrected over the cells."
    figure, subplots = plotting.create_approach_subplots(context, title, note, table)
    norm = plotting.make_chance_centered_norm(context, table)
    levels = sort_unique_labels(table["test"])
    for ax, rows in subplots:
        is_pooled = rows["kind"] == FROM_OTHER_LEVELS
        row_labels = [*levels, TRAIN_ALL_OTHERS] if is_pooled.any() else levels
        row_indices = np.where(is_pooled, len(levels), pd.Index(levels).get_indexer(rows["train"]))
        cells = row_indices, pd.Index(levels).get_indexer(rows["test"])
        values, p_values = np.full((2, len(row_labels), len(levels)), np.nan)
        values[cells] = context.metric.display_scale * rows["test_rate"]
        p_values[cells] = rows["p_holm"]
        image = ax.imshow(values, norm=norm, cmap=plotting.DIVERGING_COLORMAP)
        ax.set_facecolor(plotting.MISSING_VALUE_COLOR)
        decimals = 0 if context.metric.is_proportion else 2
        plotting.annotate_cells(ax, values, norm, p_values < ALPHA, decimals)
        plotting.label_matrix_axes(ax, row_labels, levels)
        if is_pooled.any():
            ax.axhline(len(levels) - 0.5, color="white", linewidth=3)
        ax.set(xlabel=f"Tested on {analysis.by}", ylabel=f"Trained on {analysis.by}")
    plotting.add_colorbar(figure, image, context, table)
    return figure
