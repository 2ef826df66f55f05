"""Vendor formats give the expected trials, and partial reads match MNE's full read."""

import sys
from functools import cache, partial
from pathlib import Path

import mne
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mne.io import read_raw_cnt
from numpy.testing import assert_allclose

from helpers import vendor_writers
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import get_labels, read_trials
from onelayer import InputError
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.io.registry import open_run

CHANNELS = ("FP1", "C3", "CZ", "PZ", "O1")
EGI_CHANNELS = (*(f"E{number}" for number in range(1, 33)), "VREF")
FORMATS = {  # file name: (writer, MNE reader)
    "16.cnt": (vendor_writers.write_neuroscan, read_raw_cnt),
    "32.cnt": (partial(vendor_writers.write_neuroscan, bits=32), read_raw_cnt),
    "blocks.cnt": (partial(vendor_writers.write_neuroscan, block=40), read_raw_cnt),
    "miscounted16.cnt": (
        partial(vendor_writers.write_neuroscan, has_valid_sample_count=False),
        partial(read_raw_cnt, data_format="int16", recompute_n_samples=True),
    ),
    "miscounted32.cnt": (
        partial(vendor_writers.write_neuroscan, bits=32, has_valid_sample_count=False),
        partial(read_raw_cnt, data_format="int32", recompute_n_samples=True),
    ),
    "one.EEG": (vendor_writers.write_nihon_kohden, mne.io.read_raw_nihon),
    "blocks.EEG": (partial(vendor_writers.write_nihon_kohden, blocks=3), mne.io.read_raw_nihon),
    "a.cdt": (vendor_writers.write_curry, mne.io.read_raw_curry),
    "a.mff": (vendor_writers.write_mff, mne.io.read_raw_egi),
    "a.ahdr": (vendor_writers.write_ahdr, mne.io.read_raw_brainvision),
    "a.con": (vendor_writers.write_kit, mne.io.read_raw_kit),
}


@pytest.fixture(scope="module")
def load_case(tmp_path_factory):
    @cache
    def load(name):
        if name == "a.cdt":
            pytest.importorskip("curryreader")  # optional: it would pin pip in requirements.txt
        signal = SyntheticSignal(200, channels=EGI_CHANNELS if name == "a.mff" else CHANNELS)
        path, (write, read) = tmp_path_factory.mktemp("vendor") / name, FORMATS[name]
        write(signal, path)
        reference = read(path, preload=True).get_data() * (1e15 if name == "a.con" else 1e6)
        return signal, str(path), open_run(Run("01", str(path)), PreprocessingConfig()), reference

    return load


@pytest.mark.parametrize("name", FORMATS)
def test_vendor_format_gives_expected_trials(load_case, name):
    signal, path, *_ = load_case(name)
    signal.to_events_table().to_csv("events.csv", index=False)
    trials = read_trials(("01", path, "events.csv" if name == "a.con" else ""), window=[0, 0.5])
    assert_allclose(trials.X, signal.extract_trials(100), atol=0.06)
    assert [label[-1] for label in trials.table["label"]] == signal.labels


@pytest.mark.parametrize("name", FORMATS)
@given(
    picks=st.lists(st.integers(0, 4), min_size=1, unique=True),
    edges=st.lists(st.integers(0, 5999), min_size=2, max_size=2),
)
def test_partial_read_equals_slice_of_full_read(load_case, name, picks, edges):
    *_, recording, reference = load_case(name)
    start, stop = min(edges), max(edges) + 1
    assert_allclose(recording.read(picks, start, stop), reference[picks, start:stop], atol=1e-4)


def test_nihon_kohden_block_boundaries_are_gaps(load_case):
    assert set(load_case("blocks.EEG")[2].gap_samples) == {2000, 4000}


def test_kit_epochs_are_labelled_by_a_table():
    signal = SyntheticSignal(200)
    vendor_writers.write_kit(signal, Path("a.sqd"), epoch=(20, 120))
    signal.to_events_table()[["trial_type"]].to_csv("events.csv", index=False)
    trials = read_trials(("01", "a.sqd", "events.csv"), window=[0, 0.5])
    assert_allclose(trials.X, signal.extract_trials(100), atol=0.01)
    assert get_labels(trials) == signal.labels


@pytest.mark.parametrize(
    ("name", "package"), [("ant.cnt", "antio"), ("a.mff", "mffpy"), ("a.cdt", "curryreader")]
)
def test_missing_package_error_gives_install_command(load_case, monkeypatch, name, package):
    Path("ant.cnt").write_bytes(b"RIFF" + bytes(99))
    path = load_case(name)[1] if name in FORMATS else name
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=f"pip install {package}$"):
        open_run(Run("01", path), PreprocessingConfig())
