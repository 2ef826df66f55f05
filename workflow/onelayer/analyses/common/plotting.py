"""Curves, matrices and channel patterns that the ``plot`` modules share."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, Tables
from onelayer.analyses.common.tables import get_overall_table
from onelayer.utils.typing import Array
from onelayer.viz import topomap
from onelayer.viz.curves import order_approaches_by_style
from onelayer.viz.style import GRAY, FigureContext, get_series_style, set_tick_labels

MAX_MARKED_POINTS = 20  # a curve with more points has no markers
MAX_ANNOTATED_ROWS = 10  # a larger matrix has no room for numbers
MAX_HORIZONTAL_LABEL_CHARS = 40  # over all x tick labels; longer ones are rotated
MIN_COLOR_HALF_RANGE = 0.1  # around chance, so that noise is not drawn in saturated colours
MAX_LIGHT_COLOR_OFFSET = 0.3  # from the middle of the colormap; darker cells get white text
MISSING_VALUE_COLOR = "#cccccc"  # distinct from white, which is chance
DIVERGING_COLORMAP = "RdBu_r"


def get_approach_style(approach: str, table: pd.DataFrame) -> dict[str, Any]:
    approaches = order_approaches_by_style(list(table["approach"].unique()))
    return get_series_style(approaches.index(approach))


def plot_approach_curves(
    ax: Axes, context: FigureContext, tables: Tables, x: str, y: str = "test_rate", label: str = ""
) -> None:
    """Plot column ``y`` against ``x`` per approach, and per subject if there is one approach."""
    table, is_metric = get_overall_table(tables), y == "test_rate"
    scale = context.metric.display_scale if is_metric else 1
    for approach, rows in table.groupby("approach", sort=False):
        style = dict(get_approach_style(str(approach), table))
        if len(rows) > MAX_MARKED_POINTS:
            style["marker"] = ""
        ax.plot(rows[x], scale * rows[y], label=approach, zorder=3, **style)
        if is_metric and "ci_low" in rows:
            low, high = scale * rows["ci_low"], scale * rows["ci_high"]
            ax.fill_between(rows[x], low, high, color=style["color"], alpha=0.15, linewidth=0)
    if _has_subject_curves(tables):
        for _, rows in tables[MAIN_TABLE].groupby("subject"):
            ax.plot(rows[x], scale * rows[y], color=GRAY, alpha=0.35, linewidth=0.6)
    if is_metric or y == "auc":
        chance = scale * table["chance"].mean() if is_metric else 0.5
        ax.axhline(chance, color=GRAY, linewidth=0.8, label="chance")
    ax.set_ylabel(label or context.metric.axis_label)


def _has_subject_curves(tables: Tables) -> bool:
    return GROUP_TABLE in tables and tables[GROUP_TABLE]["approach"].nunique() == 1


def add_legend(ax: Axes) -> None:
    """Add a legend that keeps labels with a leading underscore, which Matplotlib would omit."""
    lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_child")]
    ax.legend(lines, [str(line.get_label()) for line in lines])


def format_curves_note(tables: Tables) -> str:
    if "ci_low" not in get_overall_table(tables):
        return ""
    if GROUP_TABLE not in tables:
        return "Bands are 95% intervals."
    note = "Bands are 95% intervals over subjects."
    return f"{note} Grey lines are subjects." if _has_subject_curves(tables) else note


def make_chance_centered_norm(context: FigureContext, table: pd.DataFrame) -> Normalize:
    """Return a colour scale that is symmetric around the chance level."""
    scale = context.metric.display_scale
    values, chance = scale * table["test_rate"], scale * table["chance"].mean()
    half_range = max(np.nan_to_num((values - chance).abs().max()), MIN_COLOR_HALF_RANGE * scale)
    return Normalize(chance - half_range, chance + half_range)


def create_approach_subplots(
    context: FigureContext, title: str, note: str, table: pd.DataFrame
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure, and for each approach its titled axes and its rows of ``table``."""
    groups = dict(list(table.groupby("approach", sort=False)))
    n_columns = min(len(groups), 2)
    n_rows = math.ceil(len(groups) / n_columns)
    figure, axes = context.create_figure(title, note, n_rows, n_columns, height=1.15)
    for ax in axes[len(groups) :]:
        ax.remove()
    for ax, approach in zip(axes, groups, strict=False):
        ax.set_title(str(approach))
    return figure, list(zip(axes, groups.values(), strict=False))


def add_colorbar(
    figure: Figure, image: ScalarMappable, context: FigureContext, table: pd.DataFrame
) -> None:
    """Add a colorbar that is limited to the range of the plotted values and the chance level."""
    colorbar = figure.colorbar(image, ax=figure.axes, label=context.metric.axis_label, shrink=0.9)
    values = context.metric.display_scale * pd.concat([table["test_rate"], table["chance"]])
    if values.min() < values.max():
        colorbar.ax.set_ylim(values.min(), values.max())


def outline_cells(ax: Axes, edges: Array, mask: Array) -> None:
    """Draw the boundary of the true cells of the square matrix ``mask``."""
    for draw_lines, matrix in ((ax.vlines, mask), (ax.hlines, mask.T)):
        rows, columns = np.nonzero(np.diff(matrix, axis=1, prepend=False, append=False))
        draw_lines(edges[columns], edges[rows], edges[rows + 1], colors="black", linewidths=0.7)


def label_matrix_axes(ax: Axes, rows: list[str], columns: list[str]) -> None:
    set_tick_labels(ax.yaxis, rows)
    label_matrix_columns(ax, columns)


def label_matrix_columns(ax: Axes, names: list[str], max_labels: int = 20) -> None:
    set_tick_labels(ax.xaxis, names, max_labels)
    labels = [label.get_text() for label in ax.get_xticklabels()]
    if len(labels) * (max(map(len, labels)) + 1) > MAX_HORIZONTAL_LABEL_CHARS:
        ax.tick_params(axis="x", labelrotation=90)


def annotate_cells(
    ax: Axes, values: Array, norm: Normalize, is_significant: Array, decimals: int
) -> None:
    """Write each value in its cell, with * if significant, unless the matrix is too large."""
    if len(values) > MAX_ANNOTATED_ROWS:
        return
    for row, column in np.argwhere(~np.isnan(values)).tolist():
        text = f"{values[row, column]:.{decimals}f}".replace("-", "−")
        text += "*" if is_significant[row, column] else ""
        is_dark = abs(norm(values[row, column]) - 0.5) > MAX_LIGHT_COLOR_OFFSET
        color = "white" if is_dark else "black"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")


def plot_channel_pattern(ax: Axes, values: pd.Series, label: str) -> None:
    """Plot one value per channel on a scalp map, or as bars if most channels have no position."""
    values = values.iloc[np.argsort(-values.abs().to_numpy(), kind="stable")]
    scalp_values = values[[topomap.has_scalp_position(name) for name in values.index]]
    if len(scalp_values) < len(values) / 2:
        largest = values[: topomap.MAX_PLOTTED_CHANNELS]
        ax.barh(range(len(largest)), largest, color=get_series_style(0)["color"])
        set_tick_labels(ax.yaxis, list(largest.index), topomap.MAX_PLOTTED_CHANNELS)
        ax.set(xlabel=label, ylim=(len(largest) - 0.5, -0.5))
        return
    limit = scalp_values.abs().max() or 1.0
    if (scalp_values < 0).any():
        colors = ScalarMappable(Normalize(-limit, limit), DIVERGING_COLORMAP)
    else:
        colors = ScalarMappable(Normalize(0, limit), "Reds")
    topomap.plot_scalp_map(ax, list(scalp_values.index), list(scalp_values), colors)
    ax.figure.colorbar(colors, ax=ax, label=label, shrink=0.8)
