"""Run one job: ``python __main__.py MODULE JOB.json THREADS``.

This module sets up the log, writes the outputs atomically and saves the record for every job.
"""

import json
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

# Threaded BLAS sums round differently, so a job uses its threads to run whole fits in parallel.
for library in ("OMP", "OPENBLAS", "MKL", "BLIS"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
os.environ["VECLIB_MAXIMUM_THREADS"] = "1"


def main(module: str, job_file: str, threads: str) -> int:
    """Call ``run`` of ``module``, and return the exit status. A failure writes an error record."""
    job = json.loads(Path(job_file).read_bytes())
    logging.raiseExceptions = False  # a full disk is reported once, by the error record
    try:
        logging.basicConfig(
            format="%(message)s", filename=job["log"], filemode="w", encoding="utf-8"
        )
        logging.getLogger("onelayer").setLevel(logging.INFO)
        logging.captureWarnings(True)
        _run_job(module, job, int(threads))
    except Exception as error:
        _record_failure(error, module, job)
        return 1
    return 0


def _run_job(module: str, job: dict[str, Any], threads: int) -> None:
    from onelayer.pipeline.jobs.job import JobContext
    from onelayer.pipeline.provenance import JobRecord
    from onelayer.utils.serialization import write_atomically

    outputs = [Path(path) for path in job["outputs"]]
    with write_atomically([*outputs, Path(job["record"])]) as (*partial_paths, record_path):
        partial_outputs = dict(zip(outputs, partial_paths, strict=True))
        settings, directory = job["settings"], Path(job["directory"])
        import_module(module).run(JobContext(settings, job["inputs"], partial_outputs, threads))
        inputs = map(Path, job["input_paths"])
        record = JobRecord.from_files(directory, settings, job["source"], inputs, partial_outputs)
        record.save(record_path)


def _record_failure(error: Exception, module: str, job: dict[str, Any]) -> None:
    from onelayer.pipeline.error_records import ErrorRecord
    from onelayer.pipeline.provenance import JobRecordStore
    from onelayer.utils.errors import InputError, format_list

    if not isinstance(error, InputError):
        logging.error("", exc_info=error)
    corrupt_paths = JobRecordStore(job["directory"]).invalidate_corrupt_files(job["input_paths"])
    if corrupt_paths:
        paths = format_list(corrupt_paths)
        error = InputError(f"Checksum mismatch in {paths}. Run the study again to recompute it.")
    record = ErrorRecord.from_exception(error, module, job["outputs"][0])
    logging.error("Error: %s", record.message)
    try:
        record.save(job["log"])
    except OSError:  # the disk is full
        print(f"Error: {record.message}", file=sys.stderr)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[3])  # the package that planned the job runs it
    try:
        from onelayer.pipeline import forkserver

        if sys.argv[1:] == ["--serve"]:
            forkserver.serve_jobs(main)
        else:
            status = forkserver.forward_to_fork_server(sys.argv[1:])
            sys.exit(main(*sys.argv[1:]) if status is None else status)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
