"""Exclusive access to an output directory, across processes and working directories."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onelayer.utils.errors import InputError

LOCK_FILE = "_lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create and lock ``directory``, or raise `InputError` if it is locked or not writable.

    The operating system releases the lock when the process ends, even after SIGKILL.
    """
    from filelock import FileLock, Timeout  # slow to import, and a dry run takes no lock

    lock = FileLock(directory / LOCK_FILE, blocking=False, thread_local=False)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another onelayer process is writing to {directory.resolve()}. Wait until it exits, "
            "or write to another directory, for example with another value of `study`."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {directory.resolve()}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
