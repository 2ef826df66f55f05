"""Find the recordings in a non-BIDS directory, with their subjects, sessions and event files."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from onelayer.io import bids, manifest
from onelayer.io.recording import Run
from onelayer.io.registry import (
    DIRECTORY_SUFFIXES,
    RECORDING_SUFFIXES,
    SUFFIXES_BY_FORMAT,
    find_main_file,
)

EVENT_FILE_PATTERN = re.compile(
    r"(?i)(^|[-_. ])(eve|events?|annot(ations)?|intervalMarker|markers?|beh(av\w*)?|log)"
    r"\.(fif|tsv|csv|txt)$|([-_. ](events?|log|beh))?\.(log|xlsx|eve)$"
)
SIGNAL_SUFFIX_PATTERN = re.compile(r"(?i)[-_](raw|eeg|ieeg|meg|exg)$")  # Mentalab writes X_ExG.csv
SUBJECT_PATTERNS = [  # most reliable first
    re.compile(r"(?<![a-z])(?:(?:sub(?:j|ject)?|participant)[-_ ]?(\d+)|sub-([a-z\d]+))", re.I),
    re.compile(r"(?<![a-z])(?!p[1236]00(?!\d))(?:pp?|s|vp)[-_ ]?(\d+)", re.I),
]
SESSION_PHASES = ("baseline", "pre", "post", "follow-?up")  # in chronological order
SESSION_PATTERN = re.compile(
    r"(?i)(?<![a-z])(?:ses-([a-z\d]+)|(?:sess?(?:ion)?|day|visit)[-_ ]?(\d+))"
)
SESSION_DIRECTORY_PATTERN = re.compile("|".join([*SESSION_PHASES, r"\d{4}-?\d\d-?\d\d"]), re.I)
BIDS_METADATA_PATTERN = re.compile(r"(_(channels|electrodes|scans|sessions)|^participants)\.tsv$")
MIN_RECORDING_BYTES = 1024
# A text file with a recording's stem is its event file if it is below this fraction of its size.
MAX_EVENT_FILE_SIZE_RATIO = 0.2


def discover_runs(path: Path) -> list[Run]:
    """Return a run for each recording in the directory `path`, or for the recording `path`."""
    is_directory = path.is_dir() and path.suffix.lower() not in DIRECTORY_SUFFIXES
    root = path if is_directory else path.parent
    entries = bids.list_files(path) if is_directory else root.glob("[!.]*")
    files = [file for file in entries if file.name != "recordings.tsv"]
    files.sort(key=_get_file_sort_key)
    by_directory = defaultdict(list)
    for file in files:
        by_directory[file.parent].append(file)
    event_files: dict[Path, Path | None] = {}
    for siblings in by_directory.values():
        event_files |= _pair_with_event_files(siblings)
    event_files |= _match_separate_event_files(files, event_files)
    recordings = [file for file in files if file in event_files] if is_directory else [path]
    subjects = _infer_subjects([file.relative_to(root) for file in recordings])
    runs = []
    for file, subject in zip(recordings, subjects, strict=True):
        events = str(event_files[file]) if event_files.get(file) else None
        session = _infer_session(file.relative_to(root))
        metadata = {"session": session} if session else {}
        sidecar = manifest.find_channels_sidecar(str(file))
        runs.append(Run(subject, str(file), events, sidecar, metadata))
    return runs


def _get_file_sort_key(file: Path) -> list[int | str]:
    """Return a key that sorts by name, with run-2 before run-10 and pre before post."""
    text = str(file)
    for number, phase in enumerate(SESSION_PHASES):
        text = re.sub(rf"(?i)(?<![a-z]){phase}(?![a-z])", f"phase{number}", text)
    return bids.get_natural_sort_key(Path(text))


def _match_separate_event_files(
    files: list[Path], event_files: dict[Path, Path | None]
) -> dict[Path, Path]:
    """Pair recordings with event files from other directories, where the stem is unambiguous."""
    recording_directories = {file.parent for file in event_files}
    stem_counts = Counter(map(_get_recording_stem, event_files))
    by_stem = defaultdict(list)
    for file in files:
        if EVENT_FILE_PATTERN.search(file.name) and file.parent not in recording_directories:
            by_stem[_get_event_file_stem(file)].append(file)
    unpaired = {_get_recording_stem(file): file for file in event_files if not event_files[file]}
    return {
        file: by_stem[stem][0]
        for stem, file in unpaired.items()
        if stem_counts[stem] == len(by_stem[stem]) == 1
    }


def _pair_with_event_files(files: list[Path]) -> dict[Path, Path | None]:
    """Map each recording among the files of one directory to its event file, or to None."""
    candidates = [
        file
        for file in files
        if file.name.lower().endswith(RECORDING_SUFFIXES)
        and not (
            EVENT_FILE_PATTERN.search(file.name)
            or BIDS_METADATA_PATTERN.search(file.name)
            or find_main_file(file)
        )
    ]
    existing = [file for file in candidates if file.exists()]
    text_files = [file for file in existing if file.suffix.lower() in SUFFIXES_BY_FORMAT["text"]]
    sizes = {
        _get_recording_stem(file): file.stat().st_size
        for file in existing
        if file not in text_files
    }
    by_stem = {}
    for file in text_files:
        stem = _get_recording_stem(file)
        if file.stat().st_size < MAX_EVENT_FILE_SIZE_RATIO * sizes.get(stem, 0):
            by_stem[stem] = file
    recordings = [file for file in candidates if file not in by_stem.values()]
    # The .LOG file of a Nihon Kohden recording is part of that recording.
    nihon_kohden = {file.stem for file in recordings if file.suffix.lower() == ".eeg"}
    for file in reversed(files):
        if EVENT_FILE_PATTERN.search(file.name) and file.stem not in nihon_kohden:
            by_stem[_get_event_file_stem(file)] = file
    # A file named just `events` belongs to the directory's only recording.
    plausible = [file for file in recordings if has_plausible_size(file)]
    default = by_stem.get("") or by_stem.get("events") if len(plausible) == 1 else None
    return {file: by_stem.get(_get_recording_stem(file), default) for file in recordings}


def has_plausible_size(file: Path) -> bool:
    return not file.is_file() or file.stat().st_size > MIN_RECORDING_BYTES


def _get_recording_stem(file: Path) -> str:
    return SIGNAL_SUFFIX_PATTERN.sub("", file.stem.removesuffix(".fif"))


def _get_event_file_stem(file: Path) -> str:
    return SIGNAL_SUFFIX_PATTERN.sub("", EVENT_FILE_PATTERN.sub("", file.name))


def _is_session_directory(directory: str) -> bool:
    return bool(
        SESSION_PATTERN.fullmatch(directory) or SESSION_DIRECTORY_PATTERN.fullmatch(directory)
    )


def _infer_subjects(paths: list[Path]) -> list[str]:
    """Return each path's subject: an ID such as sub-01 or S001, else its top directory, else 01.

    An ID that occurs in several directories may be several people, so the directory is prefixed.
    """
    parsed = list(map(_parse_subject, paths))
    directories_by_id = defaultdict(set)
    for directory, subject_id in parsed:
        directories_by_id[subject_id].add(directory)
    subjects = []
    for directory, subject_id in parsed:
        if subject_id and len(directories_by_id[subject_id]) == 1:
            subjects.append(subject_id)
        else:
            subjects.append("-".join(filter(None, [directory, subject_id])) or "01")
    return subjects


def _parse_subject(path: Path) -> tuple[str, str]:
    """Return the top directory above the subject ID, and the ID. Either can be empty."""
    parents = [part for part in path.parent.parts if not _is_session_directory(part)]
    directory = parents[0] if parents else ""
    for pattern in SUBJECT_PATTERNS:
        if match := pattern.search(str(Path(*parents, path.name))):
            return directory if match.start() > len(directory) else "", match[match.lastindex or 1]
    return directory, ""


def _infer_session(path: Path) -> str:
    """Return the session from ses-a, session2 or day3, or from a phase or date directory."""
    if match := SESSION_PATTERN.search(str(path)):
        return match[1] or match[2]
    return next(filter(SESSION_DIRECTORY_PATTERN.fullmatch, path.parent.parts), "")
