import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.factories import make_evoked_arrays, make_study_config, make_trials_from_arrays
from onelayer import InputError
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX, draw_distinct_splits, make_split


def make_empty_trials(y, **columns):
    return make_trials_from_arrays(np.zeros((len(y), 1, 2)), y, **columns)


def list_folds(split):
    return [split.outer_fold, *split.folds, *split.refit_folds]


def test_default_split_matches_paper():
    trials = make_empty_trials(np.random.default_rng(0).permutation(np.arange(2000) % 100))
    split = make_split(trials, make_study_config(), 0)
    assert set(np.bincount(trials.labels[split.train])) == {14}
    assert set(np.bincount(trials.labels[split.test])) == {6}
    assert [sorted(trials.labels[fold.test]) for fold in split.folds] == [list(range(100))] * 14
    assert len(split.holdout_folds) == 1


@given(
    st.integers(0, 999),
    st.sampled_from(["random", "blocks", "chronological"]),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([1, 4]),
    st.integers(FINAL_SPLIT_INDEX, 12),
)
def test_no_group_is_cut_and_no_window_is_shared(seed, method, runs, size, split_index):
    rng = np.random.default_rng(seed)
    y = np.repeat(rng.permutation(np.arange(400 // size) % 3), size)
    run, group = np.arange(400) * runs // 400, np.arange(400) // size
    onset = np.concatenate([np.cumsum(rng.uniform(0.5, 1.5, 400 // runs)) for _ in range(runs)])
    trials = make_empty_trials(y, run=run, group=group, onset=onset, duration=0.8)
    split = make_split(trials, make_study_config(split=method, seed=seed), split_index)
    for fold in list_folds(split):
        assert not set(group[fold.train]) & set(group[fold.test])
        same_run = run[fold.train, None] == run[fold.test]
        assert (np.abs(onset[fold.train, None] - onset[fold.test])[same_run] >= 0.8 - 1e-6).all()
    for fold in list_folds(split)[1:]:
        assert {*fold.train, *fold.test} <= set(split.train)
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(split.train)
    assert (
        len(split.test) == 0
        if split_index == FINAL_SPLIT_INDEX
        else set(y[split.test]) == {0, 1, 2}
    )


def test_split_depends_only_on_seed_and_index():
    trials = make_trials_from_arrays(*make_evoked_arrays())
    tests = [
        tuple(make_split(trials, make_study_config(**keys), index).test)
        for keys, index in [({}, 3), ({"permutations": 50}, 3), ({}, 4), ({"seed": 1}, 3)]
    ]
    assert tests[0] == tests[1] and len(set(tests)) == 3


def test_auto_holds_out_whole_runs_of_continuous_recordings():
    y, run = np.arange(120) % 2, np.arange(120) // 20
    split = make_split(make_empty_trials(y, run=run, continuous=True), make_study_config(), 0)
    assert len(set(run[split.test])) == 2
    assert all(not set(run[fold.train]) & set(run[fold.test]) for fold in list_folds(split))
    assert (
        make_split(make_empty_trials(y, run=run), make_study_config(), 0).unit_type
        == "random trials"
    )


def test_few_runs_give_stretches_of_time():
    split = make_split(make_empty_trials(np.arange(200) % 2), make_study_config(split="blocks"), 0)
    assert len(split.test) == 60 and np.sum(np.diff(split.test) > 1) <= 2


def test_rare_classes_still_get_a_split():
    y = np.random.default_rng(0).permutation(np.arange(200) % 50)
    assert set(
        y[make_split(make_empty_trials(y), make_study_config(split="blocks"), 0).test]
    ) == set(y)


def test_chronological_tests_the_last_trials_once():
    config = make_study_config(split="chronological")
    assert config.permutations == 1
    assert list(make_split(make_empty_trials(np.arange(100) % 2), config, 0).test) == list(
        range(70, 100)
    )


def test_class_in_too_few_groups_raises_input_error():
    trials = make_empty_trials(np.repeat(["a", "a", "a", "b", "b"], 4), group=np.arange(20) // 4)
    with pytest.raises(InputError, match=r"class b .* at least 3"):
        make_split(trials, make_study_config(), 0)


def test_repeated_split_is_drawn_once():
    trials = make_empty_trials(np.arange(90) % 2, run=np.arange(90) // 30, continuous=True)
    outer_splits = dict(draw_distinct_splits(trials, make_study_config(), 10))
    assert sorted(np.concatenate([outer.test for outer in outer_splits.values()])) == list(
        range(90)
    )


@pytest.mark.parametrize("split", ["Session", {"by": "session"}])
@pytest.mark.parametrize("levels", [2, 5])
def test_column_split_holds_out_whole_levels(split, levels):
    session = np.random.default_rng(0).integers(levels, size=120).astype(str)
    trials = make_empty_trials(np.arange(120) % 2, session=session, group=np.arange(120) // 2)
    column_split = make_split(trials, make_study_config(split=split), 0)
    assert set(column_split.test) == set(
        np.flatnonzero(np.isin(session, session[column_split.test]))
    )
    for fold in list_folds(column_split):
        assert len(fold.train) and not set(fold.train // 2) & set(fold.test // 2)


@pytest.mark.parametrize("continuous", [True, False])
def test_blocks_of_one_class_are_not_cut(continuous):
    block = np.arange(154) // 11
    y = np.array([0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1, 0])[block]
    for fold in list_folds(
        make_split(make_empty_trials(y, continuous=continuous), make_study_config(), 0)
    ):
        assert not set(block[fold.train]) & set(block[fold.test])


def test_time_follows_the_onsets_and_not_the_rows():
    onset = np.random.default_rng(0).permutation(100).astype(float)
    split = make_split(
        make_empty_trials(np.arange(100) % 2, onset=onset),
        make_study_config(split="chronological"),
        0,
    )
    assert sorted(onset[split.test]) == list(range(70, 100))
