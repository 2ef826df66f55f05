"""The units that a split holds out whole: groups, runs, blocks, time spans, markers or levels."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from onelayer.config.split import LABEL_SPLIT_ERROR, SplitConfig
from onelayer.core.columns import match_column_name
from onelayer.core.targets import RegressionTarget
from onelayer.core.trials import MIN_TRIALS_PER_CLASS, Trials
from onelayer.model_selection.block_design import (
    are_interleaved_in_blocks,
    factorize_column,
    find_label_blocks,
    get_marker_indices,
    is_constant_within_set,
)
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

TIME_SEGMENT_COUNT = 10
MIN_BLOCKS_PER_CLASS = 2  # one to train on and one to test; validation may cut the first
MIN_TRAINING_UNITS = 2  # of a class: one to fit and one to validate
MIN_MARKERS_TO_HOLD_OUT = 5  # per class. With fewer, `auto` reports `marker_rate` instead.
MIN_MARKERS_FOR_RATE = 2  # per class: one to train on and one to test
MAX_RANDOM_PURGED_FRACTION = 0.1  # of the training trials; above it `auto` splits by time
MAX_PURGED_FRACTION = 0.5  # of the training trials; above it other units are preferred
PROBE_TEST_FRACTION = 0.3  # of the units, to estimate the purged fraction


class MarkerSplitConfig(SplitConfig):
    """Holds out whole markers, also where the user has a column of that name."""


class SplitUnits(NamedTuple):
    """One way to partition the trials."""

    unit_type: str
    units: Array  # (trials,)
    time_units: Array | None = None  # (trials,): held out too, to separate training from testing
    may_cut_for_validation: bool = False  # where training keeps only one unit of a class


def count_markers_per_class(trials: Trials) -> int:
    """Return the fewest markers that any class merges, or 0 if a marker has several labels.

    A numeric target counts as two classes.
    """
    if "marker" not in trials.table:
        return 0
    markers = get_marker_indices(trials)
    if not is_constant_within_set(trials.y, markers).all():
        return 0
    count = count_min_class_units(trials, markers, np.arange(len(trials)))
    return count // 2 if isinstance(trials.target, RegressionTarget) else count


def resolve_split_config(trials: Trials, config: SplitConfig) -> SplitConfig:
    """Decide from all of a subject's trials whether `auto` holds out markers.

    Validation, which sees fewer markers, then follows the same rule as testing.
    """
    if config.split == "auto" and count_markers_per_class(trials) >= MIN_MARKERS_TO_HOLD_OUT:
        return make_marker_split_config(config)
    return config


def make_marker_split_config(config: SplitConfig) -> MarkerSplitConfig:
    return MarkerSplitConfig.model_validate(config.dump_section(SplitConfig) | {"split": "marker"})


def get_split_levels(trials: Trials, config: SplitConfig) -> Array | None:
    """Return each trial's level of the held-out column, or None if no column is held out."""
    config = resolve_split_config(trials, config)
    if isinstance(config, MarkerSplitConfig):
        return get_marker_indices(trials)
    if not (column := config.split_column):
        return None
    if match_column_name(column, trials.table.columns) == "label" and len(trials.classes) > 1:
        raise InputError(LABEL_SPLIT_ERROR)
    return factorize_column(trials, column)[0]


def generate_partitions(
    trials: Trials, config: SplitConfig, has_test_set: bool
) -> Iterator[SplitUnits]:
    """Yield the partitions that a split may hold out, in order of preference."""
    config, all_trials = resolve_split_config(trials, config), np.arange(len(trials))
    if (levels := get_split_levels(trials, config)) is None:
        if config.split == "random" or (
            config.split == "auto" and not _needs_temporal_split(trials)
        ):
            yield _get_random_partition(trials)
        else:
            yield from _generate_time_partitions(trials, all_trials)
        return
    if has_test_set and not levels.any():
        level = factorize_column(trials, config.split)[1][0]
        raise InputError(f"split holds out a {config.split}, and there is only one: {level}.")
    is_marker = isinstance(config, MarkerSplitConfig)
    unit_type = "whole markers" if is_marker else f"whole levels of {config.split}"
    # Interleaved levels have neighbours of other levels, which share their samples or their block.
    is_purged = estimate_purged_fraction(trials, levels) > MAX_PURGED_FRACTION
    if is_purged or are_interleaved_in_blocks(trials, levels):
        for in_time in _generate_time_partitions(trials, all_trials):
            yield in_time._replace(
                unit_type=f"{unit_type} within {in_time.unit_type}",
                units=levels,
                time_units=in_time.units,
            )
    yield SplitUnits(unit_type, levels, may_cut_for_validation=True)


def estimate_purged_fraction(trials: Trials, units: Array) -> float:
    """Estimate the fraction of training trials that overlap test trials if ``units`` are split."""
    if not trials.table["duration"].any():
        return 0.0
    shuffled = np.random.default_rng(0).permutation(np.unique(units))
    is_test = np.isin(units, shuffled[: max(round(PROBE_TEST_FRACTION * len(shuffled)), 1)])
    if is_test.all():
        return 0.0
    return float(trials.find_overlapping_trials(np.flatnonzero(is_test))[~is_test].mean())


def _needs_temporal_split(trials: Trials) -> bool:
    """Return whether `auto` must hold out spans of time rather than random trials."""
    if trials.origin.continuous:
        return True
    random_units = _get_random_partition(trials).units
    if estimate_purged_fraction(trials, random_units) > MAX_RANDOM_PURGED_FRACTION:
        return True
    blocks = find_label_blocks(trials)
    return blocks is not None and _has_enough_blocks(trials, blocks, np.arange(len(trials)))


def _has_enough_blocks(trials: Trials, blocks: Array, indices: Array) -> bool:
    class_count = 2 if isinstance(trials.target, RegressionTarget) else 1  # a number counts as two
    return count_min_class_units(trials, blocks, indices) >= class_count * MIN_BLOCKS_PER_CLASS


def _get_random_partition(trials: Trials) -> SplitUnits:
    distinct, groups = np.unique(trials.table["group"], return_inverse=True)
    return SplitUnits("random groups" if len(distinct) < len(groups) else "random trials", groups)


def _generate_time_partitions(trials: Trials, indices: Array) -> Iterator[SplitUnits]:
    return _defer_purged_partitions(trials, _list_time_units(trials, indices))


def _defer_purged_partitions(
    trials: Trials, candidates: Iterable[SplitUnits]
) -> Iterator[SplitUnits]:
    """Yield the candidates in order, with those that lose most training trials last."""
    deferred = []
    for candidate in candidates:
        if estimate_purged_fraction(trials, candidate.units) > MAX_PURGED_FRACTION:
            deferred.append(candidate)
        else:
            yield candidate
    yield from deferred


def _list_time_units(trials: Trials, indices: Array) -> Iterator[SplitUnits]:
    _, first, groups = np.unique(trials.table["group"], return_index=True, return_inverse=True)
    first_of_group = first[groups]  # a group goes where its first trial does
    runs, blocks = trials.table["run"].to_numpy()[first_of_group], find_label_blocks(trials)
    blocks_span_runs = blocks is not None and not is_constant_within_set(runs, blocks).all()
    if (
        count_min_class_units(trials, runs, indices) >= MIN_TRIALS_PER_CLASS
        and not blocks_span_runs
    ):
        yield SplitUnits("whole runs", runs)
    if blocks is not None and _has_enough_blocks(trials, blocks[first_of_group], indices):
        yield SplitUnits("whole blocks", blocks[first_of_group], may_cut_for_validation=True)
    indices = indices[np.argsort(trials.positions[indices])]
    elapsed = np.zeros(len(trials))  # as a fraction of the time
    elapsed[indices] = np.arange(len(indices)) / len(indices)
    yield SplitUnits(
        "stretches of time", (elapsed * TIME_SEGMENT_COUNT).astype(int)[first_of_group]
    )
    if blocks is None:  # the classes are rare, and stretches of each would be predictable from time
        yield _get_random_partition(trials)
    # Where classes come in few blocks, each class is cut into stretches of its own.
    labels = trials.labels[indices]
    for label in np.unique(labels):
        members = indices[labels == label]
        elapsed[members] = np.arange(len(members)) / len(members)
    count = min(TIME_SEGMENT_COUNT, max(int(np.bincount(labels).min()), 1))
    segments = (elapsed * count + 1e-9).astype(int)
    yield SplitUnits("stretches of each class", segments[first_of_group])


def can_validate(trials: Trials, units: Array, train: Array) -> bool:
    return count_min_class_units(trials, units, train) >= MIN_TRAINING_UNITS


def select_validation_units(trials: Trials, train: Array) -> Array:
    """Return the first partition in time that can validate every class within ``train``."""
    for candidate in _generate_time_partitions(trials, train):
        if can_validate(trials, candidate.units, train):
            break
    return candidate.units


def count_units_per_class(trials: Trials, units: Array, indices: Array) -> Array:
    n_classes = len(trials.classes)
    pairs = pd.unique(units[indices] * n_classes + trials.labels[indices])
    return np.bincount(pairs % n_classes, minlength=n_classes)


def count_min_class_units(trials: Trials, units: Array, indices: Array) -> int:
    return int(count_units_per_class(trials, units, indices).min())
