"""Write the figure of an analysis, which its ``plot`` module draws."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pandas as pd

from onelayer.analyses.base import Analysis, Tables
from onelayer.config.figures import FigureConfig
from onelayer.stats.best_approach import select_best_approach
from onelayer.viz.figure_sets import make_figure_context
from onelayer.viz.style import save_figure, use_figure_style


def write_analysis_figure(
    analysis: Analysis,
    tables: Tables,
    summary: pd.DataFrame,
    style: FigureConfig,
    study_title: str,
    paths: Mapping[str, Path],
) -> None:
    """Plot ``tables``, and save the figure to ``paths``, which maps each format to a file."""
    plot = import_module(analysis.get_module_name("plot"))
    context = make_figure_context(summary, style, study_title)
    context = replace(context, best_approach=select_best_approach(summary))
    with use_figure_style(style):
        save_figure((plot.plot_results(analysis, context, tables), pd.DataFrame()), paths)
