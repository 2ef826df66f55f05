"""Select the channel count of a network, and score it on trials that the selection did not use.

The channels were ranked on the validation trials, so the metric of the best few is biased upwards
there. A network therefore keeps all channels, unless fewer are also better when the ranking is
recomputed without each holdout fold.
"""

from collections.abc import Mapping

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import OutOfFoldScores
from onelayer.decoders.network import Network
from onelayer.decoders.regularization_path import PathResult, select_best_lambda_index
from onelayer.evaluation.channel_ranking import ChannelRanking, rank_channels
from onelayer.model_selection.splits import Fold, Split
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MIN_VALIDATION_GAIN_Z = 1.0
"""Standard errors on the validation trials. A smaller gain is not checked on the holdout folds."""
MIN_HOLDOUT_GAIN_Z = 0.75
"""Standard errors on the holdout folds. A lower threshold drops useful channels, and a higher one
keeps harmful ones: see `benchmarks/run calibration`."""


def select_channel_count(
    trials: Trials,
    split: Split,
    ranking: ChannelRanking,
    network: Network,
    split_config: SplitConfig,
    path_results: Mapping[int, PathResult],
) -> tuple[int, OutOfFoldScores]:
    """Return the channel count and its held-out scores, whose indices are into ``split.train``.

    ``path_results`` has an entry for each candidate channel count.
    """
    n_channels, folds = len(ranking.channel_order), split.holdout_folds
    full_path = path_results[n_channels]
    full_picks = [ranking.channel_order] * len(folds)
    full_scores = _score_holdouts(trials, split, network, full_path, full_picks)

    metric_values = {
        count: np.nan_to_num(result.validation_rate[result.best_index], nan=-np.inf)
        for count, result in path_results.items()
    }
    best_count = max(metric_values, key=metric_values.__getitem__)
    subset_path = path_results[best_count]
    predictions = [p.validation_predictions[:, p.best_index] for p in (subset_path, full_path)]
    indices = full_path.validation_indices
    if not _has_significant_gain(trials, indices, predictions, MIN_VALIDATION_GAIN_Z):
        return n_channels, full_scores

    try:
        picks = [_rank_without_holdout(trials, fold, split_config)[:best_count] for fold in folds]
    except InputError:  # too few trials to check the gain
        return n_channels, full_scores
    subset_scores = _score_holdouts(trials, split, network, subset_path, picks)
    predictions = [
        trials.target.predict_from_scores(holdout.scores)
        for holdout in (subset_scores, full_scores)
    ]
    indices = split.train[full_scores.trial_indices]
    if _has_significant_gain(trials, indices, predictions, MIN_HOLDOUT_GAIN_Z):
        return best_count, subset_scores
    return n_channels, full_scores


def _has_significant_gain(
    trials: Trials, trial_indices: Array, predictions: list[Array], min_z: float
) -> bool:
    """Test whether ``predictions[0]`` beats ``predictions[1]`` by ``min_z`` standard errors."""
    if not len(trial_indices):
        return False
    y = trials.y[trial_indices]
    trial_metrics = trials.target.compute_trial_metrics(y, np.column_stack(predictions))
    gain = (trial_metrics[:, 0] - trial_metrics[:, 1]) * trials.target.compute_weights(y)
    return bool(gain.mean() > min_z * gain.std() / np.sqrt(len(y)))


def _rank_without_holdout(trials: Trials, holdout: Fold, split_config: SplitConfig) -> Array:
    if split_config.ranking == "given":
        return np.arange(len(trials.channels))
    training_set = TrainingSet(trials.take(holdout.train), split_config)
    return rank_channels(training_set.trials, training_set.split, split_config).channel_order


def _score_holdouts(
    trials: Trials, split: Split, network: Network, path_result: PathResult, fold_picks: list[Array]
) -> OutOfFoldScores:
    """Score each holdout fold on its ``fold_picks``, at the λ² that the other folds select."""
    folds, scores = split.holdout_folds, []
    for index, (fold, picks) in enumerate(zip(folds, fold_picks, strict=True)):
        lambda2 = network.grid[_select_lambda_without_fold(trials, path_result, fold)]
        if path_result.holdout_scores:  # stored for all channels, where the ranking has no effect
            scores.append(path_result.holdout_scores[index][lambda2])
        else:
            fitted = network.fit_at_lambda2(trials.take(fold.train, picks), lambda2)
            scores.append(fitted.compute_scores(trials.X[np.ix_(fold.test, picks)]))
    return OutOfFoldScores.from_folds([np.searchsorted(split.train, f.test) for f in folds], scores)


def _select_lambda_without_fold(trials: Trials, path_result: PathResult, fold: Fold) -> int:
    """Return the index of the best λ² on the validation trials outside ``fold``."""
    is_outside = ~np.isin(path_result.validation_indices, fold.test)
    if not is_outside.any():  # a large study has a single holdout fold
        return path_result.best_index
    y = trials.y[path_result.validation_indices[is_outside]]
    values = trials.target.compute_metric(y, path_result.validation_predictions[is_outside])
    return select_best_lambda_index(np.where(np.isnan(path_result.validation_rate), np.nan, values))
