"""The test over times for ridge: relabel whole units, without any refit.

With whitened trials z and centred labels c, the statistic at time t is

    Σ (cᵢ · cⱼ) (zᵢₜ · zⱼₜ)   over the pairs of units i, j that a split can separate,

which is the summed score that a ridge trained on j gives to i. Whitening uses no label, so
relabelling gives the exact null distribution, at all times in one matrix product.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.linalg.lapack import strtri
from scipy.sparse import csr_array
from scipy.special import ndtri

from onelayer.model_selection import block_design
from onelayer.stats.covariance import shrink_to_diagonal
from onelayer.stats.multiple_comparisons import (
    CLUSTER_ALPHA,
    TIE_TOLERANCE,
    Correction,
    MapTestResult,
    compute_corrected_p,
)
from onelayer.stats.randomization import MAX_Z_SCORE, Randomization
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.typing import Array

NULL_DRAW_COUNT = 1000  # from the null distribution, with the observed labels as the first
DRAWS_PER_BATCH = 125
MAX_PERMUTED_UNITS = 128  # the cost of permuting grows with the square of their number
BUCKET_COUNT = 64
"""More units are summed into this many buckets, whose signs are flipped. That loses 1/64 of the
pairs."""
TIMES_PER_BATCH = 16  # at least, so that the cost of a batch's Python calls is small


def run_kernel_test(
    series: Array,
    units: Randomization,
    held_out_sets: Sequence[Array],
    correction: Correction,
    seed: int,
) -> MapTestResult:
    """Test each time of ``series`` (times, trials, channels) for information about the labels.

    ``held_out_sets`` are partitions of the trials. Pairs within one of their sets do not count.
    """
    sets = _select_unit_sets(units, held_out_sets)
    draw = _permute_units if len(units) <= MAX_PERMUTED_UNITS else _flip_bucket_signs
    statistics = draw(_generate_unit_features(series, units), units, sets, seed)

    statistics -= statistics.mean(axis=0)
    spread = statistics.std(axis=0)
    statistics /= np.where(spread > 0, spread, np.inf)
    observed = statistics[0]
    p_values = compute_corrected_p(observed, [statistics], correction, -ndtri(CLUSTER_ALPHA))
    below_count = np.sum(statistics < observed - TIE_TOLERANCE, axis=0)
    above_count = np.sum(statistics > observed + TIE_TOLERANCE, axis=0)
    normal_scores = ndtri(0.5 + (below_count - above_count) / (2 * len(statistics)))
    return MapTestResult(normal_scores, np.maximum(p_values, units.min_p_value))


def _select_unit_sets(units: Randomization, partitions: Sequence[Array]) -> Array:
    """Return each unit's set in the first partition that cuts no unit, or else its own index."""
    for sets in partitions:
        if block_design.is_constant_within_set(sets, units.units).all():
            return pd.factorize(sets[units.first_trials])[0]
    return np.arange(len(units))


def _generate_unit_features(series: Array, units: Randomization) -> Iterator[Array]:
    """Yield batches (times, units, channels) of the units' whitened means, without trends."""
    time_count, trial_count, channel_count = series.shape
    time_batches = make_batch_slices(time_count, trial_count * channel_count, TIMES_PER_BATCH)
    means = series.mean(axis=1, keepdims=True)
    covariances = np.empty((time_count, channel_count, channel_count), np.float32)
    for times in time_batches:
        centered = series[times] - means[times]
        covariances[times] = centered.mT @ centered / trial_count
    # The penalty of `SlidingRidge`.
    covariances += shrink_to_diagonal(covariances.mean(axis=0, dtype=float))

    averaging = units.averaging_matrix.astype(np.float32)
    for times in time_batches:
        whiteners = np.array(
            [strtri(L, lower=1)[0] for L in np.linalg.cholesky(covariances[times])]
        )
        whitened = _clip_norms((series[times] - means[times]) @ whiteners.mT)
        features = units.residualize(averaging @ whitened.swapaxes(0, 1).reshape(trial_count, -1))
        yield features.reshape(len(units), -1, channel_count).swapaxes(0, 1)


def _clip_norms(whitened: Array) -> Array:
    """Shrink the trials of (times, trials, channels) whose norm is an outlier at that time."""
    norms = np.sqrt(np.einsum("tic,tic->ti", whitened, whitened))
    limits = np.median(norms, axis=1, keepdims=True) * (1 + MAX_Z_SCORE / whitened.shape[2] ** 0.5)
    is_outlier = (norms > limits) & (limits > 0)
    whitened[is_outlier] *= (limits / np.where(is_outlier, norms, 1))[is_outlier, None]
    return whitened


def _list_separated_pairs(sets: Array) -> tuple[Array, Array]:
    rows, columns = np.nonzero(np.triu(sets[:, None] != sets))
    return rows, columns


def _permute_units(
    feature_batches: Iterator[Array], units: Randomization, sets: Array, seed: int
) -> Array:
    """Return the statistic (draws, times) under permutations of the units' labels."""
    rows, columns = _list_separated_pairs(sets)
    kernels = np.vstack([(z @ z.mT)[:, rows, columns] for z in feature_batches])
    contrasts = units.prewhiten(units.contrasts).astype(np.float32)
    pair_indices, statistics = rows * len(units) + columns, []
    orders = units.draw_permutations(NULL_DRAW_COUNT, seed)
    for start in range(0, len(orders), DRAWS_PER_BATCH):
        permuted = contrasts[orders[start : start + DRAWS_PER_BATCH]]
        products = np.einsum("bik,bjk->bij", permuted, permuted, optimize=True)
        statistics.append(
            products.reshape(len(permuted), -1).take(pair_indices, axis=1) @ kernels.T
        )
    return np.vstack(statistics).astype(float)


def _flip_bucket_signs(
    feature_batches: Iterator[Array], units: Randomization, sets: Array, seed: int
) -> Array:
    """Return the statistic (draws, times) under sign flips of the buckets' sums Σ cᵢ ⊗ zᵢ."""
    rng = np.random.default_rng([seed, len(units)])
    per_set = max(BUCKET_COUNT // (sets.max() + 1), 1)
    sets = rng.permutation(sets.max() + 1)[sets] % BUCKET_COUNT
    buckets = sets * per_set + rng.integers(per_set, size=len(units))
    members = [np.flatnonzero(buckets == bucket) for bucket in range(buckets.max() + 1)]
    rows, columns = _list_separated_pairs(np.arange(len(members)) // per_set)
    contrasts = units.prewhiten(units.contrasts).astype(np.float32)
    centering_matrix = _build_centering_matrix(units.unit_strata, sets, contrasts)

    kernels, biases = [], []
    for z in feature_batches:
        sums = np.stack([contrasts[unit_rows].T @ z[:, unit_rows] for unit_rows in members], axis=1)
        sums = sums.reshape(len(z), len(members), -1)
        kernels.append((sums @ sums.mT)[:, rows, columns])
        set_sums = centering_matrix @ z.swapaxes(0, 1).reshape(len(units), -1)
        biases.append(np.square(set_sums).sum(axis=0).reshape(len(z), -1).sum(axis=1) / 2)
    signs = rng.choice(np.array([1, -1], np.float32), (NULL_DRAW_COUNT, len(members)))
    signs[0] = 1
    statistics = (signs[:, rows] * signs[:, columns] @ np.vstack(kernels).T).astype(float)
    statistics[0] -= np.concatenate(biases)
    return np.asarray(statistics)


def _build_centering_matrix(strata: Array, sets: Array, contrasts: Array) -> csr_array:
    """Return B (cells, units), where ‖B z‖² / 2 is the statistic's mean over all relabellings.

    Centring makes both the labels and the features of a stratum correlate negatively, so that mean
    is above 0. Sign flips would miss it. A cell is the part of one stratum in one set.
    """
    sizes = np.bincount(strata)
    variances = np.bincount(strata, np.sum(contrasts**2, axis=1)) / sizes
    weights = np.sqrt(variances / (sizes - 1).clip(1))[strata].astype(np.float32)
    cells = pd.factorize(strata * BUCKET_COUNT + sets)[0]
    return csr_array((weights, (cells, np.arange(len(strata)))))
