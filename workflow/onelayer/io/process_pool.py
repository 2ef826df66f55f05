"""Apply a function to many runs, in worker processes where that is faster."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

from onelayer.io.recording import Run

MIN_PARALLEL_SECONDS = 0.2  # of serial reading: several times the start-up time of the workers
MAX_WORKERS = 8  # each may hold a whole file in memory
CHUNKS_PER_WORKER = 8  # balances the load when files differ in size


def map_runs_in_processes[Result](
    function: Callable[[Run], Result], runs: Sequence[Run], cores: int | None = None
) -> list[Result]:
    """Apply ``function`` to each run, with at most ``cores`` processes (default: all available).

    The first run imports the readers, which forked workers inherit. The second is timed.
    """
    results = [function(run) for run in runs[:1]]
    start_time = time.perf_counter()
    results += [function(run) for run in runs[1:2]]
    remaining = runs[2:]
    serial_seconds = (time.perf_counter() - start_time) * len(remaining)
    if sys.platform == "linux" and serial_seconds > MIN_PARALLEL_SECONDS:
        n_workers = min(cores or len(os.sched_getaffinity(0)), MAX_WORKERS)
        if n_workers > 1:
            return results + _map_in_workers(function, remaining, n_workers)
    return results + [function(run) for run in remaining]


def _map_in_workers[Result](
    function: Callable[[Run], Result], runs: Sequence[Run], n_workers: int
) -> list[Result]:
    chunk_size = 1 + len(runs) // (CHUNKS_PER_WORKER * n_workers)
    # Ctrl-C signals the whole process group. Workers ignore it, or each would print a traceback.
    context, handler = multiprocessing.get_context("fork"), (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(n_workers, context, signal.signal, handler) as executor:
        try:
            return list(executor.map(function, runs, chunksize=chunk_size))
        except KeyboardInterrupt:
            executor.kill_workers()
            raise
