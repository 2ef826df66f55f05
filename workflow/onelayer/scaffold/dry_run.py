"""Validate a proposed study as `onelayer run` would, and correct what it would reject."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from onelayer.io.recording import Run
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX, make_split
from onelayer.preprocessing.epoching import MAX_RUN_AMPLITUDE_RATIO
from onelayer.preprocessing.subject import read_subject
from onelayer.scaffold.run_summary import RunSummary
from onelayer.study.schema import Study
from onelayer.study.subjects import PlannedSubject, plan_subjects
from onelayer.utils.errors import ErrorDetail, InputError, raise_if_errors

# A split always exists with this many trials per class, or window lengths per half of the data.
SAFE_SPLIT_TRIAL_COUNT = 10
# A run's amplitude is estimated from a few segments, so it can be off by this factor.
AMPLITUDE_SAFETY_FACTOR = 10


def find_config_corrections(
    config: Mapping[str, Any], summaries: Mapping[Run, RunSummary], spacing: float
) -> tuple[dict[str, Any], list[str]]:
    """Return the keys to change so that the study runs, and a note on each change.

    `spacing` is a window length, in seconds, at which trials do not overlap.
    """
    excluded, notes = _find_required_exclusions(config, summaries)
    if notes and "window" in config and spacing < config["window"][1]:
        short_window = {"window": [0.0, spacing]}
        short_config = {**config, **short_window}
        short_excluded, short_notes = _find_required_exclusions(short_config, summaries)
        if short_excluded is not None and (excluded is None or len(short_excluded) < len(excluded)):
            note = "`window` ends at the next trial, since overlapping trials would leave no split."
            exclude = {"exclude": short_excluded} if short_excluded else {}
            return short_window | exclude, [*short_notes, note]
    if excluded is None:
        raise InputError(f"Cannot propose a valid study. {InputError(*notes)}")
    return {"exclude": excluded} if excluded else {}, notes


def _find_required_exclusions(
    config: Mapping[str, Any], summaries: Mapping[Run, RunSummary]
) -> tuple[dict[str, str] | None, list[str]]:
    """Return the `exclude` that makes the study valid and notes, or None and the errors."""
    excluded, reasons = dict(config.get("exclude", {})), list[str]()
    while True:
        try:
            study = Study.from_mapping({**config, "exclude": excluded})
            subjects = list(plan_subjects(study).values())
            raise_if_errors(_find_epoching_and_split_errors(study, subjects, summaries))
            return excluded, [f"Excluded: {reason}" for reason in reasons]
        except InputError as error:
            errors = {_get_exclusion(item, list(summaries)): str(item) for item in error.details}
            added = {name: text for name, text in errors.items() if name and name not in excluded}
            if not added:
                return None, reasons or error.problems
            excluded |= added
            reasons += added.values()


def _find_epoching_and_split_errors(
    study: Study, subjects: Sequence[PlannedSubject], summaries: Mapping[Run, RunSummary]
) -> Iterator[ErrorDetail]:
    """Yield the errors of epoching and splitting, which run only for subjects at risk."""
    by_path = {Path(run.path).resolve(): summary for run, summary in summaries.items()}
    for subject in subjects:
        run_summaries = [by_path[Path(run.path).resolve()] for run in subject.runs]
        if not _needs_full_validation(subject, run_summaries, study):
            continue
        try:
            trials, _ = read_subject(subject.runs, study, subject.classes)
            for split_index in (FINAL_SPLIT_INDEX, *range(study.permutations)):
                make_split(trials, study, split_index)
        except InputError as error:
            prefix = "" if error.subject else f"Subject {subject.name} cannot be run. "
            yield ErrorDetail(f"{prefix}{error}", subject=subject.name)


def _needs_full_validation(
    subject: PlannedSubject, summaries: Sequence[RunSummary], study: Study
) -> bool:
    stds = [summary.median_std for summary in summaries]
    seconds = sum(np.ptp(run.events["sample"].to_numpy()) / run.sfreq for run in summaries)
    return (
        min(subject.metadata.class_counts.values()) < SAFE_SPLIT_TRIAL_COUNT
        or bool(study.window and seconds < 2 * SAFE_SPLIT_TRIAL_COUNT * study.window[1])
        or any("group" in summary.events or summary.has_nan for summary in summaries)
        or max(stds) > MAX_RUN_AMPLITUDE_RATIO / AMPLITUDE_SAFETY_FACTOR * min(stds)
    )


def _get_exclusion(detail: ErrorDetail, runs: list[Run]) -> str | None:
    """Return the entry of `exclude` that removes the error's file, or else its subject."""
    if detail.path is None:
        return detail.subject
    # The recordings table is in the output directory, so it may spell a path differently.
    path = os.path.realpath(detail.path)
    matches = (run for run in runs if os.path.realpath(run.path) == path)
    return next((get_unique_name(run, runs) for run in matches), None)


def get_unique_name(run: Run, runs: Collection[Run]) -> str:
    """Return the shortest suffix of the run's path that no other run's path has."""
    parts = Path(run.path).parts
    for count in range(1, len(parts) + 1):
        if sum(Path(other.path).parts[-count:] == parts[-count:] for other in runs) == 1:
            return str(Path(*parts[-count:]))
    return str(Path(run.path))
