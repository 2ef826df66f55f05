"""Convert in-memory arrays and ``mne.Epochs`` to recordings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import match_column_name
from onelayer.io.readers.epoch_arrays import build_epoched_recording
from onelayer.io.recording import Recording
from onelayer.io.registry import resolve_recording
from onelayer.preprocessing.epoch_layout import find_bandpass_errors
from onelayer.utils.errors import InputError, raise_if_errors


def convert_arrays_to_recording(
    X: Any,
    y: Any,
    sfreq: float,
    config: PreprocessingConfig,
    groups: Any = None,
    table: Any = None,
    channels: Sequence[str] | None = None,
    tmin: float = 0.0,
) -> Recording:
    """Wrap an array of trials as a recording, whose trial order `extract_trials` preserves.

    Parameters
    ----------
    X : array, shape (trials, channels, samples)
        In microvolts.
    y : array, shape (trials,), or None
        Each trial's marker. With ``config.target`` it may be None, or be the target itself if
        ``table`` has no such column.
    sfreq : float
        The sampling rate, in Hz.
    recipe : PreprocessingConfig
    groups : array, shape (trials,), optional
        No split separates the trials of one group.
    table : DataFrame or dict of arrays, optional
        A row per trial. The columns ``subject``, ``session``, ``run`` and ``onset`` (seconds)
        have their usual meaning.
    channels : list of str, optional
        By default ch1, ch2 and so on.
    tmin : float
        The time of the first sample, in seconds from the event.

    Examples
    --------
    >>> X = np.zeros((6, 2, 50))
    >>> convert_arrays_to_recording(X, [1, 2] * 3, 100, PreprocessingConfig()).channels
    ['ch1', 'ch2']
    """
    try:
        X = np.asarray(X)
    except ValueError:
        raise InputError("The trials of X differ in shape. Cut them to one length.") from None
    user_columns = {} if table is None else {str(name): cells for name, cells in table.items()}
    if config.target and y is not None and not match_column_name(config.target, user_columns):
        user_columns[config.target], y = y, None
    if y is None and not (config.target or config.label_column):
        raise InputError("y is needed, unless target or label_column names a column of table.")
    variables = {"y": y, "sfreq": sfreq, "groups": groups, "channels": channels, "tmin": tmin}
    recording = build_epoched_recording(Path("the data"), X, variables, user_columns, config)
    return _resolve_in_memory(recording, config)


def convert_epochs_to_recording(epochs: Any, config: PreprocessingConfig) -> Recording:
    """Wrap ``mne.Epochs`` and their metadata as a recording, without modifying them.

    Examples
    --------
    >>> import mne
    >>> info = mne.create_info(["Cz", "Pz"], 100, "eeg")
    >>> epochs = mne.EpochsArray(np.zeros((6, 2, 50)), info, verbose=False)
    >>> convert_epochs_to_recording(epochs, PreprocessingConfig()).default_channels
    ['Cz', 'Pz']
    """
    from onelayer.io.readers.mne_adapter import convert_mne_to_recording

    recording = convert_mne_to_recording(epochs, Path("the Epochs object"), [])
    if not all(projector["active"] for projector in epochs.info["projs"]):
        recording.add_notes(
            "The epochs have projectors that are not applied. Call apply_proj() to apply them."
        )
    return _resolve_in_memory(recording, config)


def _resolve_in_memory(recording: Recording, config: PreprocessingConfig) -> Recording:
    raise_if_errors(find_bandpass_errors([recording.sfreq], config))
    return resolve_recording(replace(recording, files=[], keeps_order=True), config)
