"""Convert the exceptions of reader libraries to `InputError`, and their warnings to notes."""

import logging
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

from onelayer.utils.errors import InputError

TRUNCATION_WARNING_PATTERN = re.compile(
    r"Invalid tag with only|Split raw file detected but next file"
)
"""MNE only warns of these, and reads the remainder of the file."""

IGNORED_WARNING_PATTERN = re.compile(
    r"naming conventions|Number of records from the header|and clock-segments differ"
)
MISSING_PACKAGE_PATTERN = re.compile(r"pip install ([\w-]+)|No module named '(\w+)")
CODE_WARNINGS = DeprecationWarning, FutureWarning, ResourceWarning, ImportWarning  # not about data
MAX_LOG_RECORDS = 1000
MAX_MESSAGE_LENGTH = 300  # characters


@contextmanager
def translate_reader_errors(
    path: Path, notes: list[str], logger: str | None = None
) -> Iterator[None]:
    """Raise exceptions as `InputError`, and add warnings and those of ``logger`` to ``notes``."""
    handler = BufferingHandler(MAX_LOG_RECORDS)
    handler.setLevel(logging.WARNING)
    if logger:
        logging.getLogger(logger).addHandler(handler)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # a corrupt file can cause any exception type
        raise make_read_error(path, error) from None
    finally:
        if logger:
            logging.getLogger(logger).removeHandler(handler)
    warned = [str(item.message) for item in caught if not issubclass(item.category, CODE_WARNINGS)]
    for message in [*warned, *(record.getMessage() for record in handler.buffer)]:
        if TRUNCATION_WARNING_PATTERN.search(message):
            raise InputError(f"{path} is truncated ({_shorten_message(message.split('. ')[0])}).")
        note = f"The library that reads the file warns: {_shorten_message(message)}."
        if not IGNORED_WARNING_PATTERN.search(message) and note not in notes:
            notes.append(note)


def make_read_error(path: Path, error: Exception) -> InputError:
    if match := MISSING_PACKAGE_PATTERN.search(str(error)):
        package = match[1] or match[2]
        command = shlex.join([sys.executable, "-m", "pip", "install", package])
        return InputError(f"{path} needs the package {package}. Install it: {command}")
    if isinstance(error, FileNotFoundError):
        file_name = Path(error.filename).name if error.filename else _shorten_message(str(error))
        return InputError(f"{path} needs a companion file that is missing: {file_name}.")
    detail = _shorten_message(str(error)) or type(error).__name__
    return InputError(f"{path} cannot be read as a {path.suffix} file ({detail}).")


def _shorten_message(message: str) -> str:
    return " ".join(message.split())[:MAX_MESSAGE_LENGTH].rstrip(".")
