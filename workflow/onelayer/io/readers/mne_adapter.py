"""Convert MNE's Raw and Epochs to recordings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from onelayer.core.columns import USER_COLUMN_PREFIX, convert_to_strings
from onelayer.io.library_errors import translate_reader_errors
from onelayer.io.markers.names import GAP_MARKER_PATTERN
from onelayer.io.readers.epoch_arrays import build_trial_table
from onelayer.io.recording import ReadLog, Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

GAINS_BY_CHANNEL_TYPE = {"mag": 1e15, "ref_meg": 1e15, "grad": 1e13, "stim": 1.0, "misc": 1.0}
VOLT_GAIN = 1e6  # MNE uses SI units, and any other channel type is in volts
GAP_ROUNDING_OFFSET = 0.25  # samples: a boundary half-way between two rounds to the second


@contextmanager
def translate_mne_errors(path: Path, notes: list[str]) -> Iterator[None]:
    with translate_reader_errors(path, notes), mne.use_log_level("warning"):
        yield


def convert_mne_to_recording(source: Any, path: Path, notes: list[str]) -> Recording:
    """Wrap a Raw or Epochs. ``notes`` becomes the recording's list of notes."""
    is_epoched = isinstance(source, mne.BaseEpochs)
    try:
        len(source)
    except RuntimeError:  # MNE must read the epochs to know which of them it rejects
        with translate_mne_errors(path, notes):
            source = source.copy().drop_bad()
    if not len(source):
        raise InputError(f"{path} holds no {'epochs' if is_epoched else 'samples'}.")

    def read_unscaled(picks: Sequence[int], start: int, stop: int) -> Array:
        span = {"item": slice(start, stop)} if is_epoched else {"start": start, "stop": stop}
        with translate_mne_errors(path, notes):
            return np.asarray(source.get_data(np.array(picks), **span))

    types = dict(zip(source.ch_names, source.get_channel_types(), strict=True))
    parts = [Path(name) for name in getattr(source, "filenames", ()) if name]
    recording = Recording(
        path,
        float(source.info["sfreq"]),
        list(types),
        len(source.times) if is_epoched else int(source.n_times),
        read_unscaled,
        [path, *(part for part in parts if part.is_file() and not part.samefile(path))],
        gains={name: GAINS_BY_CHANNEL_TYPE.get(types[name], VOLT_GAIN) for name in types},
        # EEG is MNE's default channel type, so that type is uninformative.
        channel_types={name: value for name, value in types.items() if value != "eeg"},
        bads=list(source.info["bads"]),
        source_info=source.info,
        log=ReadLog(notes),
    )
    if is_epoched:
        table = _build_epoch_table(source, recording.log)
        recording = replace(recording, markers={"trials": table}, tmin=float(source.tmin))
    else:
        table = convert_annotations(source.annotations, recording.sfreq, source.first_time)
        recording = replace(
            recording,
            markers={"annotations": table},
            first_sample=int(source.first_samp),
            start_timestamp=source.info["meas_date"] and source.info["meas_date"].timestamp(),
        )
    if not source.preload:
        read_unscaled([0], recording.item_count - 1, recording.item_count)  # detects truncation
    return recording


def set_compensation_grade(source: Any, grade: int | None, notes: list[str]) -> None:
    """Convert CTF data to one gradient compensation ``grade``, so that runs are comparable."""
    available = {matrix["kind"] for matrix in source.info["comps"]}
    if grade is None or not available or source.compensation_grade in (None, grade):
        return
    stored_grade = source.compensation_grade
    # A projector is valid only for the grade at which it was computed.
    if isinstance(source, mne.io.BaseRaw) and not source.info["projs"] and grade in {0, *available}:
        source.apply_gradient_compensation(grade)
    notes.append(
        f"The file has compensation grade {stored_grade}, and is read at grade "
        f"{source.compensation_grade}. See the key compensation_grade."
    )


def convert_annotations(annotations: Any, sfreq: float, first_time: float = 0.0) -> pd.DataFrame:
    """Return ``mne.Annotations`` as a marker table, with sample 0 at ``first_time`` seconds."""
    names = np.array(annotations.description.tolist(), object)
    is_gap = np.isin(names, list(filter(GAP_MARKER_PATTERN.fullmatch, set(names))))
    table = {
        "sample": np.round((annotations.onset - first_time) * sfreq + GAP_ROUNDING_OFFSET * is_gap),
        "length": np.round(annotations.duration * sfreq),
        "marker": names,
    }
    for key in dict.fromkeys(key for extra in annotations.extras for key in extra):
        cells = np.array([extra.get(key) for extra in annotations.extras], object)
        table[USER_COLUMN_PREFIX + key] = convert_to_strings(cells)
    return pd.DataFrame(table)


def _build_epoch_table(epochs: Any, log: ReadLog) -> pd.DataFrame:
    names = {code: name for name, code in epochs.event_id.items()}
    y = [names.get(code, str(code)) for code in epochs.events[:, 2]]
    steps, onsets = np.diff(epochs.events[:, 0]), None
    # Epochs built from arrays have the event samples 0, 1, 2, …, which are indices and not times.
    if len(steps) and np.median(np.abs(steps)) > 1:
        onsets = epochs.events[:, 0] / np.ravel(epochs._raw_sfreq)[0]
    metadata = {} if epochs.metadata is None else epochs.metadata
    user_columns = {str(name): cells for name, cells in metadata.items()}
    return build_trial_table(len(y), user_columns, epochs.info["sfreq"], log, y=y, onsets=onsets)
