"""Open a recording by its suffix, together with its event file and its BIDS sidecar."""

from collections import Counter
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.inference.channel_types import select_default_channels
from onelayer.io.inference.channels_tsv import read_channels_sidecar
from onelayer.io.inference.units import resolve_gains
from onelayer.io.markers.event_files import label_epochs, read_event_file
from onelayer.io.markers.names import flag_non_event_labels, flag_non_event_markers
from onelayer.io.markers.triggers import find_trigger_markers
from onelayer.io.recording import Recording, Run
from onelayer.utils.errors import InputError, format_list

SUFFIXES_BY_FORMAT = {
    "edf": (".edf", ".bdf", ".gdf"),
    "brainvision": (".vhdr", ".ahdr"),
    "eeglab": (".set",),
    "fif": (".fif", ".fif.gz"),
    "text": (".csv", ".tsv", ".txt"),
    "npz": (".npz",),
    "matlab": (".mat",),
    "xdf": (".xdf", ".xdfz", ".xdf.gz"),
    "vendors": (
        *(".mff", ".raw", ".cnt", ".cdt", ".dat", ".eeg", ".lay", ".data", ".nedf", ".nxe"),
        *(".ds", ".sqd", ".con", ".bin", ".mefd", ".ns3", ".snirf", ".hdr", ".asc"),
    ),
}
"""Each key is a module of `onelayer.io.readers` that defines ``read_recording(path, config)``."""

RECORDING_SUFFIXES = tuple(suffix for group in SUFFIXES_BY_FORMAT.values() for suffix in group)
DIRECTORY_SUFFIXES = (".ds", ".mff", ".mefd")  # recordings that are directories
MAIN_SUFFIXES_BY_COMPANION = {
    **dict.fromkeys((".eeg", ".dat", ".vmrk", ".amrk"), (".vhdr", ".ahdr", ".lay")),
    **dict.fromkeys((".dap", ".rs3", ".cef", ".dpa"), (".dat", "")),
}
FORMAT_SPECIFIC_KEYS = (
    *("trigger", "trigger_mask", "idle", "trial_length", "lock_to", "onset_column", "onset_unit"),
    *("channel_types", "sfreq", "unit", "time_column", "time_unit", "column_names", "encoding"),
    *("stream", "variables", "separator", "decimal"),
)
"""Keys that apply only to some files. A note reports each one that is set and has no effect."""

SFREQ_TOLERANCE = 1e-6  # relative; within it, the key sfreq agrees with the file


def open_run(run: Run, config: PreprocessingConfig) -> Recording:
    """Read the files of ``run``, and return the resolved recording."""
    path = Path(run.path)
    event_file = Path(run.events) if run.events else None
    _check_file(path, allow_directory=path.suffix.lower() in DIRECTORY_SUFFIXES)
    if event_file:
        _check_file(event_file, allow_directory=False)
    metadata = ({"subject": run.subject} if run.subject else {}) | run.metadata
    recording = replace(_read_by_suffix(path, config), metadata=metadata)
    recording.add_notes(*run.notes)
    sidecar = Path(run.sidecar) if run.sidecar else None
    return resolve_recording(recording, config, event_file, sidecar)


def find_main_file(path: Path) -> Path | None:
    """Return the BrainVision or Persyst header, or the Curry data file, for a companion file."""
    suffixes = MAIN_SUFFIXES_BY_COMPANION.get(path.suffix.lower(), ())
    return next(filter(Path.is_file, map(path.with_suffix, suffixes)), None)


def resolve_recording(
    recording: Recording,
    config: PreprocessingConfig,
    event_file: Path | None = None,
    sidecar: Path | None = None,
) -> Recording:
    """Return a copy of a reader's recording with its default channels, gains and markers."""
    if sidecar:
        types, gains, bads = read_channels_sidecar(sidecar, recording)
        files = [*recording.files, sidecar]
        recording = replace(recording, channel_types=types, gains=gains, bads=bads, files=files)
    default_channels, code_channels = select_default_channels(recording, config)
    recording = replace(recording, default_channels=default_channels, code_channels=code_channels)
    _check_unique_channels(recording, config)
    recording = replace(recording, gains=resolve_gains(recording, config))
    if event_file:
        recording = replace(recording, event_file=event_file, files=[*recording.files, event_file])
    if not recording.is_epoched:
        recording = _resolve_continuous_markers(recording, config)
    elif event_file:
        recording = label_epochs(event_file, recording, config)
    _report_unused_keys(recording, config)
    return recording


def _check_file(path: Path, allow_directory: bool) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError(
            f"{path} is a link whose target is missing. Fetch it (datalad get), or exclude it.",
            path=path,
        )
    if path.is_dir():
        if not allow_directory:
            raise InputError(f"{path} is a directory. Name one file in it.")
    elif not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    elif not path.stat().st_size:
        raise InputError(f"{path} is empty.")


def _read_by_suffix(path: Path, config: PreprocessingConfig) -> Recording:
    if main_file := find_main_file(path):
        raise InputError(f"{path} is a part of {main_file.name}. Name that file.")
    for format_name, suffixes in SUFFIXES_BY_FORMAT.items():
        if path.name.lower().endswith(suffixes):
            # Imported on demand, since importing MNE takes longer than many jobs run.
            reader = import_module(f"onelayer.io.readers.{format_name}")
            recording: Recording = reader.read_recording(path, config)
            return recording
    raise InputError(f"{path} has none of the known suffixes: {format_list(RECORDING_SUFFIXES)}.")


def _check_unique_channels(recording: Recording, config: PreprocessingConfig) -> None:
    counts = Counter(recording.channels)
    for name in recording.default_channels:
        is_used = not config.channels or name in config.channels
        if is_used and (counts[name] > 1 or name in recording.duplicate_channels):
            raise InputError(f"{recording.path} has more than one channel '{name}'. Rename one.")


def _resolve_continuous_markers(recording: Recording, config: PreprocessingConfig) -> Recording:
    recording.log.used_keys.add("lock_to")
    markers = flag_non_event_markers(recording.markers, recording, config)
    recording = recording.replace_markers(markers)
    if recording.event_file:
        markers = read_event_file(recording.event_file, recording, config)
    else:
        markers = find_trigger_markers(recording, config)
    return recording.replace_markers(flag_non_event_labels(markers, recording, config))


def _report_unused_keys(recording: Recording, config: PreprocessingConfig) -> None:
    if config.sfreq and abs(config.sfreq / recording.sfreq - 1) < SFREQ_TOLERANCE:
        recording.log.used_keys.add("sfreq")
    file_type = f"this {recording.path.suffix} file"
    if recording.is_epoched:
        file_type = "epochs that are already cut"
    for key in FORMAT_SPECIFIC_KEYS:
        if getattr(config, key) is not None and key not in recording.log.used_keys:
            recording.add_notes(f"The key {key} has no effect on {file_type}.")
