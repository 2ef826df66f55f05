"""Speed of each reader and of `init`, on a small and a large file, against the usual library."""

import contextlib
import logging
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
import numpy as np
import pandas as pd
import pyxdf
from pymatreader import read_mat

from benchmarks.common import (
    ROOT,
    format_duration,
    format_markdown_table,
    format_speedup,
    time_call,
)
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.io.registry import open_run
from onelayer.preprocessing.epoching import extract_trials
from onelayer.scaffold.writer import write_study
from onelayer.utils.typing import Array

sys.path.append(str(ROOT / "tests"))
from helpers import vendor_writers
from helpers.file_writers import SyntheticSignal

logging.getLogger("pyxdf").setLevel(logging.ERROR)

SIZES = {"Small": (256, 60, 8), "Large": (512, 600, 64)}  # Hz, seconds and channels
EPOCH_SECONDS, BAND_HZ, DECIMATE = 0.5, (1, 24), 4
TOLERANCE_UV = 0.02  # covers each format's quantization
CHUNK_SAMPLES = 2**16


def make_raw(microvolts: Array, sfreq: float, onsets: Array, markers: Array) -> mne.io.BaseRaw:
    raw = mne.io.RawArray(microvolts * 1e-6, mne.create_info(len(microvolts), sfreq, "eeg"))
    return raw.set_annotations(mne.Annotations(onsets, 0, markers.astype(str)))


def convert_csv_to_raw(frame: pd.DataFrame) -> mne.io.BaseRaw:
    events, sfreq = frame[frame["marker"] > 0], round(1 / frame["time"].diff().mean())
    return make_raw(frame.to_numpy().T[1:-1], sfreq, events["time"], events["marker"].to_numpy())


def convert_xdf_to_raw(loaded: Any) -> mne.io.BaseRaw:
    eeg, markers = loaded[0]
    onsets = markers["time_stamps"] - eeg["time_stamps"][0]
    sfreq = float(eeg["info"]["nominal_srate"][0])
    return make_raw(eeg["time_series"].T, sfreq, onsets, np.ravel(markers["time_series"]))


def read_raw(path: str) -> mne.io.BaseRaw:
    return mne.io.read_raw(path, preload=True)


def return_raw(raw: mne.io.BaseRaw) -> mne.io.BaseRaw:
    return raw


# Each format's file name, library reader and, if it is continuous, converter to an MNE Raw.
FORMATS: dict[str, tuple[str, Callable[[str], Any], Callable[[Any], mne.io.BaseRaw] | None]] = {
    "EDF+": ("a.edf", read_raw, return_raw),
    "BDF": ("a.bdf", read_raw, return_raw),
    "GDF": ("a.gdf", read_raw, return_raw),
    "BrainVision": ("a.vhdr", read_raw, return_raw),
    "EEGLAB": ("a.set", read_raw, return_raw),
    "FIF": ("a_raw.fif", read_raw, return_raw),
    "Neuroscan": ("a.cnt", lambda path: mne.io.read_raw_cnt(path, preload=True), return_raw),
    "CSV": ("a.csv", pd.read_csv, convert_csv_to_raw),
    "XDF": ("a.xdf", pyxdf.load_xdf, convert_xdf_to_raw),
    "FIF epochs": ("a-epo.fif", mne.read_epochs, None),
    "NumPy": ("a.npz", lambda path: np.load(path)["X"], None),
    "MATLAB": ("a.mat", read_mat, None),
}


def read_whole(path: str) -> list[Array]:
    """Infer the channel types, find the markers, and read all EEG in microvolts, in chunks."""
    recording = open_run(Run("01", path), PreprocessingConfig())
    picks = [recording.channels.index(name) for name in recording.default_channels]
    step = CHUNK_SAMPLES // (recording.n_samples if recording.is_epoched else 1)
    starts = range(0, recording.item_count, step)
    return [
        recording.read(picks, start, min(start + step, recording.item_count)) for start in starts
    ]


def epoch_with_onelayer(path: str) -> Array:
    config = PreprocessingConfig(window=(0, EPOCH_SECONDS), bandpass=BAND_HZ, decimate=DECIMATE)
    return extract_trials([open_run(Run("01", path), config)], config)[0].X


def epoch_with_mne(path: str, read: Callable[[str], Any], to_raw: Callable[[Any], Any]) -> Array:
    raw = to_raw(read(path)).filter(*BAND_HZ)
    events = mne.find_events(raw) if "stim" in raw else mne.events_from_annotations(raw)[0]
    tmax = EPOCH_SECONDS - 1 / raw.info["sfreq"]
    epochs = mne.Epochs(raw, events, tmin=0, tmax=tmax, baseline=None, picks="eeg", decim=DECIMATE)
    return epochs.get_data(units="uV")


def run_init(path: str) -> None:
    write_study(Path(path), Path("study"), {})
    for directory in Path().glob("*/"):  # the study, and the metadata cache
        shutil.rmtree(directory)


def format_comparison(seconds: float, peer_seconds: float) -> list[str]:
    return [format_duration(peer_seconds), format_speedup(seconds, peer_seconds)]


def measure_format(signal: SyntheticSignal, name: str) -> list[str]:
    file, read, to_raw = FORMATS[name]
    if file.endswith(".cnt"):
        vendor_writers.write_neuroscan(signal, Path(file))
    else:
        signal.write(file)
    library_seconds, _ = time_call(read, file)
    seconds, chunks = time_call(read_whole, file)
    expected_signal = signal.microvolts if to_raw else signal.extract_trials(signal.sfreq // 2)
    actual_signal = np.concatenate(chunks, axis=1 if to_raw else 0)
    assert np.abs(actual_signal - expected_signal).max() < TOLERANCE_UV
    epochs = ["", ""]
    if to_raw:
        mne_seconds, expected = time_call(epoch_with_mne, file, read, to_raw)
        epoching_seconds, X = time_call(epoch_with_onelayer, file)
        assert np.abs(X - expected).max() < TOLERANCE_UV
        epochs = format_comparison(epoching_seconds, mne_seconds)
    init_seconds, _ = time_call(run_init, file)
    return [*format_comparison(seconds, library_seconds), *epochs, format_duration(init_seconds)]


def generate_rows() -> Iterator[list[str]]:
    for size, (sfreq, seconds, channels) in SIZES.items():
        signal = SyntheticSignal(sfreq, seconds, tuple(f"E{index}" for index in range(channels)))
        for name in FORMATS:
            with TemporaryDirectory() as directory, contextlib.chdir(directory):
                row = [name, size, *measure_format(signal, name)]
            yield row


def build_section() -> str:
    header = ["Format", "File", "Library's read", "Ours", "MNE script to epochs", "Ours", "`init`"]
    return format_markdown_table(header, generate_rows())
