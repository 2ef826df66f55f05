"""Show a run in the terminal: one progress bar, then the summary or the error.

Snakemake's own output stays in its log. ``--verbose``, a dry run or another logger shows it.
"""

import signal
import sys
import time
from itertools import takewhile
from pathlib import Path
from types import FrameType

from tqdm import tqdm

from onelayer.pipeline.error_records import ErrorRecord
from onelayer.pipeline.plan import WorkflowPlan
from onelayer.pipeline.snakemake_adapter import JobFailure, WorkflowAdapter
from onelayer.report.console import format_console_summary
from onelayer.utils.serialization import read_result_table

PROGRESS_BAR_FORMAT = (
    "{percentage:3.0f}%|{bar}| {n_fmt} of {total_fmt} jobs in {elapsed}, about {remaining} left"
)
# These limit the progress lines that replace the bar if stderr is not a terminal.
MAX_PROGRESS_LINES, MIN_PROGRESS_INTERVAL_SECONDS = 10, 5
MAX_PRINTED_ERRORS = 5
OUTPUT_PATH_PATTERNS = {
    "Report": "report.html",
    "Tables": "summary.tsv",
    "Figures": "<subject>/*.png",
    "Models": "<subject>/models/*.npz",
    "The three losses": "losses.png",
}


class ProgressHandler:
    """A `RunListener` that replaces Snakemake's console log."""

    def __init__(self, workflow: WorkflowAdapter, plan: WorkflowPlan) -> None:
        self.workflow, self.plan = workflow, plan
        self.bar: tqdm | None = None
        self.start_time = self.last_line_time = time.monotonic()
        self.printed_line_count = 0
        self.printed_messages: dict[str, set[str]] = {"Error": set(), "Retrying": set()}
        self.unexplained_logs: list[str] = []  # of failed local jobs that left no error record
        self.snakemake_errors: list[str] = []
        self.is_interrupted = False
        self.owns_console = workflow.attach_listener(self)

    def start(self) -> None:
        self.workflow.watch_failures(self.report_job_failure)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._handle_interrupt)
        if self.owns_console:
            self.bar = tqdm(
                total=self.workflow.scheduled_job_count,
                bar_format=PROGRESS_BAR_FORMAT,
                leave=False,
                smoothing=0,
                disable=not sys.stderr.isatty(),
            )
            self.start_time = time.monotonic()

    def _handle_interrupt(self, signal_number: int, frame: FrameType | None) -> None:
        """Record Ctrl-C, which Snakemake catches and reports as a failed job."""
        self.is_interrupted = True
        raise KeyboardInterrupt

    def report_nothing_to_do(self) -> None:
        print("Nothing to do: all results are up to date.", file=sys.stderr)
        self.print_summary()

    def report_progress(self, finished_count: int) -> None:
        if self.bar is None:
            return
        if not self.bar.disable:
            self.bar.update(finished_count - self.bar.n)
            return
        total, now = self.bar.total, time.monotonic()
        line_count = finished_count * MAX_PROGRESS_LINES // total
        is_due = now - self.last_line_time > MIN_PROGRESS_INTERVAL_SECONDS
        if finished_count < total and line_count > self.printed_line_count and is_due:
            self.printed_line_count, self.last_line_time = line_count, now
            elapsed = now - self.start_time
            line = tqdm.format_meter(
                finished_count, total, elapsed, bar_format=PROGRESS_BAR_FORMAT, ascii=True
            )
            print(line, file=sys.stderr)

    def report_snakemake_error(self, message: str) -> None:
        """Keep ``message``, which is printed only if no job explains the failure of the run."""
        self.snakemake_errors.append(message)

    def report_job_failure(self, failure: JobFailure) -> None:
        label = "Retrying" if failure.will_retry else "Error"
        records = {log: record for log in failure.job_logs if (record := ErrorRecord.pop(log))}
        for log, record in records.items():
            self._print_failure(label, record.message, [log])
        if failure.executor_message:
            # The SLURM plugin appends the whole sbatch command, indented. It stays in the log.
            lines = failure.executor_message.splitlines()
            reason = "\n".join([lines[0], *takewhile(lambda line: line[:1] != " ", lines[1:])])
            self._print_failure(label, reason, failure.executor_logs)
        elif not records and not failure.will_retry:
            self.unexplained_logs += failure.job_logs

    def _print_failure(self, label: str, message: str, logs: list[str]) -> None:
        printed = self.printed_messages[label]
        if message not in printed and len(printed) < MAX_PRINTED_ERRORS:
            printed.add(message)
            lines = [f"{label}: {message.strip()}", *(f"Log: {log}" for log in logs)]
            tqdm.write("\n".join(lines), file=sys.stderr)

    def report_success(self) -> None:
        self.snakemake_errors.clear()  # those of attempts that were retried
        self.close()
        self.print_summary()

    def close(self) -> None:
        """Close the progress bar, and explain a failure that no job has explained."""
        if self.bar is not None:
            self.bar.close()
        if not self.owns_console:
            return
        self.owns_console = False
        if self.is_interrupted:
            print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        elif self.unexplained_logs:
            self._print_failure(
                "Error",
                "A job exited without an error record. A signal may have killed it, or the memory "
                "or the disk may be full. Snakemake's log in .snakemake/log/ has its exit status.",
                self.unexplained_logs[:MAX_PRINTED_ERRORS],
            )
        elif self.snakemake_errors and not self.printed_messages["Error"]:
            self._print_failure("Error", self.snakemake_errors[0], [])

    def print_summary(self) -> None:
        """Print the result if it is among the targets, and the paths of the targets' files."""
        directory, outputs = Path(self.plan.results_directory), self.workflow.list_outputs()
        patterns = {}
        for label, pattern in OUTPUT_PATH_PATTERNS.items():
            glob = f"{directory}/{pattern.replace('<subject>', '*')}"
            if any(path.match(glob) for path in outputs):
                patterns[label] = pattern
        if "Tables" in patterns:
            names = ["summary", *self.plan.group_tables[:1]]
            tables = {name: read_result_table(directory / f"{name}.tsv") for name in names}
            print(f"\n{format_console_summary(tables)}\n")
        subject = "<subject>" if self.plan.is_group else next(iter(self.plan.subjects))
        for label, pattern in patterns.items():
            print(f"{label}: {directory}/{pattern.replace('<subject>', subject)}")
