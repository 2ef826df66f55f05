"""Which trials were given a label together, as the trials' table shows it."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import gammaln

from onelayer.core import columns
from onelayer.core.trials import Trials
from onelayer.utils.errors import InputError, format_list, format_suggestion
from onelayer.utils.typing import Array

BLOCK_DESIGN_ALPHA = 0.01  # streaks with a lower probability under a random order are blocks
SEGMENT_TRIAL_COUNT = 40  # trials, within which a class is taken to be equally common
MIN_LOCAL_STREAK_Z = 2.0
MIN_UNITS_WITHOUT_SINGLES = 16  # from here, under 2% of random orders have no streak of length 1
MIN_INTERLEAVED_FRACTION = 0.25  # of the neighbours in a block; fewer changes are nested blocks


class TrainTestSplit(Protocol):
    """Anything with training and test indices, such as a split or a fold."""

    @property
    def train(self) -> Array: ...

    @property
    def test(self) -> Array: ...


def is_any_set_divided(splits: Iterable[TrainTestSplit], sets: Array) -> bool:
    """Return whether any split has trials of one set in both training and testing."""
    return any(np.isin(sets[split.test], sets[split.train]).any() for split in splits)


def get_marker_indices(trials: Trials) -> Array:
    """Return the index of each trial's marker, ignoring a user's column of that name."""
    return np.asarray(pd.factorize(trials.table["marker"], use_na_sentinel=False)[0])


def factorize_column(trials: Trials, column: str) -> tuple[Array, list[str]]:
    """Return each trial's level index in ``column``, and the levels in order of appearance."""
    if (name := columns.match_column_name(column, trials.table.columns)) is None:
        column_names = list(trials.table.columns)
        raise InputError(
            f"The trials have no column '{column}', only: {format_list(column_names)}."
            f"{format_suggestion(column, column_names)}"
        )
    levels, names = pd.factorize(trials.table[name].astype(str))
    return levels, list(names)


def is_constant_within_set(y: Array, sets: Array) -> Array:
    """Return, for each trial, whether ``y`` is constant in its set. ``sets`` holds indices."""
    first = np.zeros(sets.max() + 1, dtype=y.dtype)
    first[sets] = y
    return np.bincount(sets, weights=y != first[sets])[sets] == 0


def compute_label_units(y: Array, sets: Array) -> Array:
    """Return each trial's unit: the trials that were given one label together.

    A set of one class is repeats of one trial, and one unit. A set of several classes is something
    like a session, and each of its trials is a unit.
    """
    return pd.factorize(np.where(is_constant_within_set(y, sets), sets, -1 - np.arange(len(y))))[0]


def compute_group_units(trials: Trials) -> Array:
    return compute_label_units(trials.y, pd.factorize(trials.table["group"])[0])


def compute_elapsed_fraction(trials: Trials, sets: Array) -> Array:
    """Return the fraction of its set's trials that precede each trial, between 0 and 1."""
    by_set = pd.Series(trials.positions).groupby(sets)
    return ((by_set.rank() - 0.5) / by_set.transform("size")).to_numpy()


def find_label_blocks(trials: Trials) -> Array | None:
    """Return each trial's block of one label, or None if the labels do not come in blocks.

    Blocks are the sessions, runs or stated blocks if each has one label. Otherwise they are the
    streaks of one label within a run, if a random order would rarely give such streaks.
    """
    for sets in _list_nested_sets(trials):
        if 1 < sets.max() + 1 < len(trials) and is_constant_within_set(trials.y, sets).all():
            return sets
    units = compute_group_units(trials)
    in_time = np.argsort(trials.positions)
    first_trials = in_time[np.sort(np.unique(units[in_time], return_index=True)[1])]
    labels = pd.factorize(trials.y[first_trials])[0]
    runs = trials.table["run"].to_numpy()[first_trials]
    changes = np.append(True, np.diff(labels) != 0)
    if not _has_designed_streaks(labels, changes, runs):
        return None
    streaks = np.empty(len(first_trials), dtype=int)
    streaks[units[first_trials]] = np.cumsum(changes | np.append(True, np.diff(runs) != 0)) - 1
    return streaks[units]


def are_interleaved_in_blocks(trials: Trials, levels: Array) -> bool:
    """Return whether labels come in blocks, within which most neighbours differ in ``levels``."""
    if (block_indices := find_label_blocks(trials)) is None:
        return False
    in_time = np.argsort(trials.positions)
    same_block = np.diff(block_indices[in_time]) == 0
    level_changes = np.diff(levels[in_time])[same_block] != 0
    return bool(level_changes.sum() > MIN_INTERLEAVED_FRACTION * same_block.sum())


def _list_nested_sets(trials: Trials) -> Iterator[Array]:
    """Yield each trial's session, run and stated block, for the columns that the table has."""
    table, runs = trials.table, pd.factorize(trials.table["run"].to_numpy())[0]
    if session := columns.match_column_name("session", table.columns):
        yield pd.factorize(table[session], use_na_sentinel=False)[0]
    yield runs
    if block := columns.match_column_name("block", table.columns):
        # Block numbers may restart in each run.
        numbers = pd.factorize(table[block], use_na_sentinel=False)[0]
        yield pd.factorize(runs * len(table) + numbers)[0]


def _has_designed_streaks(labels: Array, changes: Array, runs: Array) -> bool:
    """Return whether the labels of units, in order of time, repeat more than a random order's."""
    shortest_streak = np.bincount(np.cumsum(changes) - 1).min()
    if shortest_streak > 1 and len(labels) >= MIN_UNITS_WITHOUT_SINGLES:
        return True
    counts, streak_counts = np.bincount(labels), np.bincount(labels[changes])
    return any(
        _compute_streak_count_p_value(int(streak_counts[label]), int(counts[label]), len(labels))
        <= BLOCK_DESIGN_ALPHA / len(counts)
        and _has_streaks_within_segments(labels == label, runs)
        for label in np.flatnonzero(streak_counts < counts)
    )


def _has_streaks_within_segments(is_member: Array, runs: Array) -> bool:
    """Return whether a class has few streaks even given its frequency in each time segment."""
    index_in_run = pd.Series(runs).groupby(runs).cumcount().to_numpy()
    is_first = index_in_run % SEGMENT_TRIAL_COUNT == 0
    segments = np.cumsum(is_first) - 1
    n, k = np.bincount(segments).astype(float), np.bincount(segments, is_member)
    if k[k == n].sum() > k.sum() / 2:  # the class fills whole segments
        return True
    streak_count = np.sum(is_member & (is_first | ~np.roll(is_member, 1)))
    # The mean and variance of their number under permutation, after Wald and Wolfowitz.
    expected = k * (n - k + 1) / n
    variance = expected * (k - 1) * (n - k) / (n * (n - 1).clip(1))
    return bool(expected.sum() - streak_count > MIN_LOCAL_STREAK_Z * np.sqrt(variance.sum()))


def _compute_streak_count_p_value(streak_count: int, member_count: int, total: int) -> float:
    """Return the probability that a random order gives a class at most so many streaks."""

    def log_choose(n: Array | int, k: Array | int) -> Array:
        return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))

    streak_counts = np.arange(1, streak_count + 1)
    log_counts = log_choose(member_count - 1, streak_counts - 1) + log_choose(
        total - member_count + 1, streak_counts
    )
    return float(np.exp(log_counts - log_choose(total, member_count)).sum())
