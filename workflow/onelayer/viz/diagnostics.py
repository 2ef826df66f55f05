"""Plot confusions, predictions, activation patterns and data quality."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from onelayer.utils.typing import Array
from onelayer.viz.style import (
    GRAY,
    FigureContext,
    FigureWithTable,
    get_line_style,
    get_series_style,
    set_tick_labels,
    truncate_label,
)

MAX_PLOTTED_LINES = 6
MAX_ANNOTATED_CLASSES = 12  # the numbers of a larger confusion matrix would overlap


def plot_confusion_matrix(
    context: FigureContext, approach: str, predictions: pd.DataFrame, classes: Sequence[str]
) -> FigureWithTable:
    counts = pd.crosstab(predictions["label"], predictions["predicted"])
    counts = counts.reindex(index=classes, columns=classes, fill_value=0)
    percentages = 100 * compute_confusion_fractions(predictions, classes)
    is_annotated = len(classes) <= MAX_ANNOTATED_CLASSES
    note = "The mean over splits and subjects." + (
        "" if is_annotated else " Colour follows the square root."
    )
    figure, (ax,) = context.create_figure(f"Confusions of {approach}", note, height=1.25)
    image = ax.imshow(
        percentages,
        cmap="Blues",
        norm=PowerNorm(1 if is_annotated else 0.5, 0, 100),
        interpolation="none",
    )
    for (row, column), percentage in np.ndenumerate(
        percentages if is_annotated else np.empty((0, 0))
    ):
        color = "white" if percentage > 55 else "black"
        ax.text(column, row, f"{percentage:.0f}", ha="center", va="center", color=color)
    set_tick_labels(ax.xaxis, classes)
    set_tick_labels(ax.yaxis, classes)
    rotates_labels = sum(map(len, classes[:20])) > 40
    ax.tick_params("x", labelrotation=90 if rotates_labels else 0)
    ax.tick_params(labelsize="medium" if is_annotated else "small")
    ax.set(xlabel="Predicted class", ylabel="True class")
    figure.colorbar(image, ax=ax, label="Trials of the true class (%)", shrink=0.8)
    table = counts.rename_axis(index="label", columns="predicted").stack().rename("trials")
    return figure, table.reset_index().assign(share=percentages.ravel() / 100)


def compute_confusion_fractions(predictions: pd.DataFrame, classes: Sequence[str]) -> Array:
    """Return (true, predicted) fractions, averaged over splits and then over subjects.

    That is how rates are averaged, so the diagonal's mean is the reported balanced accuracy.
    """
    trial_counts = predictions.groupby(["subject", "permutation", "label"])["label"].transform(
        "size"
    )
    split_counts = predictions.groupby(["subject", "label"])["permutation"].transform("nunique")
    weights = 1 / (trial_counts * split_counts)
    sums = pd.crosstab(predictions["label"], predictions["predicted"], weights, aggfunc="sum")
    percentages = sums.reindex(index=classes, columns=classes).fillna(0).to_numpy()
    return np.asarray(percentages / percentages.sum(axis=1, keepdims=True))


def plot_prediction_scatter(
    context: FigureContext, approach: str, predictions: pd.DataFrame, target: str
) -> FigureWithTable:
    by_trial = predictions.groupby(["subject", "trial"], sort=False)
    table = by_trial[["target", "predicted"]].mean().reset_index()
    note = (
        "Each trial's mean prediction over the splits that tested it. On the line they are exact."
    )
    figure, (ax,) = context.create_figure(f"Held-out predictions of {approach}", note, height=1.15)
    size = np.clip(3000 / len(table), 2, 16)
    dot_style = {
        "color": get_series_style(0)["color"],
        "alpha": 0.6,
        "linewidths": 0,
        "rasterized": True,
    }
    ax.scatter(table["target"], table["predicted"], size, **dot_style)
    limits = [table["target"].min(), table["target"].max()]
    ax.plot(limits, limits, color=GRAY, linewidth=0.8)
    ax.set(xlabel=f"True {truncate_label(target)}", ylabel=f"Predicted {truncate_label(target)}")
    return figure, table


def plot_activation_patterns(
    context: FigureContext, approach: str, table: pd.DataFrame, is_spectrum: bool
) -> FigureWithTable:
    waveforms = _ClassWaveforms.from_table(table, is_spectrum)
    note = "Covariance of the data with each standardised output (Haufe et al. 2014)."
    if not waveforms.values.any():
        note = "Every output is constant, so there is no pattern."
    figure, (map_ax, course_ax) = context.create_figure(
        f"Activation patterns of {approach}", note, columns=2
    )
    signed = len(waveforms.classes) <= 2  # a number has one pattern, and so have two classes
    if signed:
        title = " against ".join(truncate_label(name) for name in reversed(waveforms.classes))
        shown, colormap, lines = waveforms.normalized_values[-1], "RdBu_r", {"pattern": -1}
    else:
        title = "Root mean square over classes"
        shown, colormap, lines = (
            np.sqrt(np.mean(waveforms.normalized_values**2, axis=0)),
            "viridis",
            None,
        )
    limit = np.abs(shown).max() or 1
    limits = {"vmin": -limit if signed else 0, "vmax": limit}
    rows = range(len(waveforms.channels))
    image = map_ax.pcolormesh(waveforms.axis, rows, shown, cmap=colormap, rasterized=True, **limits)
    set_tick_labels(map_ax.yaxis, waveforms.channels)
    map_ax.invert_yaxis()
    map_ax.set(xlabel=waveforms.xlabel, title=title)
    figure.colorbar(image, ax=map_ax, label="In standard deviations of the channel")
    waveforms.plot_strongest_channel(course_ax, "At", lines)
    return figure, table


def plot_data_quality(
    context: FigureContext,
    events: Mapping[str, int],
    spectra: pd.DataFrame,
    averages: pd.DataFrame,
    is_spectrum: bool,
) -> FigureWithTable:
    figure, (events_ax, spectrum_ax, average_ax) = context.create_figure(
        "Data quality", columns=3, height=0.85
    )
    counts = pd.Series(events).sort_values(ascending=False, kind="stable")
    bars = events_ax.barh(
        range(len(counts)),
        counts,
        0.6,
        color=[
            get_series_style(0)["color"] if reason == "kept" else GRAY for reason in counts.index
        ],
    )
    events_ax.bar_label(bars, padding=3)
    events_ax.set_yticks(range(len(counts)), list(counts.index))
    events_ax.set(
        title="Trials kept and dropped", xlabel="Events", ylim=(max(len(counts), 3) - 0.5, -0.5)
    )
    events_ax.margins(x=0.15)

    levels = spectra.groupby("channel", sort=False)["value"].mean().dropna()
    labeled_channels = list(
        levels.index if len(levels) <= MAX_PLOTTED_LINES else [levels.idxmax(), levels.idxmin()]
    )
    handles = {}
    for name, part in spectra.groupby("channel", sort=False):
        if name in labeled_channels:
            style = get_line_style(labeled_channels.index(name))
            (handles[name],) = spectrum_ax.plot(part["x"], part["value"], **style, zorder=3)
        else:
            spectrum_ax.plot(part["x"], part["value"], color=GRAY, linewidth=0.5)
    spectrum_ax.legend(handles.values(), [truncate_label(str(name)) for name in handles])
    spectrum_ax.set(
        title="Spectrum of each channel", xlabel="Frequency (Hz)", ylabel="dB re 1 µV²/Hz"
    )

    channel = _ClassWaveforms.from_table(averages, is_spectrum).plot_strongest_channel(
        average_ax, "Class averages at"
    )
    lines = averages[averages["channel"] == channel].drop(columns="sd")
    lines = lines.melt(["class", "channel"], var_name="x")
    reasons = pd.DataFrame({"dropped": counts.index, "value": counts.to_numpy()})
    parts = {"events": reasons, "spectrum": spectra, "average": lines}
    return figure, pd.concat(parts, names=["part"]).reset_index(0)


@dataclass(frozen=True)
class _ClassWaveforms:
    classes: list[str]
    channels: list[str]
    axis: Array
    values: Array  # (classes, channels, samples)
    normalized_values: (
        Array  # to each channel's spread, so that blinks or a bad contact do not stand out
    )
    xlabel: str
    unit: str

    @classmethod
    def from_table(cls, table: pd.DataFrame, is_spectrum: bool) -> Self:
        classes, channels = list(table["class"].unique()), list(table["channel"].unique())
        samples, shape = table.iloc[:, 2:-1], (len(classes), len(channels), -1)
        values, spread = samples.to_numpy(float).reshape(shape), table["sd"].to_numpy(float)
        relative = values / np.where(spread > 0, spread, np.inf).reshape(shape)
        labels = (
            ("Frequency (Hz)", "ln power") if is_spectrum else ("Time from the event (s)", "µV")
        )
        return cls(classes, channels, samples.columns.to_numpy(float), values, relative, *labels)

    def plot_strongest_channel(
        self, ax: Axes, title: str, lines: Mapping[str, int] | None = None
    ) -> str:
        """Plot the first classes at the channel where classes differ most, and return its name."""
        differences = self.normalized_values - self.normalized_values.mean(axis=0) * (
            len(self.classes) > 1
        )
        strongest = int(np.sum(differences**2, axis=(0, 2)).argmax())
        title = f"{title} {truncate_label(self.channels[strongest])}"
        if len(shown := self.classes) > MAX_PLOTTED_LINES:
            shown, title = shown[:3], f"{title} (3 of {len(shown)} classes)"
        lines = lines or {name: row for row, name in enumerate(shown)}
        for index, row in enumerate(lines.values()):
            ax.plot(self.axis, self.values[row, strongest], **get_line_style(index))
        if len(lines) > 1:
            ax.margins(y=0.3)  # room for the legend
            ax.legend(
                ax.lines, [truncate_label(name) for name in lines], ncols=2, loc="upper center"
            )
        ax.set(title=title, xlabel=self.xlabel, ylabel=self.unit)
        return self.channels[strongest]
