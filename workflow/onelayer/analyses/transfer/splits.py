"""Train/test splits from one level of a column to another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from onelayer.analyses.common.refitting import TrainTestIndices
from onelayer.analyses.common.tables import TableRow, build_estimate_row, build_missing_row
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, FittedDecoder
from onelayer.model_selection.block_design import compute_elapsed_fraction, is_constant_within_set
from onelayer.model_selection.shared_order import has_shared_order
from onelayer.model_selection.split_units import TIME_SEGMENT_COUNT, get_split_levels
from onelayer.model_selection.splits import draw_distinct_splits, purge_training_trials
from onelayer.model_selection.training_set import TrainingSet
from onelayer.stats.pooled_test import PooledTestSet
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

TIME_FOLD_COUNT = 5  # of two time segments each, so that a fit keeps 80% of its training trials


@dataclass(frozen=True)
class TransferSplitter:
    """Split and evaluate by level. Levels that are separate in time, like sessions, are used whole.

    Levels that are interleaved within runs or groups, like conditions, are intersected with the
    study's splits, because adjacent trials share their drift.
    """

    trials: Trials
    levels: Array  # the level index of each trial
    split_config: SplitConfig
    n_splits: int

    @cached_property
    def is_interleaved(self) -> bool:
        table, order = self.trials.table, np.argsort(self.trials.positions)
        same_run = np.diff(table["run"].to_numpy()[order]) == 0
        changes = (np.diff(self.levels[order]) != 0) & same_run
        units = [pd.factorize(table["group"])[0]]
        if (split_levels := get_split_levels(self.trials, self.split_config)) is not None:
            units.append(split_levels)
        is_nested = all(is_constant_within_set(self.levels, unit).all() for unit in units)
        return not is_nested or changes.sum() >= len(np.unique(self.levels))

    def make_splits(self, train: Array, test: Array) -> list[TrainTestIndices]:
        """Return the splits between the rows ``train`` and ``test`` that have every class.

        Folds by time need every class in each training set, but only in the union of their tests.
        """
        if self.is_interleaved:
            splits = [
                TrainTestIndices(
                    outer_train[np.isin(outer_train, train)], outer_test[np.isin(outer_test, test)]
                )
                for outer_train, outer_test in self._study_splits
            ]
        elif train is test:
            splits = list(self._draw_splits(test))
        else:
            splits = self._separate_by_time(purge_training_trials(self.trials, train, test), test)
            folds = [
                fold for fold in splits if len(fold.test) and self._has_all_classes(fold.train)
            ]
            if folds and self._has_all_classes(_merge_folds(folds).test):
                return folds
        if valid_splits := [split for split in splits if not self._find_missing_classes(split)]:
            return valid_splits
        missing_classes = format_list(self._find_missing_classes(splits[0]))
        raise InputError(f"The training or test trials have none of {missing_classes}.")

    @cached_property
    def _time_folds(self) -> Array | None:
        """Return each trial's fold by time within its level, if levels share a label order."""
        if not has_shared_order(self.trials, self.levels):
            return None
        elapsed = compute_elapsed_fraction(self.trials, self.levels)
        return (elapsed * TIME_SEGMENT_COUNT).astype(int) % TIME_FOLD_COUNT

    def _separate_by_time(self, train: Array, test: Array) -> list[TrainTestIndices]:
        """Train and test at different times within the levels, if they share a label order.

        Otherwise a drift that the levels share would carry each test trial's label into training.
        """
        if (folds := self._time_folds) is None:
            return [TrainTestIndices(train, test)]
        return [
            TrainTestIndices(train[folds[train] != fold], test[folds[test] == fold])
            for fold in range(TIME_FOLD_COUNT)
        ]

    @cached_property
    def _study_splits(self) -> list[TrainTestIndices]:
        return list(self._draw_splits(np.arange(len(self.trials))))

    def _draw_splits(self, rows: Array) -> Iterator[TrainTestIndices]:
        subset = self.trials.take(rows, channels=slice(0))
        for _, split in draw_distinct_splits(subset, self.split_config, self.n_splits):
            yield TrainTestIndices(rows[split.train], rows[split.test])

    def _has_all_classes(self, rows: Array) -> bool:
        return not self._find_missing_classes(TrainTestIndices(rows, rows))

    def _find_missing_classes(self, split: TrainTestIndices) -> list[str]:
        labels = self.trials.labels
        present = set(np.intersect1d(labels[split.train], labels[split.test]))
        return [name for label, name in enumerate(self.trials.classes) if label not in present]

    @cached_property
    def _pooled_test_set(self) -> PooledTestSet:
        return PooledTestSet.from_splits(self.trials, [], self.split_config)

    def evaluate_decoder(
        self, decoder: Decoder, train: Array, tests: list[Array]
    ) -> Iterator[TableRow]:
        """Yield a row for each of ``tests``. Splits with equal training trials share one fit."""
        fits: dict[bytes, FittedDecoder] = {}

        def compute_scores(split: TrainTestIndices) -> Array:
            key = split.train.tobytes()
            if key not in fits:
                training_set = TrainingSet(self.trials.take(split.train), self.split_config)
                fits[key] = decoder.fit(training_set)
            return fits[key].compute_scores(self.trials.X[split.test])

        for test in tests:
            try:
                splits = self.make_splits(train, test)
                scores = [compute_scores(split) for split in splits]
                training_count = round(np.mean([len(split.train) for split in splits]))
                if not all(self._has_all_classes(split.test) for split in splits):
                    order = np.argsort(np.concatenate([split.test for split in splits]))
                    splits, scores = [_merge_folds(splits)], [np.concatenate(scores)[order]]
                row = build_estimate_row(replace(self._pooled_test_set, splits=splits), scores)
                yield row | {"n_train": training_count}
            except InputError as error:
                yield build_missing_row(self.trials.target.chance_level, error) | {"n_train": 0}


def _merge_folds(folds: list[TrainTestIndices]) -> TrainTestIndices:
    """Return the unions of the training rows and of the test rows, both sorted."""
    return TrainTestIndices(
        np.unique(np.concatenate([fold.train for fold in folds])),
        np.unique(np.concatenate([fold.test for fold in folds])),
    )
