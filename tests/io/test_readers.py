"""Readers compared with a full read by their library, and variants of each format."""

import zipfile
from functools import cache
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import pyxdf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat
from scipy.signal import resample_poly

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal, make_matlab_struct_array
from helpers.trial_reading import HALF_SECOND, get_labels, has_note, read_trials
from onelayer import InputError
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.io.registry import open_run

REFERENCE_READERS = {
    **dict.fromkeys(
        ["a_raw.fif", "a.edf", "a.bdf", "a.gdf", "a.vhdr", "a.set", "a.lay"],
        lambda path: mne.io.read_raw(path, preload=True).get_data()[:4] * 1e6,
    ),
    "a.raw": lambda path: mne.io.read_raw_egi(path, preload=True).get_data()[:4] * 1e6,
    "a.csv": lambda path: pd.read_csv(path).to_numpy().T[1:5],
    "a.xdf": lambda path: pyxdf.load_xdf(path)[0][0]["time_series"].T,
    "a-epo.fif": lambda path: mne.read_epochs(path).get_data() * 1e6,
    "a-epo.set": lambda path: mne.read_epochs_eeglab(path).get_data() * 1e6,
    "a.npz": lambda path: np.load(path)["X"],
    "a.mat": lambda path: loadmat(path)["X"],
    "fieldtrip.mat": lambda path: np.stack(loadmat(path, simplify_cells=True)["data"]["trial"]),
}


def open_recording(path, events=None, **config):
    return open_run(Run("01", str(path), events), PreprocessingConfig(**config))


@pytest.fixture(scope="module")
def load_case(tmp_path_factory):
    """Return a cached function that maps a file name to its recording and reference array."""

    @cache
    def load(name):
        path = tmp_path_factory.mktemp("format") / name
        if name != "mixed.edf":
            signal = SyntheticSignal()
            write = signal.write_fieldtrip if name == "fieldtrip.mat" else signal.write
            write(str(path))
            return open_recording(path), REFERENCE_READERS[name](path)
        rng = np.random.default_rng(1)
        extra = [(site, rng.normal(500, 9, 30 * n), n) for site, n in [("ECG", 320), ("Pz", 48)]]
        SyntheticSignal(channels=("C3", "C4")).write_edf(path, extra)
        window = {"window": ("kaiser", 10), "padtype": "edge"}
        rows = [
            resample_poly(signal.data, 128, round(signal.sampling_frequency), **window)
            for signal in edfio.read_edf(path).signals
        ]
        return open_recording(path), np.array(rows)

    return load


@pytest.mark.parametrize("name", [*REFERENCE_READERS, "mixed.edf"])
@given(
    picks=st.lists(st.integers(0, 3), min_size=1, unique=True),
    edges=st.lists(st.floats(0, 1), min_size=2, max_size=2),
)
def test_partial_read_equals_slice_of_full_read(load_case, name, picks, edges):
    recording, reference = load_case(name)
    start, stop = sorted(int(edge * (recording.item_count - 1)) for edge in edges)
    part = slice(start, stop + 1)
    expected = reference[part, picks] if recording.is_epoched else reference[picks, part]
    assert_allclose(recording.read(picks, start, stop + 1), expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize("name", ["a.lay", "a.raw"])
def test_generic_mne_formats_give_expected_trials(name):
    signal = SyntheticSignal()
    trials = read_trials(signal.write(name), **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=2e-3)
    assert [label[-1] for label in trials.table["label"]] == signal.labels


def test_renamed_brainvision_files_with_ansi_markers_and_lowercase_units_are_read():
    signal = SyntheticSignal()
    signal.write("old.vhdr")
    marker_text = (
        Path("old.vmrk").read_text().replace("UTF-8", "ANSI") + "Mk99=Comment,geöffnet,9,1,0\n"
    )
    Path("a.vmrk").write_text(marker_text, "cp1252")
    Path("a.vhdr").write_text(Path("old.vhdr").read_text().replace("µV", "uv", 3))
    Path("old.eeg").rename("a.eeg")
    Path("old.vmrk").unlink()
    trials, log = extract_subject_trials("a.vhdr", events=[1, 2], **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)
    assert log["marker"][0] == "Comment/geöffnet" and has_note(trials, "a.eeg is read instead")
    with pytest.raises(InputError, match=r"a\.eeg is a part of a\.vhdr"):
        open_recording("a.eeg")


@pytest.mark.parametrize("name", ["a_raw.fif", "a-epo.fif"])
def test_projectors_are_applied_as_in_mne_epochs(name):
    signal = SyntheticSignal()
    raw = signal.to_raw().set_eeg_reference(projection=True)
    options = {"tmin": 0, "tmax": 63 / 128, "baseline": None, "preload": True}
    (raw if "raw" in name else mne.Epochs(raw, proj=False, **options)).save(name)
    trials = read_trials(name, **HALF_SECOND)
    assert_allclose(trials.X, mne.Epochs(raw, **options).get_data() * 1e6, atol=1e-4)
    assert has_note(trials, "projectors")
    trials = read_trials(name, projectors=False, **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


def test_filter_does_not_cross_acquisition_skip():
    signal = SyntheticSignal()
    signal.microvolts += 3000
    signal.microvolts[:, 1230:1270] = 0
    raw = signal.to_raw()
    raw.annotations.append(1230 / 128, 40 / 128, "BAD_ACQ_SKIP")
    raw.save("a_raw.fif")
    X = read_trials("a_raw.fif", bandpass=[4, 30], **HALF_SECOND).X
    signal.microvolts = raw.filter(4, 30).get_data() * 1e6
    assert_allclose(X, signal.extract_trials(64), atol=5e-3)


def test_meg_is_read_in_femtotesla_even_with_active_shielding():
    signal = SyntheticSignal()
    raw = signal.to_raw().set_channel_types({"C3": "mag", "C4": "grad"}, on_unit_change="ignore")
    with raw.info._unlock():
        raw.info["maxshield"] = True
    raw.save("a_raw.fif")
    trials = read_trials("a_raw.fif", **HALF_SECOND)
    assert trials.channels == ["Cz", "T6"] and has_note(trials, "channel_types")
    assert has_note(trials, "active shielding")
    X = read_trials("a_raw.fif", channel_types="meg", **HALF_SECOND).X
    assert_allclose(X / np.array([[1e9], [1e7]]), signal.extract_trials(64)[:, :2], atol=1e-4)


def test_library_warning_becomes_a_note():
    signal = SyntheticSignal()
    signal.event_samples[-1] = 9000
    assert has_note(read_trials(signal.write_edf("a.edf"), **HALF_SECOND), "Omitted 1 annotation")


@pytest.mark.parametrize("event_type", ["boundary", -99.0])
@pytest.mark.parametrize("gap_sample", [192, 193])
def test_eeglab_boundary_is_a_gap_between_two_samples(event_type, gap_sample):
    signal = SyntheticSignal()
    pairs = zip(signal.markers, signal.event_samples, strict=True)
    events = [{"type": float(code), "latency": sample + 1.0} for code, sample in pairs]
    signal.write_set(
        "a.set", [*events, {"type": event_type, "latency": gap_sample + 0.5, "duration": 900.0}]
    )
    assert open_recording("a.set").gap_samples == [gap_sample]
    assert len(read_trials("a.set", window=[0, (gap_sample - 128) / 128]).X) == 27
    _, log = extract_subject_trials("a.set", window=[0, (gap_sample - 127) / 128])
    assert log["dropped"][0].startswith("spans a gap")


def test_fields_of_eeglab_events_label_stimuli_and_not_responses():
    signal, events = SyntheticSignal(), []
    for code, sample in zip(signal.markers, signal.event_samples + 1.0, strict=True):
        events += [{"type": "square", "latency": sample, "position": float(code), "note": "x"}]
        events += [{"type": "rt", "latency": sample + 40, "position": float(code)}]
    trials, log = extract_subject_trials(
        signal.write_set("a.set", events), label_column="position", **HALF_SECOND
    )
    assert get_labels(trials) == signal.labels and len(log) == 54
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)
    locked = read_trials("a.set", label_column="position", where={"type": "rt"}, **HALF_SECOND)
    assert_allclose(locked.table["onset"], (signal.event_samples + 40) / 128)


@pytest.mark.parametrize("source", ["urevent", "set", "npz"])
def test_overlap_between_epochs_is_detected(source):
    signal = SyntheticSignal()
    X = signal.extract_trials(200)
    X -= X[..., :20].mean(axis=2, keepdims=True)
    events = [
        {"type": str(code), "latency": 200.0 * n + 1, "epoch": n + 1.0, "urevent": n + 1.0}
        for n, code in enumerate(signal.markers)
    ]
    stored = {"data": X.transpose(1, 2, 0).astype("f4"), "trials": 27}
    if source == "urevent":
        stored["urevent"] = make_matlab_struct_array(
            [{"latency": sample + 1.0} for sample in signal.event_samples]
        )
        stored["data"] += np.random.default_rng(0).normal(size=stored["data"].shape)
    by_class = np.argsort(signal.markers, kind="stable")
    np.savez("a.npz", X=X[by_class].astype("f4"), y=signal.markers[by_class], sfreq=128)
    table = read_trials(
        "a.npz" if source == "npz" else signal.write_set("a.set", events, **stored)
    ).table
    assert_allclose(np.diff(table["onset"]), np.diff(signal.event_samples) / 128)
    assert set(table["duration"]) == {200 / 128}


def test_trials_last_arrays_and_fieldtrip_structs_are_read():
    signal = SyntheticSignal()
    X, labels = signal.extract_trials(64), signal.labels
    savemat("a.mat", {"data": X.transpose(1, 2, 0), "labels": signal.markers, "Fs": 128})
    trials = read_trials("a.mat")
    assert_allclose(trials.X, X, atol=1e-4)
    assert get_labels(trials) == labels and has_note(trials, "(channels, samples, trials)")

    def make_cell_array(rows):
        return np.array([None, *rows], object)[1:]

    struct = {
        "label": make_cell_array(signal.channels),
        "fsample": 128.0,
        "trial": make_cell_array(X * 1e-6),
    }
    struct["time"] = make_cell_array([np.arange(-8, 56) / 128] * 27)
    struct["trialinfo"] = np.column_stack([signal.markers, range(27)])
    struct["sampleinfo"] = np.column_stack([signal.event_samples + 1, signal.event_samples + 64])
    savemat("b.mat", {"clean": struct})
    trials = read_trials("b.mat")
    assert_allclose(trials.X, X, atol=1e-4)
    assert_allclose(trials.table["onset"], (signal.event_samples + 8) / 128)
    assert get_labels(trials) == labels and trials.table["trialinfo2"][5] == "5"

    continuous = {
        "trial": make_cell_array([signal.microvolts]),
        "time": make_cell_array([np.arange(3840) / 128]),
    }
    savemat("c.mat", {"data": {"label": struct["label"], "fsample": 128.0} | continuous})
    signal.to_events_table().to_csv("e.csv", index=False)
    assert_allclose(read_trials(("01", "c.mat", "e.csv"), **HALF_SECOND).X, X, atol=1e-4)


def test_xdf_markers_stay_aligned_after_dropout_and_stream_is_selectable():
    signal = SyntheticSignal()
    kept = np.delete(
        np.arange(3840), range(signal.event_samples[4] + 10, signal.event_samples[4] + 50)
    )
    X = read_trials(signal.write_xdf("a.xdf", kept), **HALF_SECOND).X
    assert_allclose(X, np.delete(signal.extract_trials(64), 4, 0), atol=1e-4)
    with pytest.raises(InputError, match=r"amplifier, other\. .* key stream"):
        extract_subject_trials(signal.write_xdf("b.xdf", second_stream_name="other"), **HALF_SECOND)
    trials = read_trials("b.xdf", stream="amplifier", trigger="stimuli", **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shape"), [("X", (9, 2 * 10**9, 5)), ("X", (9, 99, 10**12)), ("y", (10**12,))]
)
def test_npz_with_oversized_header_shape_raises_input_error(name, shape):
    arrays = {"X": np.zeros((9, 2, 5)), "y": np.arange(9), "sfreq": 64}
    np.savez("a.npz", **{key: value for key, value in arrays.items() if key != name})
    with zipfile.ZipFile("a.npz", "a") as archive, archive.open(f"{name}.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="claims"):
        extract_subject_trials("a.npz")
