"""Activation patterns, class averages and spectra of trials."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from onelayer.core.targets import RegressionTarget, standardize_columns
from onelayer.core.trials import Trials
from onelayer.utils.typing import Array

MAX_SPECTRUM_TRIALS = 500  # enough for a smooth mean spectrum


def compute_activation_patterns(X: Array, outputs: Array) -> Array:
    """Return the covariance (outputs, channels, samples) of X with each standardized output.

    Weights also cancel noise, so they are large where there is no signal. These patterns
    (Haufe et al. 2014) are not. They are in the data's units, and zero for a constant output.
    """
    return np.tensordot(
        (standardize_columns(outputs).T / len(X)).astype(X.dtype), X - X.mean(axis=0), axes=1
    )


def build_waveform_tables(trials: Trials, outputs: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return tables of the outputs' activation patterns and of the class averages.

    Each has a row per class and channel, and a column per sample. The last column, ``sd``, is how
    much that channel varies from trial to trial.
    """
    spread = np.sqrt(
        [trials.X[:, channel].var(axis=0).mean() for channel in range(len(trials.channels))]
    )

    def build_table(names: Sequence[str], waveforms: Array) -> pd.DataFrame:
        index = pd.MultiIndex.from_product([names, trials.channels], names=["class", "channel"])
        columns = [f"{value:.7g}" for value in trials.axis.round(9) + 0.0]
        rows = pd.DataFrame(waveforms.reshape(len(index), -1).astype("f4"), index, columns)
        return rows.reset_index().assign(sd=np.tile(spread, len(names)))

    names, labels = trials.classes, trials.target.to_class_labels(trials.y)
    if isinstance(trials.target, RegressionTarget):
        means = pd.Series(trials.y).groupby(labels).mean()
        names = [f"{trials.target.column} near {mean:.6g}" for mean in means]
    averages = np.array([trials.X[labels == label].mean(axis=0) for label in range(len(names))])
    patterns = compute_activation_patterns(trials.X, outputs)
    return build_table(trials.classes, patterns), build_table(names, averages)


def compute_power_spectra(trials: Trials) -> tuple[Array, Array]:
    """Return the frequencies, and each channel's mean power density in dB."""
    if trials.features == "spectrum":
        return trials.axis, trials.X.mean(axis=0) * 10 / np.log(10)
    X = trials.X[:: 1 + len(trials.X) // MAX_SPECTRUM_TRIALS].astype(float)
    taper = np.hanning(X.shape[2] + 2)[1:-1]
    power = np.abs(np.fft.rfft((X - X.mean(axis=2, keepdims=True)) * taper)) ** 2
    density = 2 * power.mean(axis=0) / (trials.sfreq * taper @ taper)
    frequencies = np.fft.rfftfreq(X.shape[2], 1 / trials.sfreq)
    return frequencies[1:], 10 * np.log10(np.where(density > 0, density, np.nan))[:, 1:]
