"""No registered analysis fits on a test trial, or on a trial that duplicates or overlaps one."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.analyses_checked import make_analysis_subject
from helpers.factories import make_evoked_arrays, make_trials_from_arrays
from onelayer.analyses.base import MAIN_TABLE
from onelayer.analyses.common.sliding import SlidingRidge
from onelayer.analyses.registry import ANALYSES
from onelayer.analyses.transfer.alignment import align_levels
from onelayer.config.split import SplitConfig
from onelayer.decoders.base import Decoder, FittedDecoder
from onelayer.decoders.losses.squared import SquaredNetwork
from onelayer.model_selection.splits import make_split
from onelayer.model_selection.training_set import TrainingSet
from onelayer.stats.distances import compute_class_means, estimate_noise_covariance
from onelayer.utils.resources import ComputeCost

# The others describe a final model, and hold nothing out.
HELD_OUT_ANALYSES = [name for name, kind in ANALYSES.items() if kind.required_input != "model"]
REFITTING_ANALYSES = [name for name, kind in ANALYSES.items() if kind.required_input == "trials"]
RIDGE = SquaredNetwork(loss="squared", penalty="standardised", lambda2=1)


@pytest.mark.parametrize("name", HELD_OUT_ANALYSES)
def test_repeats_of_noise_score_chance_unless_their_groups_are_hidden(name):
    """Each trial has copies, in all sessions. A fit on a test trial's copy memorizes it."""
    rng, group = np.random.default_rng(0), np.arange(480) % 80
    X = rng.normal(size=(80, 100, 3))[group] + 0.05 * rng.normal(size=(480, 100, 3))
    y, session = rng.permutation(np.arange(80) % 2)[group], np.arange(480) // 240

    def compute_table(**columns):
        trials = make_trials_from_arrays(X, y, session=session, **columns)
        analysis = ANALYSES[name]()
        subject = make_analysis_subject(trials, split_count=3)
        scores = []
        for split in subject.splits:
            fitted = RIDGE.fit(TrainingSet(trials.take(split.train), SplitConfig()))
            scores.append(fitted.compute_scores(X[split.test]))
        decoder = None if analysis.builtin_approach else RIDGE
        table = analysis.compute_tables([replace(subject, scores=scores)], decoder)[MAIN_TABLE]
        return table.query("train_time == test_time") if "train_time" in table else table

    assert compute_table(group=group)["test_rate"].mean() == pytest.approx(0.5, abs=0.13)
    assert compute_table()["test_rate"].mean() > 0.75


@dataclass
class FittedSpyDecoder(FittedDecoder):
    training_indices: np.ndarray

    def compute_scores(self, X):
        SpyDecoder.gaps.append(np.abs(X[:, 0, 0, None] - self.training_indices).min())
        return X[:, 1, :2].copy()


class SpyDecoder(Decoder):
    """Record the minimum distance between scored and training indices, read from channel 0."""

    gaps: ClassVar[list] = []

    def fit(self, training_set):
        return FittedSpyDecoder(training_set.trials.X[:, 0, 0])

    def describe_method(self, config):
        return ""

    def estimate_cost(self, data_shape):
        return ComputeCost()


@pytest.mark.parametrize("name", REFITTING_ANALYSES)
@pytest.mark.parametrize("session", [np.arange(120) // 40, np.arange(120) % 3])
def test_no_fit_scores_a_trial_that_overlaps_its_training_trials(name, session, monkeypatch):
    X, y = make_evoked_arrays(n_classes=2, n_samples=12)
    X[:, 0] = np.arange(120)[:, None]
    subject = make_analysis_subject(
        make_trials_from_arrays(X, y, True, duration=1.5, session=session), split_count=2
    )
    monkeypatch.setattr(SpyDecoder, "gaps", [])
    ANALYSES[name]().compute_tables([subject], SpyDecoder())
    assert min(SpyDecoder.gaps) == 2


def test_ridge_weights_and_noise_estimate_ignore_test_trials():
    X, y = make_evoked_arrays()
    trials, series = make_trials_from_arrays(X, y), X.transpose(2, 0, 1).astype("f4")
    split = make_split(trials, SplitConfig(), 0)

    def fit_parameters():
        ridge = SlidingRidge.fit(series, split.train, trials.target, y)
        noise = estimate_noise_covariance(
            series, y, split.train, compute_class_means(series, y, split.train)
        )
        return ridge.coef, ridge.intercept, ridge.compute_diagonal_scores(split.test)[..., 0], noise

    before = fit_parameters()
    series[:, split.test[1:]], y[split.test] = 1e6, 0
    for expected, actual in zip(before, fit_parameters(), strict=True):
        assert_array_equal(actual, expected)


def test_alignment_uses_no_label_and_no_other_subject():
    X, y = make_evoked_arrays()
    trials, levels = make_trials_from_arrays(X, y), np.arange(120) // 60
    before = align_levels(trials, levels).X
    changed = replace(
        make_trials_from_arrays(X, y[::-1]), X=trials.X * np.where(levels, 9, 1)[:, None, None]
    )
    after = align_levels(replace(changed, X=changed.X.astype("f4")), levels).X
    assert_array_equal(after[:60], before[:60])
    assert np.cov(np.hstack(after[60:])) == pytest.approx(np.eye(3), abs=0.02)
