"""Behaviour that all file formats share: equal trials, groups and error messages."""

from pathlib import Path

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat

import onelayer
from helpers.factories import (
    decode_final_model,
    extract_subject_trials,
    make_study_config,
    write_npz,
    write_recordings_table,
)
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, get_labels, read_trials
from onelayer import InputError
from onelayer.cli import main
from onelayer.study.subjects import plan_subjects

FILES = [
    "a_raw.fif",
    "a.edf",
    "a.bdf",
    "a.gdf",
    "a.vhdr",
    "a.set",
    "a.csv",
    "a.tsv",
    "a.npz",
    "a-epo.fif",
    "a-epo.set",
    "a.mat",
    "a.xdf",
]


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_trials(name):
    signal = SyntheticSignal()
    trials = read_trials(signal.write(name), **HALF_SECOND)
    assert trials.channels == list(signal.channels) and trials.sfreq == 128
    assert get_labels(trials) == signal.labels
    assert_allclose(trials.X, signal.extract_trials(64), atol=2e-3)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["empty", "truncated", "wrong"])
def test_corrupt_file_gives_one_error_line_with_its_name(name, damage, capfd):
    SyntheticSignal().write(name)
    target = Path("a.eeg" if (name, damage) == ("a.vhdr", "truncated") else name)
    content = target.read_bytes()
    if damage == "truncated":
        content = content[: len(content) // 2]
        content = content[: content.rindex(b"\n") + 9] if target.suffix[-2:] == "sv" else content
    target.write_bytes({"empty": b"", "truncated": content, "wrong": bytes(range(256)) * 9}[damage])
    capfd.readouterr()
    if (name, damage) == ("a.xdf", "truncated"):  # complete chunks remain readable
        assert main(["inspect", name]) == 1 or "warns" in capfd.readouterr().out
        return
    assert main(["inspect", name]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"Error: {name}")


def test_nothing_is_unpickled():
    class PicklePayload:
        def __reduce__(self):
            return Path("unpickled").touch, ()

    with pytest.raises(InputError, match="never unpickled"):
        extract_subject_trials(write_npz("a.npz", y=np.array([PicklePayload()] * 48)))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, 2]}, "y needs 48"),
        ({"X": np.zeros((48, 9))}, "trials, channels"),
        ({"group": range(48)}, "'groups'"),
    ],
)
def test_invalid_array_raises_input_error(change, message):
    with pytest.raises(InputError, match=message):
        extract_subject_trials(write_npz("a.npz", **change))


def test_groups_hold_across_files_and_identical_trials_are_one_group():
    trials = read_trials(
        write_npz("a.npz", groups=np.arange(48) // 2),
        write_npz("b.npz", 1, groups=np.arange(48) // 2),
    )
    assert trials.table["group"].nunique() == 24
    trials = read_trials(write_npz("a.npz"), write_npz("b.npz"))
    assert trials.table["group"].nunique() == 48


def test_runs_in_different_units_are_refused():
    with pytest.raises(InputError, match=r"a\.npz .* b\.npz"):
        extract_subject_trials(
            write_npz("a.npz"),
            write_npz("b.npz", X=1e-6 * np.random.default_rng(0).normal(size=(48, 2, 16))),
        )


def test_edf_with_gaps_is_refused():
    content = bytearray(Path(SyntheticSignal().write("a.edf")).read_bytes())
    content[192:197] = b"EDF+D"
    Path("a.edf").write_bytes(content)
    assert len(read_trials("a.edf", **HALF_SECOND).X) == 27
    Path("a.edf").write_bytes(content.replace(b"+29\x14\x14", b"+39\x14\x14"))
    with pytest.raises(InputError, match="gaps in time"):
        extract_subject_trials("a.edf", **HALF_SECOND)


def test_bids_filters_and_bad_channels_are_applied():
    signal = SyntheticSignal()
    for subject, session, task in [
        ("01", "a", "see"),
        ("01", "b", "see"),
        ("02", "a", "see"),
        ("02", "a", "hear"),
    ]:
        raw = SyntheticSignal(seed=int(subject) - 1).to_raw()
        raw.info["bads"] = ["Cz"]
        path = mne_bids.BIDSPath(subject, session, task, root="bids", datatype="eeg")
        mne_bids.write_raw_bids(
            raw, path, format="BrainVision", allow_preload=True, event_id={"1": 7, "2": 8}
        )
    config = {"recordings": "bids", **HALF_SECOND}
    with pytest.raises(InputError, match="tasks hear, see"):
        extract_subject_trials(**config)
    subjects = plan_subjects(make_study_config(bids={"tasks": "see"}, **config))
    assert {name: len(subject.runs) for name, subject in subjects.items()} == {"01": 2, "02": 1}
    trials = read_trials(bids={"tasks": "see", "subjects": "01", "sessions": "b"}, **config)
    assert trials.channels == ["C3", "C4", "T6"] and trials.classes == ["1", "2"]
    assert_allclose(trials.X, signal.extract_trials(64)[:, [0, 1, 3]], atol=1e-3)


def test_overlapping_epochs_keep_their_times():
    epochs = mne.Epochs(
        SyntheticSignal().to_raw(), tmin=-0.25, tmax=1.25, baseline=None, decim=2, preload=True
    )
    epochs.save("a-epo.fif")
    trials = read_trials("a-epo.fif", window=[0, 0.5])
    assert_allclose(trials.table["onset"], SyntheticSignal().event_samples / 128)
    assert_allclose(trials.X, SyntheticSignal().extract_trials(64)[..., ::2], atol=1e-4)
    assert trials.table["duration"].min() >= 1.5


def test_all_problems_are_reported_together():
    Path("empty.edf").touch()
    write_recordings_table(
        "gone.edf",
        "empty.edf",
        SyntheticSignal().write("a.csv"),
        SyntheticSignal(sfreq=160).write("b.csv"),
    )
    with pytest.raises(InputError) as caught:
        extract_subject_trials(channels=["Oz"], events=[1, 9], **HALF_SECOND)
    for part in (
        "gone.edf does not exist",
        "empty.edf is empty",
        "no channel Oz",
        "160 Hz",
        "marker 9",
    ):
        assert part in str(caught.value)


def test_study_over_memory_limit_raises_with_estimate():
    simulation = {"trials": 2000, "classes": 200}
    with pytest.raises(InputError, match=r"about \d+ GB .* limit is 64 GB"):
        extract_subject_trials(
            simulation=simulation, recordings="data/generated/x/recordings.tsv", window=[0, 2.8]
        )


def test_copies_of_one_recording_get_the_same_groups():
    signal = SyntheticSignal()
    signal.to_raw().filter(2, 40).save("clean_raw.fif")
    trials = read_trials(
        signal.write("a.edf"), signal.write("a.npz"), "clean_raw.fif", **HALF_SECOND
    )
    assert list(trials.table["group"]) == list(range(27)) * 3
    trials = read_trials("a.edf", SyntheticSignal(seed=1).write("b.edf"), **HALF_SECOND)
    assert trials.table["group"].nunique() == 54


def test_split_fif_continuation_is_not_a_run():
    SyntheticSignal(1024, seconds=200).to_raw().save("a_raw.fif", split_size="3MB")
    with pytest.raises(InputError, match=r"a_raw-1\.fif is a part of a_raw\.fif"):
        extract_subject_trials("a_raw.fif", "a_raw-1.fif", **HALF_SECOND)
    assert main(["init", ".", "--into", "new"]) == 0
    assert Path("new/recordings.tsv").read_text().count(".fif") == 1


def test_eeglab_epoch_is_labelled_by_its_event_at_time_zero():
    signal = SyntheticSignal()
    content = {
        key: value for key, value in loadmat(signal.write("a-epo.set")).items() if key[0] != "_"
    }
    events, epochs = [], np.empty(27, [("event", "O"), ("eventtype", "O"), ("eventlatency", "O")])
    for index, marker in enumerate(signal.markers):
        latencies = {str(marker): 0.0} | ({"rt": 250.0} if index % 3 else {})
        epochs[index] = (
            len(events) + 1.0 + np.arange(len(latencies)),
            np.array([*latencies], "O"),
            np.array([*latencies.values()], "O"),
        )
        events += [
            (name, index * 64 + 1 + ms * 0.128, index + 1.0) for name, ms in latencies.items()
        ]
    content |= {
        "epoch": epochs,
        "event": np.array(events, [("type", "O"), ("latency", "O"), ("epoch", "O")]),
    }
    savemat("a-epo.set", content, appendmat=False)
    assert list(read_trials("a-epo.set").table["label"]) == signal.labels


def test_epochs_metadata_supplies_labels_and_filters_and_is_optional():
    signal = SyntheticSignal()
    epochs, labels = signal.to_epochs(64), np.resize(["a", "b", "b", None], 27)
    epochs.metadata = pd.DataFrame({"seen": labels, "correct": [np.nan, *[1.0] * 26]})
    epochs.save("a-epo.fif")
    trials, log = extract_subject_trials("a-epo.fif", label_column="seen", where={"correct": 1})
    assert log["dropped"].value_counts().to_dict() == {
        "": 20,
        "its marker is no class": 6,
        "correct is not 1": 1,
    }
    model = decode_final_model(trials)
    assert list(onelayer.predict(model, "a-epo.fif")["label"]) == [name or "" for name in labels]
    assert set(onelayer.predict(model, signal.write("b-epo.fif"))["label"]) == {""}
