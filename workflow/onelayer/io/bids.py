"""List the runs of a BIDS data set, or of one subject or session directory in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from onelayer.io.delimited import read_table
from onelayer.io.recording import Run
from onelayer.io.registry import (
    DIRECTORY_SUFFIXES,
    RECORDING_SUFFIXES,
    SUFFIXES_BY_FORMAT,
    find_main_file,
)
from onelayer.utils.errors import InputError, format_list

DATATYPES = ("eeg", "ieeg", "meg")  # the first that is present is the default
RECORDING_NAME_PATTERN = re.compile(r"sub-.*_(eeg|ieeg|meg)(\.(?!json|tsv|fdt|vmrk)[\w.]+)?")
CONTINUATION_FILE_PATTERN = re.compile(r"_split-(?!0*1_)")
SKIPPED_DIRECTORIES = ("results", "derivatives", "sourcedata")  # processed or duplicate data
MAX_DEPTH = 4  # path components below the root: subject, session, datatype and file


def list_bids_runs(directory: Path, filters: Mapping[str, Sequence[str] | None]) -> list[Run]:
    """List the runs that match ``filters``, which maps sub, ses, task and datatype to values."""
    run_files, skipped = _find_recordings(directory)
    if not run_files:
        raise InputError(
            f"{directory} is not a BIDS directory with EEG. Try: onelayer init '{directory}'."
        )
    entities, notes = _filter_files(directory, run_files, filters)
    if skipped:
        notes.insert(0, f"Left out, as not a readable BIDS run of a task: {format_list(skipped)}.")
    files_by_subject = defaultdict(list)
    for file in entities:
        files_by_subject[entities[file]["sub"]].append(file)
    list_tables, runs = cache(_list_tsv_files), []
    for subject, subject_files in files_by_subject.items():
        sorted_files, order_notes = _sort_by_acquisition_time(subject_files)
        for file in sorted_files:
            events = find_sidecar(file, "events", list_tables)
            channels = find_sidecar(file, "channels", list_tables)
            metadata = {"session": entities[file]["ses"]} if "ses" in entities[file] else {}
            runs.append(Run(subject, str(file), events, channels, metadata, notes + order_notes))
    return runs


def _filter_files(
    directory: Path, files: list[Path], filters: Mapping[str, Sequence[str] | None]
) -> tuple[dict[Path, dict[str, str]], list[str]]:
    """Return the entities of each file that matches ``filters``, and notes on applied defaults."""
    entities = {file: _parse_entities(file) | {"datatype": file.parent.name} for file in files}
    notes = []
    for key in ("datatype", "sub", "ses", "task"):
        options = sorted({values[key] for values in entities.values() if key in values})
        selected = [value.removeprefix(f"{key}-") for value in filters.get(key) or ()]
        if unknown := [value for value in selected if value not in options]:
            available = format_list(options)
            raise InputError(f"{directory} has no {key}-{unknown[0]}, only: {available}.")
        if not selected and key == "datatype" and len(options) > 1:
            selected = options[:1]
            names = format_list(file.name for file in entities if file.parent.name != options[0])
            notes += [f"Left out, as {options[0]} is used: {names}. See bids: {{datatypes: ...}}."]
        if selected:
            entities = {file: row for file, row in entities.items() if row.get(key) in selected}
        elif key == "task" and len(options) > 1:
            raise InputError(
                f"{directory} contains the tasks {format_list(options)}. "
                f"Select one, as in bids: {{tasks: {options[0]}}}."
            )
    return entities, notes


def count_runs_by_task(directory: Path) -> Counter[str]:
    """Count the runs of each task, for the default datatype."""
    files, _ = _find_recordings(directory)
    datatype = min((file.parent.name for file in files), default="")
    files = [file for file in files if file.parent.name == datatype]
    return Counter(_parse_entities(file).get("task", "") for file in files)


def _find_bids_root(path: Path) -> Path:
    """Return the directory at or above ``path`` that contains the subject directories."""
    for depth, part in enumerate(reversed(path.resolve().parts[-MAX_DEPTH:]), 1):
        if re.fullmatch(r"sub-[A-Za-z\d+]+", part):
            is_in_path = depth <= len(path.parts) and path.parts[-depth] == part
            return (path if is_in_path else path.resolve()).parents[depth - 1]
    return path


def list_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield files, dangling links, directories that are recordings, and `SKIPPED_DIRECTORIES`."""
    for path in directory.glob("[!.]*"):
        is_leaf = path.name in SKIPPED_DIRECTORIES or path.suffix.lower() in DIRECTORY_SUFFIXES
        if is_leaf or not path.is_dir():
            yield path
        elif path.resolve() not in (visited := (*ancestors, directory.resolve())):
            yield from list_files(path, visited)


def _find_recordings(directory: Path) -> tuple[list[Path], list[str]]:
    """Return the files that are runs, and the names of the other recordings under ``directory``."""
    is_root = any(directory.glob("sub-*/")) and directory.name not in DATATYPES
    root = directory if is_root else _find_bids_root(directory)
    if not directory.is_dir() or not any(root.glob("sub-*/")):
        return [], []
    start = root / directory.resolve().relative_to(root.resolve())
    run_files, skipped = [], []
    for file in sorted(list_files(start), key=get_natural_sort_key):
        is_continuation = ".fif" in file.suffixes and CONTINUATION_FILE_PATTERN.search(file.name)
        if find_main_file(file) or is_continuation:
            continue  # it is read through another file
        entities, has_bids_name = _parse_entities(file), RECORDING_NAME_PATTERN.fullmatch(file.name)
        subject, is_readable = entities.get("sub"), file.name.lower().endswith(RECORDING_SUFFIXES)
        in_layout = file.is_relative_to(root / f"sub-{subject}") and file.parent.name in DATATYPES
        is_task = subject != "emptyroom" and entities.get("acq") not in ("calibration", "crosstalk")
        is_text = file.suffix.lower() in SUFFIXES_BY_FORMAT["text"]
        if has_bids_name and is_readable and in_layout and is_task:
            run_files.append(file)
        elif has_bids_name or (is_readable and not is_text):
            skipped.append(str(file.relative_to(root)))
    return run_files, skipped


def _parse_entities(file: Path) -> dict[str, str]:
    return dict(part.split("-", 1) for part in file.name.split("_")[:-1] if "-" in part)


def _list_tsv_files(directory: Path) -> list[Path]:
    return [table for table in directory.glob("*.tsv") if not table.name.startswith(".")]


def find_sidecar(
    file: Path, suffix: str, list_tables: Callable[[Path], list[Path]] = _list_tsv_files
) -> str | None:
    """Find the nearest table whose entities are a subset of those of ``file`` (BIDS inheritance).

    MNE-BIDS also accepts a table with further entities, so it would assign another run's events
    to a recording that has none.
    """
    entities, root = _parse_entities(file).items(), _find_bids_root(file.parent)
    for directory in file.parents[:MAX_DEPTH]:
        tables = [table for table in list_tables(directory) if table.name.endswith(f"{suffix}.tsv")]
        if matching := [table for table in tables if _parse_entities(table).items() <= entities]:
            return str(max(matching, key=lambda table: len(table.name)))
        if directory == root:
            break
    return None


def _sort_by_acquisition_time(files: list[Path]) -> tuple[list[Path], list[str]]:
    """Sort one subject's files by acq_time in scans.tsv or sessions.tsv. Also return notes."""
    if len(files) == 1:
        return files, []
    read_times = cache(_read_acquisition_times)
    file_times, session_times = {}, {}
    for file in files:
        entities, directory = _parse_entities(file), file.parents[1]
        prefix = "_".join(f"{key}-{entities[key]}" for key in ("sub", "ses") if key in entities)
        scan_times = read_times(directory / f"{prefix}_scans.tsv", "filename")
        file_times[file] = scan_times.get(f"{file.parent.name}/{file.name}")
        session_times[file] = min(scan_times.values(), default=None)
        if "ses" in entities:
            sessions_path = directory.parent / f"sub-{entities['sub']}_sessions.tsv"
            sessions = read_times(sessions_path, "session_id")
            session_times[file] = session_times[file] or sessions.get(directory.name)
    for times in (file_times, session_times):
        if all(times.values()):
            return sorted(files, key=lambda file: times[file] or 0), []
    if len({file.parents[1] for file in files}) == 1:
        return files, []
    return files, ["A session has no acq_time, so the sessions are ordered by name."]


def _read_acquisition_times(path: Path, key_column: str) -> dict[str, pd.Timestamp]:
    if not path.is_file():
        return {}
    table = read_table(path, {key_column, "acq_time"})
    if not table.find_column("acq_time") or not table.find_column(key_column):
        return {}
    cells = table.columns[table.require_column("acq_time")]
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    pairs = zip(table.columns[table.require_column(key_column)], dates, strict=True)
    return {key.replace("\\", "/"): date for key, date in pairs if not pd.isna(date)}


def get_natural_sort_key(path: Path) -> list[int | str]:
    """Return a key that sorts run-2 before run-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]
