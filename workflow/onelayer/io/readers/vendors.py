"""Read the other formats that MNE supports, correcting its defaults where they misread a file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.channels import is_scalp_site
from onelayer.io.inference.channel_content import EXCERPT_SAMPLES
from onelayer.io.readers import mne_adapter
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError

COMPANION_SUFFIXES = (
    *(".21e", ".log", ".pnt"),  # Nihon Kohden
    *(".dap", ".rs3", ".cef", ".dpa", ".dpo", ".ceo"),  # Curry
    *(".head", ".evt"),  # Nicolet and ANT
)
CNT_BLOCK_BYTES = slice(894, 898)  # Neuroscan's header field ChannelOffset
MAX_MEDIAN_STEP_VOLTS = 1e-3  # between consecutive samples; far above that of any EEG

VendorReader = Callable[[Path, PreprocessingConfig, list[str]], Any]
"""Returns MNE's Raw or Epochs, and appends to the list of notes."""


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    errors = []
    for reader in READERS_BY_SUFFIX.get(path.suffix.lower(), [_make_mne_reader("read_raw")]):
        try:
            with mne_adapter.translate_mne_errors(path, notes := list[str]()):
                source = reader(path, config, notes)
                mne_adapter.set_compensation_grade(source, config.compensation_grade, notes)
        except InputError as error:
            errors.append(error)
            continue
        recording = mne_adapter.convert_mne_to_recording(source, path, notes)
        if reader is _read_nihon_kohden:
            recording.log.used_keys.add("encoding")
        return replace(recording, files=_list_recording_files(path, recording.files))
    raise errors[-1]


def _list_recording_files(path: Path, mne_files: list[Path]) -> list[Path]:
    if path.is_dir():
        return [file for file in sorted(path.rglob("*")) if file.is_file()]
    siblings = [f for f in sorted(path.parent.iterdir()) if f.name.startswith(f"{path.stem}.")]
    companions = [file for file in siblings if file.suffix.lower() in COMPANION_SUFFIXES]
    return list(dict.fromkeys(mne_files + companions))


def _make_mne_reader(name: str, **options: Any) -> VendorReader:
    return lambda path, config, notes: getattr(mne.io, name)(path, **options)


def _read_cnt(path: Path, config: PreprocessingConfig, notes: list[str]) -> Any:
    with path.open("rb") as file:
        header = file.read(CNT_BLOCK_BYTES.stop)
    # ANT's format is a RIFF container, with no EEG while impedances are measured.
    if header.startswith((b"RIFF", b"RF64")):
        return mne.io.read_raw_ant(path, impedance_annotation="BAD_impedance")
    raw = _read_neuroscan(path, notes)
    # Old amplifiers store each channel in blocks, and MNE fails on some partial reads of those.
    has_blocks = int.from_bytes(header[CNT_BLOCK_BYTES], "little", signed=True) > 2
    return raw.load_data() if has_blocks else raw


def _read_neuroscan(path: Path, notes: list[str]) -> Any:
    """Open the file, inferring the bits per sample if the header's sample count is wrong."""
    try:
        return mne.io.read_raw_cnt(path)
    except RuntimeError as error:
        if "bytes per sample" not in str(error):
            raise
    # Two 16-bit samples that are read as one 32-bit sample are 65,536 times too large.
    with mne.use_log_level("error"):
        raw = mne.io.read_raw_cnt(path, data_format="int32", recompute_n_samples=True)
    steps = np.abs(np.diff(raw.get_data(stop=min(EXCERPT_SAMPLES, raw.n_times // 2))))
    bits = 32 if np.median(steps) < MAX_MEDIAN_STEP_VOLTS else 16
    notes.append(f"The header miscounts the samples. By their size they are of {bits} bits.")
    return mne.io.read_raw_cnt(path, data_format=f"int{bits}", recompute_n_samples=True)


def _read_nihon_kohden(path: Path, config: PreprocessingConfig, notes: list[str]) -> Any:
    raw = mne.io.read_raw_nihon(path, encoding=config.get_encoding("recordings") or "utf-8")
    # MNE infers the types from letters in the names, and so makes FZ, CZ and PZ non-EEG.
    sites = [name for name in raw.ch_names if is_scalp_site(name)]
    raw.set_channel_types(dict.fromkeys(sites, "eeg"), on_unit_change="ignore")
    # It also misreads a range of samples that spans two blocks of the recording.
    return raw.load_data() if "EDGE boundary" in raw.annotations.description else raw


def _read_kit(path: Path, config: PreprocessingConfig, notes: list[str]) -> Any:
    """Open continuous data, or unlabelled epochs that an event file can label row by row."""
    header = mne.io.kit.kit.get_kit_info(path, allow_unknown_format=False)[1]
    if "n_epochs" not in header:
        return mne.io.read_raw_kit(path)
    events = np.array([(index, 0, 1) for index in range(header["n_epochs"])])
    epochs = mne.read_epochs_kit(path, events)
    return epochs.shift_time(-header["pretrigger_length"] / header["sfreq"], relative=False)


READERS_BY_SUFFIX: dict[str, list[VendorReader]] = {
    ".raw": [_make_mne_reader("read_raw_egi")],
    ".cnt": [_read_cnt],
    ".dat": [_make_mne_reader("read_raw_bci2k"), _make_mne_reader("read_raw_curry")],
    ".bin": [_make_mne_reader("read_raw_artemis123"), _make_mne_reader("read_raw_fil")],
    ".data": [_make_mne_reader("read_raw_nicolet", ch_type="eeg")],
    ".eeg": [_read_nihon_kohden],
    ".sqd": [_read_kit],
    ".con": [_read_kit],
}
"""The readers to try in order. Any other suffix is passed to `mne.io.read_raw`."""
