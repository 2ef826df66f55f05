"""The ranking of the channels, its stability, and where they lie on the scalp."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from onelayer.io.channels import clean_channel_name, normalize_site_name
from onelayer.utils.typing import Array
from onelayer.viz.style import (
    GRAY,
    FigureContext,
    FigureWithTable,
    get_series_style,
    set_tick_labels,
)

MAX_PLOTTED_CHANNELS = 24
MAX_LABELED_ELECTRODES = 32  # the names of more would overlap
DARK_GREEN_THRESHOLD = 0.65  # of green in a colour of viridis. Below it, names are white.


@cache
def load_electrode_positions() -> dict[str, Array]:
    """Return the 10-05 sites seen from above, with the head's outline at radius 1."""
    from mne.channels import make_standard_montage

    positions_by_site = {}
    for name, (x, y, z) in (
        make_standard_montage("spherical_1005").get_positions()["ch_pos"].items()
    ):
        radius, angle = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
        positions_by_site[normalize_site_name(name)] = radius * np.array(
            [np.cos(angle), np.sin(angle)]
        )
    return positions_by_site


def has_scalp_position(channel: str) -> bool:
    return all(
        part in load_electrode_positions() for part in normalize_site_name(channel).split("-")
    )


def plot_channel_ranking(context: FigureContext, table: pd.DataFrame) -> FigureWithTable:
    located = table[[has_scalp_position(name) for name in table["channel"]]]
    note = "Bars run from a channel's best to its worst rank over the splits or subjects."
    figure, axes = context.create_figure(
        "Channels, each scored alone", note, columns=2 if len(located) else 1
    )
    top = table[:MAX_PLOTTED_CHANNELS]
    error_bars = [top["mean_rank"] - top["best_rank"], top["worst_rank"] - top["mean_rank"]]
    axes[0].errorbar(
        top["mean_rank"],
        range(len(top)),
        xerr=np.clip(error_bars, 0, None),
        fmt="o",
        color=get_series_style(0)["color"],
    )
    set_tick_labels(axes[0].yaxis, list(top["channel"]), MAX_PLOTTED_CHANNELS)
    axes[0].set(xlabel="Rank", ylim=(len(top) - 0.5, -0.5))
    axes[0].xaxis.get_major_locator().set_params(integer=True)
    if len(located):
        rates, margin = (
            context.metric.display_scale * located["validation_rate"],
            context.metric.display_scale / 1000,
        )
        colormap = ScalarMappable(Normalize(rates.min() - margin, rates.max() + margin), "viridis")
        plot_scalp_map(axes[1], list(located["channel"]), list(rates), colormap)
        figure.colorbar(
            colormap, ax=axes[1], label=f"{context.metric.axis_label} in validation", shrink=0.8
        )
    return figure, table


def plot_scalp_map(
    ax: Axes, channels: list[str], values: list[float], colormap: ScalarMappable
) -> None:
    """Plot each channel in the colour of its value, with the first on top."""
    angles = np.linspace(0, 2 * np.pi, 100)
    ax.plot(np.cos(angles), np.sin(angles), color=GRAY, linewidth=0.8)
    ax.plot([-0.1, 0, 0.1], [0.995, 1.12, 0.995], color=GRAY, linewidth=0.8)
    shows_names = (
        len({part for name in channels for part in normalize_site_name(name).split("-")})
        <= MAX_LABELED_ELECTRODES
    )
    for channel, value in zip(channels[::-1], values[::-1], strict=True):
        positions = [
            tuple(load_electrode_positions()[part])
            for part in normalize_site_name(channel).split("-")
        ]
        color = tuple(colormap.to_rgba(np.array([value]))[0])
        if len(positions) > 1:  # a bipolar pair is a link, curved so that links in a row stay apart
            link_style = {"arrowstyle": "-", "connectionstyle": "arc3,rad=0.12", "linewidth": 2.2}
            ax.annotate("", positions[0], positions[1], arrowprops=link_style | {"color": color})
        face_color = "white" if len(positions) > 1 else color
        text_color = "white" if len(positions) == 1 and color[1] < DARK_GREEN_THRESHOLD else "black"
        for name, (x, y) in zip(clean_channel_name(channel).split("-"), positions, strict=True):
            ax.scatter(
                x,
                y,
                240 if shows_names else 45,
                color=face_color,
                edgecolors=GRAY,
                linewidths=0.5,
                zorder=4,
            )
            if shows_names:
                ax.text(
                    x, y, name, ha="center", va="center", size="x-small", c=text_color, zorder=5
                )
    ax.set(aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    ax.set_axis_off()
