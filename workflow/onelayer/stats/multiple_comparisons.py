"""Control of the family-wise error over a map of times, from draws of the map under the null."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from onelayer.utils.typing import Array

Correction = Literal["clusters", "maximum"]
SIGN_FLIP_COUNT = 512  # each also serves with all its signs reversed
FLIPS_PER_BATCH = 64
CLUSTER_ALPHA = 0.05  # one-sided: a time joins a cluster if its own p is below this
VARIANCE_PRIOR_UNITS = 20
"""Units, for the maximum in a group. A few subjects agree closely somewhere by chance, and that t
would be the largest in every flip, and hide most real effects."""
TIE_TOLERANCE = (
    1e-4  # statistics that differ by a smaller fraction are equal but for float32 rounding
)
Z_DECIMALS = 4  # in tables
CORRECTION_DESCRIPTIONS: dict[Correction, str] = {
    "clusters": f"the mass of clusters with p < {CLUSTER_ALPHA:g} (Maris and Oostenveld 2007)",
    "maximum": "the maximum statistic (Nichols and Holmes 2002)",
}


class MapTestResult(NamedTuple):
    """A test at each cell of a map."""

    z: Array  # uncorrected, with mean 0 under the null hypothesis
    p_values: Array  # one-sided, and corrected over the map


def combine_conservatively(tests: Iterable[MapTestResult]) -> MapTestResult:
    """Return the test that rejects only where all of ``tests`` do."""
    z, p_values = zip(*tests, strict=True)
    return MapTestResult(np.mean(z, axis=0), np.max(p_values, axis=0))


def compute_corrected_p(
    observed: Array, null_batches: Iterable[Array], correction: Correction, threshold: float
) -> Array:
    """Rank the map ``observed`` among the maxima of batches of null maps (draws, *shape).

    ``threshold`` is the value above which a cell joins a cluster.
    """

    def compute_statistic(maps: Array) -> Array:
        return maps if correction == "maximum" else _compute_cluster_masses(maps, threshold)

    maxima = [compute_statistic(maps).reshape(len(maps), -1).max(axis=1) for maps in null_batches]
    null_distribution = np.sort(np.concatenate(maxima))
    statistic = compute_statistic(observed[None])[0]
    smaller_count = np.searchsorted(
        null_distribution, statistic - TIE_TOLERANCE * np.abs(statistic)
    )
    p_values = (len(null_distribution) - smaller_count).clip(1) / len(null_distribution)
    return np.where(statistic > 0, p_values, 1.0)


def normalize_maps(maps: Array, borrowed: int = 0) -> Array:
    """Scale ``maps`` (units, *shape) so that their sum is a z-score, which is bounded by √units.

    Each cell's spread also counts ``borrowed`` units of the median spread, which no flip changes.
    """
    maps = maps.astype(np.float32)
    squares = np.einsum("i...,i...->...", maps, maps)
    norms = np.sqrt(squares + borrowed * np.median(squares) / len(maps))
    maps /= np.where(norms > 0, norms, 1)
    return maps


def convert_t_to_z(t: Array | float, unit_count: int) -> Array:
    """Return the sum of normalized maps whose one-sample t statistic is ``t``."""
    return np.asarray(t * np.sqrt(unit_count / (max(unit_count - 1, 1) + np.square(t))))


def compute_sign_flip_p(normalized: Array, z: Array, correction: Correction, seed: int) -> Array:
    """Return corrected p-values of ``z``, by flipping the signs of whole ``normalized`` maps."""
    unit_count, flat = len(normalized), normalized.reshape(len(normalized), -1)
    threshold = convert_t_to_z(stdtrit(max(unit_count - 1, 1), 1 - CLUSTER_ALPHA), unit_count)
    sums = ((signs @ flat).reshape(-1, *z.shape) for signs in _generate_signs(unit_count, seed))
    null_batches = (batch for flipped in sums for batch in (flipped, -flipped))
    return compute_corrected_p(z, null_batches, correction, float(threshold))


def compute_group_p_values(maps: Array, correction: Correction, borrowed: int = 0) -> Array:
    """Return corrected one-sided p-values of the mean of independent ``maps`` (units, *shape)."""
    normalized = normalize_maps(maps, borrowed)
    return compute_sign_flip_p(normalized, normalized.sum(axis=0), correction, seed=0)


def compute_min_sign_flip_p(n_units: int) -> float:
    return 1 / min(2**n_units, 2 * SIGN_FLIP_COUNT)


def _generate_signs(n: int, seed: int) -> Iterator[Array]:
    """Yield batches of rows of ±1: all that exist, or else random ones. The first flips nothing."""
    if 2 ** (n - 1) <= SIGN_FLIP_COUNT:
        signs = np.array(list(product([1], *[[1, -1]] * (n - 1))))
    else:
        signs = np.random.default_rng([seed, n]).choice([1, -1], (SIGN_FLIP_COUNT, n))
        signs[0] = 1
    for start in range(0, len(signs), FLIPS_PER_BATCH):
        yield signs[start : start + FLIPS_PER_BATCH].astype(np.float32)


def _compute_cluster_masses(z: Array, threshold: float) -> Array:
    """For maps (draws, *shape), sum z over each cell's cluster. Cells outside clusters get 0."""
    from scipy import ndimage  # slow to import, and every job imports the analyses

    within_a_map = ndimage.generate_binary_structure(z.ndim, 1)
    within_a_map[[0, 2]] = False
    clusters, _ = ndimage.label(z > threshold, within_a_map)
    masses = np.bincount(clusters.ravel(), z.ravel())
    masses[0] = 0
    return masses[clusters]
