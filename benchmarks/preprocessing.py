"""Time and memory of preprocessing one hour of 64 channels at 1 kHz, against an MNE script."""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import mne
import numpy as np

from benchmarks.common import (
    format_duration,
    format_markdown_table,
    format_ratio,
    measure_process,
    time_call,
)
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.io.registry import open_run
from onelayer.preprocessing.epoching import extract_trials
from onelayer.utils.typing import Array

mne.set_log_level("error")


def write_recording(path: str) -> None:
    data = np.random.default_rng(0).standard_normal((64, 3_600_000), dtype="f4") * 1e-5
    raw = mne.io.RawArray(data, mne.create_info([f"E{i}" for i in range(64)], 1000, "eeg"))
    onsets = np.arange(5, 3595, 1.203)
    raw.set_annotations(mne.Annotations(onsets, 0, np.resize(["1", "2"], len(onsets)))).save(path)


def epoch_with_onelayer(path: str) -> Array:
    config = PreprocessingConfig(window=(0, 0.8), bandpass=(1, 24), decimate=16)
    return extract_trials([open_run(Run("01", path), config)], config)[0].X


def epoch_with_mne(path: str) -> Array:
    raw = mne.io.read_raw_fif(path, preload=True).filter(1, 24)
    events, _ = mne.events_from_annotations(raw)
    return mne.Epochs(raw, events, tmin=0, tmax=0.799, baseline=None, decim=16).get_data(units="uV")


def measure_peak_gigabytes(function: Callable[[str], object], path: str) -> float:
    """Call one of this module's functions in a new process, and return its peak memory."""
    return measure_process([sys.executable, "-m", __name__, function.__name__, path])[1]


def build_section() -> str:
    with TemporaryDirectory() as directory:
        path = str(Path(directory, "hour_raw.fif"))
        measure_peak_gigabytes(write_recording, path)
        mne_peak = measure_peak_gigabytes(epoch_with_mne, path)
        peak = measure_peak_gigabytes(epoch_with_onelayer, path)
        mne_seconds, expected = time_call(epoch_with_mne, path)
        seconds, X = time_call(epoch_with_onelayer, path)
    np.testing.assert_allclose(X, expected, atol=1e-4)
    durations = format_duration(mne_seconds), format_duration(seconds)
    rows = [
        ("Time", *durations, format_ratio(mne_seconds / seconds)),
        ("Peak memory", f"{mne_peak:.2f} GB", f"{peak:.2f} GB", format_ratio(mne_peak / peak)),
    ]
    return format_markdown_table(["", "MNE script", "Ours", "Ratio"], rows)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
