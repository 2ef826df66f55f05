"""Plot the analysis `time`."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import select_reported_approach
from onelayer.analyses.common.windows import format_seconds
from onelayer.analyses.time.compute import (
    GROUP_PATTERN_TABLE,
    PATTERN_TABLE,
    TimeAnalysis,
    find_significant_spans,
)
from onelayer.stats.estimates import ALPHA
from onelayer.viz.style import FigureContext

SPAN_BAR_SPACING = 0.04  # between the significance bars of two approaches, relative to the y range


def plot_results(analysis: TimeAnalysis, context: FigureContext, tables: Tables) -> Figure:
    note = f"Bars mark p < {ALPHA:g}, corrected over times. {plotting.format_curves_note(tables)}"
    figure, axes = context.create_figure("Decoding over time", note, columns=2, height=1.15)
    metric_ax, pattern_ax = axes
    legend_ax = metric_ax
    if context.metric.is_proportion:
        upper, lower = metric_ax.get_subplotspec().subgridspec(2, 1)
        metric_ax.set_subplotspec(lower)
        legend_ax = auc_ax = figure.add_subplot(upper, sharex=metric_ax)
        plotting.plot_approach_curves(auc_ax, context, tables, "time", "auc", "AUC")
        auc_ax.tick_params(labelbottom=False)
    plotting.plot_approach_curves(metric_ax, context, tables, "time")
    plotting.add_legend(legend_ax)
    metric_ax.set_xlabel("Time from the event (s)")
    _plot_significant_spans(metric_ax, get_overall_table(tables))

    approach = select_reported_approach(tables, context.best_approach)
    patterns = tables.get(GROUP_PATTERN_TABLE, tables[PATTERN_TABLE])
    rows = patterns[patterns["approach"] == approach].set_index("channel")
    plotting.plot_channel_pattern(pattern_ax, rows["pattern"], "Pattern (µV)")
    pattern_ax.set_title(f"What {approach} reads at {format_seconds(rows['time'].iloc[0])} s")
    return figure


def _plot_significant_spans(ax: Axes, table: pd.DataFrame) -> None:
    low, high = ax.get_ylim()
    for index, (approach, rows) in enumerate(table.groupby("approach", sort=False)):
        height = low - SPAN_BAR_SPACING * index * (high - low)
        color = plotting.get_approach_style(str(approach), table)["color"]
        for span in find_significant_spans(rows):
            ax.plot(span, [height] * 2, "-s", color=color, linewidth=3, markersize=2)
