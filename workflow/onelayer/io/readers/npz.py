"""Read NumPy's .npz files of named arrays. Nothing is unpickled."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.readers.array_variables import read_variables
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MAX_PARTIAL_READS = 3  # planning reads a few trials a few times; after that X is loaded whole
MAX_PARTIAL_TRIALS = 32  # per partial read


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    arrays: dict[str, Any] = {}
    with _translate_npz_errors(path), ZipFile(path) as archive, np.load(path) as file:
        for name in (name for name in file if f"{name}.npy" in archive.namelist()):
            array = LazyArray(path, archive, name)
            is_vector = array.size == max(array.shape, default=1) and not array.dtype.hasobject
            arrays[name] = file[name] if is_vector else array
    return read_variables(path, [arrays], config)


class LazyArray:
    """An array in an .npz file, of which only the header is read until its values are used."""

    def __init__(self, path: Path, archive: ZipFile, name: str) -> None:
        self.path, self.member_name, self.read_count = path, f"{name}.npy", 0
        with archive.open(self.member_name) as member:
            major, _ = read_magic(member)
            read_header = read_array_header_2_0 if major > 1 else read_array_header_1_0
            self.shape, self.is_fortran_order, self.dtype = read_header(member)
            self.offset, self.size = member.tell(), math.prod(self.shape)
        byte_count = archive.getinfo(self.member_name).file_size
        if not self.dtype.hasobject and self.size * max(self.dtype.itemsize, 1) > byte_count:
            raise InputError(
                f"{path} is damaged: {name} claims the shape {self.shape}, and holds "
                f"{byte_count:,} bytes."
            )

    @cached_property
    def values(self) -> Array:
        with _translate_npz_errors(self.path), np.load(self.path) as file:
            return np.asarray(file[self.member_name])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, trials: slice) -> Array:
        self.read_count += 1
        count = trials.stop - trials.start
        is_partial = self.read_count <= MAX_PARTIAL_READS and count <= MAX_PARTIAL_TRIALS
        if self.is_fortran_order or not is_partial:
            return self.values[trials]
        trial_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with (
            _translate_npz_errors(self.path),
            ZipFile(self.path) as file,
            file.open(self.member_name) as member,
        ):
            member.seek(self.offset + trials.start * trial_bytes)
            data = np.frombuffer(member.read(count * trial_bytes), self.dtype)
            return data.reshape(-1, *self.shape[1:])


@contextmanager
def _translate_npz_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, OSError, EOFError, KeyError, BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are never unpickled. Save text with "
                "np.array(words, dtype=str)."
            ) from None
        raise InputError(f"{path} is truncated, or is not an .npz file ({error}).") from None
