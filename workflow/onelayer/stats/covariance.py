"""The noise's covariance over channels, for whitening and for Mahalanobis distances."""

import numpy as np

from onelayer.utils.typing import Array

SHRINKAGE = 0.01
"""Toward the diagonal. It is enough to invert channels that depend on each other, as under an
average reference, and no channel's unit matters."""


def shrink_to_diagonal(covariance: Array) -> Array:
    """Return an invertible covariance (channels, channels). A flat channel gets variance 1."""
    variances = np.diag(covariance)
    target = np.diag(np.where(variances > 0, variances, 1 / SHRINKAGE))
    return (1 - SHRINKAGE) * covariance + SHRINKAGE * target
