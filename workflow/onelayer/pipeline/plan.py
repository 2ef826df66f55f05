"""Map a study to jobs: the paths of their files, and the batches of splits that they process."""

import sys
from collections.abc import Mapping
from typing import Any

from onelayer.analyses.base import get_table_name
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX
from onelayer.pipeline.provenance import CACHE_DIRECTORY_NAME
from onelayer.stats.group import GROUP_TABLE_NAMES, STUDY_TABLE_NAMES
from onelayer.study.dataset_runs import build_generated_run_metadata
from onelayer.study.schema import Study
from onelayer.study.subjects import plan_subjects
from onelayer.utils.errors import InputError
from onelayer.utils.serialization import sanitize_file_name
from onelayer.viz.registry import PAPER_FIGURES, FigureNames

Wildcards = Any
ALL_SUBJECTS_WILDCARD = "_all"  # for a job on all subjects; no subject's directory starts with _
ALL_SPLITS_BATCH, FINAL_BATCH = "all", "final"  # any other batch is the index of one test split
MIN_VALUES_FOR_SPLIT_JOBS = 10**6
"""With fewer values in a subject's trials, starting Python takes about as long as one split."""


class WorkflowPlan:
    def __init__(self, config: Mapping[str, Any], cores: int | None = None) -> None:
        try:
            self.study = study = Study.from_mapping(config)
            self.subjects = plan_subjects(study, cores)
        except InputError as error:
            sys.exit(f"Error: {error}")  # as an exception, Snakemake would add a traceback
        self.results_directory = f"results/{sanitize_file_name(study.study)}"
        self.cache_directory = f"{self.results_directory}/{CACHE_DIRECTORY_NAME}"
        self.approaches = {sanitize_file_name(name): name for name in study.approaches}
        self.approaches_with_models = [
            key for key, name in self.approaches.items() if study.approaches[name].saves_model
        ]
        self.generated_paths = [run.path for run in build_generated_run_metadata(study)]
        self.figure_names = FigureNames.from_study(study)
        self.is_group = len(self.subjects) > 1
        self.group_tables = GROUP_TABLE_NAMES if self.is_group else []

    def list_batches(self, subject: str) -> list[str]:
        """Return the batches of a subject's test splits: one for all, or one per split."""
        if self.subjects[subject].data_shape.n_values < MIN_VALUES_FOR_SPLIT_JOBS:
            return [ALL_SPLITS_BATCH]
        return [str(split_index) for split_index in range(self.study.permutations)]

    def list_split_indices(self, batch: str) -> list[int]:
        if batch == ALL_SPLITS_BATCH:
            return [FINAL_SPLIT_INDEX, *range(self.study.permutations)]
        return [FINAL_SPLIT_INDEX if batch == FINAL_BATCH else int(batch)]

    def list_job_subjects(self, wildcards: Wildcards) -> list[str]:
        if wildcards.subject == ALL_SUBJECTS_WILDCARD:
            return list(self.subjects)
        return [wildcards.subject]

    def list_recording_paths(self, wildcards: Wildcards) -> list[str]:
        """Omit paths with braces, which Snakemake reads as wildcards. Fingerprints cover them."""
        paths = self.subjects[wildcards.subject].files
        return [path for path in paths if "{" not in path and "}" not in path]

    def list_split_paths(self, wildcards: Wildcards) -> list[str]:
        subjects = self.list_job_subjects(wildcards)
        return [path for subject in subjects for path in self._list_batch_paths(subject, "splits")]

    def list_ranking_paths(self, wildcards: Wildcards) -> list[str]:
        return self._list_batch_paths(wildcards.subject, "rankings")

    def get_final_split_path(self, wildcards: Wildcards) -> str:
        return self.list_split_paths(wildcards)[0]

    def get_final_ranking_path(self, wildcards: Wildcards) -> str:
        return self.list_ranking_paths(wildcards)[0]

    def _list_batch_paths(self, subject: str, directory: str) -> list[str]:
        """Return a path per batch, starting with the batch that holds the final split."""
        batches = self.list_batches(subject)
        if ALL_SPLITS_BATCH not in batches:
            batches.insert(0, FINAL_BATCH)
        return [f"{self.cache_directory}/{subject}/{directory}/{batch}.npz" for batch in batches]

    def list_sweep_paths(self, subject: str, approach: str) -> list[str]:
        directory = f"{self.cache_directory}/{subject}/sweeps/{approach}"
        return [f"{directory}/{batch}.npz" for batch in self.list_batches(subject)]

    def list_subject_sweep_paths(self, wildcards: Wildcards) -> list[str]:
        subject = wildcards.subject
        return [path for name in self.approaches for path in self.list_sweep_paths(subject, name)]

    def list_figure_sweep_paths(self, wildcards: Wildcards) -> list[str]:
        return self.list_sweep_paths(wildcards.subject, PAPER_FIGURES[wildcards.figure].approach)

    def get_analysis_inputs(self, wildcards: Wildcards) -> dict[str, list[str]]:
        subjects, approach = self.list_job_subjects(wildcards), wildcards.approach
        inputs = {
            "trials": [f"{self.cache_directory}/{subject}/trials.npz" for subject in subjects],
            "splits": self.list_split_paths(wildcards),
        }
        match self.study.analyses[wildcards.analysis].required_input:
            case "scores":
                inputs["sweeps"] = [p for s in subjects for p in self.list_sweep_paths(s, approach)]
            case "model":
                directory = self.results_directory
                inputs["models"] = [f"{directory}/{s}/models/{approach}.npz" for s in subjects]
        return inputs

    def list_analysis_result_paths(self, name: str) -> list[str]:
        analysis = self.study.analyses[name]
        return [
            f"{self.cache_directory}/{subject}/analyses/{name}/{sanitize_file_name(approach)}.npz"
            for subject in ([ALL_SUBJECTS_WILDCARD] if analysis.spans_subjects else self.subjects)
            for approach in analysis.select_decoders(self.study.approaches)
        ]

    def list_analysis_table_names(self, name: str) -> list[str]:
        keys = self.study.analyses[name].get_table_keys(self.is_group)
        return [get_table_name(name, key) for key in keys]

    def list_study_output_stems(self) -> list[str]:
        """Return the stems of the files at the top level of the results directory."""
        figures = self.figure_names.group if self.is_group else []
        analyses = [
            table for name in self.study.analyses for table in self.list_analysis_table_names(name)
        ]
        return ["report", "losses", *STUDY_TABLE_NAMES, *self.group_tables, *figures, *analyses]
