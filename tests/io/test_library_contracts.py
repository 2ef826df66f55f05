"""The private parts of MNE that the readers use. Run these before raising MNE's upper bound."""

import shlex
import sys
from pathlib import Path

import mne
import numpy as np
import pytest

from helpers import vendor_writers
from helpers.file_writers import SyntheticSignal
from onelayer.io.library_errors import make_read_error


def test_edf_raw_extras_hold_each_channels_record_size_and_scale():
    extra = [("Pz", np.arange(30 * 32.0), 32, "mV"), ("Port", np.arange(30 * 64), 64, "")]
    extras = mne.io.read_raw_edf(
        SyntheticSignal(channels=("C3",)).write_edf("a.edf", extra)
    )._raw_extras[0]
    assert list(extras["n_samps"][extras["sel"]]) == [128, 32, 64]
    assert list(extras["units"]) == [1e-6, 1e-3, 1]


@pytest.mark.parametrize("path", ["a.bdf", "a.gdf"])
def test_bdf_and_gdf_raw_extras_match_those_of_edf(path):
    extras = mne.io.read_raw(SyntheticSignal().write(path))._raw_extras[0]
    assert list(extras["n_samps"][extras["sel"]][:4]) == [128] * 4
    assert list(extras["units"][:4]) == [1e-6] * 4


def test_lazy_epochs_list_every_part_of_a_split_file():
    info = mne.create_info(4, 128, "eeg")
    mne.EpochsArray(np.zeros((100, 4, 1000)), info).save("a-epo.fif", split_size="2MB")
    parts = [Path(part.fid.name).name for part in mne.read_epochs("a-epo.fif", preload=False)._raw]
    assert len(parts) > 1 and set(parts) == {path.name for path in Path().glob("*.fif")}


def test_decimated_epochs_keep_the_rate_of_their_event_samples():
    SyntheticSignal().to_epochs(64).decimate(2).save("a-epo.fif")
    epochs = mne.read_epochs("a-epo.fif", preload=False)
    assert epochs.info["sfreq"] == 64 and np.ravel(epochs._raw_sfreq)[0] == 128


def test_kit_info_describes_epochs():
    vendor_writers.write_kit(SyntheticSignal(200), Path("a.sqd"), epoch=(20, 120))
    info = mne.io.kit.kit.get_kit_info("a.sqd", allow_unknown_format=False)[1]
    assert (info["n_epochs"], info["pretrigger_length"], info["sfreq"]) == (27, 20, 200)


def test_install_advice_names_the_running_interpreter(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/home/a user/it's/.venv/bin/python")
    message = str(make_read_error(Path("a.mff"), ImportError("No module named 'mffpy'")))
    command = shlex.split(message.partition("Install it: ")[2])
    assert command == [sys.executable, "-m", "pip", "install", "mffpy"]
