"""Find a study's runs and subjects, and report every error before any job starts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from onelayer.analyses.base import SubjectMetadata
from onelayer.io import bids, manifest
from onelayer.io.recording import Run
from onelayer.preprocessing.epoch_layout import (
    EpochLayout,
    RunMetadata,
    describe_drops,
    find_bandpass_errors,
    find_class_count_errors,
    find_marker_errors,
)
from onelayer.study import dataset_runs, validation
from onelayer.study.metadata_cache import find_shared_recording_errors, load_run_metadata
from onelayer.study.schema import Study
from onelayer.utils.errors import ErrorDetail, InputError, format_list, raise_if_errors
from onelayer.utils.resources import DataShape
from onelayer.utils.serialization import sanitize_file_name

PRELOADED_SUFFIXES = (".csv", ".tsv", ".txt", ".npz", ".set", ".mat", ".xdf")


@dataclass(frozen=True)
class PlannedSubject:
    metadata: SubjectMetadata
    runs: list[Run]
    files: list[str]  # every file that its trials are read from

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def classes(self) -> list[str]:
        return list(self.metadata.class_counts)

    @property
    def data_shape(self) -> DataShape:
        return self.metadata.shape


def plan_subjects(study: Study, cores: int | None = None) -> dict[str, PlannedSubject]:
    """Return each subject by its directory name. ``cores`` processes read the metadata."""
    metadata, problems = dataset_runs.build_generated_run_metadata(study), list[ErrorDetail]()
    runs = manifest.remove_excluded_runs(list(metadata) or _list_study_runs(study), study.exclude)
    filtered_runs = [run for run in runs if not manifest.matches_where(run, study.where)]
    notes = (
        [f"Left out by where: {format_list(run.path for run in filtered_runs)}."]
        if filtered_runs
        else []
    )
    runs = [
        run for run in runs if run not in filtered_runs
    ] or runs  # whose events then show the cause
    if not metadata:
        cache = Path(".snakemake", "onelayer", f"{sanitize_file_name(study.study)}.json")
        metadata, problems = load_run_metadata(runs, study, cache, cores)
    loaded = [metadata[run] for run in runs if run in metadata]
    marker_errors = list(find_marker_errors(loaded, study)) if loaded else []
    problems += [*marker_errors, *find_shared_recording_errors(metadata)]
    problems += find_bandpass_errors((run_metadata.sfreq for run_metadata in loaded), study)

    by_subject = defaultdict(list)
    for run in runs:
        by_subject[run.subject].append(run)
    subjects = {}
    for name, subject_runs in by_subject.items():
        if not (readable := [metadata[run] for run in subject_runs if run in metadata]):
            continue
        counts = sum(
            (Counter(run_metadata.class_counts) for run_metadata in readable), Counter[str]()
        )
        if len(readable) == len(subject_runs) and not marker_errors:
            dropped = sum(
                (Counter(run_metadata.drop_counts) for run_metadata in readable), Counter[str]()
            )
            problems += find_class_count_errors(name, counts, study, describe_drops(dropped))
        try:
            noted_runs = [replace(run, notes=run.notes + notes) for run in subject_runs]
            subjects[sanitize_file_name(name)] = _build_planned_subject(
                name, noted_runs, readable, counts, study
            )
        except InputError as error:
            problems += InputError(*error.details, subject=name).details
    for entity, names in {"subjects": [*by_subject], "approaches": [*study.approaches]}.items():
        folded = Counter(name.casefold() for name in names)
        if duplicates := [f"'{name}'" for name in names if folded[name.casefold()] > 1]:
            message = (
                f"The {entity} {' and '.join(duplicates)} differ only in letter case. Rename one."
            )
            problems.append(ErrorDetail(message))
    raise_if_errors(problems)
    raise_if_errors(
        validation.find_study_errors(study, [subject.metadata for subject in subjects.values()])
    )
    return subjects


def _list_study_runs(study: Study) -> list[Run]:
    path, bids_filter = Path(study.recordings).expanduser(), study.bids
    if path.is_dir():
        entities = {
            "sub": bids_filter.subjects,
            "ses": bids_filter.sessions,
            "task": bids_filter.tasks,
        }
        return bids.list_bids_runs(path, entities | {"datatype": bids_filter.datatypes})
    if not path.exists():
        raise InputError(f"recordings is {path}, which does not exist in {Path.cwd()}.")
    if bids_filter.subjects or bids_filter.sessions or bids_filter.tasks or bids_filter.datatypes:
        raise InputError(
            f"The key bids filters a BIDS directory, and {path} is a table. Use exclude."
        )
    return manifest.read_recordings_table(
        path, study.get_encoding("table"), study.get_separator("table")
    )


def _build_planned_subject(
    name: str, runs: list[Run], metadata: list[RunMetadata], counts: Counter[str], study: Study
) -> PlannedSubject:
    layout = EpochLayout.from_run_metadata(metadata, study)
    parts = {
        Path(file).resolve(): run_metadata.path
        for run_metadata in metadata
        for file in run_metadata.files[1:]
    }
    raise_if_errors(
        ErrorDetail(
            f"{run.path} is a part of {parts[Path(run.path).resolve()]}. List that file alone.",
            path=run.path,
        )
        for run in runs
        if Path(run.path).resolve() in parts
    )
    paths = [Path(run.path) for run in runs if run.path.lower().endswith(PRELOADED_SUFFIXES)]
    preloaded_bytes = sum(path.stat().st_size for path in paths if path.exists())
    classes = {study.target: counts.total()} if study.target else dict(sorted(counts.items()))
    sfreq, (start, _) = study.compute_output_sfreq(metadata[0].sfreq), metadata[0].get_window(study)
    data_shape = DataShape(
        counts.total(), len(layout.channels), layout.n_samples, len(classes), preloaded_bytes, sfreq
    )
    subject_metadata = SubjectMetadata(
        name,
        data_shape,
        layout.channels,
        sfreq,
        start,
        classes,
        _collect_column_levels(runs, metadata),
    )
    return PlannedSubject(
        subject_metadata, runs, [file for run_metadata in metadata for file in run_metadata.files]
    )


def _collect_column_levels(runs: list[Run], metadata: list[RunMetadata]) -> dict[str, list[str]]:
    """Return the levels of each column of the trials, as far as the runs' metadata shows them."""
    levels: dict[str, dict[str, None]] = defaultdict(dict)
    for run, run_metadata in zip(runs, metadata, strict=False):
        stated = {name: [level] for name, level in run.metadata.items()}
        stated |= {"marker": list(run_metadata.marker_counts)} | run_metadata.column_levels
        user_runs = stated.get("user_run", [""]) if run_metadata.class_counts else []
        run_levels = [f"{run.path} {level}" for level in user_runs]
        built_in = {
            "subject": [run.subject],
            "run": run_levels,
            "label": list(run_metadata.class_counts),
        }
        for name, column_levels in (stated | built_in).items():
            levels[name] |= dict.fromkeys(column_levels)
    return {name: list(column_levels) for name, column_levels in levels.items()}
