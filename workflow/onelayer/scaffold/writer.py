"""Write the output of `onelayer init`: a commented study file and its recordings table."""

import os
import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import MIN_TRIALS_PER_CLASS
from onelayer.io import bids
from onelayer.io.recording import Run, merge_file_notes
from onelayer.io.registry import RECORDING_SUFFIXES
from onelayer.scaffold.class_detection import detect_classes, find_label_columns
from onelayer.scaffold.defaults import estimate_trial_spacing, propose_preprocessing
from onelayer.scaffold.discovery import discover_runs, has_plausible_size
from onelayer.scaffold.dry_run import find_config_corrections
from onelayer.scaffold.run_summary import RunSummary, sort_runs_by_start_time, summarize_runs
from onelayer.study.config_docs import format_inline_yaml, read_field_descriptions
from onelayer.study.schema import Study
from onelayer.utils.errors import InputError, format_counts, format_list, raise_if_errors
from onelayer.utils.serialization import write_atomically, write_table

# Shown as comments, unless the proposal sets them.
EXAMPLE_VALUES = {
    "lock_to": ["cue"],
    "reference": "average",
    "notch": [50],
    "baseline": [-0.2, 0.0],
    "reject": 150,
    "exclude": {"07": "fell asleep"},
    "split": "auto",
    "permutations": 10,
    "analyses": ["time"],
}
INITIAL_APPROACHES: dict[str, Any] = {"combined": {}}
MAX_PRINTED_NOTES = 8  # the study file has all of them
MAX_LISTED_ITEMS = 8  # markers or columns in one message
COMMENT_WIDTH = 100


def write_study(
    path: Path, output_directory: Path, overrides: Mapping[str, Any], events: str | None = None
) -> str:
    """Propose a study for the recordings at `path`, write it, and return a summary to print."""
    study_path, table_path = output_directory / "study.yaml", output_directory / "recordings.tsv"
    runs, bids_config, notes = _find_runs(path, events)
    is_bids = bool(bids_config)
    outputs = [study_path] if is_bids else [study_path, table_path]
    raise_if_errors(f"{file} exists. Move it, or use --into." for file in outputs if file.exists())

    preprocessing = PreprocessingConfig.from_mapping(overrides)
    summaries, skipped = summarize_runs(runs, preprocessing)
    if not summaries:
        no_files = f"No file in {path} ends in {format_list(RECORDING_SUFFIXES)}."
        raise InputError(*(_list_skip_reasons(skipped) or [no_files]))
    classes, excluded_markers = detect_classes(summaries, preprocessing)
    columns = [] if preprocessing.label_column else find_label_columns(summaries)
    if len(classes) < 2 and (len(columns) == 1 or columns[:1] == ["value"]):
        message = write_study(
            path, output_directory, {**overrides, "label_column": columns[0]}, events
        )
        return f"The markers are not class labels, so `label_column` is {columns[0]}.\n{message}"
    reasons = "; ".join(
        f"{format_counts(counts, MAX_LISTED_ITEMS)}: {reason}"
        for reason, counts in excluded_markers.items()
    )
    column_names = format_list(columns, MAX_LISTED_ITEMS)
    column_hint = f"The classes may be in a column: {column_names}. See label_column."
    if len(classes) < 2:
        fix = column_hint if columns else "Name the classes with --classes."
        raise InputError(
            f"{path} has fewer than 2 class markers with at least {MIN_TRIALS_PER_CLASS} events "
            f"per subject. Usable: {format_list(classes)}. Others: {reasons or 'none'}. {fix}",
            *_list_skip_reasons(skipped),
        )
    proposed, preprocessing_notes = propose_preprocessing(summaries, classes)
    config = {"study": path.resolve().stem, "recordings": str(table_path)} | bids_config | proposed
    config["events"] = _build_event_mapping(classes, excluded_markers)
    config["approaches"] = INITIAL_APPROACHES
    config |= preprocessing.model_dump(exclude_defaults=True, exclude={"events"})
    if is_bids and skipped:
        unreadable = {Path(run.path).name: reason for run, reason in skipped.items()}
        config["exclude"] = proposed.get("exclude", {}) | unreadable
    if reasons:
        notes.append(f"Markers left out. {reasons}.")
    if columns:
        notes.append(column_hint)
    notes += preprocessing_notes + _list_file_notes(path, summaries, skipped, is_bids)

    sorted_runs = sort_runs_by_start_time(summaries)
    spacing = estimate_trial_spacing(list(summaries.values()), classes)
    with write_atomically(outputs) as temporary_paths:
        dry_run_config = dict(config)
        if not is_bids:
            write_table(temporary_paths[1], _build_recordings_table(sorted_runs, output_directory))
            dry_run_config["recordings"] = str(temporary_paths[1])
        corrections, correction_notes = find_config_corrections(dry_run_config, summaries, spacing)
        notes = correction_notes + notes
        text = _format_commented_yaml(config | corrections, notes)
        temporary_paths[0].write_text(text, encoding="utf-8")
    return _format_init_summary(outputs, sorted_runs, classes, notes)


def _list_file_notes(
    path: Path, summaries: Mapping[Run, RunSummary], skipped: Mapping[Run, str], is_bids: bool
) -> list[str]:
    """Return the readers' notes, then notes on the skipped and the unused files under `path`."""
    notes = merge_file_notes({run.path: summary.notes for run, summary in summaries.items()})
    notes += [f"Skipped: {reason}" for reason in skipped.values()]
    opened = {Path(run.path) for run in [*summaries, *skipped]}
    opened.update(*(summary.files for summary in summaries.values()))
    unused = [] if path in opened else sorted(set(bids.list_files(path)) - opened)
    if is_bids:
        unused = [file for file in unused if file.name in bids.SKIPPED_DIRECTORIES]
    if unused:
        notes.append(f"Not used: {format_list(file.relative_to(path) for file in unused)}.")
    return notes


def _find_runs(path: Path, events: str | None) -> tuple[list[Run], dict[str, Any], list[str]]:
    """Return the runs, the study keys that select them (only for a BIDS directory), and notes."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    tasks = bids.count_runs_by_task(path)
    runs = [] if tasks else discover_runs(path)
    if events and len(runs) != 1:
        raise InputError(
            f"--events requires a single recording, but {path} is not one. Name the file."
        )
    if not tasks:
        return [replace(runs[0], events=events)] if events else runs, {}, []
    bids_task, *others = (name for name, _ in tasks.most_common())
    config = {"recordings": str(path)} | ({"bids": {"tasks": [bids_task]}} if bids_task else {})
    notes = [f"Using the BIDS task {bids_task}, not {format_list(others)}."] if others else []
    return bids.list_bids_runs(path, {"task": [bids_task] if bids_task else None}), config, notes


def _list_skip_reasons(skipped: Mapping[Run, str]) -> list[str]:
    """Return why files were skipped, omitting files too small to be recordings if others exist."""
    reasons = [reason for run, reason in skipped.items() if has_plausible_size(Path(run.path))]
    return reasons or list(skipped.values())


def _format_init_summary(
    files: list[Path], runs: list[Run], classes: list[str], notes: list[str]
) -> str:
    subjects = dict.fromkeys(run.subject for run in runs)
    sessions = dict.fromkeys(filter(None, (run.metadata.get("session") for run in runs)))
    study_path = files[0]
    subject_source = " They are inferred from the paths." if len(files) > 1 else ""
    count = "1 recording" if len(runs) == 1 else f"{len(runs)} recordings"
    lines = [f"Wrote {' and '.join(map(str, files))}: {count}."]
    lines.append(f"Subjects: {format_list(subjects)}.{subject_source}")
    if sessions:
        lines.append(f"Sessions: {format_list(sessions)}.")
    lines += [f"Classes: {format_list(classes)}.", *notes[:MAX_PRINTED_NOTES]]
    if len(notes) > MAX_PRINTED_NOTES:
        lines.append(f"{len(notes) - MAX_PRINTED_NOTES} more notes are at the top of {study_path}.")
    command = f"onelayer run {shlex.quote(str(study_path))}"
    return "\n".join([*lines, f"Check the subjects, classes and window, then: {command}"])


def _build_event_mapping(
    classes: list[str], excluded_markers: Mapping[str, Mapping[str, int]]
) -> dict[str, str | None]:
    """Build `events`, mapping markers that differ only in case to one class.

    A study must state whether such markers are the same class.
    """
    canonical = {name.casefold(): name for name in reversed(classes)}
    others = [name for counts in excluded_markers.values() for name in counts]
    case_variants = [name for name in others if name.casefold() in canonical]
    if len(canonical) < 2:
        return {name: name for name in classes} | dict.fromkeys(case_variants)
    return {name: canonical[name.casefold()] for name in [*classes, *case_variants]}


def _build_recordings_table(runs: list[Run], output_directory: Path) -> pd.DataFrame:
    def format_path(file: str | None) -> str:
        if not file or Path(file).is_absolute():
            return file or ""
        path = os.path.relpath(Path(file).absolute(), output_directory.resolve())
        return path if path[0].isalnum() or path[0] == "." else f"./{path}"

    table = pd.DataFrame({"subject": [run.subject for run in runs]})
    if any("session" in run.metadata for run in runs):
        table["session"] = [run.metadata.get("session", "") for run in runs]
    table["path"] = [format_path(run.path) for run in runs]
    table["events"] = [format_path(run.events) for run in runs]
    return table


def _format_commented_yaml(config: Mapping[str, Any], notes: list[str]) -> str:
    def format_comment(text: str) -> str:
        return textwrap.fill(text, COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ")

    header = ["Proposed by `onelayer init`. Check each value.", *notes]
    blocks = ["\n".join(map(format_comment, header))]
    descriptions, values = read_field_descriptions(Study), {**EXAMPLE_VALUES, **config}
    for key in Study.model_fields:
        if key in values:
            prefix = "" if key in config else "# "
            entry = f"{prefix}{key}: {format_inline_yaml(values[key])}"
            blocks.append(f"{format_comment(descriptions[key])}\n{entry}")
    return "\n\n".join(blocks) + "\n"
