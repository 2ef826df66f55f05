"""The settings, code and inputs of each result, stored in the results directory.

Snakemake keeps its metadata in ``.snakemake/``, which is not copied with the results, and treats a
file without metadata as current.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from onelayer.utils.file_manifest import read_manifest, remove_unmodified_files
from onelayer.utils.serialization import compute_checksum

RECORD_DIRECTORY_NAME = "_records"
CACHE_DIRECTORY_NAME = "_cache"


@dataclass(frozen=True)
class JobRecord:
    """One finished job. Paths are relative to the results directory, which may be renamed."""

    settings: dict[str, Any]
    source: str  # a digest of its code
    inputs: dict[str, str]  # the checksums of the results that it read
    outputs: dict[str, str]
    output_sizes: dict[str, int] = field(default_factory=dict)  # in bytes

    @classmethod
    def from_files(
        cls,
        directory: Path,
        settings: dict[str, Any],
        source: str,
        inputs: Iterable[Path],
        outputs: Mapping[Path, Path],
    ) -> Self:
        """Build a record. ``outputs`` maps each final path to the file that has its content now."""

        def index_by_name(files: Mapping[Path, Path]) -> dict[str, Path]:
            return {
                path.relative_to(directory).as_posix(): file
                for path, file in files.items()
                if path.is_relative_to(directory)
            }

        input_files = index_by_name({path: path for path in inputs})
        output_files = index_by_name(outputs)
        return cls(
            settings,
            source,
            {name: compute_checksum(file) for name, file in input_files.items()},
            {name: compute_checksum(file) for name, file in output_files.items()},
            {name: file.stat().st_size for name, file in output_files.items()},
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        content = json.loads(path.read_bytes())
        return cls(**{name: content[name] for name in cls.__dataclass_fields__ if name in content})

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), ensure_ascii=False, indent=1), "utf-8")


class JobRecordStore:
    """The records of one results directory, as they were at first use."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)

    @cached_property
    def _records(self) -> dict[Path, JobRecord]:
        records = {}
        for path in (self.directory / RECORD_DIRECTORY_NAME).rglob("[!.]*.json"):
            with suppress(OSError, ValueError, TypeError):  # a damaged record counts as missing
                records[path] = JobRecord.load(path)
        return records

    @cached_property
    def _recorded_outputs(self) -> set[tuple[str, str]]:
        return {file for record in self._records.values() for file in record.outputs.items()}

    def __contains__(self, path: Path) -> bool:
        return path in self._records

    def is_current(self, path: Path, settings: dict[str, Any], source_digest: str) -> bool:
        """Return whether the job had these settings, code and inputs, and has intact outputs."""
        record = self._records[path]
        return (
            record.settings == json.loads(json.dumps(settings))
            and record.source == source_digest
            and self._recorded_outputs.issuperset(record.inputs.items())
            and self._has_intact_outputs(path)
        )

    def _has_intact_outputs(self, path: Path) -> bool:
        """Compare the outputs with the record, and read only those that changed after it."""
        record = self._records[path]
        try:
            recorded_at = path.stat().st_ctime_ns
        except FileNotFoundError:  # a dry run beside a real one, which is rerunning this job
            return False
        for name, expected_checksum in record.outputs.items():
            try:
                stat = os.stat(f"{self.directory}/{name}")
            except FileNotFoundError:
                # Snakemake recomputes a missing cache file when a job needs it.
                if name.startswith(f"{CACHE_DIRECTORY_NAME}/"):
                    continue
                return False
            if stat.st_size != record.output_sizes.get(name):
                return False
            was_changed = max(stat.st_mtime_ns, stat.st_ctime_ns) > recorded_at
            if was_changed and compute_checksum(self.directory / name) != expected_checksum:
                return False
        return True

    def invalidate_corrupt_files(self, paths: Collection[str]) -> list[Path]:
        """Return the ``paths`` that differ from their checksums, and delete their jobs' records."""
        candidates, corrupt_paths = set(map(Path, paths)), []
        for record_path, record in self._records.items():
            for name in record.outputs:
                path = self.directory / name
                if path in candidates and self._is_corrupt(path, name):
                    corrupt_paths.append(path)
                    record_path.unlink(missing_ok=True)
        return corrupt_paths

    def _is_corrupt(self, path: Path, name: str) -> bool:
        return path.is_file() and (name, compute_checksum(path)) not in self._recorded_outputs

    def remove_stale_outputs(self, names: Collection[str]) -> None:
        """Remove the study-level tables and figures whose stems are not in ``names``.

        Files of an earlier group or analysis could be mistaken for current results. A file is
        removed only if its checksum is in a record or in the manifest of `Result.save`.
        """
        stale_entries = [
            (name, expected_checksum)
            for name, expected_checksum in self._recorded_outputs | read_manifest(self.directory)
            if "/" not in name and Path(name).stem not in names
        ]
        remove_unmodified_files(self.directory, stale_entries)
