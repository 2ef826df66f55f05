"""Validate the inputs and parameters of the estimators and transformers."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from onelayer.decoders.checks import SFREQ_TOLERANCE, check_amplitude, estimate_amplitude
from onelayer.decoders.mne_inputs import EpochingParameters, get_epochs_list, is_raw
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

MIN_VALUES_FOR_AMPLITUDE = 16  # per trial: the variance of fewer values can be tiny by chance


class EpochsEstimator(BaseEstimator):
    """X is (trials, features), (trials, channels, samples), or ``mne.Epochs``.

    Epochs give their good data channels in MNE's own units, as ``get_data("data")`` does. After a
    fit on Epochs, X may also be ``mne.io.Raw``, which is cut as those Epochs were.
    """

    _dtypes: Any = float
    _is_scale_invariant = False

    def _validate_training_data(self, X: Any, y: Any = "no_validation", **check_params: Any) -> Any:
        """Return X as an array, with y if passed, and store what later inputs must match."""
        for attribute in ("ch_names_", "sfreq_"):
            self.__dict__.pop(attribute, None)
        if is_raw(X):
            raise InputError("fit takes epochs, and X is continuous. Cut it with mne.Epochs.")
        self._epoching = None
        if epochs_list := get_epochs_list(X):
            info, self._epoching = epochs_list[0].info, EpochingParameters.from_epochs(epochs_list)
            picked = epochs_list[0][:1].load_data().pick("data", exclude="bads", verbose="error")
            self.ch_names_, self.sfreq_ = list(picked.ch_names), float(info["sfreq"])
            X = self._get_epochs_data(epochs_list)
        checked = validate_data(self, X, y, dtype=self._dtypes, allow_nd=True, **check_params)
        trials = checked[0] if isinstance(checked, tuple) else checked
        if trials.ndim > 3:
            raise InputError(f"X must be (trials, channels, samples), and it is {trials.shape}.")
        self.trial_shape_ = trials.shape[1:]
        self._amplitude = estimate_amplitude(trials) if self._has_units(trials) else 0.0
        return checked

    def _has_units(self, trials: Array) -> bool:
        """Return whether a change of amplitude is both measurable and a sign of other units."""
        is_kernel = self.__sklearn_tags__().input_tags.pairwise
        is_measurable = trials[0].size >= MIN_VALUES_FOR_AMPLITUDE
        return is_measurable and not is_kernel and not self._is_scale_invariant

    def _validate_trials(self, X: Any) -> Array:
        check_is_fitted(self)
        if is_raw(X):
            if self._epoching is None:
                raise InputError(
                    "X is continuous, and the estimator was fitted on an array, which has no event "
                    "names or times. Cut X with mne.Epochs, or fit on Epochs."
                )
            X = self._epoching.cut_epochs(X)
        if epochs_list := get_epochs_list(X):
            X = self._get_epochs_data(epochs_list)
        trials = np.asarray(validate_data(self, X, reset=False, dtype=self._dtypes, allow_nd=True))
        if trials.shape[1:] != self.trial_shape_:
            raise InputError(f"Trials of {trials.shape[1:]} do not match {self.trial_shape_}.")
        if self._amplitude:
            fix = "Rescale X, or fit in its units. Epochs and Raw are read in volts, not in µV."
            check_amplitude(estimate_amplitude(trials), self._amplitude, fix)
        return trials

    def _resolve_sfreq(self, sfreq: Any) -> float:
        """Return the sampling rate of the training Epochs, or else the parameter ``sfreq``."""
        if sfreq is None and not hasattr(self, "sfreq_"):
            raise InputError("sfreq, the sampling rate in Hz, is required unless X is Epochs.")
        if sfreq is not None:
            check_number(sfreq, "sfreq", positive=True)
        resolved_sfreq = float(getattr(self, "sfreq_", sfreq))
        if sfreq is not None and abs(sfreq / resolved_sfreq - 1) > SFREQ_TOLERANCE:
            raise InputError(f"sfreq is {sfreq:g}, and these epochs are at {resolved_sfreq:g} Hz.")
        return resolved_sfreq

    def _get_epochs_data(self, epochs_list: list[Any]) -> Array:
        names, sfreq = getattr(self, "ch_names_", None), epochs_list[0].info["sfreq"]
        if missing := [name for name in names or () if name not in epochs_list[0].ch_names]:
            raise InputError(f"These epochs lack {format_list(missing)}, which the fit used.")
        if abs(sfreq / getattr(self, "sfreq_", sfreq) - 1) > SFREQ_TOLERANCE:
            raise InputError(
                f"These epochs are at {sfreq:g} Hz, and the fit's at {self.sfreq_:g} Hz."
            )
        picks = names or "data"
        return np.concatenate([epochs.get_data(picks, verbose="error") for epochs in epochs_list])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def ensure_channel_axis(X: Array) -> Array:
    """Return X as (trials, channels, samples). A 2-D array is a single channel."""
    return X[:, None] if X.ndim == 2 else X


def check_number(value: Any, name: str, positive: bool = False) -> None:
    is_finite = isinstance(value, Real) and np.isfinite(float(value))
    if not (is_finite and (value > 0 if positive else value >= 0)):
        raise InputError(f"{name} must be a number {'>' if positive else '≥'} 0, not {value!r}.")


def validate_sample_weight(sample_weight: Any, n_trials: int) -> Array:
    if sample_weight is None:
        return np.ones(n_trials)
    weights = np.asarray(sample_weight, dtype=float)
    weights = np.full(n_trials, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_trials,):
        raise InputError(f"sample_weight must be ({n_trials},), and it is {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("Every sample_weight must be a number ≥ 0, and not all may be zero.")
    return weights
