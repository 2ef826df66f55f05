"""Label the events of a new recording with a saved model."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from onelayer.core import columns
from onelayer.core.targets import RegressionTarget, compute_balanced_accuracy
from onelayer.decoders.mne_inputs import is_epochs, is_raw
from onelayer.decoders.model import Model, load_model
from onelayer.decoders.model_inputs import cut_model_trials, open_recording
from onelayer.io.markers.names import normalize_marker
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.serialization import compute_checksum

MIN_CORRELATION_TRIALS = 3  # two points always correlate perfectly


def predict(
    model: Model | str | Path,
    recording: Any,
    events: str | Path | Sequence[str | Path] | None = None,
    markers: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Label the events of new recordings, after the preprocessing of the model's study.

    Parameters
    ----------
    model : Model or path
    recording : path, mne.io.Raw, mne.Epochs, or a list of them
    events : path or list of paths, optional
        A separate event file for each recording.
    markers : list of str, optional
        The markers to label, such as a cue that does not tell the class. By default the study's.

    Returns
    -------
    DataFrame
        A row per event: ``onset``, ``marker``, ``label``, ``predicted``, ``dropped``, and
        ``score_<class>`` and ``probability_<class>`` for each class. A continuous target has its
        true value in ``target`` instead. A list of recordings adds ``file`` in front:
        the path, or the type and the index in the list, such as ``Raw 0``.

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> X, y = np.random.default_rng(0).normal(size=(60, 2, 20)), np.tile(["face", "house"], 30)
    >>> X[y == "face", 0, 5:15] += 4
    >>> result = onelayer.decode(X[:40], y[:40], sfreq=100, approaches=["structured"])
    >>> np.savez("new.npz", X=X[40:42], sfreq=100)
    >>> onelayer.predict(result.models["01"]["structured"], "new.npz")["predicted"].tolist()
    ['face', 'house']
    """
    model = model if isinstance(model, Model) else load_model(model)
    is_single = _is_recording(recording) or not isinstance(recording, Iterable)
    recordings = [recording] if is_single else list(recording)
    event_files = _to_path_list(events or [])
    if invalid_types := [type(data).__name__ for data in recordings if not _is_recording(data)]:
        raise InputError(
            f"recording must be a path, Raw or Epochs, or a list of them, not {invalid_types[0]}. "
            "For trials that are already preprocessed, use model.predict."
        )
    if not recordings or (event_files and len(event_files) != len(recordings)):
        raise InputError(
            f"Give one event file for each of the {len(recordings)} recordings, or none."
        )
    tables = [
        _predict_recording(model, data, path, markers)
        for data, path in zip_longest(recordings, event_files)
    ]
    if is_single:
        return tables[0]
    names = [_get_recording_name(data, index) for index, data in enumerate(recordings)]
    return pd.concat(tables, keys=names, names=["file"]).reset_index(0).reset_index(drop=True)


def _is_recording(data: Any) -> bool:
    return isinstance(data, str | PathLike) or is_epochs(data) or is_raw(data)


def _get_recording_name(data: Any, index: int) -> str:
    if isinstance(data, str | PathLike):
        return str(data)
    return f"{'Raw' if is_raw(data) else 'Epochs'} {index}"


def _to_path_list(paths: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]


def _predict_recording(
    model: Model, data: Any, events: str | None, markers: Sequence[str] | None
) -> pd.DataFrame:
    overrides = {"events": np.ravel(markers).tolist(), "lock_to": None} if markers else {}
    recording, config = open_recording(model, data, events, overrides)
    trials, log = cut_model_trials(model, recording, config)
    _warn_of_validity_risks(model, recording)
    scores = model.score_preprocessed(trials.X)
    kept_rows = log.index[log["dropped"] == ""]
    log["predicted"] = pd.Series(model.predict_from_scores(scores), kept_rows)
    if isinstance(model.target, RegressionTarget):
        column = columns.match_column_name(model.target.column, log.columns)
        log["target"] = columns.parse_floats(log[column].to_numpy()) if column else np.nan
        return log[["onset", "marker", "label", "predicted", "dropped", "target"]]
    if markers:
        marker_classes = model.recipe.get("events") or {name: name for name in model.classes}
        classes = {normalize_marker(marker): name for marker, name in marker_classes.items()}
        log["label"] = [classes.get(normalize_marker(marker)) or "" for marker in log["marker"]]
    table = log[["onset", "marker", "label", "predicted", "dropped"]].fillna({"predicted": ""})
    values = {"score": scores}
    if model.calibration:
        values["probability"] = model.calibration.compute_probabilities(scores)
    names = [f"{kind}_{name}" for kind in values for name in model.classes]
    return table.join(pd.DataFrame(np.hstack(list(values.values())), kept_rows, names))


def summarize_predictions(table: pd.DataFrame) -> str:
    """Summarize a table of `predict`, with the metric on the events whose target is known."""
    predicted = table[table["dropped"] == ""]
    summary = f"Labelled {len(predicted)} of {len(table)} events."
    if "target" in table:
        scored = predicted.dropna(subset="target")
        if len(scored) >= MIN_CORRELATION_TRIALS:
            y, predictions = scored["target"].to_numpy(), scored["predicted"].to_numpy()
            value = RegressionTarget("target").compute_metric(y, predictions)
            summary += f" On the {len(scored)} of a known value, the correlation is {value:.3f}."
        return summary
    scored = predicted[[f"score_{label}" in table for label in predicted["label"]]]
    if len(scored):
        is_correct = (scored["predicted"] == scored["label"]).to_numpy()
        value = compute_balanced_accuracy(pd.factorize(scored["label"])[0], is_correct)
        summary += f" On the {len(scored)} of a known class, the balanced accuracy is {value:.1%}."
    return summary


def _warn_of_validity_risks(model: Model, recording: Recording) -> None:
    if model.about["confounded"]:
        warnings.warn("This model's classes were confounded with run or time.", stacklevel=5)
    # Headers and event files can be equal by design, so the file with the signal decides.
    signal_file = max(recording.files, key=lambda file: file.stat().st_size, default=None)
    if signal_file and compute_checksum(signal_file) in model.about.get("checksums", ()):
        message = f"The model was trained on {recording.path}, so this is not a held-out test."
        warnings.warn(message, stacklevel=5)
