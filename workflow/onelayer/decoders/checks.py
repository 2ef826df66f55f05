"""Checks that keep a decoder from predicting with invalid weights, scores or units."""

from collections.abc import Mapping

import numpy as np

from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

SFREQ_TOLERANCE = 1e-6  # relative
MAX_LISTED_TRIALS = 8  # trial indices in an error message
MAX_AMPLITUDE_RATIO = 300
"""Units differ by a factor of 1000 or more. Sessions and artefacts differ by far less."""
MAX_AMPLITUDE_TRIALS = 9  # enough for a median, and a negligible part of the time of a prediction


def find_non_finite(arrays: Mapping[str, Array]) -> list[str]:
    """Return the names of the arrays that contain NaN or infinity."""
    return [name for name, values in arrays.items() if not np.isfinite(values).all()]


def check_finite_weights(arrays: Mapping[str, Array]) -> None:
    """Raise InputError if a fit produced NaN or infinity in any of these named arrays."""
    if names := find_non_finite(arrays):
        raise InputError(
            f"The fitted model has NaN or infinite values in {format_list(names)}. Check the "
            "training trials for extreme samples, and drop those trials, for example with the key "
            "reject."
        )


def check_finite_scores(scores: Array, source: str = "The decoder") -> Array:
    """Return ``scores`` (trials, …) if all are finite. The argmax of NaN is the first class."""
    if not (is_finite := np.isfinite(scores)).all():
        count = np.count_nonzero(~is_finite.reshape(len(scores), -1).all(axis=1))
        raise InputError(
            f"{source} gave NaN or infinite scores for {count} of {len(scores)} trials. Check the "
            "training and test trials for extreme samples or constant channels, and remove those."
        )
    return scores


def _select_amplitude_trials(X: Array) -> Array:
    return X[:: 1 + len(X) // MAX_AMPLITUDE_TRIALS].astype(float)


def estimate_amplitude(X: Array) -> float:
    """Return the median standard deviation along the last axis of X (trials, …, samples)."""
    with np.errstate(over="ignore"):
        return float(np.median(_select_amplitude_trials(X).std(axis=-1)))


def estimate_spectrum_amplitude(log_power: Array, frequencies: Array) -> float:
    """Return `estimate_amplitude` of the waveforms that have this log power spectral density."""
    with np.errstate(over="ignore"):
        variances = np.exp(_select_amplitude_trials(log_power)).sum(axis=-1)
    return float(np.median(np.sqrt(variances * (frequencies[1] - frequencies[0]))))


def check_amplitude(amplitude: float, training_amplitude: float, fix: str) -> None:
    """Raise InputError if the amplitudes suggest different units. 0 means flat or unknown."""
    smaller, larger = sorted([amplitude, training_amplitude])
    if smaller > 0 and larger > MAX_AMPLITUDE_RATIO * smaller:
        raise InputError(
            f"X has a typical amplitude of {amplitude:.2g}, and the training trials had "
            f"{training_amplitude:.2g}, so they are not in the same units. {fix}"
        )
