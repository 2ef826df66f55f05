"""Slow checks of the whole product: `pytest -m system`. CI runs them."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from helpers.factories import (
    ROOT,
    build_snakemake_command,
    invoke_snakemake,
    read_result_tables,
    run_subprocess,
    write_npz,
    write_recordings_table,
    write_study,
)

pytestmark = pytest.mark.system
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for private namespaces")


@pytest.fixture
def expected_tables():
    """Return the tables of an uninterrupted local run, and remove its results."""
    write_recordings_table(("01", write_npz("a.npz")), ("02", write_npz("b.npz", 1)))
    write_study(approaches=["linear", "minmax"])
    invoke_snakemake("evaluate", cores=2)
    tables = read_result_tables()
    shutil.rmtree("results")
    shutil.rmtree(".snakemake")
    return tables


@pytest.mark.parametrize("seed", range(10))
def test_killed_run_resumes_to_same_tables(seed):
    write_recordings_table(write_npz("a.npz"))
    write_study(approaches=["minmax"])
    start_time = time.monotonic()
    invoke_snakemake("evaluate")
    seconds, expected = time.monotonic() - start_time, read_result_tables()
    shutil.rmtree("results")

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(build_snakemake_command("evaluate"), start_new_session=True, **quiet)
    time.sleep(seconds * np.random.default_rng(seed).uniform(0.15, 0.95))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for path in Path("results").rglob("[!.]*.tsv"):  # a file with its final name is complete
        assert path.read_bytes() == expected[str(path.relative_to("results/test"))]
    invoke_snakemake("--unlock")
    invoke_snakemake("evaluate", "--rerun-incomplete")
    assert read_result_tables() == expected


@requires_root
def test_full_disk_leaves_no_partial_result(expected_tables):
    Path("results").mkdir()
    command = subprocess.list2cmdline(
        build_snakemake_command("evaluate", "--rerun-incomplete", cores=2)
    )
    script = f"""
        mount -t tmpfs -o size=250k none results
        ! {command} && cp -r results when-full
        mount -o remount,size=50m results && {command} && cp -r results afterwards
    """
    output = run_subprocess(["unshare", "--mount", "sh", "-ec", script])
    assert "could not be written" in output and "Traceback" not in output
    assert read_result_tables("when-full/test").items() < expected_tables.items()
    assert not list(Path("when-full").rglob(".partial*"))
    assert read_result_tables("afterwards/test") == expected_tables


@requires_root
@pytest.mark.skipif(not shutil.which("slurmctld"), reason="SLURM is not installed")
def test_slurm_gives_the_local_tables_and_retries_a_cancelled_job(expected_tables):
    script = """
        timeout 400 onelayer run study.yaml --profile slurm --cores 2 \
            --slurm-init-seconds-before-status-checks 6 \
            --seconds-between-status-checks 1 >run.log 2>&1 &
        until job=$(squeue -h -t running -o %i | head -n 1) && [ -n "$job" ]; do
            kill -0 $! && sleep 0.5
        done
        sleep 3 && scancel "$job"
        wait $! || cat run.log
        squeue -h -t all -O JobID,State,MinMemory,TimeLimit
    """
    jobs = run_subprocess([ROOT / ".ci/with-slurm", "bash", "-ec", script])
    print(jobs)
    assert jobs.count("CANCELLED") == 1 and "FAILED" not in jobs
    assert len(re.findall("COMPLETED", jobs)) <= 5  # one per subject, and three for the study
    assert expected_tables.items() < read_result_tables().items()
    assert Path("results/test/report.html").exists()


@requires_root
@pytest.mark.parametrize("directory", [".", "results"])
def test_read_only_directory_is_reported_without_a_traceback(directory):
    write_recordings_table(write_npz("a.npz"))
    write_study()
    Path("results").mkdir()
    script = f"""
        mount --bind -o ro "$PWD/{directory}" "$PWD/{directory}" && cd "$PWD"
        "$0" -m onelayer run study.yaml
    """
    output = run_subprocess(
        ["unshare", "--mount", "sh", "-ec", script, sys.executable], expect_failure=True
    )
    assert "Error: Cannot write to" in output and "Traceback" not in output


def test_wheel_runs_study_in_clean_environment():
    run_subprocess(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT
    )
    run_subprocess([sys.executable, "-m", "venv", "an environment"])
    (wheel,) = Path().glob("*.whl")
    pins = ["--constraint", ROOT / "requirements.txt"]
    run_subprocess(
        ["an environment/bin/python", "-m", "pip", "install", "--no-compile", *pins, wheel]
    )
    output = run_subprocess(
        ["an environment/bin/onelayer", "run", "quick"],
        env={"PATH": "/usr/bin:/bin", "HOME": os.getcwd()},
    )
    assert "Report: results/quick/report.html" in output and str(ROOT) not in output
