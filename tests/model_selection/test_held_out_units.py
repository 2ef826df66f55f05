"""Splits of overlapping epochs, merged markers and users' columns."""

import numpy as np
import pytest

import onelayer
from benchmarks import designs
from helpers.factories import (
    decode_to_summary,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from onelayer.model_selection import block_design
from onelayer.model_selection.splits import draw_distinct_splits, make_split
from onelayer.stats import confounds


def make_speller_trials(**columns):
    """Return 1,200 epochs of 1 s, with one flash every 0.18 s."""
    X, y = make_evoked_arrays(n_trials=1200, n_classes=6, n_channels=2, n_samples=4)
    return make_trials_from_arrays(X, y == 0, onset=0.18 * np.arange(1200), duration=1.0, **columns)


def make_merged_markers(count, class_effect=0.0):
    """Return ``count`` markers a class, each with a response of its own."""
    X, markers = make_evoked_arrays(n_trials=30 * count, n_classes=2 * count, effect_size=1.0)
    X[:, 0] += class_effect * (markers[:, None] % 2)
    return make_trials_from_arrays(X, markers % 2, marker=markers.astype(str))


def test_auto_keeps_training_set_of_overlapping_epochs():
    row = decode_to_summary(make_speller_trials(), permutations=2).iloc[0]
    assert row["split"] == "stretches of time" and row["n_train"] > 800


def test_random_split_of_overlapping_epochs_reports_lost_trials():
    X, y = make_evoked_arrays(n_trials=600, n_classes=2, n_channels=2, n_samples=4)
    trials = make_trials_from_arrays(X, y, onset=0.4 * np.arange(600), duration=1.0)
    result = onelayer.decode(trials, approaches=["linear"], split="random", permutations=1)
    assert f"{result.summary['n_train'].item()} of 600 trials remain to train on" in repr(result)


def test_interleaved_levels_with_overlap_keep_training_set():
    image = np.random.default_rng(1).integers(40, size=1200)
    split = make_split(make_speller_trials(image=image), make_study_config(split="image"), 0)
    assert not block_design.is_any_set_divided([split], image) and len(split.train) > 500


def test_auto_holds_out_five_merged_markers():
    trials = make_merged_markers(5)
    draws = [draw for _, draw in draw_distinct_splits(trials, make_study_config(), 10)]
    assert not block_design.is_any_set_divided(draws, block_design.get_marker_indices(trials))
    table = decode_to_summary(trials, ["linear", "combined"], permutations=5)
    assert (table["p_value"] > 0.05).all() and (table["validation_rate"] < 0.85).all()
    assert set(table["split"]) == {"whole markers"} and table["marker_rate"].isna().all()


def test_markers_in_blocks_are_held_out_with_their_blocks():
    trials = designs.merged_markers_in_blocks(np.random.default_rng(0))
    draws = [draw for _, draw in draw_distinct_splits(trials, make_study_config(), 10)]
    for sets in block_design.get_marker_indices(trials), np.arange(240) // 10:
        assert not block_design.is_any_set_divided(draws, sets)
    assert not confounds.check_time_confound(trials, make_study_config()).is_confounded


@pytest.mark.parametrize("count", [2, 4])
def test_few_merged_markers_get_marker_rate(count):
    arbitrary = onelayer.decode(make_merged_markers(count), approaches=["linear"], permutations=2)
    assert arbitrary.summary["test_rate"].item() > arbitrary.summary["marker_rate"].item() + 0.2
    assert "On markers that were held out" in repr(arbitrary)
    shared = decode_to_summary(make_merged_markers(count, 6), ["structured"], permutations=1)
    assert shared["marker_rate"].item() > 0.9


def test_split_by_label_raises_input_error():
    with pytest.raises(onelayer.InputError, match=r"split is 'label'.*leave a class out"):
        decode_to_summary(make_trials_from_arrays(*make_evoked_arrays()), split="label")


def test_two_blocks_per_class_are_held_out_whole():
    block = np.arange(80) // 20
    trials = make_trials_from_arrays(np.zeros((80, 1, 2)), np.array([0, 1, 1, 0])[block], True)
    split = make_split(
        make_trials_from_arrays(trials.X, trials.y, True, run=block), make_study_config(), 0
    )
    assert not block_design.is_any_set_divided([split], block)
