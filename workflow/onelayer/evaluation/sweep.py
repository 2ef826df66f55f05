"""Fit one approach on one split. Only a network sweeps channel counts and λ²."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, FittedDecoder
from onelayer.decoders.network import Network
from onelayer.decoders.regularization_path import compute_path_results
from onelayer.evaluation.channel_ranking import ChannelRanking
from onelayer.evaluation.channel_selection import select_channel_count
from onelayer.evaluation.sweep_result import SweepResult
from onelayer.model_selection.split_units import resolve_split_config
from onelayer.model_selection.splits import Split
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.resources import ComputeCost, DataShape

MAX_CONSECUTIVE_CHANNEL_COUNT = 16
FITS_PER_VALIDATED_FIT = 4  # the cost of `fit_and_validate`, in fits to all trials
PER_LAMBDA_COLUMNS = ("training_rate", "validation_rate", "test_rate", "gap", "zero_outputs")


def list_channel_counts(n_channels: int) -> list[int]:
    """Return every count up to 16, then 24, 32, 48, 64 and so on, and finally ``n_channels``."""
    steps = [base * 2**power for power in range(3, 16) for base in (3, 4)]
    counts = [*range(1, MAX_CONSECUTIVE_CHANNEL_COUNT + 1), *steps]
    return [count for count in counts if count < n_channels] + [n_channels]


def run_sweep(
    trials: Trials,
    split: Split,
    ranking: ChannelRanking,
    decoder: Decoder,
    split_config: SplitConfig,
    threads: int = 1,
    report_progress: Callable[[int, int], None] = lambda finished_count, total: None,
) -> SweepResult:
    """Fit ``decoder`` at each channel count and λ², and select one setting by validation."""
    if not isinstance(decoder, Network):
        return fit_without_sweep(trials, split, decoder, split_config)[0]
    order, grid = ranking.channel_order, decoder.grid
    counts, path_results = list_channel_counts(len(order)), {}
    results = compute_path_results(
        decoder.build_path(trials), trials, split, order, counts, threads
    )
    for count, result in zip(counts, results, strict=True):
        path_results[count] = result
        report_progress(len(path_results), len(counts))
    best_count, validation = select_channel_count(
        trials, split, ranking, decoder, resolve_split_config(trials, split_config), path_results
    )
    best_path = path_results[best_count]

    columns = {"n_channels": np.repeat(counts, len(grid)), "lambda2": np.tile(grid, len(counts))}
    for name in PER_LAMBDA_COLUMNS:
        columns[name] = np.concatenate([getattr(result, name) for result in path_results.values()])
    is_best_lambda = columns["lambda2"] == grid[best_path.best_index]
    columns["chosen"] = (columns["n_channels"] == best_count) & is_best_lambda
    training = trials.take(split.train, channels=slice(0))  # only the targets are needed
    calibration = decoder.fit_calibration(training, validation)
    nested_metric = validation.compute_metric(training)
    return SweepResult(pd.DataFrame(columns), best_path.test_scores, calibration, nested_metric)


def fit_without_sweep(
    trials: Trials, split: Split, decoder: Decoder, split_config: SplitConfig
) -> tuple[SweepResult, FittedDecoder]:
    """Fit ``decoder`` once on all channels, and return a one-row result and the fitted decoder."""
    training, test, target = trials.take(split.train), split.test, trials.target
    training_set = TrainingSet(training, resolve_split_config(trials, split_config))
    fitted, validation = decoder.fit_and_validate(training_set)
    scores = np.empty((0, len(target.names)))
    if len(test):
        scores = fitted.compute_scores(trials.X[test])
    training_predictions = target.predict_from_scores(fitted.compute_scores(training.X))
    test_metric = target.compute_metric(trials.y[test], target.predict_from_scores(scores))
    validation_metric = validation.compute_metric(training)
    row = {
        "n_channels": len(trials.channels),
        "lambda2": np.nan,
        "training_rate": target.compute_metric(training.y, training_predictions),
        "validation_rate": validation_metric,
        "test_rate": float(test_metric),
        "gap": 0.0,
        "zero_outputs": 0,
        "chosen": True,
    }
    calibration = decoder.fit_calibration(training, validation)
    return SweepResult(pd.DataFrame([row]), scores, calibration, validation_metric), fitted


def estimate_sweep_cost(data_shape: DataShape, decoder: Decoder) -> ComputeCost:
    """Estimate the FLOPs and peak memory of one `run_sweep` call, including its validation."""
    if not isinstance(decoder, Network):
        return decoder.estimate_cost(data_shape).scale_flops(FITS_PER_VALIDATED_FIT)
    counts = list_channel_counts(data_shape.n_channels)
    costs = [decoder.estimate_cost(replace(data_shape, n_channels=count)) for count in counts]
    return ComputeCost(sum(cost.flops for cost in costs), costs[-1].peak_bytes)
