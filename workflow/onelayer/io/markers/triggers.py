"""Extract markers from the trigger channels and columns of a continuous recording."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import USER_COLUMN_PREFIX, convert_to_strings, match_column_name
from onelayer.io.channels import find_channel_index, is_trigger_name
from onelayer.io.devices import matches_pattern
from onelayer.io.inference.channel_content import (
    is_piecewise_constant,
    iter_full_channels,
    read_excerpt,
)
from onelayer.io.markers.levels import MAX_TRIGGER_CODE, RunLengthEncoding, extract_level_events
from onelayer.io.markers.names import flag_non_event_markers, normalize_marker
from onelayer.io.recording import Markers, Recording
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

COMPOSITE_TRIGGER_CHANNELS = ("STI 014", "STI101")  # Neuromag's other stim channels are their bits
BIOSEMI_CODE_MASK = 0xFFFF  # the higher bits hold the amplifier's status
FIRST_PORT_MASK = 0xFF
MAX_CODE_ROUNDING_ERROR = 0.25  # from the quantization of the file's samples
TRIAL_NUMBER_PATTERN = re.compile(
    r"(?i)(trial|epoch)s?[ _.]?(n[or]?|num(ber)?|id|index|count(er)?|#)?"
)
JOINED_CODES_PATTERN = re.compile(r"\d+(:\d+)+")  # several codes on one sample
SPARSE_SOURCE_MAX_MARKERS = 5  # a source with more markers may hold a study's trials
MIN_MARKER_INTERVAL_SECONDS = 0.06  # an accelerometer's packets are more frequent


def find_trigger_markers(recording: Recording, config: PreprocessingConfig) -> Markers:
    """Return the source in ``config.trigger``, or else the file's tables and its triggers'."""
    if config.trigger:
        recording.log.used_keys.add("trigger")
        markers = _read_configured_trigger(config.trigger, recording, config)
    else:
        names = _find_named_triggers(recording, config)
        sources = list(_iter_trigger_markers(names, recording, config))
        markers = reduce(Markers.merge, sources, Markers(recording.markers))
        if all(len(table) <= SPARSE_SOURCE_MAX_MARKERS for table in markers.tables.values()):
            markers = markers.merge(_infer_trigger_markers(names, recording, config))
    _check_marker_timestamps(markers.tables, recording)
    return markers


def find_port_levels(
    values: Array, name: str, recording: Recording, config: PreprocessingConfig
) -> RunLengthEncoding | None:
    """Return a channel's integer codes, unscaled or in microvolts, or None if it is analogue."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    for gain in (1, recording.gains.get(name, 1)):
        scaled = values * gain
        rounded = np.round(scaled)
        is_integer = np.abs(scaled - rounded).max() <= MAX_CODE_ROUNDING_ERROR
        if is_integer and (rounded.any() or not scaled.any()):
            break
    else:  # an exporter may have rescaled the codes, which then remain distinct
        if recording.channel_types.get(name) != "stim" or not is_piecewise_constant(values):
            return None
        rounded = np.rint(np.asarray(values, float))
    codes = rounded.clip(-MAX_TRIGGER_CODE, MAX_TRIGGER_CODE).astype(np.int64)
    is_bdf = recording.path.suffix.lower() == ".bdf"
    if codes.min() >= 0 or is_bdf:
        codes &= ~(np.bitwise_and.reduce(codes) & ~FIRST_PORT_MASK)  # a second port that idles high
    if config.trigger_mask:
        recording.log.used_keys.add("trigger_mask")
        codes &= config.trigger_mask
    elif is_bdf:
        codes &= BIOSEMI_CODE_MASK
    return RunLengthEncoding.from_codes(codes)


def _check_marker_timestamps(tables: dict[str, pd.DataFrame], recording: Recording) -> None:
    """Raise InputError if each source misses the timestamped signal, or mostly ends in a gap."""
    sources = [table["sample"] for table in tables.values() if len(table)]
    inside_fractions = [samples.between(0, recording.n_samples - 1).mean() for samples in sources]
    limits = [0.5 if np.isnan(samples.iloc[-1]) else 0 for samples in sources]
    if recording.timestamps and sources and np.all(np.less_equal(inside_fractions, limits)):
        raise InputError(
            f"The markers of {format_list(tables)} in {recording.path} lie outside the "
            "signal's time stamps, or in a gap: they are on another clock, or one clock jumped. "
            "List an event file with their onsets under events in the recordings table."
        )


def _read_configured_trigger(
    trigger: str, recording: Recording, config: PreprocessingConfig
) -> Markers:
    for source, table in recording.markers.items():
        if trigger.casefold() in (source.casefold(), source.casefold().removeprefix("stream ")):
            return Markers({source: table})
    name = match_column_name(trigger, recording.non_signal_columns)
    if name is None:
        index = find_channel_index(trigger, recording.channels, recording.path)
        if index is None:
            names = [*recording.markers, *recording.non_signal_columns, *recording.channels]
            raise InputError(
                f"trigger is {trigger}, and {recording.path} has only: {format_list(names)}."
            )
        name = recording.channels[index]
    if markers := next(_iter_trigger_markers([name], recording, config), None):
        return markers
    raise InputError(f"The channel {name} of {recording.path} holds no whole-number codes.")


def _find_label_column(recording: Recording, config: PreprocessingConfig) -> str | None:
    name = config.label_column
    return name and match_column_name(name, recording.non_signal_columns)


def _find_named_triggers(recording: Recording, config: PreprocessingConfig) -> list[str]:
    """Return the channels and columns that the device profile, their type or their name selects."""
    names = [*recording.non_signal_columns, *recording.channels]
    if recording.device and (pattern := recording.device.marker_column_pattern):
        return [name for name in names if matches_pattern(pattern, name)]
    if stim := [name for name in recording.channels if recording.channel_types.get(name) == "stim"]:
        return [name for name in stim if name in COMPOSITE_TRIGGER_CHANNELS] or stim
    label_column = _find_label_column(recording, config)
    excluded = {label_column, *recording.default_channels}
    triggers = [name for name in names if is_trigger_name(name) and name not in excluded]
    return triggers or ([label_column] if label_column else [])


def _infer_trigger_markers(
    named_triggers: list[str], recording: Recording, config: PreprocessingConfig
) -> Markers:
    """Return the markers of the other non-EEG sources whose values change as trials would."""
    excluded = {*recording.default_channels, *named_triggers}
    names = [name for name in recording.non_signal_columns if name not in excluded]
    if picks := [index for index, name in enumerate(recording.channels) if name not in excluded]:
        is_stepwise = is_piecewise_constant(read_excerpt(recording, picks)).all(axis=1)
        names += [recording.channels[pick] for pick in np.compress(is_stepwise, picks)]
    markers, note_count = Markers(), len(recording.notes)
    for candidate in _iter_trigger_markers(names, recording, config):
        (table,) = candidate.tables.values()
        if not _is_plausible_trial_source(table, recording.sfreq):
            candidate = replace(candidate, tables={})
            del recording.log.notes[note_count:]  # the notes about the discarded source
        markers, note_count = markers.merge(candidate), len(recording.notes)
    if markers.tables:
        recording.add_notes(
            f"Markers are taken from {format_list(markers.tables)}. The key trigger overrides that."
        )
    return markers


def _is_plausible_trial_source(table: pd.DataFrame, sfreq: float) -> bool:
    """Return whether the values recur, unlike those of a counter or a battery level."""
    if len(table) <= SPARSE_SOURCE_MAX_MARKERS or table["marker"].nunique() > len(table) / 2:
        return False
    return bool(np.median(np.diff(table["sample"])) > MIN_MARKER_INTERVAL_SECONDS * sfreq)


def _iter_trigger_markers(
    names: list[str], recording: Recording, config: PreprocessingConfig
) -> Iterator[Markers]:
    """Yield one table for each column in ``names``, then for each channel that holds codes."""
    columns = recording.non_signal_columns
    for name in filter(columns.__contains__, names):
        source, levels = f"column {name}", _encode_column_levels(columns[name], recording, config)
        trial_starts = _find_trial_starts(recording)
        table = extract_level_events(levels, source, recording, config, trial_starts=trial_starts)
        table = _add_metadata_columns(_split_joined_codes(table), name, recording, config)
        yield flag_non_event_markers({source: table}, recording, config)
    picks = [recording.channels.index(name) for name in names if name not in columns]
    for pick, values in iter_full_channels(recording, picks):
        name = recording.channels[pick]
        if codes := find_port_levels(values, name, recording, config):
            source = f"channel {name}"
            table = extract_level_events(codes, source, recording, config, is_trigger_port=True)
            yield Markers({source: table})
        elif not config.trigger and is_trigger_name(name):
            recording.add_notes(
                f"The channel {name} holds no whole-number codes, and gives no markers."
            )


def _encode_column_levels(
    cells: Array, recording: Recording, config: PreprocessingConfig
) -> RunLengthEncoding:
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    names = [normalize_marker(name) for name in convert_to_strings(values)]
    if config.trigger_mask and any(name.isdecimal() for name in names):
        recording.log.used_keys.add("trigger_mask")
        names = [str(int(n) & config.trigger_mask) if n.isdecimal() else n for n in names]
    merged_codes, unique_names = pd.factorize(np.array(names, object))
    return RunLengthEncoding.from_codes(merged_codes[codes], dict(enumerate(unique_names)))


def _find_trial_starts(recording: Recording) -> Array | None:
    """Return the samples at which a column of trial numbers changes, if there is one."""
    if recording.device:  # a device's epoch column counts buffers
        return None
    for name, cells in recording.non_signal_columns.items():
        if TRIAL_NUMBER_PATTERN.fullmatch(name):
            codes = pd.factorize(cells)[0]
            return np.flatnonzero((np.diff(codes, prepend=-1) != 0) & (codes >= 0))
    return None


def _split_joined_codes(table: pd.DataFrame) -> pd.DataFrame:
    if not any(map(JOINED_CODES_PATTERN.fullmatch, set(table["marker"]))):
        return table
    codes = [m.split(":") if JOINED_CODES_PATTERN.fullmatch(m) else [m] for m in table["marker"]]
    return table.assign(marker=codes).explode("marker", ignore_index=True)


def _add_metadata_columns(
    table: pd.DataFrame, trigger_column: str, recording: Recording, config: PreprocessingConfig
) -> pd.DataFrame:
    """Return ``table`` with the values of the other columns and code channels at each event."""
    samples, values = table["sample"].to_numpy(int), {}
    label_column = _find_label_column(recording, config)
    for name, cells in recording.non_signal_columns.items():
        if name == label_column or (name != trigger_column and not recording.device):
            values[name] = cells[samples]
    for name in recording.code_channels:
        picks = [recording.channels.index(name)]
        values[name] = recording.read_unscaled(picks, 0, recording.n_samples)[0, samples]
    return table.assign(**{USER_COLUMN_PREFIX + n: convert_to_strings(values[n]) for n in values})
