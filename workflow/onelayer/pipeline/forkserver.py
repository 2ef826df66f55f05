"""A fork server for local jobs: each is forked from a process that has imported the libraries.

The imports take longer than most jobs of a small subject. A job's command stays the same, and runs
the job itself if no server accepts the connection, as on a cluster.
"""

import atexit
import gc
import os
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

SOCKET_PATH_ENV_VAR = "ONELAYER_FORK_SERVER_SOCKET"
MIN_FORK_SERVER_JOBS = 5  # for fewer jobs, preloading takes more time than it saves
# By default glibc unmaps a freed array, so the next allocation of a fit incurs page faults.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
PRELOADED_MODULES = (
    *(f"onelayer.pipeline.jobs.{name}" for name in ("preprocess", "evaluate", "plot_subject")),
    "onelayer.evaluation.sweep",
    "onelayer.pipeline.provenance",
    "scipy.linalg",
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.signal",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
)


def start_fork_server(script_path: str, job_count: int) -> None:
    """Serve this process's jobs until it ends. Only Linux forks safely with these libraries."""
    import subprocess
    import tempfile

    if sys.platform != "linux" or job_count < MIN_FORK_SERVER_JOBS:
        return
    directory = tempfile.TemporaryDirectory(prefix="onelayer-")  # accessible to this user only
    os.environ[SOCKET_PATH_ENV_VAR] = os.path.join(directory.name, "jobs")
    # In a separate process group, Ctrl-C reaches a job only through its command's connection.
    command = [sys.executable, script_path, "--serve"]
    server = subprocess.Popen(command, process_group=0, env=MALLOC_ENVIRONMENT | os.environ)

    @atexit.register
    def stop_server() -> None:
        server.terminate()
        server.wait()
        directory.cleanup()


def forward_to_fork_server(arguments: list[str]) -> int | None:
    """Run a job in the fork server, and return its exit status, or None if there is no server."""
    if SOCKET_PATH_ENV_VAR not in os.environ:
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[SOCKET_PATH_ENV_VAR])
        except OSError:
            return None
        connection.sendall(os.fsencode("\0".join(arguments)) + b"\n")
        return 0 if connection.recv(1) == b"0" else 1


def serve_jobs(run_job: Callable[..., int]) -> None:
    """Fork for each request, call ``run_job`` with its arguments, and send the exit status."""
    controller_pid = os.getppid()

    class JobHandler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            arguments = os.fsdecode(self.rfile.readline().removesuffix(b"\n")).split("\0")
            threading.Thread(target=self.exit_on_disconnect, daemon=True).start()
            self.wfile.write(b"%d" % run_job(*arguments))

        def exit_on_disconnect(self) -> None:
            """Exit when the job's command is cancelled or killed, which closes its connection."""
            with suppress(OSError):
                self.connection.recv(1)
            os._exit(1)

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        max_children = request_queue_size = 4096  # Snakemake limits the jobs

        def service_actions(self) -> None:
            super().service_actions()
            if os.getppid() != controller_pid:
                sys.exit()

    with suppress(OSError), Server(os.environ.pop(SOCKET_PATH_ENV_VAR), JobHandler) as server:
        for module in PRELOADED_MODULES:
            with suppress(Exception):  # the job that imports the module reports the error
                import_module(module)
        gc.freeze()
        server.serve_forever()
