"""Cut the trials that a saved model needs from a file, an ``mne.Epochs`` or an ``mne.io.Raw``."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import FORMAT_1_DEFAULTS, PreprocessingConfig
from onelayer.core.trials import Trials
from onelayer.decoders.mne_inputs import is_epochs, is_raw, warn_of_dropped_events
from onelayer.io.markers import event_files
from onelayer.io.recording import Recording, Run
from onelayer.io.registry import open_run, resolve_recording
from onelayer.preprocessing.epoch_layout import EpochLayout, RunMetadata, describe_drops
from onelayer.preprocessing.epoching import check_consistent_units, extract_trials
from onelayer.preprocessing.events import NO_CLASS_REASON, select_marker_table
from onelayer.preprocessing.in_memory import convert_epochs_to_recording
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

if TYPE_CHECKING:
    from onelayer.decoders.model import Model


def open_recording(
    model: Model, data: Any, events: str | None, overrides: Mapping[str, Any]
) -> tuple[Recording, PreprocessingConfig]:
    """Open a path, Epochs or Raw under the model's recipe, with ``overrides`` of its keys."""
    # Whether an answer was correct is no reason not to label its trial.
    keys = {**FORMAT_1_DEFAULTS, **model.recipe, "where": {}, "target": None, **overrides}
    recipe = PreprocessingConfig.from_mapping(keys)
    events_path = Path(events) if events else None
    if is_epochs(data):
        recording = convert_epochs_to_recording(data, recipe)
        if events_path:
            recording = event_files.label_epochs(events_path, recording, recipe)
    elif is_raw(data):
        recording = _open_raw(data, recipe, events_path)
    else:
        recording = open_run(Run("", str(data), events), recipe)
    if not recording.is_epoched and recipe.window is None:
        recipe = PreprocessingConfig.from_mapping(
            keys | {"window": _infer_window(model, recipe, recording.path)}
        )
    if recording.is_epoched and not overrides.get("events"):
        recording = _keep_unlabeled_trials(recording, recipe)
    return recording, recipe


def cut_model_trials(
    model: Model, recording: Recording, recipe: PreprocessingConfig
) -> tuple[Trials, pd.DataFrame]:
    """Return the trials, checked against the model, and a row for each event to label."""
    _check_run_metadata(model, RunMetadata.from_recording(recording, recipe), recipe)
    trials, log = extract_trials([recording], recipe)
    check_axis(model, trials.axis, str(recording.path))
    amplitudes = {str(recording.path): trials.origin.amplitude}
    check_consistent_units({"the model's trials": model.amplitude} | amplitudes)
    return trials, log[log["dropped"] != NO_CLASS_REASON].reset_index(drop=True)


def preprocess_epochs(model: Model, epochs: Any) -> Array:
    """Return (epochs, channels, samples). Nothing is dropped, so rows line up with the epochs."""
    overrides = {"events": None, "label_column": None, "reject": None}
    trials, log = cut_model_trials(model, *open_recording(model, epochs, None, overrides))
    if len(dropped := np.flatnonzero(log["dropped"] != "")):
        raise InputError(
            f"Cannot score the epochs at index {format_list(dropped, 8)} "
            f"({log['dropped'][dropped[0]]}). Drop them, or use onelayer.predict."
        )
    return trials.X


def preprocess_raw(model: Model, raw: Any) -> Array:
    """Return (trials, channels, samples) for the events that `onelayer.predict` would label."""
    trials, log = cut_model_trials(model, *open_recording(model, raw, None, {}))
    warn_of_dropped_events(len(log), len(trials), "onelayer.predict gives a row for every event.")
    return trials.X


def check_axis(model: Model, axis: Array, name: str) -> None:
    """Raise InputError unless ``axis`` has the model's times or frequencies."""
    if axis.shape != model.axis.shape or not np.allclose(axis, model.axis):
        raise InputError(
            f"The trials of {name} have {len(axis)} samples from {axis[0]:g}, "
            f"and the model needs {len(model.axis)} from {model.axis[0]:g}."
        )


def _open_raw(raw: Any, recipe: PreprocessingConfig, events: Path | None) -> Recording:
    from onelayer.io.readers.mne_adapter import convert_mne_to_recording

    if recipe.projectors and not all(projector["active"] for projector in raw.info["projs"]):
        raw = raw.copy().apply_proj(verbose="error")
    files = [Path(name) for name in raw.filenames if name and Path(name).is_file()]
    recording = convert_mne_to_recording(raw, files[0] if files else Path("the Raw object"), [])
    return resolve_recording(replace(recording, files=files), recipe, events)


def _infer_window(model: Model, recipe: PreprocessingConfig, path: Path) -> tuple[float, float]:
    """Return the span in seconds of the epochs that a model without `window` was fitted on."""
    if recipe.features == "spectrum":
        raise InputError(
            f"{path} is continuous, and this model of spectra was fitted on epochs without the key "
            "window, so it does not store their times. Cut the recording with mne.Epochs."
        )
    start, stop = (
        float(model.axis[0]),
        float(model.axis[-1] + 1 / recipe.compute_output_sfreq(model.sfreq)),
    )
    warnings.warn(
        f"The model was fitted on epochs, so {path} is cut from {start:g} to {stop:g} s. A filter "
        "or baseline correction that those epochs already had is not repeated. If they had one, "
        "pass epochs that are prepared in the same way.",
        stacklevel=2,
    )
    return start, stop


def _keep_unlabeled_trials(recording: Recording, recipe: PreprocessingConfig) -> Recording:
    try:
        select_marker_table(recording, recipe)
    except InputError:  # the column that labelled the training trials is absent
        recording, recipe.label_column = recording.assign_trial_columns(marker=""), None
    return replace(recording, needs_labels=False)


def _check_run_metadata(model: Model, header: RunMetadata, recipe: PreprocessingConfig) -> None:
    if abs(header.sfreq / model.sfreq - 1) > 1e-6 and not recipe.resample:
        raise InputError(
            f"{header.path} is at {header.sfreq:g} Hz, and the model was trained at "
            f"{model.sfreq:g} Hz. A model whose study sets resample takes any rate."
        )
    if not header.class_counts:
        wanted = format_list(recipe.events or ["of any kind"])
        raise InputError(
            f"{header.path} gives no trial for the markers {wanted}. "
            f"Its markers are: {format_list(header.marker_counts)}. Name those to label with --marker."
            f"{describe_drops(header.drop_counts)}"
        )
    if bad := EpochLayout.from_run_metadata([header], recipe).bad_channels:
        raise InputError(
            f"{header.path} marks {format_list(bad)} as bad, and the model needs that."
        )
