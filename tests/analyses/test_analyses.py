"""`transfer`, the curves and `pairs` recover a simulated effect."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.special import ndtr

import onelayer
from helpers.analysis_runs import RIDGE, make_noise, run_analysis
from helpers.factories import make_evoked_arrays, make_trials_from_arrays
from onelayer.stats.estimates import compute_bits_per_trial


def make_session_trials(order):
    """The third session has the code on another channel."""
    X, y = make_noise(n_trials=300, n_samples=6)
    session = np.array(["a", "b", "c"])[order]
    X[np.arange(300), np.where(session == "c", 1, 0)] += 1.2 * (y[:, None] - 0.5)
    return make_trials_from_arrays(X, y, session=session)


@pytest.mark.parametrize("order", [np.arange(300) // 100, np.arange(300) % 3])
def test_transfer_holds_across_two_sessions_and_not_a_third(order):
    table, _, sentence = run_analysis(make_session_trials(order), "transfer")
    significant_cells = {(row.train, row.test) for row in table.itertuples() if row.p_holm < 0.05}
    pooled = {("all others", "a"), ("all others", "b")}
    assert (
        significant_cells == {("a", "a"), ("a", "b"), ("b", "a"), ("b", "b"), ("c", "c")} | pooled
    )
    assert len(table) == 12 and "in 2 of 6 transfers" in sentence and "a to c" in sentence
    is_blocked = order[1] == order[0]  # sessions that alternate keep to the study's splits
    assert table.query("kind == 'across'")["n_train"].mean() == pytest.approx(
        100 if is_blocked else 70
    )


def test_transfer_has_diagonal_when_study_splits_by_same_column():
    table, _, _ = run_analysis(
        make_session_trials(np.arange(300) // 100), "transfer", split="session"
    )
    assert (table.query("kind == 'within'")["test_rate"] > 0.8).all()


def test_level_with_missing_class_has_note_and_nan_metric():
    X, y = make_evoked_arrays(n_trials=90)
    session = np.where(y == 2, np.arange(90) // 45, np.arange(90) // 30)
    order = np.argsort(session, kind="stable")
    table, _, sentence = run_analysis(
        make_trials_from_arrays(X[order], y[order], session=session[order]), "transfer"
    )
    is_missing = (table["train"] == "2") | (table["test"] == "2")
    assert list(table["test_rate"].isna()) == list(table["note"] != "") == list(is_missing)
    assert "no rate in 6 of its rows" in sentence


def test_transfer_aligns_subjects_on_their_shared_channels():
    subjects = {}
    for seed, gain in enumerate([1, 30, 0.05]):
        X, y = make_noise(seed, 80, n_samples=6)
        X[y == 1, 0] += 1.5
        trials = make_trials_from_arrays(gain * X + 40 * seed, y)
        subjects[str(seed)] = trials.take(channels=[[0, 1, 2], [3, 1, 0], [1, 0]][seed])
    table, tables, _ = run_analysis(subjects, "transfer", {"by": "subject"})
    assert (table["test_rate"] > 0.85).all() and (table["subject"] == table["test"]).all()
    assert list(tables["group"]["train"]) == ["the same subject", "all others"]
    unaligned, _, _ = run_analysis(subjects, "transfer", {"by": "subject", "align": False})
    assert unaligned.query("kind == 'across'")["test_rate"].mean() < 0.6
    pd.testing.assert_series_equal(*(t.query("train == test")["auc"] for t in (table, unaligned)))


def test_learning_curve_rises_to_accuracy_of_full_training_set():
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=300, effect_size=0.4))
    table, _, _ = run_analysis(trials, "learning_curve", {"fractions": [0.01, 0.2, 1]})
    assert list(table["n_trials"]) == [6, 42, 210]
    assert (np.diff(table["test_rate"]) > 0.05).all()
    assert table["test_rate"][2] == run_analysis(trials, "duration")[0]["test_rate"].iloc[-1]


def test_smallest_training_set_can_be_validated_with_few_groups():
    X, y = make_evoked_arrays(n_trials=180, n_classes=6)
    trials = make_trials_from_arrays(X, y, group=y * 3 + np.arange(180) // 60)
    table, _, _ = run_analysis(trials, "learning_curve", {"fractions": 0.01}, approaches="linear")
    assert table["n_trials"].item() == 12 and table["test_rate"].item() > 0.3


def test_duration_counts_from_the_event_and_adds_the_pause():
    X, y = make_noise()
    X[y == 1, 2, 12:16] += 2  # from 0.125 s, with four samples before the event
    settings = {"seconds": [0.125, 0.1875, 0.3125], "pause": 0.5}
    table, _, sentence = run_analysis(X, "duration", settings, y=y, sfreq=64, tmin=-4 / 64)
    assert table["test_rate"][0] < 0.6 and (table["test_rate"][1:] > 0.9).all()
    bits = compute_bits_per_trial(table["test_rate"][1], 2)
    assert table["bits_per_minute"][1] == pytest.approx(bits * 60 / 0.6875)
    assert "trials of 0.188 s carried the most" in sentence


def test_averaging_scales_d_prime_by_square_root_of_count():
    X, y = make_noise(n_trials=3000, n_channels=1, n_samples=2)
    X[y == 1] += 1 / np.sqrt(2)  # d′ = 1
    result = onelayer.decode(
        make_trials_from_arrays(X, y), approaches=RIDGE, analyses=["averaging"]
    )
    table = result.tables["averaging"]
    assert table["test_rate"][0] == pytest.approx(result.summary["test_rate"][0])
    assert_allclose(table["test_rate"], ndtr(np.sqrt(table["n_averaged"]) / 2), atol=0.02)


def test_averaging_notes_counts_that_exceed_test_trials():
    table, _, _ = run_analysis(
        make_trials_from_arrays(*make_evoked_arrays(n_trials=60)), "averaging", {"counts": [2, 10]}
    )
    assert list(table["test_rate"].isna()) == [False, True] and "only 6" in table["note"][1]


def test_group_curve_has_same_subjects_at_every_point():
    group = [
        make_trials_from_arrays(*make_evoked_arrays(seed, n_trials=n))
        for seed, n in enumerate([60, 120])
    ]
    curve = run_analysis(group, "averaging")[1]["group"].set_index("n_averaged")
    assert curve["test_rate"].dropna().index.max() == 6 and curve["n_subjects"][12] == 1


def test_pairs_recover_a_geometry_and_its_time():
    rng, class_means = np.random.default_rng(0), np.array([[0, 0], [0, 0], [1, 0], [1, 2]])
    y = rng.permutation(np.arange(1200) % 4)
    X = rng.normal(size=(1200, 2, 8))
    X[..., 4:] += class_means[y][..., None]
    mixed = np.array([[3, 1], [-1, 0.5]]) @ X  # which a Mahalanobis distance undoes
    table, tables, sentence = run_analysis(
        make_trials_from_arrays(mixed, y), "pairs", {"over_time": True}
    )
    squared = pdist(class_means, "sqeuclidean") / 2
    assert_allclose(table["distance"], squared / 2, rtol=0.2, atol=0.01)
    assert_allclose(table["test_rate"], ndtr(np.sqrt(8 * squared) / 2), atol=0.06)
    assert "most alike were 0 and 1" in sentence
    distances = tables["time"]["distance"].to_numpy().reshape(8, 6)
    assert_allclose(distances[:4].mean(axis=0), 0, atol=0.02)
    assert_allclose(distances[4:].mean(axis=0), squared, rtol=0.2, atol=0.02)
