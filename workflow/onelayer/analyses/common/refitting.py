"""Refit an approach on a subset of trials or samples, with the study's validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from onelayer.analyses.base import AnalysisSubject
from onelayer.analyses.common.tables import TableRow, build_estimate_row, build_missing_row
from onelayer.decoders.base import Decoder
from onelayer.model_selection.block_design import TrainTestSplit
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.errors import InputError
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

VALIDATION_COST_FACTOR = 3  # the cost of a fit with validation, relative to one without


class TrainTestIndices(NamedTuple):
    """A split without validation folds."""

    train: Array
    test: Array


def refit_and_evaluate(
    subject: AnalysisSubject,
    decoder: Decoder,
    splits: Sequence[TrainTestSplit],
    samples: slice = slice(None),
) -> TableRow:
    """Return the estimate over ``splits``, or a row of NaN with the error if a fit is refused."""
    trials, scores = subject.trials.take(samples=samples), []
    try:
        for split in splits:
            fitted = decoder.fit(TrainingSet(trials.take(split.train), subject.split_config))
            scores.append(fitted.compute_scores(trials.X[split.test]))
    except InputError as error:
        return build_missing_row(trials.target.chance_level, error)
    return build_estimate_row(replace(subject.pooled_test_set, splits=splits), scores)


def estimate_refit_cost(
    data_shape: DataShape, decoder: Decoder | None, fit_count: float
) -> ComputeCost:
    assert decoder
    fit_cost = decoder.estimate_cost(data_shape).scale_flops(VALIDATION_COST_FACTOR * fit_count)
    return fit_cost + ComputeCost(peak_bytes=8 * data_shape.n_values)  # two float32 copies
