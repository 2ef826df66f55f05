"""Provide the command, log, record and resources of a rule's jobs."""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onelayer.pipeline import forkserver
from onelayer.pipeline.output_directory import OutputDirectory
from onelayer.pipeline.plan import Wildcards
from onelayer.pipeline.provenance import RECORD_DIRECTORY_NAME
from onelayer.pipeline.snakemake_adapter import WorkflowAdapter
from onelayer.utils.code_hash import compute_source_digest
from onelayer.utils.resources import JobResources
from onelayer.utils.serialization import STATE_DIRECTORY

JOB_SCRIPT_PATH = Path(__file__).with_name("jobs") / "__main__.py"
JOB_FILE_DIRECTORY = STATE_DIRECTORY / "jobs"
MEMORY_STEP_MB = 100  # a request is rounded up to a multiple of this


class RuleDefinition:
    """The jobs of one rule. ``name`` is the stem of a job's log and record, with wildcards."""

    def __init__(
        self,
        workflow: WorkflowAdapter,
        directory: OutputDirectory,
        log_directory: str,
        name: str,
        estimate_resources: Callable[[Wildcards], JobResources],
    ) -> None:
        self.workflow, self.directory = workflow, directory
        self._estimate_resources = estimate_resources
        self.log = f"{log_directory}/{name}.log"
        self.record = f"{directory.path.as_posix()}/{RECORD_DIRECTORY_NAME}/{name}.json"
        self._resource_cache: dict[tuple[str, ...], JobResources] = {}

    def define_job(self, module: str, /, **parameters: Any) -> Callable[..., list[str]]:
        """Make the rule call ``run`` of ``module``, and return the function of its command.

        ``parameters`` become `JobContext.settings`. Each is a JSON value, or a function of the
        wildcards that returns one. A job reruns when they change, and for no other study key.
        """
        self.module, self.parameters = module, parameters
        return self._build_command

    def _resolve_parameters(self, wildcards: Wildcards) -> dict[str, Any]:
        return {
            name: value(wildcards) if callable(value) else value
            for name, value in self.parameters.items()
        }

    def rerun_if_stale(self, wildcards: Wildcards) -> list[str]:
        """Force the job unless its record is current. As an input function, it adds no input."""
        record, records = self.record.format(**wildcards), self.directory.read_records()
        if Path(record) not in records or not records.is_current(
            Path(record), self._resolve_parameters(wildcards), compute_source_digest(self.module)
        ):
            self.directory.acquire_lock()
            self.workflow.force_output(record)
        return []

    def _build_command(self, wildcards: Wildcards, input: Any, output: Any) -> list[str]:  # noqa: A002
        """Write the job file, and return the command. Snakemake passes the arguments by name.

        The parameters are in a file because the length of a command line is limited.
        """
        log = self.log.format(**wildcards)
        job_file = JOB_FILE_DIRECTORY / Path(log).with_suffix(".json")
        if not self.workflow.is_dry_run:
            job = {
                "settings": self._resolve_parameters(wildcards),
                "source": compute_source_digest(self.module),
                "inputs": dict(input.items()),
                "input_paths": list(input),
                "outputs": [path for path in output if path != output.record],
                "directory": str(self.directory.path),
                "record": output.record,
                "log": log,
            }
            job_file.parent.mkdir(parents=True, exist_ok=True)
            job_file.write_text(json.dumps(job), "utf-8")
        return [_get_interpreter(self.workflow), str(JOB_SCRIPT_PATH), self.module, str(job_file)]

    def get_resources(self, wildcards: Wildcards) -> JobResources:
        if (key := tuple(wildcards)) not in self._resource_cache:
            self._resource_cache[key] = self._estimate_resources(wildcards)
        return self._resource_cache[key]

    def get_threads(self, wildcards: Wildcards) -> int:
        return self.get_resources(wildcards).threads

    def get_priority(self, wildcards: Wildcards) -> float:
        """Return the run time, so that long jobs start first and none runs alone at the end."""
        return self.get_resources(wildcards).runtime_minutes

    def get_mem_mb(self, wildcards: Wildcards, attempt: int) -> int:
        step_count = math.ceil(self.get_resources(wildcards).memory_mb / MEMORY_STEP_MB)
        return step_count * MEMORY_STEP_MB * attempt

    def get_runtime(self, wildcards: Wildcards, attempt: int) -> int:
        return math.ceil(self.get_resources(wildcards).runtime_minutes) * attempt


def start_fork_server_if_local(workflow: WorkflowAdapter) -> None:
    """Start the process that local jobs are forked from, if they use this interpreter."""
    if workflow.is_executing and workflow.is_local and _get_interpreter(workflow) == sys.executable:
        forkserver.start_fork_server(str(JOB_SCRIPT_PATH), workflow.scheduled_job_count)


def _get_interpreter(workflow: WorkflowAdapter) -> str:
    """Return this interpreter, or that of --sdm conda, which can only run a clone's package."""
    in_clone = JOB_SCRIPT_PATH.is_relative_to(workflow.base_directory)
    return "python" if workflow.uses_conda and in_clone else sys.executable
