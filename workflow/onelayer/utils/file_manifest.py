"""Track the files that onelayer wrote, so that it never deletes any other file."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from onelayer.utils.serialization import compute_checksum, write_atomically

MANIFEST_FILE = "_manifest.json"


def read_manifest(directory: Path) -> set[tuple[str, str]]:
    """Return the relative path and checksum of each file that `Result.save` wrote there."""
    try:
        return set(json.loads((directory / MANIFEST_FILE).read_bytes()).items())
    except OSError, ValueError, AttributeError:
        return set()


def remove_unmodified_files(directory: Path, entries: Iterable[tuple[str, str]]) -> None:
    """Delete each (relative path, checksum) entry that is in ``directory`` with that checksum."""
    root = directory.resolve()
    for name, expected_checksum in entries:
        path = root / name
        with suppress(OSError):
            if path.resolve().is_relative_to(root) and compute_checksum(path) == expected_checksum:
                path.unlink()
                for parent in Path(name).parents[:-1]:
                    (root / parent).rmdir()  # raises OSError at the first one that is not empty


def publish_files(staging_directory: Path, directory: Path) -> set[str]:
    """Replace the files of the manifest in ``directory`` with the staged files.

    Return the relative paths of the new files.
    """
    checksums = {
        path.relative_to(staging_directory).as_posix(): compute_checksum(path)
        for path in sorted(staging_directory.rglob("*"))
        if path.is_file()
    }
    (staging_directory / MANIFEST_FILE).write_text(json.dumps(checksums, indent=1), "utf-8")
    # The manifest is renamed first, so that it covers the files of an interrupted call.
    names = [MANIFEST_FILE, *checksums]
    with write_atomically([directory / name for name in names]) as partial_paths:
        for name, partial_path in zip(names, partial_paths, strict=True):
            shutil.move(staging_directory / name, partial_path)
        remove_unmodified_files(directory, read_manifest(directory))
    return set(checksums)
