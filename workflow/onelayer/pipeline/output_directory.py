"""A directory that the workflow writes to, with its lock and its records."""

import atexit
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from onelayer.pipeline.error_records import remove_error_records
from onelayer.pipeline.provenance import JobRecordStore
from onelayer.pipeline.snakemake_adapter import WorkflowAdapter
from onelayer.utils.errors import InputError
from onelayer.utils.locking import lock_directory

LOG_DIRECTORY_NAME = "_logs"


class OutputDirectory:
    """Snakemake locks only its working directory, and several of those can share ``path``.

    With ``is_shared``, as for generated recordings, only a run that rewrites files takes the lock.
    """

    def __init__(self, workflow: WorkflowAdapter, path: str, is_shared: bool = False) -> None:
        self.workflow, self.path, self.is_shared = workflow, Path(path), is_shared
        self.is_locked = False
        self._records = JobRecordStore(path)

    def read_records(self) -> JobRecordStore:
        """Return the records. The lock is taken first, so that no other run changes them."""
        if not self.is_shared:
            self.acquire_lock()
        return self._records

    def acquire_lock(self) -> None:
        """Lock the directory until exit if this process executes jobs, or abort the workflow."""
        if self.is_locked or not self.workflow.is_executing:
            return
        if self.workflow.is_touching:
            self.workflow.abort(
                "--touch is not supported: a result is current only if its record matches the "
                "study, the code and the inputs. Run without --touch, or list stale jobs with -n."
            )
        stack = ExitStack()
        try:
            stack.enter_context(lock_directory(self.path))
        except InputError as error:
            self.workflow.abort(str(error))
        atexit.register(stack.close)
        self.is_locked = True

    def remove_stale_files(self, current_names: Collection[str]) -> None:
        """Delete earlier error records, and the tables and figures not in ``current_names``."""
        if self.is_locked:  # otherwise no target is in this directory
            remove_error_records(self.path / LOG_DIRECTORY_NAME)
            self._records.remove_stale_outputs(current_names)
