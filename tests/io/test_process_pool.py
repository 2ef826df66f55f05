"""Parallel reading: the order of results, and interruption."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from onelayer.io import process_pool

TIMEOUT_SECONDS = 60
# Run 2 blocks one worker, and the other is idle: an idle worker would print the traceback.
INTERRUPTED_SCRIPT = """
import signal, sys, time
from onelayer.io import process_pool

def read_run(index):
    if index == 2:
        time.sleep(1)
        print("ready", flush=True)
        time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
process_pool.MIN_PARALLEL_SECONDS = -1
try:
    process_pool.map_runs_in_processes(read_run, range(4), cores=2)
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Workers are used only on Linux.")


def add_process_id(run):
    return run, os.getpid()


def test_worker_results_are_in_the_order_of_the_runs(monkeypatch):
    monkeypatch.setattr(process_pool, "MIN_PARALLEL_SECONDS", -1)
    results = process_pool.map_runs_in_processes(add_process_id, range(40), cores=2)
    assert [run for run, _ in results] == list(range(40))
    assert os.getpid() not in {process_id for _, process_id in results[2:]}


def test_interrupt_stops_workers_without_a_traceback():
    command = [sys.executable, "-c", INTERRUPTED_SCRIPT]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            os.killpg(process.pid, signal.SIGINT)
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, stderr) == (128 + signal.SIGINT, "")
