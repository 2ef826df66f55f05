"""Check whether a time-only baseline beats chance under the study's splits.

If it can, so can slow drift in the EEG, and the result need not come from the stimulus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

from onelayer.config.split import SplitConfig
from onelayer.core.targets import RegressionTarget, standardize_columns
from onelayer.core.trials import Trials
from onelayer.model_selection.block_design import (
    are_interleaved_in_blocks,
    compute_elapsed_fraction,
    compute_group_units,
    find_label_blocks,
    is_any_set_divided,
    is_constant_within_set,
)
from onelayer.model_selection.split_units import get_split_levels
from onelayer.model_selection.splits import OuterSplit, draw_distinct_splits
from onelayer.stats.estimates import compute_class_aucs, compute_ranks
from onelayer.stats.pooled_test import MIN_RESIDUAL, PooledTestSet
from onelayer.utils.typing import Array

CONFOUND_SPLIT_COUNT = 10  # fixed, so that more `permutations` never change a mark
CONFOUND_ALPHA = 0.03  # an upper bound: the baselines correlate, so about 1% of designs are marked
MIN_REPORTED_Z_FRACTION = 0.5  # of the largest z. A marked study names the classes above it.
MIN_BANDWIDTH_UNITS = 4  # on each side, for the narrowest baseline
BANDWIDTH_FRACTIONS = (0.08, 0.3)  # of the study or of a run, on each side, for the others
MIN_CONFOUND_AUC = 0.9  # marks blocks that are too few for a baseline to be significant
MIN_WHOLE_BLOCK_CONFOUND_AUC = 0.98  # a few whole blocks in random order often reach 0.9
MIN_TREND_DOF = 3  # four blocks are monotonic by chance in one design of twelve
MIN_STREAK_LENGTH_RATIO = 3  # to the median class, as for a rest period that starts each run


@dataclass(frozen=True)
class ConfoundResult:
    metric_value: float  # of the best time-only baseline
    classes: list[str] = field(default_factory=list)  # that a time-only baseline predicts

    @property
    def is_confounded(self) -> bool:
        return bool(self.classes)


@dataclass(frozen=True)
class _TimeOnlyPredictor:
    """Predicts a trial from the training trials that are near it in time.

    Their weight falls linearly to 0 at ``bandwidth``. A rectangular window would predict
    alternating classes, which no drift can.
    """

    times: Array
    bandwidth: float

    def compute_scores(self, targets: Array, split: OuterSplit) -> Array:
        """Return the local mean target (test trials, outputs) less the global mean, or 0.

        ``targets`` are (outputs, trials), so that sums over the trials run along the memory.
        """
        train = split.train[np.argsort(self.times[split.train], kind="stable")]
        train_times, test_times = self.times[train], self.times[split.test]
        # A triangle of weights is the second difference of three ramps.
        knots = test_times + self.bandwidth * np.array([[-1], [0], [1]])
        knot_indices = np.searchsorted(train_times, knots)

        def sum_nearby(values: Array) -> Array:
            """Σ value · max(0, 1 − distance / bandwidth), from running sums."""
            total = np.cumulative_sum(values, include_initial=True)
            moment = np.cumulative_sum(values * train_times, include_initial=True)
            early, middle, late = knots * total[knot_indices] - moment[knot_indices]
            return (late - 2 * middle + early) / self.bandwidth

        train_targets = targets.take(train, axis=1)
        centered = train_targets - train_targets.mean(axis=1, dtype=float, keepdims=True)
        sums = np.array([sum_nearby(row) for row in centered])
        return (sums / sum_nearby(np.ones(len(train))).clip(1e-3)).round(6).T


def check_time_confound(trials: Trials, split_config: SplitConfig) -> ConfoundResult:
    """Evaluate each time-only baseline, and return the classes that any of them predicts."""
    splits = [
        split for _, split in draw_distinct_splits(trials, split_config, CONFOUND_SPLIT_COUNT)
    ]
    target, y, blocks = trials.target, trials.y, find_label_blocks(trials)
    is_regression, n_outputs = isinstance(target, RegressionTarget), len(trials.classes)
    units = _select_units(trials, split_config, splits)
    test_set = PooledTestSet(
        trials, splits, units, np.zeros(len(trials), dtype=int), removes_trends=False
    )
    targets = (target.encode_targets(y).T * target.compute_weights(y)).astype(np.float32, order="C")
    if not is_regression:
        targets = targets.clip(0)

    predictors = list(
        _generate_time_predictors(trials, int(np.ceil(len(trials) / len(np.unique(units)))))
    )
    # Half of the error rate goes to all classes together, and half to the single classes.
    limit = -ndtri(CONFOUND_ALPHA / 2 / len(predictors))
    class_limit = -ndtri(CONFOUND_ALPHA / 2 / len(predictors) / n_outputs)
    inflation = test_set.reuse_inflation * test_set.centering_inflation
    contrasts_skew = _compute_skewness(test_set.tested_units.contrasts)
    is_cut = blocks is not None and is_any_set_divided(splits, blocks)
    metric_values, is_predicted = [], np.zeros(n_outputs, dtype=bool)
    for predictor in predictors:
        metric_value, aucs, ranks = _evaluate_time_predictor(predictor, targets, trials, splits)
        sums, covariance = test_set.compute_label_agreement(
            pooled := test_set.average_by_unit(ranks)
        )
        class_z = sums / np.sqrt(inflation * np.diag(covariance)).clip(1e-12)
        total_z = sums.sum() / np.sqrt(inflation * max(covariance.sum(), 1e-24))
        max_class_z = _correct_z_for_skewness(
            class_z, _compute_skewness(pooled) * contrasts_skew, test_set
        ).max()
        is_separable = not is_regression and _are_blocks_separable(aucs, y, blocks, is_cut)
        if total_z > limit or max_class_z > class_limit or is_separable:
            is_predicted |= class_z > MIN_REPORTED_Z_FRACTION * max(class_z.max(), 0)
        metric_values.append(metric_value)
    if is_regression and blocks is not None and _has_time_trend(trials, blocks):
        is_predicted[:] = True
    return ConfoundResult(
        max(metric_values), [trials.classes[index] for index in np.flatnonzero(is_predicted)]
    )


def _select_units(trials: Trials, split_config: SplitConfig, splits: Sequence[OuterSplit]) -> Array:
    """Return the blocks, or the held-out levels nested in them, if no split cuts those.

    Whole blocks agree with time by chance, as single trials do. Blocks that are cut leak.
    """
    if (blocks := find_label_blocks(trials)) is not None:
        if not is_any_set_divided(splits, blocks):
            return blocks
        levels = get_split_levels(trials, split_config)
        if (
            levels is not None
            and is_constant_within_set(trials.y, levels).all()
            and not are_interleaved_in_blocks(trials, levels)
        ):
            return levels
    return compute_group_units(trials)


def _has_time_trend(trials: Trials, blocks: Array) -> bool:
    """Return whether a number that is set per block rises or falls with time beyond chance."""
    by_block = pd.DataFrame({"y": trials.y, "time": trials.positions}).groupby(blocks).mean()
    correlation, dof = abs(by_block.corr("spearman").to_numpy()[0, 1]), len(by_block) - 2
    if dof < MIN_TREND_DOF:
        return False
    t = correlation * np.sqrt(dof / max(1 - correlation**2, MIN_RESIDUAL))
    return bool(2 * stdtr(dof, -t) < CONFOUND_ALPHA / 2)


def _are_blocks_separable(aucs: Array, y: Array, blocks: Array | None, is_cut: bool) -> bool:
    """Return whether the baseline separates all blocks, or those of the only blocked class."""
    if blocks is None:
        return False
    lengths = pd.Series(np.bincount(blocks)[blocks]).groupby(y).mean()
    blocked_classes = lengths.index[lengths >= MIN_STREAK_LENGTH_RATIO * lengths.median()]
    separates_all = np.nanmean(aucs) >= (
        MIN_CONFOUND_AUC if is_cut else MIN_WHOLE_BLOCK_CONFOUND_AUC
    )
    return bool(separates_all or (aucs[blocked_classes] >= MIN_CONFOUND_AUC).any())


def _compute_skewness(values: Array) -> Array:
    z = standardize_columns(values)
    return np.asarray(np.mean(z * z * z, axis=0))  # a power takes many times as long


def _correct_z_for_skewness(z: Array, skews: Array, test_set: PooledTestSet) -> Array:
    """Return the normal equivalent of a skewed z.

    A rare class has a long tail, because a few neighbours decide its z. That is taken as a gamma
    variable of the same skew, which a cube root makes normal (Wilson and Hilferty). ``skews``
    are those of each output's scores times those of its contrasts.
    """
    skew = np.clip(
        skews * np.sqrt(test_set.reuse_inflation / len(test_set.tested_units)), 1e-3, None
    )
    return np.asarray(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)


def _generate_time_predictors(trials: Trials, unit_size: int) -> Iterator[_TimeOnlyPredictor]:
    """Yield baselines on time in the study, the run, and time in the run, counted in trials."""
    positions, runs = trials.positions, trials.table["run"].to_numpy()
    bandwidths = {max(int(fraction * len(trials)), 1) for fraction in BANDWIDTH_FRACTIONS}
    for bandwidth in sorted({MIN_BANDWIDTH_UNITS * unit_size, *bandwidths}):
        yield _TimeOnlyPredictor(positions, bandwidth)
    if np.ptp(runs):
        yield _TimeOnlyPredictor(runs, 1)
        elapsed = compute_elapsed_fraction(trials, runs)
        yield from (_TimeOnlyPredictor(elapsed, bandwidth) for bandwidth in BANDWIDTH_FRACTIONS)


def _evaluate_time_predictor(
    predictor: _TimeOnlyPredictor, targets: Array, trials: Trials, splits: Sequence[OuterSplit]
) -> tuple[float, Array, list[Array]]:
    """Return the baseline's metric, its class AUCs, and each split's scores as centred ranks."""
    target, metric_values, aucs, ranks = trials.target, [], [], []
    for split in splits:
        scores, y = predictor.compute_scores(targets, split), trials.y[split.test]
        ranked = compute_ranks(scores)
        metric_values.append(target.compute_metric(y, target.predict_from_scores(scores)))
        if target.metric.is_proportion:
            aucs.append(compute_class_aucs(y, scores.T))
        ranks.append(((ranked - ranked.mean(axis=0)) / len(y)).astype(np.float16))
    return float(np.mean(metric_values)), pd.DataFrame(aucs).mean().to_numpy(), ranks
