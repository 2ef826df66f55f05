"""Split trials into training, validation and test sets.

No unit is divided, and a training trial that shares samples or a group with a held-out trial is
purged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import tee
from typing import NamedTuple

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.targets import RegressionTarget
from onelayer.core.trials import MIN_TRIALS_PER_CLASS, Trials
from onelayer.model_selection.block_design import is_constant_within_set
from onelayer.model_selection.split_units import (
    MIN_TRAINING_UNITS,
    SplitUnits,
    can_validate,
    count_units_per_class,
    generate_partitions,
    select_validation_units,
)
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

FINAL_SPLIT_INDEX = -1  # the split without test trials, which gives the saved model
MAX_DRAW_ATTEMPTS = 100  # to find a split in which no class is missing
TARGET_FOLD_COUNT = 14  # at least, where there are enough units
MAX_FOLD_TRIALS = 100  # more folds are added to stay below this
REFIT_FOLD_COUNT = 4  # for decoders that must be fitted again for each fold
MIN_HOLDOUT_TRIALS = 250  # such decoders use refit folds until they have scored so many trials


@dataclass(frozen=True)
class Fold:
    """A validation fold. It stores the excluded trials, which are fewer than the others."""

    candidate_indices: Array
    excluded_indices: Array  # the held-out trials, and the candidates that overlap them
    test: Array

    @property
    def train(self) -> Array:
        return self.candidate_indices[~np.isin(self.candidate_indices, self.excluded_indices)]


@dataclass(frozen=True)
class Split:
    """Indices into a subject's trials. The validation folds use training trials only."""

    unit_type: str  # describes what is held out whole
    train: Array
    test: Array
    folds: list[Fold]  # for closed-form validation
    refit_folds: list[Fold]  # the same trials in at most four folds

    @property
    def outer_fold(self) -> Fold:
        return Fold(self.train, self.train[:0], self.test)

    @property
    def holdout_folds(self) -> list[Fold]:
        """The refit folds that a decoder without closed-form validation uses."""
        trial_counts = np.cumsum([len(fold.test) for fold in self.refit_folds])
        return self.refit_folds[: np.searchsorted(trial_counts, MIN_HOLDOUT_TRIALS) + 1]

    @cached_property
    def fold_exclusions(self) -> tuple[list[Array], Array]:
        """Each fold's excluded positions in ``train``, and which of all those are test trials."""
        positions = [np.searchsorted(self.train, fold.excluded_indices) for fold in self.folds]
        return positions, np.concatenate([np.isin(f.excluded_indices, f.test) for f in self.folds])


class OuterSplit(NamedTuple):
    """A split before its validation folds."""

    unit_type: str
    train: Array
    test: Array
    validation_units: Array  # (trials,): what a validation fold holds out whole


def make_split(trials: Trials, config: SplitConfig, split_index: int) -> Split:
    """Return a split that depends only on the trials' table, ``config`` and ``split_index``."""
    outer = draw_outer_split(trials, config, split_index)
    return add_validation_folds(trials, config, split_index, outer)


def draw_distinct_splits(
    trials: Trials, config: SplitConfig, count: int
) -> Iterator[tuple[int, OuterSplit]]:
    """Yield the first ``count`` splits with their indices, less those that repeat a test set."""
    seen = set()
    copies = tee(generate_partitions(trials, config, has_test_set=True), count)
    for split_index, partitions in enumerate(copies):
        outer = _draw_from_partitions(partitions, trials, config, split_index)
        if (key := outer.test.tobytes()) not in seen:
            seen.add(key)
            yield split_index, outer


def draw_outer_split(trials: Trials, config: SplitConfig, split_index: int) -> OuterSplit:
    partitions = generate_partitions(trials, config, has_test_set=split_index != FINAL_SPLIT_INDEX)
    return _draw_from_partitions(partitions, trials, config, split_index)


def _draw_from_partitions(
    partitions: Iterator[SplitUnits], trials: Trials, config: SplitConfig, split_index: int
) -> OuterSplit:
    """Return the first candidate split that can train, validate and test every class."""
    is_chronological = config.split == "chronological"
    has_test_set = split_index != FINAL_SPLIT_INDEX
    for partition in partitions:
        unit_type = "the last trials" if is_chronological else partition.unit_type
        for candidates, test in _propose_splits(trials, partition, config, split_index):
            train = purge_training_trials(trials, candidates, test)
            units = partition.units if partition.time_units is None else partition.time_units
            needs_other_units = is_chronological or (
                partition.may_cut_for_validation and not can_validate(trials, units, train)
            )
            if needs_other_units and can_validate(trials, trials.positions, train):
                units = select_validation_units(trials, train)
            missing = _find_missing_classes(trials, units, train, test, has_test_set)
            if not len(missing):
                return OuterSplit(unit_type, train, test, units)
    raise _build_split_error(trials, config, missing)


def _propose_splits(
    trials: Trials, partition: SplitUnits, config: SplitConfig, split_index: int
) -> Iterator[tuple[Array, Array]]:
    """Yield the trials that may train and the test trials, before overlaps are purged."""
    all_trials = np.arange(len(trials))
    if split_index == FINAL_SPLIT_INDEX:
        yield all_trials, all_trials[:0]
    elif config.split == "chronological":
        yield all_trials, _select_last_trials(trials, config.test_fraction)
    elif partition.time_units is None:
        for is_test in _generate_test_masks(trials, partition.units, config, split_index):
            yield all_trials, all_trials[is_test]
    else:
        levels = _generate_test_masks(trials, partition.units, config, split_index)
        times = _generate_test_masks(trials, partition.time_units, config, split_index)
        for is_test_level, is_test_time in zip(levels, times, strict=True):
            may_train = ~is_test_level & ~is_test_time
            yield all_trials[may_train], all_trials[is_test_level & is_test_time]


def get_held_out_sets(trials: Trials, config: SplitConfig) -> list[Array]:
    """Return the partitions (trials,) whose sets no split divides between training and testing."""
    partitions, copy = tee(generate_partitions(trials, config, has_test_set=True))
    first = _draw_from_partitions(copy, trials, config, 0)
    if config.split == "chronological":
        return [np.isin(np.arange(len(trials)), first.test).astype(int)]
    used = next(partition for partition in partitions if partition.unit_type == first.unit_type)
    return [used.units] if used.time_units is None else [used.units, used.time_units]


def add_validation_folds(
    trials: Trials, config: SplitConfig, split_index: int, outer: OuterSplit
) -> Split:
    """Assign the training units to folds, with a unit of each class per fold where possible."""
    unit_type, train, test, units = outer
    rng = np.random.default_rng([config.seed, 1, split_index + 1])
    strata = _stratify_units(trials.labels[train], units[train])
    max_fold_count = max(min(map(len, strata)), MIN_TRAINING_UNITS)
    fold_count = min(max_fold_count, max(TARGET_FOLD_COUNT, len(train) // MAX_FOLD_TRIALS))
    shuffled_units = np.concatenate([rng.permutation(stratum) for stratum in strata])
    fold_of_unit = np.zeros(units.max() + 1, dtype=int)
    fold_of_unit[shuffled_units] = np.arange(len(shuffled_units)) % fold_count
    fold_indices = fold_of_unit[units[train]]
    refit_folds = _build_folds(trials, train, fold_indices % REFIT_FOLD_COUNT)
    return Split(unit_type, train, test, _build_folds(trials, train, fold_indices), refit_folds)


def _build_folds(trials: Trials, train: Array, fold_indices: Array) -> list[Fold]:
    tests = (train[fold_indices == index] for index in np.unique(fold_indices))
    folds = [Fold(train, train[trials.find_overlapping_trials(t)[train]], t) for t in tests]
    if any(len(fold.excluded_indices) == len(train) for fold in folds):
        raise InputError(
            "The windows overlap so much that no trial is left to train on beside the "
            "validation trials. Use split: blocks, or a shorter window."
        )
    return folds


def purge_training_trials(trials: Trials, candidates: Array, held_out: Array) -> Array:
    """Return the ``candidates`` that share no sample and no group with ``held_out``."""
    return candidates[~trials.find_overlapping_trials(held_out)[candidates]]


def _stratify_units(labels: Array, units: Array) -> list[Array]:
    """Return the units of each class, or all units as one stratum if any has several classes."""
    unit_ids, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    if (labels[first][inverse] != labels).any():
        return [unit_ids]
    return [unit_ids[labels[first] == label] for label in np.unique(labels)]


def _generate_test_masks(
    trials: Trials, units: Array, config: SplitConfig, split_index: int
) -> Iterator[Array]:
    """Yield masks of test trials. Successive permutations test disjoint parts of one shuffle."""
    strata = _stratify_units(trials.labels, units)
    # A correlation needs two values of the target.
    has_one_value = (
        isinstance(trials.target, RegressionTarget)
        and is_constant_within_set(trials.y, units).all()
    )
    min_size = min(2, len(strata[0])) if has_one_value else 1
    for attempt in range(MAX_DRAW_ATTEMPTS):
        chosen = []
        for index, stratum in enumerate(strata):
            size = round(config.test_fraction * len(stratum))
            size = max(min(size, len(stratum) - 2), min_size)
            shuffle, part = divmod(split_index, len(stratum) // size)
            rng = np.random.default_rng([config.seed, 0, attempt, shuffle, index])
            chosen.append(rng.permutation(stratum)[part * size :][:size])
        yield np.isin(units, np.concatenate(chosen))


def _select_last_trials(trials: Trials, fraction: float) -> Array:
    groups = trials.table["group"].to_numpy()
    is_late = trials.positions >= len(trials) - max(round(fraction * len(trials)), 1)
    return np.flatnonzero(np.isin(groups, groups[is_late]))


def _find_missing_classes(
    trials: Trials, units: Array, train: Array, test: Array, has_test_set: bool
) -> Array:
    """Return the classes that could not be trained, validated or tested."""
    missing = count_units_per_class(trials, units, train) < MIN_TRAINING_UNITS
    if has_test_set:
        missing |= np.bincount(trials.labels[test], minlength=len(trials.classes)) == 0
    if has_test_set and isinstance(trials.target, RegressionTarget):
        missing |= any(len(np.unique(trials.y[rows])) < 2 for rows in (train, test))
    return np.flatnonzero(missing)


def _build_split_error(trials: Trials, config: SplitConfig, missing: Array) -> InputError:
    if isinstance(trials.target, RegressionTarget):
        return InputError(
            f"The split ({config.split}) cannot give both the training trials and the test "
            f"trials two values of the target {trials.target.column}. Choose another split, or "
            "raise test_fraction."
        )
    condition = ""
    if config.split == "chronological":
        condition = ", and some of them among the last trials"
    elif config.split_column:
        condition = f", in at least two levels of {config.split_column}"
    return InputError(
        f"The split ({config.split}) cannot give the class "
        f"{format_list(trials.classes[i] for i in missing)} trials to train on, to validate and to "
        f"test. Each class needs at least {MIN_TRIALS_PER_CLASS} trials, in different groups and "
        f"with windows that do not overlap{condition}."
    )
