"""Plot the metric against the number of channels.

Each takes rows of ``rates.tsv``, of one subject or of several.
"""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from onelayer.decoders.registry import PRESETS
from onelayer.viz.registry import PAPER_FIGURES
from onelayer.viz.style import (
    GRAY,
    FigureContext,
    FigureWithTable,
    get_line_style,
    get_series_style,
    set_tick_labels,
)


def plot_paper_figure(
    context: FigureContext, name: str, rates: pd.DataFrame, chance: float
) -> FigureWithTable:
    approach, paper_lambda2, title = PAPER_FIGURES[name]
    rates = _filter_shared_channel_counts(rates[rates["approach"] == approach])
    curves = {
        "λ by validation": _select_validated_lambda(rates),
        "optimal λ (oracle: sees the test trials)": _select_oracle_lambda(rates),
        f"λ² = {paper_lambda2:g}": rates[rates["lambda2"] == paper_lambda2],
        "λ = 0 (no regularization)": rates[rates["lambda2"] == 0],
    }
    return _plot_channel_curves(context, title, curves, list(curves), chance)


def plot_approach_comparison(
    context: FigureContext, rates: pd.DataFrame, chance: float
) -> FigureWithTable:
    parts = rates.groupby("approach", sort=False)
    curves = {
        str(name): _select_validated_lambda(_filter_shared_channel_counts(part))
        for name, part in parts
    }
    title = "Each approach, with λ by validation"
    return _plot_channel_curves(
        context, title, curves, order_approaches_by_style(list(curves)), chance
    )


def order_approaches_by_style(approaches: list[str]) -> list[str]:
    """Order names so that a preset always has the same style, and others take unused ones."""
    others = (name for name in approaches if name not in PRESETS)
    order = [name if name in approaches else next(others, name) for name in PRESETS]
    return [*order, *others]


def plot_hyperparameter_heatmap(context: FigureContext, rates: pd.DataFrame) -> FigureWithTable:
    """Plot the test metric over channels and λ², with validation's choices."""
    rates = _filter_shared_channel_counts(rates[rates["lambda2"].notna()])
    keys = ["approach", "n_channels", "lambda2"]
    by_setting = rates.groupby(keys, sort=False)
    table = by_setting.agg(
        test_rate=("test_rate", "mean"), times_chosen=("chosen", "sum")
    ).reset_index()
    parts = list(table.groupby("approach", sort=False))
    columns = min(len(parts), 2)
    note = (
        "Circles mark what validation chose, and grow with how often. Test trials choose nothing."
    )
    figure, axes = context.create_figure(
        "Test trials over channels and λ²", note, math.ceil(len(parts) / columns), columns
    )
    scaled = context.metric.display_scale * table["test_rate"]
    norm = Normalize(
        scaled.min(), max(scaled.max(), scaled.min() + context.metric.display_scale / 100)
    )
    for ax, (name, part) in zip(axes, parts, strict=False):
        grid = part.pivot(index="lambda2", columns="n_channels", values="test_rate")
        chosen = part.pivot(index="lambda2", columns="n_channels", values="times_chosen").to_numpy()
        image = ax.imshow(
            context.metric.display_scale * grid, origin="lower", aspect="auto", norm=norm
        )
        rows, column_indices = np.nonzero(chosen)
        sizes = 12 + 40 * chosen[rows, column_indices] / max(chosen.max(), 1)
        ax.scatter(
            column_indices, rows, sizes, facecolors="white", edgecolors="black", linewidths=0.7
        )
        set_tick_labels(ax.xaxis, [str(k) for k in grid.columns], 16)
        set_tick_labels(ax.yaxis, [f"{value:g}" for value in grid.index], 11)
        ax.set(title=name, xlabel="Number of channels", ylabel="λ²")
    for ax in axes[len(parts) :]:
        ax.set_axis_off()
    figure.colorbar(image, ax=axes, label=context.metric.axis_label, aspect=30)
    return figure, table


def _filter_shared_channel_counts(rates: pd.DataFrame) -> pd.DataFrame:
    """Keep the channel counts that every subject has, so that all points have the same subjects."""
    if rates["lambda2"].isna().all():  # without a sweep, all channels are one point
        return rates.assign(n_channels=rates["n_channels"].min())
    subjects = rates.groupby("n_channels")["subject"].transform("nunique")
    return rates[subjects == rates["subject"].nunique()]


def _select_validated_lambda(rates: pd.DataFrame) -> pd.DataFrame:
    ordered = rates.sort_values(["validation_rate", "lambda2"], na_position="first")
    return ordered.groupby(["subject", "permutation", "n_channels"]).tail(1)


def _select_oracle_lambda(rates: pd.DataFrame) -> pd.DataFrame:
    """Select the λ² with the best mean test metric per channel count, as the paper does."""
    keys = ["subject", "n_channels", "lambda2"]
    means = rates.groupby(keys)["test_rate"].mean()
    return rates.merge(pd.DataFrame(list(means.groupby(keys[:2]).idxmax()), columns=keys))


def _plot_channel_curves(
    context: FigureContext,
    title: str,
    curves: dict[str, pd.DataFrame],
    style_order: list[str],
    chance: float,
) -> FigureWithTable:
    """Plot mean curves. Each has the style of its index in ``style_order``."""
    is_group = any(rows["subject"].nunique() > 1 for rows in curves.values())
    unit = "subject" if is_group else "permutation"
    tables = []
    for name, rows in curves.items():
        means = rows.groupby(["n_channels", unit])[["test_rate", "zero_outputs"]].mean()
        table = means.groupby("n_channels").agg(
            test_rate=("test_rate", "mean"),
            sd=("test_rate", "std"),
            n=("test_rate", "size"),
            zero_outputs=("zero_outputs", "mean"),
        )
        tables.append(table.reset_index().assign(curve=name, chance=chance))
    plotted = pd.concat([table for table in tables if len(table)], ignore_index=True).round(10)

    count, units = plotted["n"].max(), "subjects" if is_group else "splits"
    note = f"Mean ± one standard deviation over {count} {units}." if count > 1 else ""
    if (zero_count := plotted["zero_outputs"].max()) > 0:
        note += (
            f" Up to {zero_count:.3g} outputs have w = 0, where no hyperplane separates their "
            "class. They never win, and if all are zero the result is chance."
        )
    figure, (ax,) = context.create_figure(title, note.strip(), height=1.12)
    _plot_mean_lines(context, ax, plotted, style_order, chance)
    return figure, plotted[
        ["curve", "n_channels", "test_rate", "sd", "n", "zero_outputs", "chance"]
    ]


def _plot_mean_lines(
    context: FigureContext, ax: Axes, table: pd.DataFrame, style_order: list[str], chance: float
) -> None:
    handles, factor = {}, context.metric.display_scale
    for name, curve in table.groupby("curve", sort=False):
        k, mean, sd = curve["n_channels"], factor * curve["test_rate"], factor * curve["sd"]
        style = get_series_style(style_index := style_order.index(str(name)))
        ax.fill_between(k, mean - sd, mean + sd, color=style["color"], alpha=0.13, linewidth=0)
        (handles[name],) = ax.plot(
            k, mean, **style, zorder=4 if style_index == 0 else 3, clip_on=False
        )
        if len(curve) == 1:  # an approach without a sweep is a horizontal line
            ax.axhline(mean.iloc[0], linewidth=0.9, **get_line_style(style_index))
    chance_line = ax.axhline(factor * chance, color=GRAY, linewidth=0.8)
    ax.set(xlabel="Number of channels", ylabel=context.metric.axis_label)
    if context.metric.is_proportion:  # with few classes, nothing happens far below chance
        low, high = ax.get_ylim()
        ax.set_ylim(max(0, min(low, 100 * chance - 15)), min(100, 1.05 * high))
    ax.xaxis.set_major_locator(MaxNLocator(16, integer=True, min_n_ticks=1))
    labels = [
        *map(str, handles),
        f"chance ({100 * chance:.3g}%)" if context.metric.is_proportion else "chance",
    ]
    ax.legend(
        [*handles.values(), chance_line],
        labels,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
    )
