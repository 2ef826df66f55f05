"""Trials that are cut once get other classes or a numeric target from their table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from helpers.factories import extract_subject_trials, make_study_config, write_npz
from onelayer import InputError, Trials
from onelayer.api import inputs
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.targets import ClassificationTarget, RegressionTarget
from onelayer.preprocessing.labeling import relabel_trials
from onelayer.preprocessing.leakage.groups import merge_groups

MERGED_EVENTS = {0: "low", 1: "high", 2: "high"}


def load_trials(**overrides):
    reaction_times = np.where(np.arange(48) == 5, np.nan, np.arange(48) / 8)
    path = write_npz("a.npz", rt=reaction_times, hand=["left", "right"] * 24)
    return extract_subject_trials(path, **{"baseline": [0, 0.125]} | overrides)[0]


@pytest.mark.parametrize("features", ["waveform", "spectrum"])
@pytest.mark.parametrize(
    "overrides",
    [
        {"events": {1: "one", 2: "two"}},
        {"events": None, "label_column": "hand"},
        {"target": "rt"},
        {"where": {"hand": "left"}},
    ],
    ids=str,
)
def test_relabelled_trials_equal_trials_that_are_cut_again(monkeypatch, features, overrides):
    trials = load_trials(events=MERGED_EVENTS, features=features)
    expected = load_trials(**{"events": MERGED_EVENTS, "features": features} | overrides)
    monkeypatch.delattr(inputs, "extract_trials")
    actual = inputs.convert_to_subject_trials(trials, make_study_config(**overrides), {})["01"]
    assert actual.target == expected.target
    assert_array_equal(actual.X, expected.X)
    assert_array_equal(actual.y, expected.y)
    assert actual.origin.dropped == expected.origin.dropped
    assert PreprocessingConfig(**actual.origin.recipe) == PreprocessingConfig(
        **expected.origin.recipe
    )
    names = ["label", "trial", "dropped"]
    pd.testing.assert_frame_equal(actual.build_event_table()[names], expected.event_log[names])


def test_events_may_name_the_current_classes():
    trials = load_trials(events=MERGED_EVENTS)
    renamed = relabel_trials(trials, PreprocessingConfig(events={"low": "b", "high": "a"}))
    assert renamed.X is trials.X and renamed.classes == ["a", "b"]
    assert_array_equal(renamed.y, trials.y)
    assert renamed.origin.recipe["events"] == {"0": "b", "1": "a", "2": "a"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"events": [1, 7]}, "the marker 7"), ({"target": "age"}, "no column 'age'")],
)
def test_unknown_marker_or_column_raises_input_error(overrides, message):
    with pytest.raises(InputError, match=message):
        relabel_trials(load_trials(), PreprocessingConfig(**overrides))


def test_replaced_target_survives_selection_and_saving():
    trials = load_trials(target="rt")
    classes = trials.replace_target(ClassificationTarget(("0", "1", "2")))
    assert classes.X is trials.X and list(classes.y.astype(str)) == list(trials.table["label"])
    regression = classes.replace_target(RegressionTarget("rt")).take(slice(4))
    for original in classes, regression:
        original.save(Path("trials.npz"))
        assert Trials.load(Path("trials.npz")).target == original.target
    assert_array_equal(regression.y, np.arange(4) / 8)


def test_classes_follow_replaced_labels():
    trials = load_trials()
    relabelled = replace(trials, table=trials.table.assign(label=["x", "y"] * 24))
    assert relabelled.classes == ["x", "y"]
    assert list(relabelled.build_event_table()["label"]) == ["x", "y"] * 24


def test_merged_groups_are_transitive():
    merged = merge_groups(np.array([5, 0, 0, 1, 2]), np.array([*"abcca"]))
    assert list(merged) == [0, 1, 1, 1, 0]
