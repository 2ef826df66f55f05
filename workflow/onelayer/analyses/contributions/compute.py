"""Compute the tables of the analysis `contributions`."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import fft

from onelayer.analyses.base import MAIN_TABLE, Analysis, AnalysisSubject, Tables
from onelayer.core.targets import standardize_columns
from onelayer.decoders.base import Decoder
from onelayer.decoders.combined.components import Component
from onelayer.decoders.combined.fitted import FittedCombinedDecoder
from onelayer.features.moments import MIN_POWER
from onelayer.utils.errors import InputError
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

FREQUENCY_TABLE, CHANNEL_TABLE = "frequencies", "channels"


class ContributionsAnalysis(Analysis):
    required_input = "model"

    def get_table_keys(self, is_group: bool) -> list[str]:
        return [MAIN_TABLE, FREQUENCY_TABLE, CHANNEL_TABLE]

    def select_decoders(self, approaches: Mapping[str, Decoder]) -> dict[str, Decoder | None]:
        names = self.approaches or list(approaches)
        names = [name for name in names if approaches[name].default_analysis == "contributions"]
        if not names:
            raise InputError("The analysis contributions needs combined or covariance.")
        return {name: approaches[name] for name in names}

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        return decoder.estimate_cost(data_shape) if decoder else ComputeCost()

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        (subject,) = subjects
        fitted = subject.model and subject.model.decoder
        assert isinstance(fitted, FittedCombinedDecoder)
        trials, whitened = subject.trials, fitted.whitening(subject.trials.X)
        frequencies = np.arange(round(trials.sfreq / 2) + 1)
        bin_width = trials.sfreq / len(trials.axis)
        fft_frequencies = bin_width * np.arange(len(trials.axis) // 2 + 1)
        spectra, patterns = [], []
        for name, component in fitted.components.items():
            spectrum = compute_weight_fractions(component, frequencies, 1.0)
            columns = {"part": name, "frequency": frequencies, "share": spectrum}
            spectra.append(pd.DataFrame(columns))
            scores = component.compute_scores(whitened)
            weights = compute_weight_fractions(component, fft_frequencies, bin_width)
            correlations = compute_channel_correlations(trials.X, scores, weights, name == "evoked")
            columns = {"part": name, "channel": trials.channels, "correlation": correlations}
            patterns.append(pd.DataFrame(columns))
        table = pd.DataFrame({"part": list(fitted.components), "share": fitted.variance_fractions})
        table["validation_rate"] = fitted.validation_metrics
        return {
            MAIN_TABLE: table.assign(chance=trials.target.chance_level),
            FREQUENCY_TABLE: pd.concat(spectra, ignore_index=True),
            CHANNEL_TABLE: pd.concat(patterns, ignore_index=True),
        }


def compute_weight_fractions(component: Component, centers: Array, width: float) -> Array:
    """Return the fraction of the squared weights in bins of ``width`` Hz around ``centers``."""
    energies = np.zeros(len(centers))
    for extractor, coef in zip(component.extractors, component.coef, strict=True):
        bands, energy = extractor.compute_weight_spectrum(coef)
        low, high = bands[:, :1], bands[:, 1:]
        overlap = np.minimum(high, centers + width / 2) - np.maximum(low, centers - width / 2)
        energies += energy @ (overlap.clip(0) / (high - low))
    return energies / (energies.sum() or 1.0)


def compute_channel_correlations(
    X: Array, scores: Array, weights: Array, is_phase_locked: bool
) -> Array:
    """Correlate each channel's Fourier coefficients, or their log power, with ``scores``.

    The result is the root mean square over outputs and over frequencies with ``weights``, minus
    its null expectation. Unlike a coefficient, it is small on a channel that only cancels noise.
    """
    outputs, squares = standardize_columns(scores).T / len(X), []
    for channel in X.transpose(1, 0, 2):
        values = fft.rfft(channel.astype(float))
        values = values if is_phase_locked else np.log(np.abs(values) + MIN_POWER)
        values = values - values.mean(axis=0)
        variance = np.mean(np.abs(values) ** 2, axis=0) + MIN_POWER
        squares.append(np.mean(np.abs(outputs @ values) ** 2, axis=0) / variance @ weights)
    return np.sqrt(np.maximum(np.array(squares) - 1 / len(X), 0))


def average_over_subjects(tables: Tables, approach: str, part: str) -> tuple[pd.Series, pd.Series]:
    """Return one component's mean weight fraction by frequency and mean correlation by channel."""
    spectra, patterns = (
        table[(table["approach"] == approach) & (table["part"] == part)]
        for table in (tables[FREQUENCY_TABLE], tables[CHANNEL_TABLE])
    )
    spectrum = spectra.groupby("frequency")["share"].sum() / spectra["subject"].nunique()
    return spectrum, patterns.groupby("channel", sort=False)["correlation"].mean()
