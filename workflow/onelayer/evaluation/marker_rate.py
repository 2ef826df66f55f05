"""The metric on held-out markers, for classes that merge markers which no split holds out."""

from collections.abc import Iterable

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.evaluation.tables import METRIC_DECIMALS
from onelayer.model_selection import block_design
from onelayer.model_selection.split_units import (
    MIN_MARKERS_FOR_RATE,
    count_markers_per_class,
    make_marker_split_config,
)
from onelayer.model_selection.splits import Split, draw_distinct_splits
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.errors import InputError
from onelayer.utils.resources import ComputeCost, DataShape

MAX_MARKER_SPLITS = 4  # enough to test each of four markers per class once


def compute_marker_rate(
    trials: Trials, splits: list[Split], decoder: Decoder, split_config: SplitConfig
) -> float:
    """Return the mean metric of ``decoder`` on markers that it was not trained on.

    The result is NaN if a class has one marker, or if ``splits`` already hold out whole markers.
    """
    if count_markers_per_class(trials) < MIN_MARKERS_FOR_RATE:
        return np.nan
    if not block_design.is_any_set_divided(splits, block_design.get_marker_indices(trials)):
        return np.nan
    marker_config, target, metric_values = make_marker_split_config(split_config), trials.target, []
    try:
        for _, split in draw_distinct_splits(trials, marker_config, MAX_MARKER_SPLITS):
            fitted = decoder.fit(TrainingSet(trials.take(split.train), marker_config))
            predictions = target.predict_from_scores(fitted.compute_scores(trials.X[split.test]))
            metric_values.append(target.compute_metric(trials.y[split.test], predictions))
    except InputError:  # a marker has too few trials to train and validate on
        return np.nan
    return round(float(np.mean(metric_values)), METRIC_DECIMALS)


def estimate_marker_rate_cost(
    data_shape: DataShape, marker_count: int, decoders: Iterable[Decoder]
) -> ComputeCost:
    """Estimate an upper bound on the cost of `compute_marker_rate` for all ``decoders`` in turn.

    ``marker_count`` may include markers of no class, since the headers do not tell them apart.
    """
    if marker_count < MIN_MARKERS_FOR_RATE * data_shape.n_classes:
        return ComputeCost()
    costs = [decoder.estimate_cost(data_shape) for decoder in decoders]
    flops = MAX_MARKER_SPLITS * sum(cost.flops for cost in costs)
    return ComputeCost(flops, max(cost.peak_bytes for cost in costs))
