"""Summarize each recording for `onelayer init`, and find the recordings to skip."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.markers.names import is_response_marker
from onelayer.io.markers.selection import select_marker_table
from onelayer.io.process_pool import map_runs_in_processes
from onelayer.io.recording import Recording, Run
from onelayer.io.registry import open_run
from onelayer.preprocessing.invalid_samples import mask_overflow
from onelayer.preprocessing.leakage.duplicates import (
    compute_trial_fingerprints,
    find_duplicate_runs,
)
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MAX_PROBE_SEGMENTS = 16  # one-second segments from the middle of a run, or epochs
MAX_PROBE_CHANNELS = 16
INTRACRANIAL_CHANNEL_TYPES = ("seeg", "ecog", "dbs")


@dataclass(frozen=True)
class RunSummary:
    """The properties of a recording from which a study is proposed."""

    sfreq: float
    eeg: list[str]
    non_signal_channels: list[str]
    is_epoched: bool
    events: pd.DataFrame
    power: Array  # (channels, 1 Hz bins from 0); empty for epochs
    median_std: float  # over channels and segments
    has_nan: bool
    is_intracranial: bool
    trial_fingerprints: list[str]  # from `compute_trial_fingerprints`
    start_timestamp: float | None  # POSIX time
    files: list[Path]
    notes: list[str]

    @classmethod
    def from_recording(cls, recording: Recording, config: PreprocessingConfig) -> Self:
        if not recording.default_channels:
            raise InputError(f"{recording.path} has no EEG or MEG channel.")
        table = select_marker_table(recording, config).dropna(subset="sample")
        table = (table[~table["aside"]] if "aside" in table else table).sort_values("sample")
        if not len(table):
            raise InputError(
                f"{recording.path} has no markers. Name their channel with --trigger, or their "
                "file with --events."
            )
        is_response = table["marker"].map(is_response_marker).astype(bool)
        stimulus_samples = table["sample"][~is_response].unique()
        segments = mask_overflow(_read_probe_segments(recording))
        finite = np.nan_to_num(segments)
        channel_types = map(recording.channel_types.get, recording.default_channels)
        return cls(
            sfreq=recording.sfreq,
            eeg=recording.default_channels,
            non_signal_channels=recording.code_channels,
            is_epoched=recording.is_epoched,
            events=table,
            power=np.zeros((0, 1)) if recording.is_epoched else _estimate_power_spectrum(finite),
            median_std=float(np.median(finite.std(axis=2))),
            has_nan=not np.isfinite(segments).all(),
            is_intracranial=any(kind in INTRACRANIAL_CHANNEL_TYPES for kind in channel_types),
            trial_fingerprints=compute_trial_fingerprints(recording, stimulus_samples),
            start_timestamp=recording.start_timestamp,
            files=recording.files,
            notes=recording.notes,
        )


def _read_probe_segments(recording: Recording) -> Array:
    """Read (channels, segments, samples) from evenly spaced channels."""
    stride = 1 + len(recording.default_channels) // (MAX_PROBE_CHANNELS + 1)
    picks = [recording.channels.index(name) for name in recording.default_channels[::stride]]
    if recording.is_epoched:
        count = min(MAX_PROBE_SEGMENTS, recording.item_count)
        return recording.read(picks, 0, count).swapaxes(0, 1)
    length = min(max(round(recording.sfreq), 1), recording.n_samples)
    count = min(MAX_PROBE_SEGMENTS, recording.n_samples // length)
    start = (recording.n_samples - count * length) // 2
    return recording.read(picks, start, start + count * length).reshape(len(picks), count, length)


def _estimate_power_spectrum(segments: Array) -> Array:
    """Return the upper quartile of the power over segments, for the channels that are not flat.

    The quartile is robust to artifacts, and still shows a rhythm that only one class has.
    """
    tapered = (segments - segments.mean(axis=2, keepdims=True)) * np.hanning(segments.shape[2])
    quartile_index = (3 * segments.shape[1] - 1) // 4
    power = np.sort(np.abs(np.fft.rfft(tapered)) ** 2, axis=1)[:, quartile_index]
    return np.asarray(power[power.any(axis=1)])


def summarize_runs(
    runs: list[Run], config: PreprocessingConfig
) -> tuple[dict[Run, RunSummary], dict[Run, str]]:
    """Return the summaries of the usable runs, and the reason why each other run is skipped."""
    summaries, skipped = {}, {}
    for run, result in map_runs_in_processes(partial(_summarize_run, config=config), runs):
        if isinstance(result, RunSummary):
            summaries[run] = result
        else:
            skipped[run] = result
    main_runs = {file.resolve(): run for run in summaries for file in summaries[run].files[1:]}
    for run in list(summaries):
        main_run = main_runs.get(Path(run.path).resolve(), run)
        if main_run != run:
            skipped[run] = f"{run.path} is a part of {main_run.path}."
            del summaries[run]

    def get_originality(run: Run) -> tuple[bool, int, int]:
        """Return a key that is larger for the copy that is more likely the original."""
        return not summaries[run].is_epoched, len(summaries[run].events), -len(run.path)

    usable_runs = list(summaries)
    fingerprints = [summary.trial_fingerprints for summary in summaries.values()]
    for first, second in find_duplicate_runs(fingerprints):
        pair = usable_runs[first], usable_runs[second]
        original, copy = sorted(pair, key=get_originality, reverse=True)
        skipped.setdefault(copy, f"{copy.path} holds the same recording as {original.path}.")
    return {run: summary for run, summary in summaries.items() if run not in skipped}, skipped


def sort_runs_by_start_time(summaries: Mapping[Run, RunSummary]) -> list[Run]:
    """Group the runs by subject, and sort a subject's runs by start time if all have one."""
    by_subject = defaultdict(list)
    for run in summaries:
        by_subject[run.subject].append(run)
    for runs in by_subject.values():
        if all(summaries[run].start_timestamp for run in runs):
            runs.sort(key=lambda run: summaries[run].start_timestamp or 0)
    return [run for runs in by_subject.values() for run in runs]


def _summarize_run(run: Run, config: PreprocessingConfig) -> tuple[Run, RunSummary | str]:
    """Return the run to list, and its summary or its error message."""
    recording = None
    try:
        recording = open_run(run, config)
        return run, RunSummary.from_recording(recording, config)
    except InputError as error:
        message = str(error)
    # A file may have been mistaken for the event file, so retry with the embedded markers.
    if recording is None and run.events and not run.sidecar:
        bare_run, summary = _summarize_run(replace(run, events=None), config)
        if isinstance(summary, RunSummary) and summary.events["marker"].nunique() > 1:
            summary.notes.append(f"The embedded markers are used, not the event file. {message}")
            return bare_run, summary
    return run, message
