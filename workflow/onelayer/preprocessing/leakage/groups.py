"""Group the trials that no split may separate."""

import hashlib
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from onelayer.utils.typing import Array


def assign_trial_groups(names: Array, X: Array, duplicates: Iterable[tuple[Array, Array]]) -> Array:
    """Return a group index per trial. Equal ``names``, equal signals and duplicates share one."""
    is_varying = np.ptp(X, axis=(1, 2)) > 0
    digests = [
        hashlib.sha256(X[row]).digest() if is_varying[row] else None for row in range(len(X))
    ]
    edges = [edge for first, second in duplicates for edge in zip(first, second, strict=True)]
    edges += _link_equal_keys(name or None for name in names) + _link_equal_keys(digests)
    return _label_connected_components(len(X), edges)


def merge_groups(first: Array, second: Array) -> Array:
    """Return a group index per trial. Trials that share a group in either array share one."""
    edges = _link_equal_keys(pd.factorize(first)[0]) + _link_equal_keys(pd.factorize(second)[0])
    return _label_connected_components(len(first), edges)


def _link_equal_keys(keys: Iterable[Hashable]) -> list[tuple[int, int]]:
    """Return an edge from each repeated key to its first occurrence. None matches nothing."""
    first_rows: dict[Hashable, int] = {}
    edges = [
        (row, first_rows.setdefault(key, row)) for row, key in enumerate(keys) if key is not None
    ]
    return [(row, first_row) for row, first_row in edges if row != first_row]


def _label_connected_components(node_count: int, edges: list[tuple[int, int]]) -> Array:
    """Number the connected components in the order of their first nodes."""
    if not edges:
        return np.arange(node_count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(edges)), tuple(np.transpose(edges))), (node_count, node_count))
    return pd.factorize(csgraph.connected_components(graph, directed=False)[1])[0]
