"""The structured error that a failed job passes to the controller, in a file beside its log."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from onelayer.utils.errors import InputError

ERROR_RECORD_SUFFIX = ".error.json"


@dataclass(frozen=True)
class ErrorRecord:
    error_type: str  # the name of the exception's class
    message: str
    details: dict[str, object] = field(default_factory=dict)  # the attributes of an InputError

    @classmethod
    def from_exception(cls, error: Exception, module: str, output: str) -> Self:
        """Describe the ``error`` that ``module`` raised while it computed ``output``."""
        match error:
            case InputError():
                return cls(type(error).__name__, str(error), vars(error))
            case MemoryError():
                message = f"Out of memory while computing {output}."
            case OSError():
                message = f"{output} could not be written. {error}"
            case _:
                message = f"{module} failed with {error!r}."
        return cls(type(error).__name__, message)

    def save(self, log: str) -> None:
        content = json.dumps(asdict(self), default=str)
        Path(log).with_suffix(ERROR_RECORD_SUFFIX).write_text(content, "utf-8")

    @classmethod
    def pop(cls, log: str) -> Self | None:
        """Read and delete the record beside ``log``, so that no later attempt inherits it."""
        path = Path(log).with_suffix(ERROR_RECORD_SUFFIX)
        with suppress(OSError, ValueError, TypeError):  # missing, or truncated by a full disk
            content = path.read_bytes()
            path.unlink()
            return cls(**json.loads(content))
        return None


def remove_error_records(log_directory: Path) -> None:
    """Delete the records that an earlier run left unread."""
    for path in log_directory.rglob(f"*{ERROR_RECORD_SUFFIX}"):
        path.unlink(missing_ok=True)
