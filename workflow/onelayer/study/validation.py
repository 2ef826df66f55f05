"""Check that a study's approaches, split and analyses apply to its subjects, before any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onelayer.analyses.base import BYTES_PER_ROW, Analysis, SubjectMetadata
from onelayer.config.split import LABEL_SPLIT_ERROR, SPLIT_METHODS
from onelayer.core.columns import match_column_name
from onelayer.decoders.base import Decoder
from onelayer.evaluation.sweep import estimate_sweep_cost
from onelayer.study.schema import Study
from onelayer.utils.errors import ErrorDetail, format_list, format_suggestion
from onelayer.utils.resources import ComputeCost, DataShape, JobResources


def find_study_errors(
    study: Study, subjects: Sequence[SubjectMetadata]
) -> Iterator[str | ErrorDetail]:
    for name, analysis in study.analyses.items():
        yield from (
            f"The analysis {name} {reason}." for reason in analysis.find_errors(study, subjects)
        )
        gigabytes = (
            estimate_tables_memory_mb(study, name, [other.shape for other in subjects]) / 1000
        )
        if len(subjects) > 1 and gigabytes > study.max_memory_gb:
            yield (
                f"The analysis {name} would need about {gigabytes:.0f} GB of memory to join the "
                f"tables of {len(subjects)} subjects, and the limit is {study.max_memory_gb:g} GB. "
                "Give it a longer step, or raise max_memory_gb."
            )
    for subject in subjects:
        yield from _find_split_errors(study, subject)
        yield from _find_memory_errors(study, subject, subjects)


def estimate_analysis_resources(
    analysis: Analysis, decoder: Decoder | None, shapes: Sequence[DataShape], split_count: int
) -> JobResources:
    """Estimate the resources of one job that holds the trials of subjects of these ``shapes``."""
    largest = max(shapes, key=lambda shape: shape.n_values)
    trial_count = sum(shape.n_trials for shape in shapes)
    shape = replace(largest, n_trials=trial_count)
    scores = ComputeCost(peak_bytes=16 * split_count * shape.n_trials * shape.n_classes)
    return JobResources.from_compute_cost(
        shape, analysis.estimate_cost(shape, decoder).scale_flops(split_count) + scores
    )


def estimate_tables_memory_mb(study: Study, name: str, shapes: Sequence[DataShape]) -> float:
    """Estimate the memory of an analysis's tables for all subjects and approaches."""
    analysis = study.analyses[name]
    decoders = analysis.select_decoders(study.approaches).values()
    rows = sum(
        analysis.estimate_row_count(shape, decoder) for shape in shapes for decoder in decoders
    )
    return rows * BYTES_PER_ROW / 1e6


def _find_split_errors(study: Study, subject: SubjectMetadata) -> Iterator[str]:
    if not (column := study.split_column):
        return
    if (name := match_column_name(column, subject.column_levels)) is None:
        hint = format_suggestion(column, [*SPLIT_METHODS, *subject.column_levels])
        yield (
            f"split is '{column}', which is none of {format_list(SPLIT_METHODS)}, and no column of "
            f"the trials ({format_list(subject.column_levels)}).{hint}"
        )
    elif name == "label" and not study.target:
        yield LABEL_SPLIT_ERROR
    elif len(subject.column_levels[name]) < 2:
        hint = " Across subjects, use the analysis transfer." if name == "subject" else ""
        yield f"split holds out a {name}, and subject {subject.name} has only one.{hint}"


def _find_memory_errors(
    study: Study, subject: SubjectMetadata, all_subjects: Sequence[SubjectMetadata]
) -> Iterator[ErrorDetail]:
    shape = subject.shape
    jobs = {
        f"the approach {name}": JobResources.from_compute_cost(
            shape, estimate_sweep_cost(shape, decoder), threaded=True
        )
        for name, decoder in study.approaches.items()
    }
    for name, analysis in study.analyses.items():
        shapes = [other.shape for other in all_subjects] if analysis.spans_subjects else [shape]
        costs = [
            estimate_analysis_resources(analysis, decoder, shapes, study.permutations)
            for decoder in analysis.select_decoders(study.approaches).values()
        ]
        jobs[f"the analysis {name}"] = max(costs, key=lambda cost: cost.memory_mb)
    largest = max(jobs, key=lambda job: jobs[job].memory_mb)
    if (gigabytes := jobs[largest].memory_mb / 1000) > study.max_memory_gb:
        yield ErrorDetail(
            f"Subject {subject.name} has {shape.n_trials} trials of {shape.n_channels} channels "
            f"and {shape.n_samples} samples. One job of {largest} would need about {gigabytes:.0f} "
            f"GB of memory, and the limit is {study.max_memory_gb:g} GB. Decimate more, use fewer "
            "channels, or raise max_memory_gb.",
            subject=subject.name,
            key="max_memory_gb",
        )
