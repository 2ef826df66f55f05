"""Read BrainVision: a header file that names a data file and a marker file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.inference.units import parse_unit_gain
from onelayer.io.markers.names import (
    flag_non_event_markers,
    get_configured_markers,
    is_response_marker,
    normalize_marker,
)
from onelayer.io.readers import mne_adapter
from onelayer.io.readers.epoch_arrays import build_trial_table
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

CHANNEL_UNIT_PATTERN = re.compile(rb"(?im)^Ch\d+=[^,\n]*,[^,\n]*,[^,\n]*,?([^,\r\n]*)")
TIME_ZERO_MARKER = "Time 0/"  # the marker of each segment's time origin, as MNE spells it
MAX_OVERRUN_SECONDS = 0.5  # the recorder may write markers just after its last block of samples


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    header, notes = path.read_bytes(), list[str]()
    marker_suffix = ".amrk" if path.suffix.lower() == ".ahdr" else ".vmrk"
    data_file = _find_companion_file(path, header, "DataFile", (".eeg", ".dat"), notes)
    marker_file = _find_companion_file(path, header, "MarkerFile", (marker_suffix,), notes)
    # MNE honours the marker file's code page only if that file is read separately.
    overrides = dict[str, str | bool](marker_fname=False)
    if data_file:
        overrides["data_fname"] = str(data_file.absolute())
    with mne_adapter.translate_mne_errors(path, notes):
        raw = mne.io.read_raw_brainvision(path, eog=(), overrides=overrides)
        annotations = mne.read_annotations(marker_file, raw.info["sfreq"]) if marker_file else None
    recording = _correct_units(mne_adapter.convert_mne_to_recording(raw, path, notes), header)
    if not marker_file or annotations is None:
        return recording

    table = mne_adapter.convert_annotations(annotations, recording.sfreq)
    # The header states no length, so only late markers reveal truncation. One may be legitimate.
    overruns = (table["sample"] - recording.n_samples) / recording.sfreq
    late_count = (overruns > 0).sum()
    if late_count > 1 and overruns.max() > MAX_OVERRUN_SECONDS:
        raise InputError(f"{path} is truncated: {late_count} markers lie beyond its last sample.")
    is_origin = table["marker"].str.startswith(TIME_ZERO_MARKER)
    is_class = table["marker"].map(normalize_marker).isin(get_configured_markers(config))
    recording = replace(
        recording,
        files=[*recording.files, marker_file],
        start_timestamp=annotations.orig_time and annotations.orig_time.timestamp(),
        markers={"annotations": table[~is_origin | is_class].reset_index(drop=True)},
    )
    # With a window, trials are cut at any marker, and one that crosses segments is dropped.
    if not config.window and re.search(rb"(?im)^SegmentationType=MARKERBASED", header):
        return _split_segments(recording, table["sample"][is_origin].to_numpy(int), config)
    return recording


def _correct_units(recording: Recording, header: bytes) -> Recording:
    """Restore the channels that MNE leaves unscaled and non-EEG, for an unrecognised unit."""
    units = CHANNEL_UNIT_PATTERN.findall(header)
    gains = {
        name: gain
        for name, unit in zip(recording.channels, units, strict=False)
        if name in recording.channel_types and (gain := parse_unit_gain(unit.decode("latin-1")))
    }
    types = {name: value for name, value in recording.channel_types.items() if name not in gains}
    return replace(recording, gains=recording.gains | gains, channel_types=types)


def _split_segments(recording: Recording, origins: Array, config: PreprocessingConfig) -> Recording:
    """Return equal segments as epochs, each labelled by a marker at its sample in ``origins``."""
    count, length = len(origins), recording.n_samples // max(len(origins), 1)
    if count < 2 or count * length != recording.n_samples or (np.diff(origins) != length).any():
        return recording
    markers = flag_non_event_markers(recording.markers, recording, config)
    configured, table = get_configured_markers(config), markers.tables["annotations"]
    events = table[~table["aside"]]
    by_priority = sorted(
        zip(events["sample"], events["marker"], strict=True),
        key=lambda row: (normalize_marker(row[1]) in configured, not is_response_marker(row[1])),
    )
    labels = {sample: normalize_marker(marker) for sample, marker in by_priority}
    y = [labels.get(origin, "") for origin in origins]
    is_flagged = np.zeros(count, bool)
    for start, stop in markers.bad_spans:
        is_flagged[start // length : (stop - 1) // length + 1] = True
    trials = build_trial_table(count, {}, recording.sfreq, recording.log, y=y)

    def read_epochs(picks: Sequence[int], start: int, stop: int) -> Array:
        data = recording.read_unscaled(picks, start * length, stop * length)
        return data.reshape(len(picks), -1, length).swapaxes(0, 1)

    return replace(
        recording.replace_markers(markers),
        markers={"trials": trials.assign(flagged=is_flagged)},
        read_unscaled=read_epochs,
        n_samples=length,
        tmin=float(-origins[0] / recording.sfreq),
    )


def _find_companion_file(
    path: Path, header: bytes, key: str, suffixes: tuple[str, ...], notes: list[str]
) -> Path | None:
    """Return the file that the header names, or after a rename the one with the header's stem."""
    if not (match := re.search(rf"(?im)^{key}=(.+?)\s*$".encode(), header)):
        return None
    codepage = "cp1252" if re.search(rb"(?im)^Codepage=ANSI", header) else "utf-8"
    name = match[1].decode(codepage, "replace").replace("$b", path.stem)
    named_file = path.parent / name
    sibling = next(filter(Path.is_file, map(path.with_suffix, suffixes)), None)
    if named_file.is_file():
        if sibling and not sibling.samefile(named_file) and sibling.suffix == named_file.suffix:
            notes.append(f"The header names {name}, so {sibling.name} beside it is not read.")
        return named_file
    if sibling:
        notes.append(f"The header names {name}, which is missing. {sibling.name} is read instead.")
        return sibling
    if key == "DataFile":
        raise InputError(f"{path} names the file {name}, which is not beside it.")
    notes.append(f"The header names the marker file {name}, which is missing.")
    return None
