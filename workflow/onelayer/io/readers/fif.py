"""Read continuous or epoched FIF files, including split ones."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import mne

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.readers import mne_adapter
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError, format_list


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    with mne_adapter.translate_mne_errors(path, notes := list[str]()):
        source = _open_raw_or_epochs(path)
        mne_adapter.set_compensation_grade(source, config.compensation_grade, notes)
        inactive = [proj["desc"] for proj in source.info["projs"] if not proj["active"]]
        if inactive and config.projectors:
            if isinstance(source, mne.BaseEpochs):
                source = mne.read_epochs(path, proj=True, preload=False)
            else:
                source.apply_proj()
    recording = mne_adapter.convert_mne_to_recording(source, path, notes)
    if inactive and config.projectors:
        names = format_list(inactive, 4)
        recording.add_notes(f"The file's projectors are applied: {names}. See the key projectors.")
    if source.info.get("maxshield"):
        recording.add_notes(
            "The file was recorded with active shielding, and has not been processed with SSS."
        )
    if not recording.is_epoched:
        return recording
    # MNE has no public list of the parts of split epochs.
    parts = [Path(part.fid.name) for part in source._raw or ()]
    return replace(recording, files=recording.files + [p for p in parts if not p.samefile(path)])


def _open_raw_or_epochs(path: Path) -> Any:
    try:
        return mne.io.read_raw_fif(path, allow_maxshield="yes")
    except ValueError as error:
        if "No raw data" not in str(error):
            raise
    try:
        return mne.read_epochs(path, proj=False, preload=False)
    except ValueError:
        if (content := mne.what(path)) in ("epochs", "unknown"):
            raise
        raise InputError(f"{path} holds {content}, and neither a recording nor epochs.") from None
