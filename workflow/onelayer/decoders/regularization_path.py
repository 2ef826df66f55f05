"""Evaluate a network at every λ² for increasing channel counts.

Two optimisations are each tested against plain refitting: the Gram matrix as a running sum over the
channels, and closed-form validation of least squares.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onelayer.core.trials import Trials
from onelayer.decoders.checks import check_finite_scores
from onelayer.features.base import FeatureTransform
from onelayer.model_selection.splits import Fold, Split
from onelayer.solvers.design import LINEAR_KERNEL, Design, Kernel, Loss, Solution
from onelayer.solvers.ridge.closed_form import GridOutputs, solve_closed_form
from onelayer.solvers.ridge.squared import SquaredLoss
from onelayer.utils.parallel import map_in_threads
from onelayer.utils.typing import Array


@dataclass(frozen=True)
class RegularizationPath:
    """The transform, loss, λ² grid and kernel of a network."""

    transform_class: type[FeatureTransform]
    loss: Loss
    grid: tuple[float, ...]  # ascending
    kernel: Kernel = LINEAR_KERNEL


@dataclass(frozen=True)
class PathResult:
    """The result at one channel count. Metrics, ``gap`` and ``zero_outputs`` are per λ²."""

    training_rate: Array
    validation_rate: Array  # NaN at λ = 0, which is never validated
    test_rate: Array
    gap: Array
    zero_outputs: Array
    validation_indices: Array  # the trials that validation scored
    validation_predictions: Array  # (validated, λ²)
    test_scores: Array  # (test trials, outputs) at the best λ²
    holdout_scores: Sequence[Mapping[float, Array]] = ()  # by λ²; only for refits on all channels

    @property
    def best_index(self) -> int:
        return select_best_lambda_index(self.validation_rate)


def select_best_lambda_index(validation_metrics: Array) -> int:
    """Return the grid index of the best validation metric. A tie goes to the larger λ²."""
    metrics = np.fmax(validation_metrics, -np.inf)  # replaces NaN
    return int(np.flatnonzero(metrics == metrics.max())[-1])


def compute_path_results(
    path: RegularizationPath,
    trials: Trials,
    split: Split,
    channel_order: Array,
    channel_counts: Sequence[int],
    threads: int = 1,
) -> Iterator[PathResult]:
    """Yield a result per ascending channel count, using the first channels of the order."""
    if isinstance(path.loss, SquaredLoss) and path.transform_class.is_channelwise:
        designs = IncrementalDesigns(path, trials, split.outer_fold, channel_order)
        inputs = map(designs.build_design, channel_counts)
        calls = ((trials, split, path.grid, *design_and_inputs) for design_and_inputs in inputs)
        return map_in_threads(evaluate_path_closed_form, calls, threads)
    evaluator = RefitEvaluator(path, trials, split, channel_order)
    return (evaluator.evaluate_path(n_channels, threads) for n_channels in channel_counts)


def _compute_fold_features(
    path: RegularizationPath, trials: Trials, fold: Fold, picks: Array
) -> tuple[Array, Array]:
    """Fit the transform to the fold's training trials, and return the train and test features."""
    X_train, X_test = trials.X[np.ix_(fold.train, picks)], trials.X[np.ix_(fold.test, picks)]
    labels = trials.target.to_class_labels(trials.y[fold.train])
    transform = path.transform_class.fit(X_train, labels, trials.sfreq)
    return transform(X_train), transform(X_test)


class IncrementalDesigns:
    """One fold's designs, where the features of k channels are a prefix of those of k + 1."""

    def __init__(self, path: RegularizationPath, trials: Trials, fold: Fold, picks: Array):
        self.train_features, self.test_features = _compute_fold_features(path, trials, fold, picks)
        self.features_per_channel = self.train_features.shape[1] // len(picks)
        self.design = Design(self.train_features[:, :0])
        self.test_inputs = self.test_features[:, :0]

    def build_design(self, n_channels: int) -> tuple[Design, Array]:
        """Return the training design and the test inputs. ``n_channels`` must increase."""
        columns = slice(n_channels * self.features_per_channel)
        train, test = self.train_features[:, columns], self.test_features[:, columns]
        self.design, self.test_inputs = self.design.append_features(train, test, self.test_inputs)
        return self.design, self.test_inputs


@dataclass(frozen=True)
class RefittedDesigns:
    """One fold's designs, where the transform is refitted for each channel count."""

    path: RegularizationPath
    trials: Trials
    fold: Fold
    channel_order: Array

    def build_design(self, n_channels: int) -> tuple[Design, Array]:
        """Return the training design and the test inputs."""
        picks = self.channel_order[:n_channels]
        train, test = _compute_fold_features(self.path, self.trials, self.fold, picks)
        design = Design(train, self.path.kernel)
        return design, design.compute_inputs(test)


def evaluate_path_closed_form(
    trials: Trials, split: Split, grid: Sequence[float], design: Design, test_inputs: Array
) -> PathResult:
    """Evaluate least squares on every validation fold, without refitting."""
    target, y = trials.target, trials.y[split.train]
    left_out, scored = split.fold_exclusions
    validated = split.train[np.concatenate(left_out)[scored]]
    targets, weights = target.encode_targets(y), target.compute_weights(y)

    def predict_outputs(batch: GridOutputs, outputs: Array) -> Array:
        return batch.compute_predictions(check_finite_scores(outputs), target.predict_from_scores)

    training, held_out, test, metrics = [], [], [], np.empty(0)
    for batch in solve_closed_form(design, targets, weights, grid, left_out, test_inputs):
        training.append(predict_outputs(batch, batch.training))
        test.append(predict_outputs(batch, batch.test))
        if fold_predictions := [predict_outputs(batch, outputs) for outputs in batch.held_out]:
            held_out.append(np.concatenate(fold_predictions)[scored])
            metrics = np.append(metrics, target.compute_metric(trials.y[validated], held_out[-1]))
        else:
            held_out.append(np.zeros((len(validated), 1), dtype=int))
            metrics = np.append(metrics, np.nan)
        best_index = select_best_lambda_index(metrics) - (len(metrics) - len(batch.grid))
        if best_index >= 0:  # the best λ² so far is in this batch
            scores = batch.compute_test_outputs(best_index)
    return PathResult(
        target.compute_metric(y, np.hstack(training)),
        metrics,
        target.compute_metric(trials.y[split.test], np.hstack(test)),
        np.zeros(len(grid)),
        np.zeros(len(grid), dtype=int),
        validated,
        np.hstack(held_out),
        scores,
    )


@dataclass(frozen=True)
class FoldFit:
    """One fold at one number of channels. Each list has an entry per λ²."""

    solutions: list[Solution]
    training_predictions: list[Array]  # of the training trials
    test_scores: list[Array]  # of the held-out trials

    @property
    def gaps(self) -> list[float]:
        return [solution.gap.max() for solution in self.solutions]


class FoldFitter:
    """Fit one fold along a λ² grid, for increasing channel counts."""

    def __init__(
        self, path: RegularizationPath, trials: Trials, fold: Fold, picks: Array, grid: Array
    ):
        # Only the Gram matrix over trials is a running sum, so a tall fold does not keep features.
        is_wide = len(picks) * trials.X.shape[2] >= len(fold.train)
        is_additive = path.transform_class.is_channelwise and path.kernel.name == "linear"
        designs_class = IncrementalDesigns if is_wide and is_additive else RefittedDesigns
        self.designs = designs_class(path, trials, fold, picks)
        self.loss, self.grid, self.target = path.loss, grid.tolist(), trials.target
        self.targets = trials.target.encode_targets(trials.y[fold.train])
        # A fold uses the sample weights of the full fit, as the closed form does.
        weights = trials.target.compute_weights(trials.y[fold.candidate_indices])
        self.weights = weights[np.isin(fold.candidate_indices, fold.train)]
        self.previous_solutions: list[Solution] | None = None  # warm starts from fewer channels

    def fit_path(self, n_channels: int) -> FoldFit:
        design, inputs = self.designs.build_design(n_channels)
        starts = self.previous_solutions
        solutions = list(
            self.loss.solve_path(design, self.targets, self.weights, self.grid, starts)
        )
        self.previous_solutions = [solution.to_warm_start() for solution in solutions]
        training = (check_finite_scores(each.compute_training_scores(design)) for each in solutions)
        predictions = [self.target.predict_from_scores(scores) for scores in training]
        scores = [check_finite_scores(solution.compute_scores(inputs)) for solution in solutions]
        return FoldFit(self.previous_solutions, predictions, scores)


class RefitEvaluator:
    """Evaluate any network by a fit per holdout fold, and one to all training trials."""

    def __init__(self, path: RegularizationPath, trials: Trials, split: Split, picks: Array):
        self.trials, self.split, self.grid = trials, split, np.array(path.grid)
        self.n_channels, positive = len(picks), self.grid[self.grid > 0]
        self.holdouts = split.holdout_folds if len(positive) else []
        self.fitters = [FoldFitter(path, trials, fold, picks, positive) for fold in self.holdouts]
        if len(split.test):  # the fit to all training trials is only needed for test scores
            self.fitters.append(FoldFitter(path, trials, split.outer_fold, picks, self.grid))

    def evaluate_path(self, n_channels: int, threads: int) -> PathResult:
        calls = ((fitter, n_channels) for fitter in self.fitters)
        fits = list(map_in_threads(FoldFitter.fit_path, calls, threads))
        target, y, positive = self.trials.target, self.trials.y, self.grid > 0
        training, validation, test = np.full((3, len(self.grid)), np.nan)
        gap, zero_outputs = np.zeros(len(self.grid)), np.zeros(len(self.grid), dtype=int)

        validated = np.concatenate([self.split.train[:0], *(fold.test for fold in self.holdouts)])
        predictions = np.zeros((len(validated), len(self.grid)), dtype=y.dtype)
        if held_out := fits[: len(self.holdouts)]:
            fold_predictions = [self._stack_predictions(fit.test_scores) for fit in held_out]
            predictions[:, positive] = np.vstack(fold_predictions)
            validation[positive] = target.compute_metric(y[validated], predictions[:, positive])
            gap[positive] = np.max([fit.gaps for fit in held_out], axis=0)

        scores = np.empty((0, len(target.names)))
        if len(self.split.test):
            full_fit = fits[-1]
            train_predictions = np.column_stack(full_fit.training_predictions)
            test_predictions = self._stack_predictions(full_fit.test_scores)
            training = target.compute_metric(y[self.split.train], train_predictions)
            test = target.compute_metric(y[self.split.test], test_predictions)
            gap = np.maximum(gap, full_fit.gaps)
            zero_outputs = np.array([np.sum(~each.nonzero_mask) for each in full_fit.solutions])
            scores = full_fit.test_scores[select_best_lambda_index(validation)]
        kept = held_out if n_channels == self.n_channels else []
        by_lambda = [dict(zip(self.grid[positive], fit.test_scores, strict=True)) for fit in kept]
        return PathResult(
            training, validation, test, gap, zero_outputs, validated, predictions, scores, by_lambda
        )

    def _stack_predictions(self, scores: list[Array]) -> Array:
        """Return the predictions (trials, λ²)."""
        return np.column_stack([self.trials.target.predict_from_scores(each) for each in scores])
