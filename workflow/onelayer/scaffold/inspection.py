"""Format the output of `onelayer inspect`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX
from onelayer.io.manifest import find_channels_sidecar
from onelayer.io.recording import Run
from onelayer.io.registry import open_run
from onelayer.utils.errors import format_list

MAX_PRINTED_MARKERS = 200
MAX_PRINTED_CHANNELS = 1000


def format_recording_overview(path: str, events: str | None, config: Mapping[str, Any]) -> str:
    """Describe a recording's sampling rate, length, channels and markers."""
    run = Run("", path, events, find_channels_sidecar(path))
    recording = open_run(run, PreprocessingConfig.from_mapping(config))
    length = f"{recording.n_samples / recording.sfreq:.6g} s ({recording.n_samples} samples)"
    if recording.is_epoched:
        length = f"{recording.item_count} trials of {length}, from {recording.tmin:g} s"
    eeg = recording.default_channels
    others = [name for name in recording.channels if name not in eeg]
    lines = [
        path,
        f"Rate: {recording.sfreq:g} Hz",
        f"Length: {length}",
        f"EEG channels ({len(eeg)}): {format_list(eeg, MAX_PRINTED_CHANNELS)}",
        f"Other channels ({len(others)}): {format_list(others, MAX_PRINTED_CHANNELS)}",
    ]
    marker_tables = {name: table for name, table in recording.markers.items() if len(table)}
    columns = dict.fromkeys(name for table in marker_tables.values() for name in table)
    user_columns = [
        name.removeprefix(USER_COLUMN_PREFIX)
        for name in columns
        if name.startswith(USER_COLUMN_PREFIX)
    ]
    details = {
        "Channels marked bad": ", ".join(recording.bads),
        "Spans marked bad": len(set(recording.bad_spans)),
        "Gaps in time": sum(0 < gap < recording.n_samples for gap in set(recording.gap_samples)),
        "Columns of the events": ", ".join(user_columns),
    }
    lines += [f"{name}: {value}" for name, value in details.items() if value]
    for source, table in marker_tables.items():
        counts = sorted(Counter(table["marker"]).items(), key=lambda item: (len(item[0]), item[0]))
        lines.append(f"Markers in {source}:")
        for marker, count in counts[:MAX_PRINTED_MARKERS]:
            lines.append(f"{count:8d} × {marker or '(no label)'}")
        if len(counts) > MAX_PRINTED_MARKERS:
            lines.append(f"and {len(counts) - MAX_PRINTED_MARKERS} more")
    if not marker_tables:
        lines.append("Markers: none. Name a channel with --trigger, or a file with --events.")
    return "\n".join(lines + [f"Note: {note}" for note in recording.notes])
