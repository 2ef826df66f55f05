"""The values that rules pass to their jobs: constants, and functions of the wildcards."""

from collections.abc import Container
from dataclasses import asdict
from pathlib import Path
from typing import Any

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.config.split import SplitConfig
from onelayer.pipeline.plan import Wildcards, WorkflowPlan
from onelayer.study import dataset_runs
from onelayer.study.metadata_cache import compute_file_fingerprints


class JobParameters:
    """Each value is JSON. ``study`` is the whole resolved study."""

    def __init__(self, plan: WorkflowPlan) -> None:
        self.plan, self.study = plan, plan.study.model_dump(mode="json")
        self.preprocessing_config = self._select_keys(PreprocessingConfig.model_fields)
        # `ranking` changes no split, so only the rules that rank channels receive it.
        self.split_config = self._select_keys(SplitConfig.model_fields.keys() - {"ranking"})
        self.figure_config, self.title = self.study["figures"], plan.study.display_title
        self.subject_names = [subject.name for subject in plan.subjects.values()]
        # Without the number of subjects, since adding one changes none of the others.
        simulation = self.study["simulation"] or {}
        self.simulation = {key: value for key, value in simulation.items() if key != "subjects"}

    def _select_keys(self, keys: Container[str]) -> dict[str, Any]:
        return {key: value for key, value in self.study.items() if key in keys}

    def get_simulated_subject(self, wildcards: Wildcards) -> int:
        return int(wildcards.number)

    def get_session_index(self, wildcards: Wildcards) -> int:
        return int(wildcards.session) - 1

    def list_generated_recordings(self, wildcards: Wildcards) -> list[dict[str, Any]]:
        return [
            {"subject": run.subject, "path": Path(run.path).name, **dict(run.metadata)}
            for run in dataset_runs.build_generated_run_metadata(self.plan.study)
        ]

    def get_subject_name(self, wildcards: Wildcards) -> str:
        return self.plan.subjects[wildcards.subject].name

    def get_runs(self, wildcards: Wildcards) -> list[dict[str, Any]]:
        return [asdict(run) for run in self.plan.subjects[wildcards.subject].runs]

    def get_classes(self, wildcards: Wildcards) -> list[str]:
        return self.plan.subjects[wildcards.subject].classes

    def get_chance_level(self, wildcards: Wildcards) -> float:
        return 1 / self.plan.subjects[wildcards.subject].data_shape.n_classes

    def get_file_fingerprints(self, wildcards: Wildcards) -> dict[str, Any]:
        """Identify a subject's files. Generated files may not exist yet, so use their settings."""
        files = self.plan.subjects[wildcards.subject].files
        return self.simulation if self.plan.generated_paths else compute_file_fingerprints(files)

    def get_split_indices(self, wildcards: Wildcards) -> list[int]:
        return self.plan.list_split_indices(wildcards.batch)

    def get_approach_name(self, wildcards: Wildcards) -> str:
        return self.plan.approaches[wildcards.approach]

    def get_approach_config(self, wildcards: Wildcards) -> dict[str, Any]:
        return self.study["approaches"][self.get_approach_name(wildcards)]

    def get_analysis_name(self, wildcards: Wildcards) -> str:
        return wildcards.analysis

    def get_analysis_subjects(self, wildcards: Wildcards) -> list[str]:
        return [self.plan.subjects[key].name for key in self.plan.list_job_subjects(wildcards)]

    def get_analysis_config(self, wildcards: Wildcards) -> dict[str, Any]:
        """Omit ``approaches``, since adding one changes the jobs of none of the others."""
        return self.study["analyses"][wildcards.analysis] | {"approaches": None}

    def get_analysis_approach_name(self, wildcards: Wildcards) -> str:
        return self._get_builtin_approach(wildcards) or self.get_approach_name(wildcards)

    def get_analysis_approach_config(self, wildcards: Wildcards) -> dict[str, Any] | None:
        if self._get_builtin_approach(wildcards):
            return None
        return self.get_approach_config(wildcards)

    def _get_builtin_approach(self, wildcards: Wildcards) -> str | None:
        analysis = self.plan.study.analyses[wildcards.analysis]
        return None if analysis.approaches else analysis.builtin_approach
