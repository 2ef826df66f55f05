"""Plot the analysis `pairs`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from onelayer.analyses.base import Tables
from onelayer.analyses.common import plotting
from onelayer.analyses.common.tables import get_overall_table
from onelayer.analyses.common.text import select_reported_approach
from onelayer.analyses.pairs.compute import GROUP_TIME_TABLE, TIME_TABLE, PairsAnalysis
from onelayer.core.trials import sort_unique_labels
from onelayer.viz.style import GRAY, FigureContext, get_series_style

MAX_LABELED_LEAVES = 40  # of the dendrogram


def plot_results(analysis: PairsAnalysis, context: FigureContext, tables: Tables) -> Figure:
    approach, metric = select_reported_approach(tables, context.best_approach), context.metric
    table = get_overall_table(tables, approach)
    note = "Classes are in the order of the tree, which joins them by their mean distance."
    figure, axes = context.create_figure("Pairs of classes", note, rows=2, columns=2, height=1.1)
    accuracy_ax, distance_ax, tree_ax, time_ax = axes
    accuracies = metric.display_scale * _build_pair_matrix(table, "test_rate")
    distances = _build_pair_matrix(table, "distance")
    order = _plot_dendrogram(tree_ax, distances)
    for ax, matrix, title, label in (
        (accuracy_ax, accuracies, f"Told apart by {approach}", metric.axis_label),
        (distance_ax, distances, "Distance", "Crossnobis distance"),
    ):
        image = ax.imshow(matrix.loc[order, order], cmap="viridis")
        plotting.label_matrix_axes(ax, order, order)
        ax.set_title(title)
        figure.colorbar(image, ax=ax, label=label, shrink=0.9)
    if analysis.over_time:
        _plot_distance_over_time(time_ax, tables.get(GROUP_TIME_TABLE, tables[TIME_TABLE]))
    else:
        time_ax.remove()
        tree_ax.set_subplotspec(tree_ax.get_gridspec()[1, :])
    return figure


def _build_pair_matrix(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return a symmetric matrix, with NaN on the diagonal and for pairs that no subject has."""
    names = sort_unique_labels([*table["class_a"], *table["class_b"]])
    upper = table.pivot(index="class_a", columns="class_b", values=column)
    upper = upper.reindex(index=names, columns=names)
    return upper.fillna(upper.T)


def _plot_dendrogram(ax: Axes, distances: pd.DataFrame) -> list[str]:
    """Plot a dendrogram and return its leaf order. Negative distances are noise, and count as 0."""
    n_classes = len(distances)
    condensed = distances.to_numpy()[np.triu_indices(n_classes, 1)].clip(0)
    merges = linkage(np.nan_to_num(condensed, nan=np.nanmax(condensed)), "average")
    order = leaves_list(merges)
    positions, heights = np.argsort(order).tolist(), [0.0] * n_classes
    for *children, height, _ in merges:  # SciPy's `dendrogram` would import pyplot
        left, right = map(int, children)
        x = np.repeat([positions[left], positions[right]], 2)
        y = [heights[left], height, height, heights[right]]
        ax.plot(x, y, color=get_series_style(0)["color"], linewidth=1)
        positions.append((positions[left] + positions[right]) / 2)
        heights.append(height)
    names = list(distances.index[order])
    plotting.label_matrix_columns(ax, names, max_labels=MAX_LABELED_LEAVES)
    ax.set(ylabel="Crossnobis distance", ylim=(0, None), xlim=(-0.5, n_classes - 0.5))
    return names


def _plot_distance_over_time(ax: Axes, table: pd.DataFrame) -> None:
    by_time, color = table.groupby("time")["distance"], get_series_style(0)["color"]
    mean = by_time.mean()
    ax.plot(mean.index, mean, color=color)
    ax.fill_between(mean.index, by_time.min(), by_time.max(), color=color, alpha=0.15, lw=0)
    ax.axhline(0, color=GRAY, linestyle=":", linewidth=0.9)
    ax.set(xlabel="Time from the event (s)", ylabel="Distance (mean and range)")
