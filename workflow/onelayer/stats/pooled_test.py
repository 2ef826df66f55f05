"""The held-out scores of overlapping splits as one sample, and its test against chance.

Each trial gets its mean score over the splits that tested it. The test compares the agreement of
those scores with the labels to its distribution under relabelling, whose variance has a closed
form.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtr

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.model_selection import block_design
from onelayer.model_selection.block_design import TrainTestSplit
from onelayer.model_selection.split_units import get_split_levels
from onelayer.stats.randomization import MAX_Z_SCORE, Randomization
from onelayer.utils.typing import Array

MIN_P_VALUE = 1e-300
MIN_RESIDUAL = 1e-6  # keeps the t statistic of perfect scores finite
CROSSED_INFLATION = 2
"""The variances of two crossed kinds of unit add, and their sum is at most twice the larger."""
MIN_UNITS_FOR_SCALE = 4  # in a test set. Scaling the scores of fewer leaves only their signs.


@dataclass(frozen=True)
class PooledTestSet:
    """The trials that some splits test, and the relabellings that their design allows."""

    trials: Trials
    splits: Sequence[TrainTestSplit]
    units: Array  # (trials,): the trials of a unit share one label
    strata: Array  # (trials,): units exchange labels within their stratum
    crossed_units: Array | None = None  # a second kind of unit that cuts across the first
    removes_trends: bool = True

    @classmethod
    def from_splits(
        cls, trials: Trials, splits: Sequence[TrainTestSplit], split_config: SplitConfig
    ) -> Self:
        """Derive the units and strata from the trials' table.

        A unit is a trial, or a group, block or held-out level that has one label. Runs and groups
        that hold several labels are strata.
        """
        y, blocks, crossed_units = trials.y, block_design.find_label_blocks(trials), None
        units = block_design.compute_group_units(trials) if blocks is None else blocks
        levels = get_split_levels(trials, split_config)
        if levels is not None and block_design.is_constant_within_set(y, levels).all():
            units = levels
            if block_design.are_interleaved_in_blocks(trials, levels):
                crossed_units = blocks
        sets = {name: pd.factorize(trials.table[name])[0] for name in ("run", "group")}
        mixed = {
            name: np.where(block_design.is_constant_within_set(y, index), -1, index)
            for name, index in sets.items()
        }
        strata = pd.DataFrame(mixed).groupby(["run", "group"]).ngroup().to_numpy()
        return cls(trials, splits, units, strata, crossed_units)

    @cached_property
    def unit_variants(self) -> list[Self]:
        """One test set per kind of unit. An effect must be significant in all of them."""
        if self.crossed_units is None:
            return [self]
        return [self, replace(self, units=self.crossed_units, crossed_units=self.units)]

    @cached_property
    def test_counts(self) -> Array:
        tests = np.concatenate([split.test for split in self.splits])
        return np.bincount(tests, minlength=len(self.trials))

    @cached_property
    def tested_units(self) -> Randomization:
        """The units that some split tests."""
        included = np.flatnonzero(self.test_counts)
        return Randomization(self.trials, self.units, self.strata, included, self.removes_trends)

    @cached_property
    def used_units(self) -> Randomization:
        """The units that some split tests or trains on."""
        is_used = self.test_counts > 0
        for split in self.splits:
            is_used[split.train] = True
        return replace(self.tested_units, included=np.flatnonzero(is_used))

    @cached_property
    def reuse_inflation(self) -> float:
        """The factor by which training on test trials inflates the null variance, from 1 to 2.

        Trial i's label moves trial j's score, and j's label moves i's. Where both are tested, the
        pair's agreement counts twice, which relabelling fixed scores cannot show. With W[i, j] the
        fraction of i's tests in which j trained, this is 1 + Σ W[i, j] W[j, i] / Σ W[i, j]².
        """
        tests, trains = np.zeros((2, len(self.trials), len(self.splits)), dtype=np.float32)
        for index, split in enumerate(self.splits):
            tests[split.test, index] = 1 / self.test_counts[split.test]
            trains[split.train, index] = 1
        crossed = trains.T @ tests
        mutual = np.sum(crossed * crossed.T) / np.sum((tests.T @ tests) * (trains.T @ trains))
        return 1 + round(float(mutual), 4)

    @cached_property
    def centering_inflation(self) -> float:
        """The factor by which centring each split's scores inflates the squared t statistic.

        A split tests all classes, so centring shrinks the spread within a class and keeps the
        difference between classes. The factor is up to 4 with one test unit a class, and near 1
        with many. Centring maps the units' scores by P = I − U Vᵀ, and this is the variance that P
        leaves along the contrasts, divided by the mean variance that it leaves elsewhere.
        """
        tested = self.tested_units
        membership = np.zeros((len(tested), len(self.splits)))
        for index, split in enumerate(self.splits):
            membership[tested.unit_indices[split.test], index] = 1
        U = tested.center(membership / membership.sum(axis=1, keepdims=True))
        V = membership / membership.sum(axis=0)
        contrasts, dof = tested.center(tested.contrasts), tested.within_strata_dof
        if dof < 2 or not contrasts.any():
            return 1.0
        along = np.sum((contrasts - V @ (U.T @ contrasts)) ** 2) / np.sum(contrasts**2)
        total = dof - 2 * np.sum(U * V) + np.sum((U.T @ U) * (V.T @ V))
        elsewhere = max(total - along, np.finfo(float).eps) / (dof - 1)
        return max(float(along / elsewhere), 1.0)

    def average_by_unit(self, values: Sequence[Array]) -> Array:
        """Average each split's values (test trials, …) over splits, then within units."""
        sums = np.zeros((len(self.trials), *values[0].shape[1:]))
        for split, split_values in zip(self.splits, values, strict=True):
            sums[split.test] += split_values
        return np.asarray(
            self.tested_units.averaging_matrix @ (sums.T / self.test_counts.clip(1)).T
        )

    def compute_label_agreement(self, pooled: Array) -> tuple[Array, Array]:
        """Return each output's Σ score · contrast, and their covariance under relabelling.

        The covariance is Hoeffding's, summed over the strata.
        """
        tested, output_count = self.tested_units, pooled.shape[1]
        scores, contrasts = tested.residualize(pooled), tested.residualize(tested.contrasts)
        covariance = np.zeros((output_count, output_count))
        for rows in tested.stratum_members:
            products = (scores[rows].T @ scores[rows]) * (contrasts[rows].T @ contrasts[rows])
            covariance += products / (len(rows) - 1)
        covariance *= tested.within_strata_dof / max(tested.dof, 1)
        return np.einsum("ij,ij->j", scores, contrasts), covariance

    @property
    def effective_dof(self) -> float:
        """The degrees of freedom of a score's spread within classes, after centring."""
        return max((self.tested_units.dof - 1) / self.centering_inflation, 1.0)

    @property
    def t_inflation(self) -> float:
        """The factor by which a squared t statistic of pooled scores exceeds Student's.

        `reuse_inflation` raises the variance of the mean, and lowers the spread around it.
        """
        dof = max(self.tested_units.dof, 2)
        reuse = self.reuse_inflation * dof / (dof + 1 - self.reuse_inflation)
        crossing = 1 if self.crossed_units is None else CROSSED_INFLATION
        return reuse * self.centering_inflation * crossing

    def compute_p_value(self, scores: Sequence[Array]) -> float:
        """Return the one-sided p-value of each split's scores (test trials, outputs)."""
        return max(variant._compute_variant_p_value(scores) for variant in self.unit_variants)

    @cached_property
    def min_p_value(self) -> float:
        """The p-value of scores that equal the labels."""
        encoded = self.trials.target.encode_targets(self.trials.y)
        return self.compute_p_value([encoded[split.test] for split in self.splits])

    def _compute_variant_p_value(self, scores: Sequence[Array]) -> float:
        sums, covariance = self.compute_label_agreement(
            self.average_by_unit(self._standardize_splits(scores))
        )
        if not (variance := covariance.sum()) > 0 or self.tested_units.dof < 2:
            return 1.0
        # z is a correlation times √dof, and so is bounded. Student's t undoes the bound.
        dimensions = max(len(sums) - 1, 1)
        dof, z = self.tested_units.dof * dimensions, sums.sum() / np.sqrt(variance)
        t = z * np.sqrt((dof - 1) / max(dof - z**2, MIN_RESIDUAL) / self.t_inflation)
        p_value = float(stdtr(self.effective_dof * dimensions, -t))
        return max(p_value, self.used_units.min_p_value, MIN_P_VALUE)

    def _standardize_splits(self, scores: Sequence[Array]) -> list[Array]:
        unit_count = min(len(np.unique(self.units[split.test])) for split in self.splits)
        if unit_count >= MIN_UNITS_FOR_SCALE:
            return [standardize_scores(split_scores) for split_scores in scores]
        return [_center_scores(split_scores) for split_scores in scores]


def _center_scores(scores: Array) -> Array:
    scores = scores - scores.mean(axis=0, dtype=float)
    return scores - scores.mean(axis=1, keepdims=True) if scores.shape[1] > 1 else scores


def standardize_scores(scores: Array) -> Array:
    """Standardize one split's scores (trials, outputs) without labels, and clip outliers."""
    scores = _center_scores(scores)
    spread = np.sqrt(np.mean(scores**2))
    return (scores / spread).clip(-MAX_Z_SCORE, MAX_Z_SCORE) if spread > 0 else scores
