"""The only module that imports Snakemake or accesses its objects.

It mostly uses private API, whose contract test is tests/pipeline/test_snakemake_adapter.py.
"""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

from snakemake import cli
from snakemake.common import NOTHING_TO_BE_DONE_MSG
from snakemake.exceptions import print_exception
from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod
from snakemake.utils import update_config
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_logger_plugins.common import LogEvent

from onelayer.utils.errors import InputError
from onelayer.utils.streams import escape_unencodable_characters


def has_profile(name: str) -> bool:
    """Return whether Snakemake finds ``name`` as a path, or as a user or site profile."""
    return cli.get_profile_dir(name) is not None


class CommandLine:
    """Snakemake's options, merged with its profiles, and with onelayer's defaults for the rest."""

    def __init__(self, snakefile: Path, options: Sequence[str]) -> None:
        try:
            self._parser, self.arguments = cli.parse_args([f"--snakefile={snakefile}", *options])
        except Exception as error:  # as snakemake.cli.main does: each option has its own parser
            raise InputError(f"Invalid Snakemake option or profile: {error}") from None
        arguments = self.arguments
        if arguments.executor in (None, "local") and not (arguments.cores or arguments.jobs):
            arguments.cores = cli.parse_cores("all")
        # The default scheduler solves a linear program after each job, which outlasts many jobs.
        if "--scheduler" in self._parser.get_source_to_settings_dict()["defaults"]:
            arguments.scheduler = "greedy"
        # Jobs write atomically, so it is always safe to rerun one that was interrupted.
        arguments.rerun_incomplete = not arguments.ignore_incomplete

    @property
    def working_directory(self) -> Path:
        return Path(self.arguments.directory or ".").resolve()

    @property
    def config_files(self) -> list[Path]:
        return list(self.arguments.configfile)

    def merge_config(self, file_configs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Merge ``file_configs`` and then the values of ``--config``, as Snakemake does."""
        try:
            overrides = cli.parse_config(self.arguments.config)
        except (ValueError, WorkflowError) as error:
            raise InputError(f"--config {' '.join(self.arguments.config)}: {error}") from None
        merged: dict[str, Any] = {}
        for config in [*file_configs, overrides]:
            update_config(merged, config)
        return merged

    def execute(self, config_file: Path) -> bool:
        """Run Snakemake with ``config_file`` as its only one, and return whether it succeeded."""
        self.arguments.configfile, self.arguments.config = [config_file], None
        # This message is logged before the Snakefile can install a filter.
        logger.addFilter(lambda record: not str(record.msg).startswith("Assuming unrestricted"))
        try:
            return bool(cli.args_to_api(self.arguments, self._parser))
        except Exception as error:
            print_exception(error)
            return False


@dataclass(frozen=True)
class JobFailure:
    """One failed attempt of a job, or of a group of jobs that was one submission."""

    job_logs: list[str]
    executor_message: str  # a cluster's reason; empty for a local job
    executor_logs: list[str]
    will_retry: bool


class RunListener(Protocol):
    def report_nothing_to_do(self) -> None: ...
    def report_progress(self, finished_count: int) -> None: ...
    def report_snakemake_error(self, message: str) -> None: ...
    def close(self) -> None: ...


class WorkflowAdapter:
    """The ``workflow`` object of a Snakefile."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow

    @property
    def base_directory(self) -> Path:
        return Path(self._workflow.basedir)

    @property
    def has_config_file(self) -> bool:
        return bool(self._workflow.config_settings.configfiles)

    @property
    def core_count(self) -> int | None:
        return self._workflow.resource_settings.cores

    @property
    def uses_conda(self) -> bool:
        return DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method

    @property
    def is_dry_run(self) -> bool:
        return self._workflow.output_settings.dryrun

    @property
    def is_executing(self) -> bool:
        """Whether this process schedules real jobs. It is False while the Snakefile is parsed."""
        has_settings = self._workflow.execution_settings is not None
        return has_settings and self._workflow.is_main_process and not self.is_dry_run

    @property
    def is_touching(self) -> bool:
        return self._workflow.touch

    @property
    def is_local(self) -> bool:
        return self._workflow.local_exec

    @property
    def scheduled_job_count(self) -> int:
        return len(self._workflow.dag)

    def list_outputs(self) -> list[Path]:
        """Return the outputs of every job that the targets need, up to date or not."""
        return [Path(path) for job in self._workflow.dag.jobs for path in job.output]

    def force_output(self, path: str) -> None:
        """Schedule the job that writes ``path``. Call this from one of its input functions."""
        self._workflow.dag.forcefiles.add(path)

    def abort(self, message: str) -> NoReturn:
        """Exit from an input function. Snakemake would add a traceback to any other exception."""
        sys.exit(f"Error: {message}")

    def attach_listener(self, listener: RunListener) -> bool:
        """Send a run's events to ``listener``, and return whether it replaces the console log."""
        if self.is_dry_run or not self._workflow.is_main_process:
            return False
        escape_unencodable_characters(
            sys.stdout, *(getattr(handler, "stream", None) for handler in logger.handlers)
        )
        settings = self._workflow.output_settings
        console = next((h for h in logger.handlers if h.name == "DefaultStreamHandler"), None)
        logger.addHandler(_EventHandler(listener, self._has_scheduler))
        if console is None or settings.verbose or settings.printshellcmds:
            return False
        console.addFilter(self._is_console_record)
        return True

    def _has_scheduler(self) -> bool:
        return self._workflow.scheduler is not None

    def _is_console_record(self, record: logging.LogRecord) -> bool:
        is_planning_error = record.levelno >= logging.ERROR and not self._has_scheduler()
        return is_planning_error or not self.is_executing

    def watch_failures(self, callback: Callable[[JobFailure], None]) -> None:
        """Call ``callback`` for each failed attempt. Call this from ``onstart``.

        The executors are wrapped because `GroupJob.log_error` discards their message.
        """
        scheduler = self._workflow.scheduler
        for executor in {scheduler._executor, scheduler._local_executor} - {None}:
            executor.report_job_error = _wrap_error_reporter(executor.report_job_error, callback)


def _wrap_error_reporter(
    report_job_error: Callable[..., None], callback: Callable[[JobFailure], None]
) -> Callable[..., None]:
    def report_failure(job_info: Any, msg: str | None = None, **details: Any) -> None:
        job = job_info.job
        try:
            if msg and job.is_group():
                logger.error(msg)
            logs = [str(log) for log in job.log]
            executor_logs = [str(log) for log in details.get("aux_logs", [])]
            callback(JobFailure(logs, msg or "", executor_logs, job.attempt <= job.restart_times))
        finally:  # without this call, the scheduler would wait for the job forever
            report_job_error(job_info, msg, **details)

    return report_failure


class _EventHandler(logging.Handler):
    """Translate Snakemake's log records into calls of a `RunListener`."""

    def __init__(self, listener: RunListener, has_scheduler: Callable[[], bool]) -> None:
        super().__init__()
        self.listener, self.has_scheduler = listener, has_scheduler

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith(NOTHING_TO_BE_DONE_MSG):  # it has no LogEvent
            self.listener.report_nothing_to_do()
        elif getattr(record, "event", None) == LogEvent.PROGRESS:
            self.listener.report_progress(vars(record)["done"])
        elif record.levelno >= logging.ERROR and self.has_scheduler():
            self.listener.report_snakemake_error(record.getMessage())

    def close(self) -> None:
        self.listener.close()
        super().close()
