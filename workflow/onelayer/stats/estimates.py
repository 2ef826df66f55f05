"""Estimates from held-out scores: the metric with its interval and p, the AUC, and differences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit, xlogy

from onelayer.core.metrics import UPPER_QUANTILE
from onelayer.stats.pooled_test import PooledTestSet
from onelayer.utils.typing import Array

ALPHA = 0.05
P_AT_CHANCE = 0.5  # the least p-value of a metric that is not above chance
# An accuracy varies more than a binomial one. `benchmarks/run calibration` checks these three.
TRAINING_VARIANCE_FACTOR = 1.1  # the factor on its variance even with one split
REUSE_VARIANCE_WEIGHT = 0.7  # the weight of `reuse_inflation` in this factor
# The fraction of the variance that testing a trial in many splits removes.
AVERAGING_VARIANCE_REDUCTION = 0.25
MIN_MARGIN_ABOVE_CHANCE = 0.001  # the resolution of the report


@dataclass(frozen=True)
class MetricEstimate:
    metric_value: float
    ci_low: float
    ci_high: float
    p_value: float


def estimate_metric(test_set: PooledTestSet, scores: Sequence[Array]) -> MetricEstimate:
    """Return the mean metric of each split's scores (test trials, outputs), its interval and p."""
    target = test_set.trials.target
    labels = [test_set.trials.y[split.test] for split in test_set.splits]
    pairs = list(zip(labels, map(target.predict_from_scores, scores), strict=True))
    value = round(float(np.mean([target.compute_metric(*pair) for pair in pairs])), 10)
    trial_metrics = [target.compute_trial_metrics(*pair) for pair in pairs]
    count = _estimate_effective_count(test_set, value, trial_metrics)
    low, high = target.metric.compute_interval(value, count)
    estimate = MetricEstimate(value, low, high, test_set.compute_p_value(scores))
    return reconcile_interval_with_test(estimate, target.chance_level)


def reconcile_interval_with_test(estimate: MetricEstimate, chance: float) -> MetricEstimate:
    """Move the lower limit so that the interval holds chance exactly when the test accepts it.

    An interval holds the values that no test rejects, and the test of the scores is the more
    powerful one at chance. A metric that is not above chance is never significant.
    """
    threshold, p_value = chance + MIN_MARGIN_ABOVE_CHANCE, estimate.p_value
    if not estimate.metric_value > threshold:
        p_value = max(p_value, P_AT_CHANCE)
    low = (
        max(estimate.ci_low, threshold)
        if p_value < 1 - UPPER_QUANTILE
        else min(estimate.ci_low, chance)
    )
    return MetricEstimate(estimate.metric_value, low, estimate.ci_high, p_value)


def _estimate_effective_count(
    test_set: PooledTestSet, metric_value: float, trial_metrics: Sequence[Array]
) -> float:
    """Return the number of independent, balanced trials that would give the same variance."""

    def count_balanced_trials(labels: Array) -> float:
        counts = np.bincount(labels)
        return float(np.count_nonzero(counts) ** 2 / np.sum(1 / counts[counts > 0]))

    labels, first_trials = test_set.trials.labels, test_set.tested_units.first_trials
    count, reuse = count_balanced_trials(labels[first_trials]), test_set.reuse_inflation
    if not test_set.trials.target.metric.is_proportion:
        return count / reuse
    # Units of several trials count for more where their accuracies agree (Korn and Graubard).
    max_count = count_balanced_trials(labels[test_set.test_counts > 0])
    variance, dof = _estimate_metric_variance(test_set, trial_metrics)
    if max_count > count and variance > 0:
        quantile_ratio = ndtri(UPPER_QUANTILE) / stdtrit(dof, UPPER_QUANTILE)
        binomial_count = metric_value * (1 - metric_value) / variance * quantile_ratio**2
        count = float(np.clip(binomial_count / reuse, count, max_count))
    averaging = np.mean(1 - 1 / test_set.test_counts[first_trials])
    inflation = TRAINING_VARIANCE_FACTOR + REUSE_VARIANCE_WEIGHT * (reuse - 1)
    return float(count / ((1 - AVERAGING_VARIANCE_REDUCTION * averaging) * inflation))


def _estimate_metric_variance(
    test_set: PooledTestSet, trial_metrics: Sequence[Array]
) -> tuple[float, int]:
    """Return the metric's variance from the units' spread within classes, and its dof."""
    by_class = pd.Series(test_set.average_by_unit(trial_metrics)).groupby(
        test_set.trials.labels[test_set.tested_units.first_trials]
    )
    variance = (by_class.var().fillna(0) / by_class.size()).sum() / by_class.ngroups**2
    return float(variance), max(len(test_set.tested_units) - by_class.ngroups, 1)


def estimate_paired_difference(
    test_set: PooledTestSet, scores: Sequence[Array], reference_scores: Sequence[Array]
) -> tuple[float, float, float]:
    """Return the paired difference of two approaches' metrics, and its interval's limits."""
    target, y, trial_differences, differences = test_set.trials.target, test_set.trials.y, [], []
    for split, split_scores, reference in zip(
        test_set.splits, scores, reference_scores, strict=True
    ):
        predictions = np.column_stack(
            [target.predict_from_scores(split_scores), target.predict_from_scores(reference)]
        )
        trial_differences.append(
            -np.diff(target.compute_trial_metrics(y[split.test], predictions))[:, 0]
        )
        differences.append(-np.diff(target.compute_metric(y[split.test], predictions))[0])
    variance, dof = _estimate_metric_variance(test_set, trial_differences)
    min_variance = 1 / len(test_set.tested_units) ** 2  # or equal predictions would have none
    half_width = stdtrit(dof, UPPER_QUANTILE) * np.sqrt(
        variance * test_set.reuse_inflation + min_variance
    )
    mean = round(float(np.mean(differences)), 10)
    return mean, mean - float(half_width), mean + float(half_width)


def center_scores_per_trial(scores: Array) -> Array:
    """Subtract each trial's mean score, which varies by trial and affects no prediction."""
    return scores - scores.mean(axis=1, keepdims=True, dtype=float)


def compute_auc(labels: Array, scores: Array) -> float:
    """Return the mean over classes of the one-against-rest AUC of ``scores`` (trials, classes)."""
    return float(np.nanmean(compute_class_aucs(labels, center_scores_per_trial(scores).T)))


def compute_class_aucs(labels: Array, scores: Array) -> Array:
    """Return each class's AUC (…, classes) of ``scores`` (…, classes, trials), by Mann–Whitney.

    A class without trials, or with all of them, gets NaN.
    """
    class_count, trial_count = scores.shape[-2:]
    order = scores.argsort(axis=-1)
    is_member = labels[order] == np.arange(class_count)[:, None]
    rank_sums = is_member @ np.arange(1.0, trial_count + 1)
    has_ties = (np.diff(np.sort(scores, axis=-1), axis=-1) == 0).any(axis=-1)
    if has_ties.any():
        is_member = labels == np.nonzero(has_ties)[-1][:, None]
        rank_sums[has_ties] = np.sum(compute_ranks(scores[has_ties].T).T * is_member, axis=1)
    counts = np.bincount(labels, minlength=class_count)
    pair_counts = counts * (trial_count - counts)
    return (rank_sums - counts * (counts + 1) / 2) / np.where(pair_counts > 0, pair_counts, np.nan)


def compute_ranks(scores: Array) -> Array:
    """Return the ranks from 1 within each column. Ties get their mean rank.

    For many trials this is several times as fast as pandas, and ``scipy.stats`` is slow to import.
    """
    ranks = np.empty(scores.shape, order="F")
    for column, values in enumerate(scores.T):
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks[:, column] = (np.cumsum(counts) - (counts - 1) / 2)[inverse]
    return ranks


def compute_r_squared(y: Array, predicted: Array) -> float:
    total = np.sum((y - y.mean()) ** 2)
    return float(1 - np.sum((y - predicted) ** 2) / total) if total else np.nan


def compute_bits_per_trial(accuracy: float, n_classes: int) -> float:
    """Return Wolpaw's information transfer, or 0 at or below chance."""
    if accuracy <= 1 / n_classes:
        return 0.0
    nats = (
        np.log(n_classes)
        + xlogy(accuracy, accuracy)
        + xlogy(1 - accuracy, (1 - accuracy) / (n_classes - 1))
    )
    return float(nats / np.log(2))


def apply_holm_correction(p_values: Array) -> Array:
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(
        p_values[order] * np.arange(len(p_values), 0, -1)
    ).clip(max=1)
    return corrected
