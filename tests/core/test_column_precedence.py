"""A study key refers to the user's column, also where a built-in column has the same name."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import onelayer
from helpers.factories import extract_subject_trials, make_study_config
from helpers.file_writers import SyntheticSignal
from onelayer.api.inputs import convert_to_subject_trials
from onelayer.core import columns
from onelayer.core.trials import Trials
from onelayer.study.schema import Study
from onelayer.study.subjects import plan_subjects

X = np.random.default_rng(0).normal(size=(24, 2, 16))
LABELS = ["a", "b"] * 12
LEVELS = np.arange(24) // 2 % 3 + 7


def load_in_memory(data, arrays=None, **settings):
    study = Study.from_mapping({"study": "s", "recordings": "-"} | settings)
    (trials,) = convert_to_subject_trials(data, study, arrays or {}).values()
    return trials


def load_with_table(source, table, **settings):
    if source == "array":
        return load_in_memory(X, {"y": LABELS, "sfreq": 64, "table": table}, **settings)
    events = np.column_stack([np.arange(24) * 100, np.zeros(24, int), [1, 2] * 12])
    info = mne.create_info(2, 64, "eeg")
    epochs = mne.EpochsArray(X * 1e-6, info, events, metadata=pd.DataFrame(table), verbose=False)
    return load_in_memory(epochs, **settings)


def get_column(trials, name):
    return list(trials.table[columns.match_column_name(name, trials.table.columns)].astype(str))


@pytest.mark.parametrize("source", ["array", "epochs"])
@pytest.mark.parametrize("name", columns.BUILTIN_COLUMNS)
def test_every_key_refers_to_the_user_column(source, name):
    table, expected = {name: LEVELS}, list(LEVELS.astype(str))
    if name == "onset":  # repeated values, which cannot be the epochs' times
        table["onset"] = np.sort(LEVELS)
        expected.sort()
    trials = load_with_table(source, table)
    assert get_column(trials, name) == expected
    assert get_column(load_in_memory(trials, window=[0, 0.125]), name) == expected
    assert get_column(load_with_table(source, table, where={name: 8}), name) == ["8"] * 8
    assert list(load_with_table(source, table, label_column=name).table["label"]) == expected
    regression = load_with_table(source, table, target=name)
    assert_array_equal(regression.y, table[name])
    assert regression.classes == [name]
    assert_array_equal(load_in_memory(regression, window=[0, 0.125]).y, table[name])


@pytest.mark.parametrize("order", [1, -1])
def test_column_with_the_prefix_in_its_own_name_stays_distinct(order):
    table = dict([("label", LEVELS), ("user_label", LEVELS + 10)][::order])
    trials = load_with_table("array", table)
    assert get_column(trials, "label") == list(LEVELS.astype(str))
    assert get_column(trials, "user_label") == list((LEVELS + 10).astype(str))


def test_columns_of_event_file_and_recordings_table_take_precedence():
    signal = SyntheticSignal()
    durations = np.arange(27) / 100
    signal.to_events_table().assign(duration=durations, Group=np.arange(27) % 4).to_csv(
        "e.csv", index=False
    )
    Path("recordings.tsv").write_text(f"subject,path,events,run\n1,{signal.write('a.csv')},e.csv,x")
    trials, _ = extract_subject_trials(window=[0, 0.5], target="duration")
    assert_array_equal(trials.y, durations)
    assert set(trials.table["duration"]) == {0.5}
    assert get_column(trials, "group") == list("0123" * 7)[:27]
    assert get_column(trials, "run") == ["x"] * 27
    assert plan_subjects(make_study_config(window=[0, 0.5], split="group"))


def test_marker_column_holds_the_markers_before_events_merges_them():
    signal = SyntheticSignal()
    codes = np.arange(27) % 4 + 1
    for name, spelling in {"a": "S  {}", "b": "{}"}.items():
        events = signal.to_events_table()[["onset"]].assign(
            trial_type=[*map(spelling.format, codes)]
        )
        events.to_csv(f"{name}.tsv", sep="\t", index=False)
    runs = (
        ("1", signal.write("a.csv"), "a.tsv"),
        ("1", SyntheticSignal(seed=1).write("b.csv"), "b.tsv"),
    )
    settings = {"window": [0, 0.5], "events": {1: "x", 2: "x", 3: "y", 4: "y"}}
    trials, _ = extract_subject_trials(*runs, **settings)
    expected = list(codes.astype(str)) * 2
    assert list(trials.table["marker"]) == expected
    assert list(load_in_memory(trials, window=[0, 0.25]).table["marker"]) == expected
    metadata = plan_subjects(make_study_config(split="marker", **settings))["1"].metadata
    assert metadata.column_levels["marker"] == ["1", "2", "3", "4"]


def test_marker_of_hand_made_trials_defaults_to_the_label():
    trials = Trials(X, 64.0, ["Cz", "Pz"], pd.DataFrame({"label": LABELS, "duration": LEVELS}))
    assert list(trials.table["marker"]) == LABELS
    assert get_column(load_in_memory(trials), "duration") == list(LEVELS.astype(str))


@pytest.mark.parametrize("name", ["group", "label", "marker", "run"])
def test_split_holds_out_whole_levels_of_the_user_column(name):
    levels = np.arange(24) // 4
    result = onelayer.decode(
        X, LABELS, sfreq=64, table={name: levels}, split=name, approaches="linear", permutations=1
    )
    tested = np.unique(result.tables["predictions"]["trial"])
    assert 0 < len(tested) < 24
    assert_array_equal(tested, np.flatnonzero(np.isin(levels, levels[tested])))
