"""Process a few trials or times at once, so that they stay in the CPU cache."""

from collections.abc import Callable

import numpy as np

from onelayer.utils.typing import Array

VALUES_PER_BATCH = 2**17  # so many values stay cached between two passes


def make_batch_slices(count: int, values_per_item: int, min_size: int = 1) -> list[slice]:
    """Return consecutive slices of ``count`` items, and one slice even for no items."""
    size = max(1 + VALUES_PER_BATCH // values_per_item, min_size)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def apply_in_batches(transform: Callable[[Array], Array], X: Array, min_size: int = 1) -> Array:
    """Apply a per-trial ``transform`` in batches, which is faster and needs less memory."""
    first, *others = make_batch_slices(len(X), X.shape[1] * X.shape[2], min_size)
    first_result = transform(X[first])
    if not others:
        return np.ascontiguousarray(first_result)
    result = np.empty((len(X), *first_result.shape[1:]), first_result.dtype)
    result[first] = first_result
    for rows in others:
        result[rows] = transform(X[rows])
    return result
