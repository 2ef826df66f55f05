"""The contract between the adapter and the installed Snakemake and SLURM plugin."""

import os
import re
import sys
from pathlib import Path

import pytest

from helpers.factories import ROOT, run_subprocess, write_npz, write_recordings_table, write_study

SNAKEFILE = """
from onelayer.pipeline.snakemake_adapter import WorkflowAdapter

adapter = WorkflowAdapter(workflow)


class Listener:
    def __getattr__(self, name):
        return lambda *arguments: print(name, *arguments)


def force_job(wildcards):
    print("planning", adapter.is_executing, adapter.is_touching, adapter.is_local)
    adapter.force_output("existing.txt")
    return []


print("parsing", adapter.is_executing, adapter.is_dry_run, adapter.has_config_file)
print("settings", adapter.core_count, adapter.uses_conda, adapter.base_directory.name)
print("owns console", adapter.attach_listener(Listener()))


rule fail:
    input: "existing.txt"
    output: "missing.txt"
    log: "fail.log"
    shell: "false"


rule rewrite:
    input: force_job
    output: "existing.txt"
    shell: "echo new > {output}"


onstart:
    print("start", adapter.scheduled_job_count, *sorted(adapter.list_outputs()))
    adapter.watch_failures(lambda failure: print("failure", failure.job_logs, failure.will_retry))
"""


def test_adapter_reads_and_controls_a_workflow():
    Path("Snakefile").write_text(SNAKEFILE)
    Path("existing.txt").write_text("old")
    output = run_subprocess(
        [sys.executable, "-m", "snakemake", "-c1", "--retries=1"], expect_failure=True
    )
    assert {
        "parsing False False False",
        f"settings 1 False {Path.cwd().name}",
        "owns console True",
        "planning True False True",
        "start 2 existing.txt missing.txt",
        "report_progress 1",
        "failure ['fail.log'] True",
        "failure ['fail.log'] False",
        "close",
    } <= set(output.splitlines())
    assert "report_snakemake_error" in output and "Building DAG" not in output
    assert Path("existing.txt").read_text() == "new\n"


def test_only_the_adapter_accesses_snakemake():
    access = re.compile(
        r"^\s*(from|import) snakemake|\bworkflow\.(dag|scheduler|\w+_settings)", re.M
    )
    files = [ROOT / "Snakefile", *ROOT.glob("workflow/rules/*"), *ROOT.glob("workflow/**/*.py")]
    matches = [file.name for file in files if access.search(file.read_text("utf-8"))]
    assert matches == ["snakemake_adapter.py"]


@pytest.mark.parametrize(
    ("sbatch", "expected"),
    [
        ("echo 'sbatch: error: Invalid account' >&2; exit 1", "Invalid account"),
        pytest.param("echo 42", "OUT_OF_MEMORY", marks=pytest.mark.system),
    ],
)
def test_slurm_reason_for_a_failed_group_job_is_shown(sbatch, expected):
    write_recordings_table(write_npz("a.npz"))
    write_study()
    Path("bin").mkdir()
    scripts = dict.fromkeys(["sacct", "sacctmgr", "scancel", "sinfo", "srun", "sshare"], "true")
    scripts |= {
        "sbatch": sbatch,
        "squeue": "echo '42|OUT_OF_MEMORY'",
        "scontrol": "echo 'MinJobAge = 600 sec'; echo 'MaxArraySize = 1001'",
    }
    for name, script in scripts.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    command = [sys.executable, "-m", "onelayer", "run", "study.yaml", "rank", "--profile=slurm"]
    command += ["--retries=0", "--latency-wait=0", "--seconds-between-status-checks=1"]
    command += ["--slurm-init-seconds-before-status-checks=1"]
    environment = os.environ | {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}
    output = run_subprocess(command, expect_failure=True, env=environment)
    (error,) = re.findall(r"^Error: .*", output, re.M)
    assert expected in error and "--wrap" not in output and "Traceback" not in output
    (log,) = Path(".snakemake/log").iterdir()
    assert expected in log.read_text() and "Error in group" in log.read_text()
