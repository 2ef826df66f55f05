"""Every recording, channel row and event is either used or reported as left out."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onelayer
from helpers.factories import extract_subject_trials, make_study_config
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, has_note, read_trials, write_bids_run
from onelayer import InputError
from onelayer.io import bids
from onelayer.utils.errors import ErrorDetail, add_subject_to_errors


def write_channel_rows(*rows):
    table = pd.DataFrame(rows, columns=["name", "type", "status"])
    table.to_csv("bids/task-a_channels.tsv", sep="\t", index=False)


@pytest.mark.parametrize(
    ("recorded", "row"),
    [
        ("Cz", "CZ"),
        ("EEG Cz-REF", "Cz"),
        ("Cz..", "cz"),
        ("T3", "T7"),
        ("POL LA 01", "LA1"),
        ("E001", "e_1"),
    ],
)
@pytest.mark.parametrize(("channel_type", "status"), [("EEG", "bad"), ("EOG", "good")])
def test_channel_row_applies_despite_its_spelling(recorded, row, channel_type, status):
    write_bids_run("sub-01_task-a", channels=("C3", recorded, "C4"))
    write_channel_rows((row, channel_type, status), ("c4", "EEG", "good"), ("C3", "EEG", "good"))
    assert read_trials(recordings="bids", **HALF_SECOND).channels == ["C3", "C4"]


def test_primed_contact_is_another_channel():
    write_bids_run("sub-01_task-a", channels=("A1", "A'1", "A10"))
    write_channel_rows(("a'1", "SEEG", "bad"), ("a1", "SEEG", "good"), ("a10", "SEEG", "good"))
    assert read_trials(recordings="bids", **HALF_SECOND).channels == ["A1", "A10"]


def test_unmatched_bad_row_is_refused_only_if_a_channel_lacks_a_row():
    write_bids_run("sub-01_task-a")
    rows = [("C3", "EEG", "good"), ("C4", "EEG", "good"), ("Vertex", "EEG", "bad")]
    write_channel_rows(*rows)
    with pytest.raises(InputError, match=r"marks Vertex as bad.* its Cz have no row"):
        extract_subject_trials(recordings="bids", **HALF_SECOND)
    write_channel_rows(*rows, ("Cz", "EEG", "good"))
    assert has_note(read_trials(recordings="bids", **HALF_SECOND), "match no channel: Vertex")


def test_runs_with_unknown_or_reordered_entities_are_used():
    names = ["sub-01_task-a_run-1", "sub-01_run-2_task-a", "sub-02_task-a_cap-wet"]
    paths = [write_bids_run(name, seed) for seed, name in enumerate(names)]
    paths.append(Path("bids/sub-02/eeg/sub-02_task-a_run-2_eeg.mefd"))
    (paths[-1] / "C3.timd").mkdir(parents=True)
    runs = bids.list_bids_runs(Path("bids"), {})
    assert {Path(run.path) for run in runs} == set(paths)
    assert sum(run.events is not None for run in runs) == 3


def test_recordings_that_are_not_bids_runs_are_reported():
    source = write_bids_run("sub-01_task-a")
    others = ["sub-01/eeg/retry.edf", "pilot/a.bdf", "sub-02/eeg/sub-02_task-a_eeg.nwb"]
    others += ["sub-03/eeg/sub-01_task-a_run-2_eeg.edf", "sub-04/meg/sub-04_task-a_meg.fif"]
    for other in others:
        Path("bids", other).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, Path("bids", other))
    notes = " ".join(read_trials(recordings="bids", **HALF_SECOND).origin.notes)
    assert [other for other in others if Path(other).name not in notes] == []


def test_where_leaves_out_runs_and_subjects_without_opening_them():
    SyntheticSignal().write("a.edf")
    rows = ["subject,path,phase", "1,a.edf,pre", "1,absent.edf,post", "2,other.edf,post"]
    Path("recordings.tsv").write_text("\n".join(rows))
    trials = onelayer.load_trials(
        make_study_config(where={"phase": "pre"}, **HALF_SECOND).model_dump()
    )
    assert len(trials) == 27
    assert "Left out by where: absent.edf, other.edf." in trials.origin.notes


def test_where_on_an_event_column_may_empty_a_run_but_not_a_subject():
    write_bids_run("sub-1_task-a_run-1", block="practice")
    write_bids_run("sub-1_task-a_run-2", 1, block="main")
    trials, log = extract_subject_trials(recordings="bids", where={"block": "main"}, **HALF_SECOND)
    assert len(trials) == 27 and len(log) == 54
    assert has_note(trials, "run-1_eeg.edf: This run gives no trial")
    with pytest.raises(InputError, match=r"Dropped: block is not test \(54\)"):
        extract_subject_trials(recordings="bids", where={"block": "test"}, **HALF_SECOND)


def test_run_without_trials_states_why_its_events_were_dropped():
    with pytest.raises(InputError, match=r"no trial.*ends after the recording \(27\)") as caught:
        extract_subject_trials(SyntheticSignal().write("a.edf"), window=[0, 40])
    assert caught.value.path == "a.edf"


def test_error_names_the_channel_that_exceeds_reject():
    X = np.random.default_rng(0).normal(size=(20, 3, 16)) * [[1], [500], [1]]
    names = ["Cz", "Fp1", "Pz"]
    np.savez("a.npz", X=X, y=[1, 2] * 10, sfreq=64, channels=names)
    Path("recordings.tsv").write_text("subject,path\n1,a.npz")
    message = r"spans more than 100 µV \(20\)\. Trials over reject, by channel: Fp1 \(20\)\."
    with pytest.raises(InputError, match=message):
        onelayer.load_trials({"study": "s", "recordings": "recordings.tsv"}, reject=100)
    with pytest.raises(InputError, match=message):
        onelayer.decode(X, [1, 2] * 10, sfreq=64, ch_names=names, reject=100)


def test_error_fields_survive_nesting_and_pickling():
    with pytest.raises(InputError) as caught, add_subject_to_errors("07"):
        raise InputError(
            "First.", ErrorDetail("Second.", path="b.edf"), path=Path("a.edf"), key="window"
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.subject, error.path, error.key) == ("07", None, "window")
    assert [problem.path for problem in error.details] == ["a.edf", "b.edf"]
    assert error.problems == ["Subject 07: First.", "Subject 07: Second."]
