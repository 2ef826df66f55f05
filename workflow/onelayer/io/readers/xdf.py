"""Read XDF as LabRecorder writes it: a signal stream and marker streams with a common clock."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyxdf

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, convert_to_strings, parse_floats
from onelayer.io.devices import detect_device
from onelayer.io.inference.channel_types import lookup_channel_type
from onelayer.io.inference.units import parse_channel_units
from onelayer.io.library_errors import translate_reader_errors
from onelayer.io.markers.levels import extract_level_events
from onelayer.io.markers.triggers import find_port_levels
from onelayer.io.readers.positions import convert_positions
from onelayer.io.readers.timestamped import build_continuous_recording
from onelayer.io.recording import Recording
from onelayer.io.timestamps import MIN_SFREQ_HZ, SampleTimestamps
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

XdfStream = dict[str, Any]  # pyxdf's, with the keys that `_parse_header` adds
MARKER_TYPE_PREFIXES = ("marker", "trigger", "stim", "event")  # prefixes of a stream's type


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    with translate_reader_errors(path, notes := list[str](), logger="pyxdf"):
        # pyxdf would fit one line across lost samples, so `SampleTimestamps` finds the segments.
        streams = pyxdf.load_xdf(path, dejitter_timestamps=False)[0]
        streams = [_parse_header(s, config, notes) for s in streams if len(s["time_stamps"])]
    signal = _select_signal_stream(streams, path, config, notes)
    names, sfreq = [name for name, _, _ in signal["channels"]], config.sfreq or signal["sfreq"]
    timestamps = SampleTimestamps.from_seconds(signal["time_stamps"], sfreq, is_xdf=True)
    if not timestamps:
        raise InputError(f"The time stamps of the stream {signal['name']} in {path} give no rate.")
    if (np.diff(timestamps.segment_start_times) <= 0).any():
        raise InputError(f"The clock of {path} jumps back, so its markers cannot be placed.")
    values = list(signal["time_series"].T)
    recording = build_continuous_recording(path, names, values, timestamps, sfreq)
    recording.log.used_keys |= {"sfreq", "stream"}
    recording.add_notes(*notes)
    gains, types = parse_channel_units((name, unit) for name, _, unit in signal["channels"])
    for name, type_text, _ in signal["channels"]:
        # Many applications set the type EEG for every channel, so that type is uninformative.
        if (channel_type := lookup_channel_type(type_text)) and channel_type != "eeg":
            types[name] = channel_type
    markers: dict[str, pd.DataFrame] = {}
    for stream in (stream for stream in streams if stream["role"] != "signal"):
        source = f"stream {stream['name']}"
        table = _read_markers(stream, source, recording, config)
        table["sample"] = _find_samples(table.pop("time").to_numpy(float), signal, timestamps)
        if source in markers:  # the experiment's script was restarted
            table = pd.concat([markers[source], table], ignore_index=True)
        markers[source] = table.fillna({name: "" for name in table if name != "sample"})
    return replace(
        recording,
        gains=gains,
        default_gain=None,
        channel_types=types,
        markers=markers,
        device=detect_device("\t".join(names)),
        positions=convert_positions(names, signal["coordinates"], "+Y", "mm"),
    )


def _get_element(element: Any, *tags: str) -> Any:
    """Return the XML element or text at the path ``tags``, or "" if it is absent."""
    for tag in tags:
        element = (element.get(tag) or [""])[0] if isinstance(element, dict) else ""
    return element.strip() if isinstance(element, str) else element or ""


def _parse_header(stream: XdfStream, config: PreprocessingConfig, notes: list[str]) -> XdfStream:
    """Add the header's fields and a role. Subtract ``offset_mean``, which pyxdf ignores."""
    info, times = stream["info"], stream["time_stamps"]
    name, stream_type = _get_element(info, "name"), _get_element(info, "type").lower()
    sfreq = float(_get_element(info, "nominal_srate") or 0)
    timing = _get_element(info, "desc", "synchronization")
    if offset := float(_get_element(timing, "offset_mean") or 0):
        notes.append(f"The offset_mean of {name}, {offset:g} s, is subtracted from its times.")
        times -= offset
    elements = (_get_element(info, "desc", "channels") or {}).get("channel", [])
    if len(elements) != (n_channels := len(stream["time_series"][0])):
        elements = [""] * n_channels
    stream["channels"] = [
        (_get_element(e, "label") or f"ch{n}", _get_element(e, "type"), _get_element(e, "unit"))
        for n, e in enumerate(elements, 1)
    ]
    locations = [str(_get_element(e, "location", axis)) for e in elements for axis in "XYZ"]
    stream["coordinates"] = parse_floats(np.array(locations, object)).reshape(-1, 3)
    # Scripts declare a rate for irregular marker streams, and a rate of 0 for signals.
    is_dense = len(times) > max(np.ptp(times) * (sfreq or MIN_SFREQ_HZ) / 2, 2)
    is_trigger = (config.trigger or "").lower().removeprefix("stream ") == name.lower()
    role, is_numeric = "markers", _get_element(info, "channel_format") != "string"
    if name != config.stream and (is_trigger or stream_type.startswith(MARKER_TYPE_PREFIXES)):
        role = "codes" if is_numeric and sfreq and is_dense else role
    elif is_numeric and (sfreq or (is_dense and (stream_type == "eeg" or name == config.stream))):
        role = "signal"
    stream["can_drop_samples"] = _get_element(timing, "can_drop_samples").lower() == "true"
    return stream | {"name": name, "type": stream_type, "sfreq": sfreq, "role": role}


def _select_signal_stream(
    streams: list[XdfStream], path: Path, config: PreprocessingConfig, notes: list[str]
) -> XdfStream:
    """Return the EEG stream. Consecutive streams with one header are the parts of a restart."""
    streams = [stream for stream in streams if stream["role"] == "signal"]
    if config.stream:
        parts = [stream for stream in streams if stream["name"] == config.stream]
    else:
        parts = [stream for stream in streams if stream["type"] == "eeg"] or streams
    parts = sorted(parts, key=lambda stream: stream["time_stamps"][0])
    names = [stream["name"] for stream in streams]
    has_overlap = any(a["time_stamps"][-1] >= b["time_stamps"][0] for a, b in pairwise(parts))
    if has_overlap or len({(p["name"], p["sfreq"], *p["channels"]) for p in parts}) != 1:
        raise InputError(
            f"{path} has these streams of samples: {format_list(names)}. Name the "
            "one with the EEG under the key stream. Simultaneous streams need distinct names."
        )
    name = parts[0]["name"]
    if ignored := [other for other in names if other != name]:
        notes.append(f"The stream {name} is read, and not {format_list(ignored)}. See stream.")
    if len(parts) == 1:
        return parts[0]
    notes.append(f"The stream {name} was restarted, and its {len(parts)} parts are joined.")
    fields = "time_stamps", "time_series"
    return parts[0] | {field: np.concatenate([part[field] for part in parts]) for field in fields}


def _read_markers(
    stream: XdfStream, source: str, recording: Recording, config: PreprocessingConfig
) -> pd.DataFrame:
    """Return the time, marker and further channels of each event in a stream."""
    times, cells = stream["time_stamps"], np.array(stream["time_series"], object)
    names = ["marker", *(f"{USER_COLUMN_PREFIX}value{n + 1}" for n in range(1, cells.shape[1]))]
    rows, codes = slice(None), {}
    if stream["role"] == "codes":
        port = replace(recording, sfreq=stream["sfreq"])
        if not (levels := find_port_levels(stream["time_series"][:, 0], source, port, config)):
            return pd.DataFrame({"time": [], "marker": []})
        events = extract_level_events(levels, source, port, config, is_trigger_port=True)
        rows, codes = events["sample"].to_numpy(), {"marker": events["marker"].to_numpy()}
        if not stream["can_drop_samples"]:
            timestamps = SampleTimestamps.from_seconds(times, stream["sfreq"], is_xdf=True)
            times = timestamps.compute_row_times() if timestamps else times
    table = dict(zip(names, map(convert_to_strings, cells[rows].T), strict=True))
    return pd.DataFrame(table | codes | {"time": times[rows]})


def _find_samples(times: Array, signal: XdfStream, timestamps: SampleTimestamps) -> Array:
    """Return the sample of ``signal`` that is nearest to each of ``times``."""
    samples = timestamps.convert_times_to_samples(times)
    if signal["can_drop_samples"]:  # no linear fit is valid, so the nearest timestamp is used
        row_times = np.maximum.accumulate(signal["time_stamps"])
        is_inside = (samples >= 0) & (samples < timestamps.segment_edges[-1])
        nearest = np.interp(times, row_times, timestamps.row_sample_indices)
        samples = np.where(is_inside, nearest, samples)
    return samples.round()
