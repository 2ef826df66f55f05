"""A cache of run metadata, valid until a file, a key or the readers change."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.process_pool import map_runs_in_processes
from onelayer.io.recording import Run
from onelayer.io.registry import open_run
from onelayer.preprocessing import events
from onelayer.preprocessing.epoch_layout import RunMetadata
from onelayer.preprocessing.leakage import duplicates
from onelayer.utils.code_hash import compute_source_cache_key
from onelayer.utils.errors import ErrorDetail, InputError
from onelayer.utils.serialization import write_atomically


def compute_file_fingerprints(files: Iterable[str]) -> dict[str, str]:
    """Return each file's size and modification time, which restoring an older copy changes too."""
    stats = {file: os.stat(file) for file in files if os.path.exists(file)}
    return {file: f"{stat.st_size} {stat.st_mtime_ns}" for file, stat in stats.items()}


def load_run_metadata(
    runs: Sequence[Run], config: PreprocessingConfig, cache: Path, cores: int | None = None
) -> tuple[dict[Run, RunMetadata], list[ErrorDetail]]:
    """Return the metadata of each run that opens, and the errors of the others.

    Every job on a cluster plans the study again, so the cache spares it most of the reading.
    Many new files are read by ``cores`` processes, by default one per core.
    """
    settings = [config.dump_section(PreprocessingConfig), compute_source_cache_key(__name__)]
    cached = {}
    with suppress(OSError, ValueError):
        cached = json.loads(cache.read_bytes())
    cached_entries = cached.get("runs", {}) if cached.get("settings") == settings else {}

    names = {run: json.dumps(astuple(run)) for run in runs}
    entries = {
        name: entry
        for name in names.values()
        if (entry := cached_entries.get(name))
        and entry["fingerprint"] == compute_file_fingerprints(entry["header"]["files"])
    }
    new_runs, problems = [run for run in runs if names[run] not in entries], []
    new_entries = map_runs_in_processes(partial(_build_cache_entry, config=config), new_runs, cores)
    for run, entry in zip(new_runs, new_entries, strict=True):
        if isinstance(entry, InputError):
            problems += entry.details
        else:
            entries[names[run]] = entry
    if entries != cached_entries:
        with suppress(OSError), write_atomically([cache]) as (partial_path,):
            partial_path.write_text(json.dumps({"settings": settings, "runs": entries}))
    metadata = {
        run: RunMetadata(**entries[n]["header"]) for run, n in names.items() if n in entries
    }
    return metadata, problems


def _build_cache_entry(run: Run, config: PreprocessingConfig) -> dict[str, Any] | InputError:
    """Return the cache entry of a run, or the error that opening it raises."""
    try:
        recording = open_run(run, config)
        selected = events.select_events(recording, config)
        fingerprints = duplicates.compute_trial_fingerprints(
            recording, selected.sample[selected.is_kept]
        )
        run_metadata = replace(
            RunMetadata.from_recording(recording, config, selected), trial_fingerprints=fingerprints
        )
    except InputError as error:
        # The run is what `exclude` can name, also if the error is in its event file.
        problems = [replace(problem, path=run.path) for problem in error.details]
        return InputError(*problems, subject=run.subject)
    return {
        "header": dict(vars(run_metadata)),
        "fingerprint": compute_file_fingerprints(run_metadata.files),
    }


def find_shared_recording_errors(metadata: Mapping[Run, RunMetadata]) -> Iterator[ErrorDetail]:
    """Yield an error for each recording whose content is listed under a second subject."""
    runs, reported = list(metadata), set()
    for first_index, second_index in duplicates.find_duplicate_runs(
        [run_metadata.trial_fingerprints for run_metadata in metadata.values()]
    ):
        first, second = runs[first_index], runs[second_index]
        if first.subject != second.subject and second_index not in reported:
            reported.add(second_index)
            yield ErrorDetail(
                f"{second.path} of subject {second.subject} holds the same recording as "
                f"{first.path} of subject {first.subject}. List it under one subject only.",
                subject=second.subject,
                path=second.path,
            )
