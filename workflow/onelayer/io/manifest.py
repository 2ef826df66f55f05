"""Read a study's table of recordings, and filter its runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from onelayer.core.columns import match_column_name
from onelayer.io.bids import RECORDING_NAME_PATTERN, find_sidecar
from onelayer.io.delimited import read_table
from onelayer.io.markers.names import match_values
from onelayer.io.recording import Run
from onelayer.utils.errors import InputError, format_suggestion, raise_if_errors

NO_EVENTS_VALUES = ("", "n/a", "na", "-")


def read_recordings_table(
    path: Path, encoding: str | None = None, separator: str | None = None
) -> list[Run]:
    """Return one run per row. Paths in the table are relative to its directory."""
    table = read_table(path, {"subject", "path"}, encoding, separator=separator)
    subject_column, path_column = table.require_column("subject"), table.require_column("path")
    events_column = table.find_column("events", "event", "events_file", "event_file")

    def resolve_path(cell: str) -> str:
        return str(path.parent / Path(cell.replace("\\", "/")).expanduser())

    runs, errors = [], []
    for line_number, *cells in zip(table.line_numbers, *table.columns.values(), strict=True):
        row = dict(zip(table.columns, cells, strict=True))
        subject, file = row.pop(subject_column), row.pop(path_column)
        if not subject or not file:
            errors.append(f"{path}, line {line_number}: both subject and path are required.")
        file, events = resolve_path(file), row.pop(events_column) if events_column else ""
        events_file = None if events.casefold() in NO_EVENTS_VALUES else resolve_path(events)
        sidecar = find_channels_sidecar(file)
        runs.append(Run(subject, file, events_file, sidecar, row, list(table.head.notes)))
    counts = Counter((run.subject, Path(run.path).resolve()) for run in runs)
    duplicates = [file for (_, file), count in counts.items() if count > 1]
    raise_if_errors(errors + [f"{path} lists {file} twice for one subject." for file in duplicates])
    return runs


def find_channels_sidecar(path: str) -> str | None:
    """Find the channels.tsv of a recording that has a BIDS file name."""
    file = Path(path)
    return find_sidecar(file, "channels") if RECORDING_NAME_PATTERN.fullmatch(file.name) else None


def matches_where(run: Run, where: Mapping[str, Sequence[str]]) -> bool:
    """Return whether the run passes the conditions on its subject, session and other columns."""
    row = {"subject": run.subject} | run.metadata
    conditions = ((match_column_name(column, row), values) for column, values in where.items())
    return all(match_values([row[name]], values)[0] for name, values in conditions if name)


def remove_excluded_runs(runs: list[Run], excluded: Mapping[str, str]) -> list[Run]:
    """Remove the runs whose subject, file name or trailing path is a key of ``excluded``."""

    def list_identifiers(run: Run) -> list[str]:
        parts = Path(run.path).parts
        trailing_paths = (str(Path(*parts[index:])) for index in range(len(parts)))
        return [run.subject, f"sub-{run.subject}", *trailing_paths]

    identifiers = {name for run in runs for name in list_identifiers(run)}
    raise_if_errors(
        f"exclude names '{name}', which matches no subject or file."
        + format_suggestion(name, identifiers)
        for name in excluded
        if name not in identifiers
    )
    if remaining := [run for run in runs if excluded.keys().isdisjoint(list_identifiers(run))]:
        return remaining
    raise InputError("No recording is left after the study's exclusions and filters.")
