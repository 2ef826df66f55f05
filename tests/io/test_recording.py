"""`Recording.info` describes the channels as MNE does."""

from dataclasses import replace
from pathlib import Path

import mne
import numpy as np

from onelayer.io.recording import Recording

RECORDING = Recording(
    path=Path("run.csv"),
    sfreq=250.0,
    channels=["Cz", "Pz", "VEOG", "counter"],
    n_samples=100,
    read_unscaled=lambda picks, start, stop: np.zeros((len(picks), stop - start)),
    files=[],
    channel_types={"VEOG": "eog"},
    bads=["Pz"],
    positions={"Cz": np.array([0.0, 0.01, 0.09])},
    default_channels=["Cz"],
)


def test_info_has_types_bads_and_positions():
    info = replace(RECORDING, default_channels=["Cz", "Pz"]).info
    assert info.get_channel_types() == ["eeg", "eeg", "eog", "misc"]
    assert (info["sfreq"], info["bads"]) == (250.0, ["Pz"])
    np.testing.assert_array_equal(info["chs"][0]["loc"][:3], [0.0, 0.01, 0.09])


def test_info_does_not_modify_source_info():
    source_info = mne.create_info(RECORDING.channels, RECORDING.sfreq, "eeg")
    assert replace(RECORDING, source_info=source_info).info["bads"] == ["Pz"]
    assert source_info["bads"] == []
    assert set(source_info.get_channel_types()) == {"eeg"}
