"""Build the result tables of one subject from its sweeps."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from onelayer.core.targets import RegressionTarget, compute_balanced_accuracy
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.decoders.network import Network
from onelayer.evaluation.channel_ranking import ChannelRanking
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep_result import SweepResult
from onelayer.preprocessing.quality import count_rejected_trials
from onelayer.stats import estimates
from onelayer.stats.best_approach import DIFFERENCE_COLUMNS, select_best_approach
from onelayer.stats.pooled_test import PooledTestSet
from onelayer.utils.errors import format_list
from onelayer.utils.typing import Array

SweepsBySplit = Mapping[int, SweepResult]
SweepsByApproach = Mapping[str, SweepsBySplit]
MAX_LISTED_CLASSES = 6  # for more, the column `classes` gives only their count
MAX_LISTED_CONFOUNDED_CLASSES = 12
MIN_EDGE_FRACTION = 0.5  # of the splits with λ² at an end of the grid, for `lambda2_at_edge`
METRIC_DECIMALS = 10  # removes the rounding error of a mean over splits
TOP_K = 5  # `top5_rate` counts a trial whose class is among this many highest scores


def build_rates_table(sweeps: SweepsByApproach) -> pd.DataFrame:
    """Return a row per approach, split, channel count and λ²."""
    tables = {
        (name, split_index): sweep.metric_table
        for name in sweeps
        for split_index, sweep in sweeps[name].items()
    }
    table = pd.concat(tables, names=["approach", "permutation"])
    return table.reset_index([0, 1]).reset_index(drop=True)


def build_predictions_table(
    trials: Trials, splits: SubjectSplits, sweeps: SweepsByApproach
) -> pd.DataFrame:
    """Return a row per approach, split and test trial, at the setting that validation selected."""
    fits = [(name, index, sweep) for name in sweeps for index, sweep in sweeps[name].items()]
    approaches, split_indices, results = zip(*fits, strict=True)
    test_sets = [splits.by_index[index].test for index in split_indices]
    rows, sizes = np.concatenate(test_sets), [len(test) for test in test_sets]
    table = trials.table.loc[rows, ["run", "onset", "group", "label"]].reset_index(names="trial")
    table.insert(0, "approach", np.repeat(approaches, sizes))
    table.insert(1, "permutation", np.repeat(split_indices, sizes))
    target = trials.target
    if isinstance(target, RegressionTarget):
        values = [sweep.calibration.predict_values(sweep.scores) for sweep in results]
        return table.assign(target=trials.y[rows], predicted=np.concatenate(values))

    predictions = np.concatenate([target.predict_from_scores(sweep.scores) for sweep in results])
    table["predicted"] = np.array(target.names)[predictions]
    scores = np.concatenate(
        [estimates.center_scores_per_trial(sweep.scores) for sweep in results], dtype=np.float32
    )
    table["score"] = scores.max(axis=1)
    pairs = zip(test_sets, results, strict=True)
    label_ranks = [_compute_label_ranks(trials.y[test], sweep.scores) for test, sweep in pairs]
    table["label_rank"] = np.concatenate(label_ranks)
    score_columns = [f"score_{name}" for name in target.names]
    return table.join(pd.DataFrame(scores, columns=score_columns, copy=False))


def _compute_label_ranks(labels: Array, scores: Array) -> Array:
    """Return the rank (trials,) of each true class, from 1. A tie goes to the lower class index."""
    true_scores = scores[np.arange(len(labels)), labels][:, None]
    is_earlier = np.arange(scores.shape[1]) < labels[:, None]
    return 1 + np.sum((scores > true_scores) | ((scores == true_scores) & is_earlier), axis=1)


def build_summary_table(
    test_set: PooledTestSet,
    splits: SubjectSplits,
    ranked_channels: list[str],
    sweeps: SweepsByApproach,
    decoders: Mapping[str, Decoder],
) -> pd.DataFrame:
    """Return a row per approach, with the metrics of the settings that validation selected."""
    trials, confound, rows, secondary_rows = test_set.trials, splits.confound, [], []
    assert confound
    for name, by_split in sweeps.items():
        results, decoder = by_split.values(), decoders[name]
        selected = pd.DataFrame([sweep.selected_row for sweep in results]).astype(float)
        estimate = estimates.estimate_metric(test_set, _get_split_scores(by_split))
        n_channels = int(np.quantile(selected["n_channels"], 0.5, method="lower"))
        edge_fraction = 0.0
        if isinstance(decoder, Network):
            edge_fraction = selected["lambda2"].map(decoder.is_at_grid_edge).mean()
        rows.append({
            "approach": name,
            "n_trials": len(trials),
            "n_classes": len(trials.classes),
            "chance": trials.target.chance_level,
            "test_rate": estimate.metric_value,
            "ci_low": estimate.ci_low,
            "ci_high": estimate.ci_high,
            "p_value": estimate.p_value,
            "bits_per_trial": np.nan,
            "top5_rate": np.nan,
            "validation_rate": np.mean([sweep.nested_validation_metric for sweep in results]),
            "n_channels": n_channels,
            "channels": ", ".join(ranked_channels[:n_channels]),
            "lambda2": np.quantile(selected["lambda2"], 0.5, method="lower"),
            "lambda2_at_edge": bool(edge_fraction >= MIN_EDGE_FRACTION),
            "zero_outputs": selected["zero_outputs"].mean(),
            "gap": max(sweep.metric_table["gap"].max() for sweep in results),
            "split": " or ".join(sorted({s.unit_type for s in splits.test_splits.values()})),
            "confounded": confound.is_confounded,
            "time_rate": confound.metric_value,
        })  # fmt: skip
        secondary_rows.append(_compute_secondary_metrics(test_set, by_split, estimate.metric_value))
    summary = pd.DataFrame(rows)
    summary["reference"] = best = select_best_approach(summary)
    summary[DIFFERENCE_COLUMNS] = [
        (0.0, 0.0, 0.0) if name == best else _compare_approaches(test_set, sweeps, name, best)
        for name in sweeps
    ]
    listed_classes = format_list(confound.classes, MAX_LISTED_CONFOUNDED_CLASSES)
    return summary.assign(
        **pd.DataFrame(secondary_rows),
        classes=_format_class_names(trials.classes),
        confounded_classes=listed_classes if confound.is_confounded else "",
        n_train=round(np.mean([len(split.train) for split in test_set.splits])),
        n_purged=round(np.mean([_count_purged(trials, split.test) for split in test_set.splits])),
        n_rejected=count_rejected_trials(trials),
        min_p_value=test_set.min_p_value,
        metric=trials.target.metric.key,
    )


def _count_purged(trials: Trials, test: Array) -> int:
    """Count the trials that cannot train, because they share samples or a group with ``test``."""
    return int(trials.find_overlapping_trials(test).sum()) - len(test)


def _format_class_names(classes: list[str]) -> str:
    if len(classes) > MAX_LISTED_CLASSES:
        return f"{len(classes)} classes"
    if len(classes) <= 2:
        return " against ".join(classes)
    return f"{format_list(classes[:-1])} and {classes[-1]}"


def _get_split_scores(sweeps: SweepsBySplit) -> list[Array]:
    return [sweep.scores for sweep in sweeps.values()]


def _compare_approaches(
    test_set: PooledTestSet, sweeps: SweepsByApproach, approach: str, reference: str
) -> tuple[float, ...]:
    """Return the values of `DIFFERENCE_COLUMNS` for ``approach`` minus ``reference``."""
    scores = [_get_split_scores(sweeps[name]) for name in (approach, reference)]
    return estimates.estimate_paired_difference(test_set, *scores)


def _compute_secondary_metrics(
    test_set: PooledTestSet, sweeps: SweepsBySplit, metric_value: float
) -> dict[str, Any]:
    """Compute the metrics specific to classification or regression, as means over the splits."""
    trials, n_classes = test_set.trials, len(test_set.trials.classes)
    pairs = list(zip((trials.y[s.test] for s in test_set.splits), sweeps.values(), strict=True))
    if not trials.target.metric.is_proportion:
        r_squared = [
            estimates.compute_r_squared(y, sweep.calibration.predict_values(sweep.scores))
            for y, sweep in pairs
        ]
        return {"auc": np.nan, "correlation": metric_value, "r2": np.mean(r_squared)}
    top_k_rates = [
        compute_balanced_accuracy(y, _compute_label_ranks(y, sweep.scores) <= TOP_K)
        for y, sweep in pairs
    ]
    auc = np.mean([estimates.compute_auc(y, sweep.scores) for y, sweep in pairs])
    return {
        "bits_per_trial": estimates.compute_bits_per_trial(metric_value, n_classes),
        "top5_rate": np.mean(top_k_rates) if n_classes > TOP_K else np.nan,
        "auc": round(float(auc), METRIC_DECIMALS),
    }


def build_differences_table(test_set: PooledTestSet, sweeps: SweepsByApproach) -> pd.DataFrame:
    """Return a row per pair of approaches, with their paired difference and its interval."""
    pairs = combinations(sweeps, 2)
    rows = [(*pair, *_compare_approaches(test_set, sweeps, *pair)) for pair in pairs]
    return pd.DataFrame(rows, columns=["approach", "reference", *DIFFERENCE_COLUMNS])


def build_ranking_table(trials: Trials, rankings: list[ChannelRanking]) -> pd.DataFrame:
    """Return a row per channel, best first, with the mean and range of its rank in ``rankings``."""
    ranks = np.array([np.argsort(ranking.channel_order) + 1 for ranking in rankings])
    table = pd.DataFrame({
        "channel": trials.channels,
        "mean_rank": ranks.mean(axis=0),
        "best_rank": ranks.min(axis=0),
        "worst_rank": ranks.max(axis=0),
        "validation_rate": np.mean([ranking.channel_metric_values for ranking in rankings], axis=0),
    })  # fmt: skip
    return table.sort_values("mean_rank", kind="stable", ignore_index=True)
