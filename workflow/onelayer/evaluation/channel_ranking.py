"""Rank channels by their single-channel metric in closed-form validation on training trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.losses.squared import SquaredNetwork
from onelayer.decoders.regularization_path import evaluate_path_closed_form
from onelayer.model_selection.splits import Split
from onelayer.solvers.design import Design
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array

# A channel is scored by its best validation metric over this grid.
SINGLE_CHANNEL_NETWORK = SquaredNetwork(loss="squared", lambda2=[10, 160, 2500])


@dataclass(frozen=True)
class ChannelRanking:
    """The order in which the sweep of one split adds channels."""

    channel_order: Array  # (channels,) indices, best first
    channel_metric_values: Array  # (channels,) of each channel alone, in recorded order


def rank_channels(trials: Trials, split: Split, split_config: SplitConfig) -> ChannelRanking:
    """Score each channel alone on the validation folds of ``split``, and order the channels."""
    path = SINGLE_CHANNEL_NETWORK.build_path(trials)
    training_split = replace(split, test=split.test[:0])
    labels = trials.target.to_class_labels(trials.y[split.train])
    metric_values = np.zeros(len(trials.channels))
    for channel in range(len(metric_values)):
        X = trials.X[split.train, channel][:, None]
        design = Design(path.transform_class.fit(X, labels, trials.sfreq)(X))
        path_result = evaluate_path_closed_form(
            trials, training_split, path.grid, design, design.training_inputs[:0]
        )
        metric_values[channel] = path_result.validation_rate.max()
    if split_config.ranking == "given":
        return ChannelRanking(np.arange(len(metric_values)), metric_values)
    return ChannelRanking(np.argsort(-metric_values, kind="stable"), metric_values)


def estimate_ranking_cost(data_shape: DataShape) -> ComputeCost:
    """Estimate the FLOPs and peak memory of one `rank_channels` call."""
    channel_cost = SINGLE_CHANNEL_NETWORK.estimate_cost(replace(data_shape, n_channels=1))
    return channel_cost.scale_flops(data_shape.n_channels)


def save_rankings(path: Path, rankings: Mapping[int, ChannelRanking]) -> None:
    header = {str(i): ranking.channel_metric_values.tolist() for i, ranking in rankings.items()}
    save_arrays(path, header, **{str(i): ranking.channel_order for i, ranking in rankings.items()})


def load_rankings(*paths: Path) -> dict[int, ChannelRanking]:
    """Read and merge the files of one subject, and return the rankings by split index."""
    return {
        int(index): ChannelRanking(channel_orders[index], np.array(metric_values))
        for header, channel_orders in map(load_arrays, paths)
        for index, metric_values in header.items()
    }
