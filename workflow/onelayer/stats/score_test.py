"""The test over times for any decoder: sign flips of each unit's agreement with its label."""

from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from onelayer.stats.multiple_comparisons import (
    Correction,
    MapTestResult,
    compute_sign_flip_p,
    convert_t_to_z,
    normalize_maps,
)
from onelayer.stats.pooled_test import MIN_RESIDUAL, PooledTestSet
from onelayer.utils.typing import Array

MAX_UNIT_BUCKETS = 200
"""More units are summed into this many buckets. That bounds the memory at no real cost in power:
Student's t with 199 degrees of freedom is nearly normal."""
MIN_TAIL_PROBABILITY = 1e-30  # a smaller p-value of one cell changes no corrected one


class AgreementMaps:
    """One subject's maps of how well each unit's held-out scores agree with its label.

    Call `add` and `center` for all splits before any test.
    """

    def __init__(self, pool: PooledTestSet, shape: tuple[int, ...]) -> None:
        tested = pool.tested_units
        weights = tested.averaging_matrix.sum(axis=0) / pool.test_counts.clip(1)
        contrasts = tested.residualize(tested.contrasts)[tested.unit_indices]
        self.pooled_test_set, self.shape = pool, shape
        self.contrasts = (contrasts * weights[:, None]).astype(np.float32)
        self.bucket_indices = tested.unit_indices % MAX_UNIT_BUCKETS
        self.maps = np.zeros((min(len(tested), MAX_UNIT_BUCKETS), np.prod(shape)), dtype=np.float32)

    def add_scores(self, rows: Array, scores: Array) -> None:
        """Add the ``scores`` (trials, outputs, *shape) of some test trials of one split."""
        agreement = self.contrasts[rows, None] @ scores.reshape(*scores.shape[:2], -1)
        for bucket, trial_agreement in zip(self.bucket_indices[rows], agreement, strict=True):
            self.maps[bucket] += trial_agreement[0]

    def subtract_mean_score(self, rows: Array, mean: Array) -> None:
        """Subtract the mean score (outputs, *shape) of one split's test trials."""
        contrasts = np.zeros((len(self.maps), len(mean)), dtype=np.float32)
        np.add.at(contrasts, self.bucket_indices[rows], self.contrasts[rows])
        self.maps -= contrasts @ mean.reshape(len(mean), -1)

    def run_time_test(self, correction: Correction, seed: int) -> MapTestResult:
        """Test whether the scores of each time agree with the labels."""
        return MapTestResult(
            self._t_statistics, self._compute_p(self._t_statistics, correction, seed)
        )

    def run_matrix_test(self, correction: Correction, seed: int) -> MapTestResult:
        """Test whether the codes of each training time and test time agree.

        The spread of a cell shows only the noise of its test time. That of its training time is in
        the transposed cell. Without it, a weak decoder would match a strong signal by chance.
        """
        t, weight = self._t_statistics, self.pooled_test_set.reuse_inflation - 1
        both = t * t.T * np.sqrt((1 + weight) / (t.T**2 + weight * t**2).clip(MIN_RESIDUAL))
        both = np.minimum(both, t.T * np.sqrt(self.pooled_test_set.reuse_inflation))
        both = np.where((t > 0) & (t.T > 0), both, 0)
        return MapTestResult(t, self._compute_p(both, correction, seed))

    @cached_property
    def _normalized_maps(self) -> Array:
        return normalize_maps(self.maps.reshape(-1, *self.shape))

    @cached_property
    def _t_statistics(self) -> Array:
        """Each cell's t statistic, with `Pool.effective_dof` degrees of freedom."""
        count, tested = len(self.maps), self.pooled_test_set.tested_units
        z = self._normalized_maps.sum(axis=0, dtype=float)
        t = z * np.sqrt((count - 1) / (count - z**2).clip(MIN_RESIDUAL))
        lost_dof_factor = (len(tested) - 1) / max(tested.within_strata_dof - 1, 1)
        return np.asarray(t / np.sqrt(self.pooled_test_set.t_inflation * max(lost_dof_factor, 1)))

    def _compute_p(self, t: Array, correction: Correction, seed: int) -> Array:
        count = len(self.maps)
        if self.pooled_test_set.tested_units.dof < 2:
            return np.ones(t.shape)
        if count < MAX_UNIT_BUCKETS:  # the flips would assume count − 1 degrees of freedom
            tails = stdtr(self.pooled_test_set.effective_dof, -np.abs(t)).clip(MIN_TAIL_PROBABILITY)
            t = -np.sign(t) * stdtrit(count - 1, tails)
        p_values = compute_sign_flip_p(
            self._normalized_maps, convert_t_to_z(t, count), correction, seed
        )
        return np.maximum(p_values, self.pooled_test_set.used_units.min_p_value)
