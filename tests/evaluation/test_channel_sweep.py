"""The channel ranking, the sweep, and the files that pass them between jobs."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from helpers.factories import (
    decode_to_summary,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
)
from onelayer.core.targets import RegressionTarget
from onelayer.decoders import regularization_path
from onelayer.decoders.regularization_path import (
    RegularizationPath,
    compute_path_results,
    select_best_lambda_index,
)
from onelayer.evaluation.channel_ranking import load_rankings, rank_channels, save_rankings
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep import list_channel_counts, run_sweep
from onelayer.evaluation.sweep_result import load_sweeps, save_sweeps
from onelayer.features.scaling import MeanCentering, RangeScaling, Standardization
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX, make_split
from onelayer.solvers.ridge.squared import SquaredLoss


@pytest.mark.parametrize("channel", [0, 2, 4])
def test_channel_with_effect_ranks_first(channel):
    trials = make_trials_from_arrays(*make_evoked_arrays(n_channels=5, effect_channel=channel))
    study = make_study_config(approaches=["linear"])
    split = make_split(trials, study, 0)
    ranking = rank_channels(trials, split, study)
    sweep = run_sweep(trials, split, ranking, study.approaches["linear"], study)
    assert ranking.channel_order[0] == channel and sweep.selected_row["test_rate"] > 0.85
    study = make_study_config(ranking="given", channels=trials.channels)
    assert list(rank_channels(trials, split, study).channel_order) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("target", [None, "rt"])
def test_closed_form_matches_refitting(monkeypatch, target):
    X, y = make_evoked_arrays(n_trials=70, n_classes=4, n_samples=20, effect_size=0.4)
    rt = y + X[:, 0, 0]
    trials = make_trials_from_arrays(X, np.minimum(y, 2), duration=1.1, target=target, rt=rt)
    split = make_split(trials, make_study_config(test_fraction=0.1), 0)
    grid = make_study_config().approaches["linear"].grid
    path = RegularizationPath(RangeScaling, SquaredLoss(), grid)
    # Without standardization, the encoded targets are the same in every fold.
    monkeypatch.setattr(RegressionTarget, "encode_targets", lambda _, y: y[:, None])
    arguments = path, trials, replace(split, refit_folds=split.folds), np.arange(3), [1, 2, 3]
    results = list(compute_path_results(*arguments))
    monkeypatch.setattr(regularization_path, "SquaredLoss", type(None))
    tolerance = 1e-4 if target else 0
    for actual, expected in zip(results, compute_path_results(*arguments), strict=True):
        for name in ("training_rate", "validation_rate", "test_rate"):
            assert_allclose(getattr(actual, name), getattr(expected, name), atol=tolerance)


@dataclass(frozen=True)
class DecimatedScaling(RangeScaling):
    def __call__(self, X):
        return super().__call__(X[..., ::3])


@pytest.mark.parametrize(
    "transform_class", [RangeScaling, MeanCentering, Standardization, DecimatedScaling]
)
def test_channelwise_transform_fitted_once_matches_fit_per_count(monkeypatch, transform_class):
    X, y = make_evoked_arrays(n_trials=60, n_channels=4, n_samples=30, effect_size=0.4)
    trials = make_trials_from_arrays(X, y)
    split = make_split(trials, make_study_config(), 0)
    path = RegularizationPath(transform_class, SquaredLoss(), (10.0,))

    def compute_rates():
        results = compute_path_results(path, trials, split, np.array([2, 0, 3, 1]), [1, 2, 3, 4])
        return [(result.training_rate, result.test_rate) for result in results]

    actual = compute_rates()
    monkeypatch.setattr(transform_class, "is_channelwise", False)
    assert actual == compute_rates()


@pytest.mark.parametrize("approach", ["linear", "minmax"])
def test_threads_and_serialization_change_no_result(approach):
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=60, n_samples=30))
    study, path = make_study_config(approaches=[approach]), Path("value.npz")
    decoder, split = study.approaches[approach], make_split(trials, study, 0)
    expected = run_sweep(trials, split, rank_channels(trials, split, study), decoder, study)

    SubjectSplits.from_trials(trials, study, [0]).save(path)
    split = SubjectSplits.load(path).by_index[0]
    save_rankings(path, {0: rank_channels(trials, split, study)})
    save_sweeps(path, {0: run_sweep(trials, split, load_rankings(path)[0], decoder, study, 3)})
    actual = load_sweeps(path)[0]
    pd.testing.assert_frame_equal(actual.metric_table, expected.metric_table, check_exact=True)
    assert_array_equal(actual.scores, expected.scores)


def test_splits_saved_per_batch_equal_splits_drawn_together():
    X, y = make_evoked_arrays(n_trials=60)
    trials, study = make_trials_from_arrays(X, np.sort(y)), make_study_config(split="random")
    paths = {index: Path(f"{index}.npz") for index in (FINAL_SPLIT_INDEX, 0, 1)}
    for index, path in paths.items():
        SubjectSplits.from_trials(trials, study, [index]).save(path)
    actual = SubjectSplits.load(*paths.values())
    assert_equal(asdict(actual), asdict(SubjectSplits.from_trials(trials, study, list(paths))))
    assert list(actual.test_splits) == [0, 1] and actual.is_confounded


def test_tie_selects_larger_lambda_and_skips_nan():
    assert select_best_lambda_index(np.array([np.nan, 0, 0])) == 2
    assert select_best_lambda_index(np.array([np.nan, -0.2, -0.3])) == 1
    assert select_best_lambda_index(np.array([np.nan])) == 0


def test_unbalanced_classes_have_equal_weight():
    X, y = make_evoked_arrays(n_trials=400, n_classes=10, effect_size=0.4)
    summary = decode_to_summary(make_trials_from_arrays(X, y == 0), permutations=3)
    assert summary["test_rate"].item() > 0.65


def test_channel_counts_grow_in_steps():
    assert list_channel_counts(3) == [1, 2, 3]
    assert list_channel_counts(70) == [*range(1, 17), 24, 32, 48, 64, 70]
