"""Compute the tables of the analysis `learning_curve`."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from onelayer.analyses.base import GROUP_TABLE, MAIN_TABLE, Analysis, AnalysisSubject, Tables
from onelayer.analyses.common.refitting import (
    TrainTestIndices,
    estimate_refit_cost,
    refit_and_evaluate,
)
from onelayer.analyses.common.tables import (
    TableRow,
    compute_group_estimates,
    has_multiple_subjects,
    mask_incomplete_rows,
)
from onelayer.config.base import OneOrMore
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

MIN_CLASS_TRIALS = 2  # one to train on and one to validate
MIN_REGRESSION_TRIALS = 8  # validating a correlation needs several trials
RNG_STREAM_ID = 2  # distinct from the streams of the test trials and the folds


class LearningCurveAnalysis(Analysis):
    fractions: OneOrMore[Annotated[float, Field(gt=0, le=1)]] = [0.05, 0.1, 0.25, 0.5, 0.75, 1]
    """The shares of each class's training trials to train on. A class keeps at least two."""

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        return estimate_refit_cost(data_shape, decoder, sum(self.fractions))

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        assert decoder
        trials = subject.trials
        rng = np.random.default_rng([subject.split_config.seed, RNG_STREAM_ID])
        orders = [_shuffle_training_trials(trials, split.train, rng) for split in subject.splits]
        rows: list[TableRow] = []
        for fraction in sorted(set(self.fractions)):
            splits = [
                TrainTestIndices(_select_class_fraction(order, trials.labels, fraction), split.test)
                for order, split in zip(orders, subject.splits, strict=True)
            ]
            n_trials = round(np.mean([len(split.train) for split in splits]))
            is_duplicate = rows and rows[-1]["n_trials"] == n_trials
            row = rows[-1] if is_duplicate else refit_and_evaluate(subject, decoder, splits)
            rows.append({"n_trials": n_trials} | row | {"fraction": fraction})
        return {MAIN_TABLE: pd.DataFrame(rows)}

    def aggregate_tables(self, tables: Tables) -> Tables:
        table = tables[MAIN_TABLE]
        if not has_multiple_subjects(table):
            return tables
        means = compute_group_estimates(table, ["fraction"])
        return tables | {GROUP_TABLE: mask_incomplete_rows(means, table)}


def _shuffle_training_trials(trials: Trials, train: Array, rng: np.random.Generator) -> Array:
    """Shuffle ``train`` so that the first trials of each class are from distinct groups.

    Validation never splits a group, so even the smallest subset needs two groups per class.
    """
    train = rng.permutation(train)
    table = pd.DataFrame({"label": trials.labels, "group": trials.table["group"]}).iloc[train]
    first = table.drop_duplicates().groupby("label").head(MIN_CLASS_TRIALS).index.to_numpy()
    return np.concatenate([first, train[~np.isin(train, first)]])


def _select_class_fraction(order: Array, labels: Array, fraction: float) -> Array:
    """Return the first ``fraction`` of each class in ``order``, so that the subsets are nested."""
    by_class = pd.Series(order).groupby(labels[order])
    min_count = MIN_CLASS_TRIALS if by_class.ngroups > 1 else MIN_REGRESSION_TRIALS
    counts = (fraction * by_class.transform("size")).round().clip(lower=min_count)
    return np.sort(order[by_class.cumcount() < counts])
