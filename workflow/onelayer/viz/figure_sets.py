"""Write the figures of a subject and of a group."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from onelayer.config.figures import FigureConfig
from onelayer.core.metrics import get_metric
from onelayer.core.trials import sort_unique_labels
from onelayer.evaluation.subject_result import SubjectEvaluation
from onelayer.stats import group
from onelayer.stats.best_approach import select_best_approach
from onelayer.viz import curves
from onelayer.viz.diagnostics import (
    plot_activation_patterns,
    plot_confusion_matrix,
    plot_data_quality,
    plot_prediction_scatter,
)
from onelayer.viz.registry import PAPER_FIGURES
from onelayer.viz.style import FigureContext, FigureWithTable, save_figure, use_figure_style
from onelayer.viz.topomap import plot_channel_ranking

FigurePaths = Mapping[str, Mapping[str, Path]]  # figure -> suffix -> path. These figures are drawn.
GROUP_FIGURE_TABLE_NAMES = ["summary", "rates", "ranking", "predictions"]
PlotFunctions = dict[str, Callable[[], FigureWithTable]]


def write_subject_figures(
    evaluation: SubjectEvaluation, style: FigureConfig, study: str, files: FigurePaths
) -> None:
    tables, subject = evaluation.tables, evaluation.subject_summary
    context = make_figure_context(tables["summary"], style, study)
    best = select_best_approach(tables["summary"])
    is_spectrum = subject.origin.recipe.get("features") == "spectrum"
    quality_inputs = subject.event_counts, tables["spectra"], tables["averages"], is_spectrum
    plots = _get_common_plot_functions(context, tables) | {
        "ranking": partial(plot_channel_ranking, context, tables["ranking"]),
        "patterns": partial(
            plot_activation_patterns, context, best, tables["patterns"], is_spectrum
        ),
        "quality": partial(plot_data_quality, context, *quality_inputs),
    }
    _write_figures(plots, style, files)


def write_group_figures(
    evaluations: Iterable[SubjectEvaluation], style: FigureConfig, study: str, files: FigurePaths
) -> None:
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in GROUP_FIGURE_TABLE_NAMES}
    for evaluation in evaluations:
        for name, subject_tables in parts.items():
            subject_tables.append(evaluation.tables[name].filter(regex="^(?!score_)"))
    tables = {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
    context = make_figure_context(tables["summary"], style, study)
    plots = _get_common_plot_functions(context, tables)
    ranking = group.build_group_ranking_table(tables["ranking"])
    plots["ranking"] = partial(plot_channel_ranking, context, ranking)
    _write_figures(plots, style, files)


def write_paper_figures(
    rates: pd.DataFrame, summary: pd.DataFrame, style: FigureConfig, study: str, files: FigurePaths
) -> None:
    """Plot the paper's figures. ``summary`` needs only subject, chance, metric and confounded."""
    context, chance = make_figure_context(summary, style, study), summary["chance"].mean()
    _write_figures(_get_paper_plot_functions(context, rates, chance), style, files)


def make_figure_context(summary: pd.DataFrame, style: FigureConfig, study: str) -> FigureContext:
    subjects = summary.drop_duplicates("subject")
    subject_label = (
        f"{len(subjects)} subjects"
        if len(subjects) > 1
        else f"subject {summary['subject'].iloc[0]}"
    )
    confounded = group.is_group_confounded(subjects["confounded"])
    return FigureContext(style, f"{study}, {subject_label}", confounded, get_metric(summary))


def _get_common_plot_functions(
    context: FigureContext, tables: Mapping[str, pd.DataFrame]
) -> PlotFunctions:
    """Return the plots that a subject and a group share."""
    summary, rates = tables["summary"], tables["rates"]
    best, chance = select_best_approach(summary), summary["chance"].mean()
    predictions = tables["predictions"][tables["predictions"]["approach"] == best]
    return {
        "comparison": lambda: curves.plot_approach_comparison(context, rates, chance),
        "landscape": lambda: curves.plot_hyperparameter_heatmap(context, rates),
        "confusion": lambda: plot_confusion_matrix(
            context, best, predictions, sort_unique_labels(predictions["label"])
        ),
        "scatter": lambda: plot_prediction_scatter(
            context, best, predictions, summary["classes"].iloc[0]
        ),
        **_get_paper_plot_functions(context, rates, chance),
    }


def _get_paper_plot_functions(
    context: FigureContext, rates: pd.DataFrame, chance: float
) -> PlotFunctions:
    return {
        name: partial(curves.plot_paper_figure, context, name, rates, chance)
        for name in PAPER_FIGURES
    }


def _write_figures(plots: PlotFunctions, style: FigureConfig, files: FigurePaths) -> None:
    with use_figure_style(style):
        for name, paths in files.items():
            save_figure(plots[name](), paths)
