"""Write a `Result` as the files that the workflow writes."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from onelayer.analyses.description import describe_analysis
from onelayer.analyses.figure import write_analysis_figure
from onelayer.analyses.registry import ANALYSES
from onelayer.report.page import render_report
from onelayer.stats.best_approach import select_best_approach
from onelayer.stats.group import GROUP_TABLE_NAMES
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.file_manifest import publish_files, read_manifest
from onelayer.utils.locking import lock_directory
from onelayer.utils.serialization import sanitize_file_name, write_table
from onelayer.viz import figure_sets
from onelayer.viz.registry import FigureNames

if TYPE_CHECKING:
    from onelayer.api.result import Result


def write_result_directory(result: Result, directory: Path) -> Path:
    """Replace the saved result in ``directory``, and return the path of the report.

    The files are staged first, so a failure while fitting or plotting leaves the earlier result.
    """
    with lock_directory(directory):
        if (directory / "_records").is_dir():
            raise InputError(
                f"{directory} holds the results of a workflow. Save to another directory."
            )
        earlier_names = {name for name, _ in read_manifest(directory)}
        with TemporaryDirectory(prefix=".partial-", dir=directory) as staging_directory:
            _write_files(result, Path(staging_directory))
            new_names = publish_files(Path(staging_directory), directory)
        optional_tables = {f"{name}.tsv" for name in [*GROUP_TABLE_NAMES, *ANALYSES]}
        _warn_of_stale_files(directory, (earlier_names | optional_tables) - new_names)
    return directory / "report.html"


def _warn_of_stale_files(directory: Path, names: set[str]) -> None:
    if stale_names := sorted(name for name in names if (directory / name).exists()):
        warnings.warn(
            f"These files in {directory} are not part of this result: {format_list(stale_names)}. "
            "They were kept because they were edited or are not in the manifest.",
            stacklevel=4,
        )


def _write_files(result: Result, directory: Path) -> None:
    study, figure_config = result.study, result.study.figures
    figure_names = FigureNames.from_study(study)
    for name, table in result.tables.items():
        if name != "predictions":
            write_table(directory / f"{name}.tsv", table)

    for evaluation in result.evaluations:
        subject = evaluation.subject_summary.subject
        subject_directory = directory / sanitize_file_name(subject)
        (subject_directory / "models").mkdir(parents=True, exist_ok=True)
        write_table(subject_directory / "trials.tsv", result.trials[subject].build_event_table())
        write_table(subject_directory / "predictions.tsv", evaluation.tables["predictions"])
        for approach, model in result.models[subject].items():
            model.save(subject_directory / "models" / f"{sanitize_file_name(approach)}.npz")
        names = figure_names.paper + figure_names.subject
        paths = _get_figure_paths(subject_directory, names, figure_config.output_suffixes)
        figure_sets.write_subject_figures(evaluation, figure_config, study.display_title, paths)
    if len(result.evaluations) > 1:
        paths = _get_figure_paths(directory, figure_names.group, figure_config.output_suffixes)
        figure_sets.write_group_figures(
            result.evaluations, figure_config, study.display_title, paths
        )

    answers = {}
    for name, analysis in study.analyses.items():
        tables = result.analysis_tables[name]
        paths = _get_figure_paths(directory, [name], figure_config.image_formats)
        write_analysis_figure(
            analysis, tables, result.summary, figure_config, study.display_title, paths[name]
        )
        answers[name] = describe_analysis(analysis, tables, select_best_approach(result.summary))
    summaries = [evaluation.subject_summary for evaluation in result.evaluations]
    page = render_report(study, result.tables, summaries, answers, directory)
    (directory / "report.html").write_text(page, "utf-8")


def _get_figure_paths(
    directory: Path, names: list[str], suffixes: list[str]
) -> figure_sets.FigurePaths:
    return {name: {suffix: directory / f"{name}.{suffix}" for suffix in suffixes} for name in names}
