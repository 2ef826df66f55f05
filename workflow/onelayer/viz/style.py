"""What all figures share: fonts, colours, the heading with the data's name, and saving."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from onelayer.config.figures import FigureConfig
from onelayer.core.metrics import BALANCED_ACCURACY, Metric
from onelayer.utils.serialization import write_table

# Okabe and Ito's colours, each with its own dash and marker for grey print.
SERIES_STYLES: list[dict[str, Any]] = [
    {"color": "#0072B2", "linestyle": "-", "marker": "o"},
    {"color": "#D55E00", "linestyle": "--", "marker": "s"},
    {"color": "#009E73", "linestyle": "-.", "marker": "^"},
    {"color": "#000000", "linestyle": ":", "marker": "D"},
    {"color": "#CC79A7", "linestyle": (0, (5, 1, 1, 1, 1, 1)), "marker": "v"},
    {"color": "#E69F00", "linestyle": (0, (7, 2)), "marker": "P"},
    {"color": "#56B4E9", "linestyle": (0, (2, 2)), "marker": "X"},
]
GRAY = "#666666"
WARNING_COLOR = "#B00020"
PANEL_SCALE = 0.8  # of each panel in a figure with several
POINTS_PER_INCH = 72
CHARACTERS_PER_EM = 1.65  # a conservative mean, for wrapping titles
SMALL_FONT_LENGTH_FACTOR = 1.2
MAX_LABEL_LENGTH = 24
CONFOUND_NOTE = "Confounded: run and time alone predict what is decoded."

FigureWithTable = tuple[Figure, pd.DataFrame]


def get_series_style(index: int) -> dict[str, Any]:
    return SERIES_STYLES[index % len(SERIES_STYLES)]


def get_line_style(index: int) -> dict[str, Any]:
    return get_series_style(index) | {"marker": ""}


@contextmanager
def use_figure_style(style: FigureConfig) -> Iterator[None]:
    settings = {
        "text.parse_math": False,  # a class may be named $x$
        "font.family": [style.font, "DejaVu Sans"],
        "font.size": style.font_size,
        "axes.titlesize": "medium",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": "small",
        "legend.handlelength": 3,
        "lines.linewidth": 1.3,
        "lines.markersize": 3.5,
        "savefig.dpi": style.dpi,
        "pdf.fonttype": 42,  # journals refuse type 3
        "svg.hashsalt": "onelayer",
    }
    with mpl.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


@dataclass(frozen=True)
class FigureContext:
    style: FigureConfig
    data_label: str  # whose recordings these are
    is_confounded: bool = False
    metric: Metric = BALANCED_ACCURACY
    best_approach: str = ""  # the approach that validation chose

    def create_figure(
        self, title: str, note: str = "", rows: int = 1, columns: int = 1, height: float = 1.0
    ) -> tuple[Figure, list[Any]]:
        """Return a figure with its title and footnote, and its axes."""
        width = self.style.size[0] * max(1, PANEL_SCALE * columns)
        size = width, self.style.size[1] * max(1, PANEL_SCALE * rows) * height
        figure = Figure(figsize=size, dpi=self.style.dpi, layout="constrained")
        line_length = int(width * POINTS_PER_INCH / self.style.font_size * CHARACTERS_PER_EM)
        figure.suptitle(
            "\n".join(textwrap.fill(line, line_length) for line in (title, self.data_label)),
            fontsize="medium",
        )
        notes = [CONFOUND_NOTE] if self.is_confounded else []
        notes.append(textwrap.fill(note, int(line_length * SMALL_FONT_LENGTH_FACTOR)))
        if any(notes):
            color = WARNING_COLOR if self.is_confounded else GRAY
            figure.supxlabel("\n".join(filter(None, notes)), fontsize="small", color=color)
        return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def set_tick_labels(axis: Axis, names: Sequence[str], max_count: int = 20) -> None:
    """Label the rows or columns of an image, with at most ``max_count`` labels."""
    indices = range(0, len(names), math.ceil(len(names) / max_count))
    axis.set_ticks(indices, [truncate_label(names[index]) for index in indices])


def truncate_label(name: str) -> str:
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[:11]}…{name[-12:]}"


def save_figure(figure_with_table: FigureWithTable, files: Mapping[str, Path]) -> None:
    """Write a figure and its table. ``files`` maps each suffix to its path."""
    figure, table = figure_with_table
    if layout := figure.get_layout_engine():  # once for every format, or each would draw twice
        layout.execute(figure)
        figure.set_layout_engine(None)
    undated_metadata = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    for suffix, path in files.items():
        if suffix == "tsv":
            write_table(path, table)
        else:
            figure.savefig(path, format=suffix, metadata=undated_metadata.get(suffix))
