"""A decoder fitted to all of a subject's trials, with its preprocessing and calibration."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onelayer.core.targets import ClassificationTarget, RegressionTarget, Target
from onelayer.core.trials import Trials
from onelayer.decoders.base import SerializableDecoder
from onelayer.decoders.calibration import Calibration
from onelayer.decoders.checks import (
    MAX_LISTED_TRIALS,
    check_amplitude,
    check_finite_weights,
    estimate_amplitude,
    estimate_spectrum_amplitude,
    find_non_finite,
)
from onelayer.decoders.mne_inputs import get_epochs_list, is_raw
from onelayer.decoders.registry import SERIALIZABLE_DECODERS
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array
from onelayer.utils.version import __version__

MODEL_FORMAT_VERSION = 2
MODEL_LOCATION_HINT = "Models are in results/STUDY/SUBJECT/models."
DIAGNOSTIC_ARRAYS = {"gap", "rates", "shares"}  # no score depends on them, so they may be NaN


@dataclass(frozen=True, repr=False)
class Model:
    """A saved model. `load_model` opens one, and `Result.models` holds those of `decode`.

    Its methods take any of these as X:

    - ``mne.Epochs``, which get the model's preprocessing. There is a row for every epoch.
    - ``mne.io.Raw``, likewise. There is a row for each event that `onelayer.predict` labels.
    - `Trials` that are already preprocessed. The model picks its channels by name.
    - An array (trials, channels, samples) in µV that is already preprocessed, with the model's
      ``channels`` in that order, and its ``axis``.

    Attributes
    ----------
    classes : list of str
        The order of the scores. Under a continuous target, the name of its column.
    channels : list of str
    axis : ndarray of shape (samples,)
        The times or frequencies of a trial's samples.
    recipe : dict
        The study's preprocessing keys.

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> X, y = np.random.default_rng(0).normal(size=(40, 2, 20)), ["face", "house"] * 20
    >>> result = onelayer.decode(X, y, sfreq=100, approaches=["covariance"], permutations=1)
    >>> model = result.models["01"]["covariance"]
    >>> model.classes, model.scores(X[:3]).shape
    (['face', 'house'], (3, 2))
    """

    recipe: dict[str, Any]
    sfreq: float  # of the recordings
    axis: Array
    amplitude: float  # of the training trials, to detect a change of units
    decoder: SerializableDecoder
    calibration: Calibration | None  # format 1 has none
    classes: list[str]
    about: dict[str, Any]  # subject, approach, λ², whether confounded, and the files' checksums

    def __post_init__(self) -> None:
        check_finite_weights(_select_parameters(*self._to_state()))

    def __repr__(self) -> str:
        return f"<Model {self.about.get('approach', '')}: {len(self.channels)} channels>"

    @property
    def channels(self) -> list[str]:
        return list(self.recipe["channels"])

    @property
    def target(self) -> Target:
        column = self.recipe.get("target")
        return RegressionTarget(column) if column else ClassificationTarget(tuple(self.classes))

    def scores(self, X: Any) -> Array:
        """Return the outputs (trials, classes). The largest gives the predicted class."""
        return self.score_preprocessed(self._prepare_trials(X))

    def score_preprocessed(self, X: Array) -> Array:
        """Return `scores` of an array whose shape and units have been checked."""
        if not len(X):
            return np.empty((0, len(self.classes)))
        return self.decoder.compute_scores(X)

    def _prepare_trials(self, X: Any) -> Array:
        """Convert any accepted X to a checked array (trials, channels, samples)."""
        if (epochs_list := get_epochs_list(X)) or is_raw(X):
            # Imported here because the readers are slow to load, and arrays do not need them.
            from onelayer.decoders.model_inputs import preprocess_epochs, preprocess_raw

            if epochs_list:
                return np.concatenate([preprocess_epochs(self, epochs) for epochs in epochs_list])
            return preprocess_raw(self, X)
        X = self._pick_channels(X) if isinstance(X, Trials) else np.asarray(X)
        n_channels, n_samples = len(self.channels), len(self.axis)
        if X.shape[1:] != (n_channels, n_samples):
            raise InputError(
                f"X must be (trials, {n_channels}, {n_samples}), not {X.shape}. Its channels are "
                f"{format_list(self.channels)}, in that order. Or pass Epochs or Raw."
            )
        if not (is_finite := np.isfinite(X).all(axis=(1, 2))).all():
            indices = format_list(np.flatnonzero(~is_finite), MAX_LISTED_TRIALS)
            raise InputError(f"X has NaN or infinite values in the trials {indices}. Drop them.")
        if len(X):
            self._check_units(X)
        return X

    def _pick_channels(self, trials: Trials) -> Array:
        from onelayer.decoders.model_inputs import check_axis

        check_axis(self, trials.axis, "X")
        if missing := [name for name in self.channels if name not in trials.channels]:
            raise InputError(f"X lacks the channels {format_list(missing)}, which the model needs.")
        return trials.X[:, [trials.channels.index(name) for name in self.channels]]

    def _check_units(self, X: Array) -> None:
        if self.recipe.get("features") == "spectrum":
            amplitude = estimate_spectrum_amplitude(X, self.axis)
            fix = "An array must be the natural logarithm of power in µV²/Hz."
        else:
            amplitude = estimate_amplitude(X)
            fix = 'An array must be in µV, as from epochs.get_data(model.channels, units="uV").'
        check_amplitude(amplitude, self.amplitude, f"Pass the Epochs or Raw instead. {fix}")

    def predict(self, X: Any) -> Array:
        """Return each trial's class, or its value under a continuous target."""
        return self.predict_from_scores(self.scores(X))

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities (trials, classes) under a uniform class prior."""
        if isinstance(self.target, RegressionTarget):
            raise InputError("A regression model has no probabilities. Use predict.")
        if self.calibration is None:
            raise InputError("A model of format 1 has no probabilities. Run its study again.")
        return self.calibration.compute_probabilities(self.scores(X))

    def predict_from_scores(self, scores: Array) -> Array:
        if isinstance(self.target, RegressionTarget) and self.calibration:
            return self.calibration.predict_values(scores)
        return np.array(self.classes)[self.target.predict_from_scores(scores)]

    def save(self, path: str | Path) -> None:
        """Write the model to an .npz file of plain arrays and JSON."""
        header, arrays = self._to_state()
        save_arrays(Path(path), header, **arrays)

    def _to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the header and the arrays of the model file."""
        decoder_header, arrays = self.decoder.to_state()
        calibration = None
        if self.calibration:
            calibration = {"scale": self.calibration.scale, "offset": self.calibration.offset}
        decoder_names = {
            decoder_class: name for name, decoder_class in SERIALIZABLE_DECODERS.items()
        }
        header = {
            "format": MODEL_FORMAT_VERSION,
            "onelayer": __version__,
            "decoder": decoder_names[type(self.decoder)],
            "calibration": calibration,
            "recipe": self.recipe,
            "sfreq": self.sfreq,
            "amplitude": self.amplitude,
            "classes": self.classes,
            "about": self.about,
        }
        return header | decoder_header, {"axis": self.axis} | arrays


class _ModelArrays(dict[str, Array]):
    """The arrays of a model file. A failed lookup names the array, unlike one in the header."""

    def __missing__(self, name: str) -> Array:
        raise ValueError(f"array '{name}' is missing.")


def _read_model_file(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header, upgraded to the current format, and the arrays, or raise ValueError."""
    try:
        header, arrays = load_arrays(path)
    except FileNotFoundError:
        raise ValueError("the file does not exist.") from None
    except OSError as error:
        raise ValueError(f"{error.strerror or error}.") from None
    except KeyError:
        raise ValueError(f"array 'header' is missing. {MODEL_LOCATION_HINT}") from None
    except ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error:
        raise ValueError(f"it is truncated or not a model file. {MODEL_LOCATION_HINT}") from None
    if header["format"] > MODEL_FORMAT_VERSION:
        raise ValueError(f"it needs format {header['format']}. Upgrade onelayer.")
    if header["format"] == 1:
        header |= {"decoder": "network", "calibration": None}
    if header["decoder"] not in SERIALIZABLE_DECODERS:
        raise ValueError(f"it needs the decoder '{header['decoder']}'. Upgrade onelayer.")
    return header, _ModelArrays(arrays)


def _build_model(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """Invert `Model._to_state`."""
    calibration = header["calibration"]
    return Model(
        recipe=header["recipe"],
        sfreq=header["sfreq"],
        axis=arrays["axis"],
        amplitude=header["amplitude"],
        decoder=SERIALIZABLE_DECODERS[header["decoder"]].from_state(header, arrays),
        calibration=calibration and Calibration(calibration["scale"], calibration["offset"]),
        classes=header["classes"],
        about=header["about"],
    )


def _select_parameters(header: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Array]:
    """Return every number of a model file that a prediction depends on, by name."""
    parameters = {name: values for name, values in arrays.items() if name not in DIAGNOSTIC_ARRAYS}
    for field in "calibration", "kernel":
        values = dict(header.get(field) or {}).values()
        parameters[field] = np.array([value for value in values if isinstance(value, float)])
    return parameters


def load_model(path: str | Path) -> Model:
    """Read a saved model of any release. It is plain arrays and JSON, and nothing in it is run.

    Parameters
    ----------
    path : str or Path
        Such as ``results/faces/01/models/structured.npz``.

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> X, y = np.random.default_rng(0).normal(size=(40, 2, 20)), ["face", "house"] * 20
    >>> result = onelayer.decode(X, y, sfreq=100, approaches=["structured"], permutations=1)
    >>> result.models["01"]["structured"].save("faces.npz")
    >>> onelayer.load_model("faces.npz").classes
    ['face', 'house']
    """
    try:
        header, arrays = _read_model_file(Path(path))
        if not (non_finite := find_non_finite(_select_parameters(header, arrays))):
            return _build_model(header, arrays)
    except KeyError as error:
        raise InputError(f"Cannot load {path}: header field {error} is missing.") from None
    except TypeError as error:
        raise InputError(f"Cannot load {path}: a value has the wrong type ({error}).") from None
    except ValueError as error:
        raise InputError(f"Cannot load {path}: {error}") from None
    raise InputError(
        f"{path} is damaged: it has NaN or infinite values in {format_list(non_finite)}. "
        "Fit the model again."
    )
