"""The inner validation folds of the classifiers."""

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MAX_FOLDS = 4  # as in a study: each fit then uses three quarters of the trials


def make_stratified_folds(labels: Array, groups: Array | None) -> list[tuple[Array, Array]]:
    """Return the (train, test) folds that keep groups whole and train on every class, if any."""
    class_sizes = np.bincount(labels)
    fold_count = min(MAX_FOLDS, int(class_sizes.min()))
    if groups is not None:
        fold_count = min(fold_count, len(np.unique(groups)))
    if fold_count < 2:
        return []
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    return [
        (train, test)
        for train, test in splitter(fold_count).split(labels, labels, groups)
        if len(test) and len(np.unique(labels[train])) == len(class_sizes)
    ]


def make_ordered_folds(labels: Array) -> list[tuple[Array, Array]]:
    """Cut each class into consecutive parts. A class's only trial is never held out.

    Unlike in `make_stratified_folds`, a rare class does not lower the number of folds.
    """
    fold_indices = np.full(len(labels), -1)
    for label in np.flatnonzero(np.bincount(labels) > 1):
        indices = np.flatnonzero(labels == label)
        fold_indices[indices] = (
            np.arange(len(indices)) * min(MAX_FOLDS, len(indices)) // len(indices)
        )
    if fold_indices.max() < 0:
        raise InputError("Each class has one trial, so none is left to validate on.")
    test_masks = (fold_indices == index for index in range(fold_indices.max() + 1))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks]
