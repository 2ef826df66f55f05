"""The user's columns follow each event to its trial."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from helpers.factories import extract_subject_trials, make_study_config, write_npz
from helpers.file_writers import SyntheticSignal
from onelayer import InputError
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import Trials
from onelayer.io.registry import open_run
from onelayer.preprocessing.epoch_layout import RunMetadata
from onelayer.preprocessing.epoching import extract_trials
from onelayer.preprocessing.in_memory import (
    convert_arrays_to_recording,
    convert_epochs_to_recording,
)
from onelayer.study.subjects import plan_subjects

HALF_SECOND_WINDOW = {"window": [0, 0.5]}
X = np.random.default_rng(0).normal(size=(12, 2, 16)).astype("f4")


def extract_array_trials(y, settings=None, **arguments):
    config = PreprocessingConfig(**settings or {})
    return extract_trials([convert_arrays_to_recording(X, y, 64, config, **arguments)], config)[0]


def test_columns_of_the_table_and_of_events_reach_the_trials_and_survive_saving():
    signal = SyntheticSignal()
    signal.to_events_table().assign(RT=np.arange(27) / 8, group="x").to_csv(
        "a.tsv", sep="\t", index=False
    )
    signal.to_events_table().assign(rt=1, group=range(27)).to_csv("b.tsv", sep="\t", index=False)
    Path("recordings.tsv").write_text(
        "subject,path,events,Session,drug\n"
        f"07,{signal.write('a.csv')},a.tsv,pre,no\n07,{SyntheticSignal(seed=1).write('b.csv')},b.tsv,post,\n"
    )
    trials, log = extract_subject_trials(**HALF_SECOND_WINDOW)
    table = trials.table
    assert set(table["subject"]) == {"07"} and list(table["run"]) == [0] * 27 + [1] * 27
    assert list(table["session"]) == ["pre"] * 27 + ["post"] * 27
    assert list(table["RT"][25:29]) == ["3.125", "3.25", "1", "1"]
    assert list(table["user_group"][26:29]) == ["x", "0", "1"] and table["group"].nunique() == 54
    assert any(
        "b.csv: The column 'group' is kept as 'user_group'" in note for note in trials.origin.notes
    )
    assert {"subject", "session", "run", "drug", "RT"} < set(log)
    trials.save(Path("trials.npz"))
    pd.testing.assert_frame_equal(Trials.load(Path("trials.npz")).table, table)
    study = make_study_config(where={"rt": [0.125, 1]}, **HALF_SECOND_WINDOW)
    (run, _) = plan_subjects(make_study_config(**HALF_SECOND_WINDOW))["07"].runs
    levels = RunMetadata.from_recording(open_run(run, study), study).column_levels
    assert levels["session"] == ["pre"] and levels["RT"] == ["0.125", "1.0"]


def test_further_arrays_of_an_npz_are_columns():
    trials, _ = extract_subject_trials(
        write_npz("a.npz", run=np.arange(48) // 24 + 5, rt=np.arange(48.0), V=[1, 2])
    )
    assert list(trials.table["run"]) == [0] * 24 + [1] * 24 and trials.table["rt"][3] == "3"
    assert any("ignored: V" in note for note in trials.origin.notes)


def test_arrays_keep_their_order_and_their_runs_onsets_and_sessions():
    table = pd.DataFrame({"session": [*"ab"] * 6, "run": 1, "onset": 20.0 - np.arange(12)})
    trials = extract_array_trials(
        [1.0, 2.0] * 6, table=table[::-1], groups=np.arange(12) // 3, tmin=-0.125
    )
    assert_array_equal(trials.X, X)
    assert trials.axis[0] == -0.125 and trials.classes == ["1", "2"]
    assert list(trials.table["run"]) == [0, 1] * 6 and list(trials.table["session"]) == [*"ba"] * 6
    assert list(trials.table["onset"]) == list(range(9, 21))
    assert list(trials.table["group"]) == list(np.arange(12) // 3)


@pytest.mark.parametrize("onset", [0.5, "b"])
def test_onset_column_without_times_stays_a_user_column(onset):
    table = extract_array_trials([1, 2] * 6, table={"onset": [onset] * 12}).table
    assert set(table["user_onset"]) == {str(onset)} and not table["duration"].any()


def test_epochs_match_their_saved_file_and_are_not_modified():
    signal = SyntheticSignal()
    metadata = pd.DataFrame({"subject": ["a"] * 13 + ["b"] * 14, "word": range(27)})
    raw = signal.to_raw()
    raw.annotations.append(1.1, 0.1, "BAD_blink")
    events = np.column_stack([signal.event_samples, 0 * signal.event_samples, signal.markers])
    epochs = mne.Epochs(raw, events, tmin=0, tmax=63 / 128, baseline=None, metadata=metadata)
    trials, _ = extract_trials(
        [convert_epochs_to_recording(epochs, PreprocessingConfig())], PreprocessingConfig()
    )
    assert len(epochs.events) == 27
    assert_allclose(trials.X, signal.extract_trials(64)[1:], atol=1e-4)
    assert list(trials.table["subject"]) == list(metadata["subject"][1:])
    epochs.save("a-epo.fif")
    stored = extract_subject_trials("a-epo.fif")[0].table
    shared_columns = ["label", "run", "onset", "duration", "group", "word"]
    pd.testing.assert_frame_equal(stored[shared_columns], trials.table[shared_columns])


def test_numeric_target_needs_no_classes_and_drops_missing_values():
    signal = SyntheticSignal()
    table = signal.to_events_table()[["onset"]].assign(RT=["n/a", "miss", *np.arange(25) / 3])
    table.to_csv("e.csv", index=False)
    trials, log = extract_subject_trials(
        ("01", signal.write("a.csv"), "e.csv"), target="rt", **HALF_SECOND_WINDOW
    )
    assert_array_equal(trials.table["rt"], np.arange(25) / 3)
    assert list(log["dropped"][:3]) == ["rt is no number"] * 2 + [""]
    values = np.random.default_rng(0).normal(size=12)
    assert_array_equal(
        extract_array_trials(None, {"target": "rt"}, table={"rt": values}).table["rt"], values
    )
    assert_array_equal(extract_array_trials(values, {"target": "rt"}).table["rt"], values)
    selected = extract_array_trials(
        [1, 2] * 6, {"target": "rt", "events": [2]}, table={"rt": values}
    )
    assert_array_equal(selected.table["rt"], values[1::2])


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (None, {}, "y is needed"),
        ([1, 2], {}, "y needs 12"),
        ([1] * 12, {"table": {"rt": [1]}}, "rt needs 12"),
        ([1] * 12, {"channels": ["Cz"]}, "channels needs 2"),
    ],
)
def test_invalid_argument_is_named_in_the_error(y, arguments, message):
    with pytest.raises(InputError, match=message):
        extract_array_trials(y, **arguments)
