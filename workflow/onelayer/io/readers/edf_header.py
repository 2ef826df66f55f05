"""Parse and validate the header of an EDF or BDF file, and find BioSemi's recording pauses."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import edfio
import numpy as np

from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

HEADER_BLOCK_BYTES = 256  # the header has one block for the file, and one for each signal
RECORD_COUNT_BYTES = slice(236, 244)
SIGNAL_COUNT_BYTES = slice(252, 256)
SIZE_OFFSET = 216  # header bytes per signal before the field "samples per record"
AMPLIFIER_BITS = 0b10101110  # BioSemi's speed mode and model, in Status bits 16 to 23: constant


def read_header(path: Path, notes: list[str]) -> tuple[Sequence[Any], Sequence[float]]:
    """Return the signal headers and the pauses. Raise InputError for truncation or gaps."""
    is_bdf = path.suffix.lower() == ".bdf"
    read_file, sample_bytes = (edfio.read_bdf, 3) if is_bdf else (edfio.read_edf, 2)
    with path.open("rb") as file:
        header = file.read(HEADER_BLOCK_BYTES)
        header += file.read(HEADER_BLOCK_BYTES * _parse_integer(header[SIGNAL_COUNT_BYTES]))
    with warnings.catch_warnings(action="ignore"):  # edfio warns that no records follow
        edf = read_file(header.replace(b"\0", b" "), header_encoding="latin-1")
    # edfio omits annotation signals, so the sizes of all signals come from the header's bytes.
    signal_count = len(header) // HEADER_BLOCK_BYTES - 1
    labels = np.frombuffer(header, "S16", signal_count, HEADER_BLOCK_BYTES)
    sizes_offset = HEADER_BLOCK_BYTES + SIZE_OFFSET * signal_count
    sizes = np.frombuffer(header, "S8", signal_count, sizes_offset)
    offsets = sample_bytes * np.cumsum([0, *map(_parse_integer, sizes)])
    record_bytes, expected = int(offsets[-1]), _parse_integer(header[RECORD_COUNT_BYTES])
    record_count = (path.stat().st_size - len(header)) // record_bytes
    if record_count < expected:
        raise InputError(f"{path} is truncated: it holds {record_count} of its {expected} records.")
    if record_count > expected >= 0:  # −1 is allowed while recording, and some amplifiers keep it
        notes.append("The file holds more records than its header counts. All of them are read.")
    if edf.reserved.endswith("+D"):
        with warnings.catch_warnings(action="ignore"):
            if not read_file(path).is_continuous:
                raise InputError(f"{path} has gaps in time. Export each continuous part as a run.")
    status = [index for index, label in enumerate(labels) if label.strip().lower() == b"status"]
    if not (is_bdf and status and record_count):
        return edf.signals, []
    records = np.memmap(path, "u1", "r", len(header), (record_count, record_bytes))
    high_bytes = records[:, offsets[status[0]] + 2 : offsets[status[0] + 1] : sample_bytes]
    return edf.signals, list(_find_pauses(high_bytes))


def _parse_integer(field: bytes) -> int:
    return int(field.strip(b" \0"))


def _find_pauses(status_bytes: Array) -> Array:
    """Return the fractional record indices at which BioSemi's Status flags a resumed recording.

    ``status_bytes`` holds bits 16 to 23 of each Status sample, as (records, samples).
    """
    flags = np.ravel(status_bytes)
    if not flags.size or np.ptp(flags & AMPLIFIER_BITS):  # not BioSemi's layout
        return np.zeros(0)
    return (np.flatnonzero(np.diff((flags & 1).astype(np.int8)) > 0) + 1) / status_bytes.shape[1]
