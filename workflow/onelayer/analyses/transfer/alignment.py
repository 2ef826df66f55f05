"""Concatenate the trials of several subjects, and align them without using labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from onelayer.analyses.base import AnalysisSubject
from onelayer.core.trials import Trials
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.typing import Array

RANK_CUTOFF = 1e-7  # relative to the largest eigenvalue; smaller ones are rounding error
MAX_RELATIVE_TRIAL_POWER = 2.0  # relative to the median; stronger trials are down-weighted to it


def find_shared_channels(channel_lists: Sequence[Sequence[str]]) -> list[str]:
    return [name for name in channel_lists[0] if all(name in names for names in channel_lists)]


def concatenate_subjects(subjects: Sequence[AnalysisSubject]) -> Trials:
    """Concatenate trials on the shared channels, with a column `subject`.

    Runs and groups are renumbered so that no two subjects share one.
    """
    channels = find_shared_channels([subject.trials.channels for subject in subjects])
    arrays, tables, run_offset, group_offset = [], [], 0, 0
    for subject in subjects:
        trials, table = subject.trials, subject.trials.table
        arrays.append(trials.X[:, [trials.channels.index(name) for name in channels]])
        runs = table["run"] + run_offset
        groups = np.unique(table["group"], return_inverse=True)[1] + group_offset
        tables.append(table.assign(subject=subject.name, run=runs, group=groups))
        run_offset, group_offset = runs.max() + 1, groups.max() + 1
    table = pd.concat(tables, ignore_index=True)
    return replace(subjects[0].trials, X=np.concatenate(arrays), channels=channels, table=table)


def align_levels(trials: Trials, levels: Array) -> Trials:
    """Whiten each level separately. Log spectra are centred instead, which removes the gain."""
    aligned = np.empty_like(trials.X)
    is_spectrum = trials.features == "spectrum"
    for level in np.unique(levels):
        X = trials.X[levels == level]
        aligned[levels == level] = X - X.mean(axis=0) if is_spectrum else whiten_trials(X)
    return replace(trials, X=aligned)


def whiten_trials(X: Array) -> Array:
    """Return R^(−½) X for the mean covariance R: Euclidean alignment (He and Wu 2020).

    The symmetric root is the whitening closest to the identity, so channels keep their sites.
    """
    X = X - X.mean(axis=(0, 2), keepdims=True, dtype=float).astype(X.dtype)
    power = np.einsum("ijk,ijk->i", X, X).astype(float)
    power_limit = MAX_RELATIVE_TRIAL_POWER * np.median(power)
    weights = 1 / np.maximum(power, power_limit).clip(np.finfo(np.float32).tiny)
    covariance = np.zeros((X.shape[1],) * 2)
    for rows in make_batch_slices(len(X), X[0].size):
        batch = X[rows].astype(float)
        covariance += np.tensordot(weights[rows], batch @ batch.mT, axes=1)
    variances, directions = np.linalg.eigh(covariance / (weights.sum() * X.shape[2]))
    mask = variances > RANK_CUTOFF * variances[-1]
    inverse_root = directions[:, mask] / np.sqrt(variances[mask]) @ directions[:, mask].T
    return inverse_root.astype(X.dtype) @ X
