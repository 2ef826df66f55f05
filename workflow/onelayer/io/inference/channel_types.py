"""Select the channels that a study uses by default, and report why the others are excluded.

A type that the file states takes precedence, then a channel's content, and last its name.
"""

import re
from collections import defaultdict
from collections.abc import Collection

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.channels import (
    clean_channel_name,
    find_channel_index,
    is_scalp_site,
    is_trigger_name,
)
from onelayer.io.devices import matches_pattern
from onelayer.io.inference.channel_content import (
    CONTENT_CODES,
    CONTENT_COUNTER,
    CONTENT_FLAT,
    detect_non_signal_channels,
)
from onelayer.io.recording import Recording
from onelayer.utils.errors import format_list

CHANNEL_TYPE_ALIASES = {
    "eeg": ("eeg",),
    "seeg": ("seeg",),
    "ecog": ("ecog",),
    "dbs": ("dbs",),
    "mag": ("mag", "megmag", "meggradaxial", "meggrad"),
    "grad": ("grad", "meggradplanar", "megplanar"),
    "meg": ("meg",),
    "stim": ("stim", "trig", "trigger", "marker", "markers", "digital trigger"),
    "eog": ("eog", "heog", "veog"),
    "ecg": ("ecg", "ekg"),
    "emg": ("emg",),
    "misc": ("misc", "aux", "acc", "accel", "gyro", "resp", "gsr", "ppg", "temp", "audio"),
}
"""MNE's name of each type, with its names in BIDS, EEGLAB, FieldTrip and XDF."""

ELECTRODE_TYPES = ("eeg", "ecog", "seeg", "ieeg", "dbs", "csd")
MEG_TYPES = ("mag", "grad", "meg")
MEG_FILENAME_PATTERN = re.compile(r"(?i)^[^.]*_meg\.|\.(ds|sqd|con)$")
"""BIDS MEG files, and CTF and KIT files, whose few electrodes record the EOG and ECG."""

EEG_PREFIX_PATTERN = re.compile(r"(EEG|SEEG|ECoG)[ ._:-]", re.I)
"""EDF+ and many exporters prefix a channel's name with its type."""

NON_EEG_NAME_PATTERN = re.compile(
    r"eog|ecg|ekg|emg|aux|exg|gsr|plet|ppg|spo2|sao2|photo|accel|gyr|battery|counter|sample|index|"
    r"packet|epoch|trial|quality|impedance|interpolated|misc|annotation|\bdc ?\d|^[hv]eo[lrgu]?\b"
)
SENSOR_OR_CONTACT_PATTERN = re.compile(
    r"erg\d|eda\b|resp|temp|pulse|acc(\b|[xyz\d])|\bdig\b|^[lr]oc\b"
)
"""Names of auxiliary sensors among scalp electrodes, and of brain regions among depth contacts."""

DEPTH_CONTACT_PATTERN = re.compile(r"(?!ch|eeg|exg|el)[a-z][a-z']+[ _-]?\d+", re.I)


def lookup_channel_type(alias: str) -> str | None:
    alias = alias.strip().casefold()
    return next((name for name, aliases in CHANNEL_TYPE_ALIASES.items() if alias in aliases), None)


def parse_channel_type(text: str) -> str | None:
    """Return the channel type that a file states, if any. An unrecognised type is never EEG."""
    text = text.strip().casefold()
    if text in ("", "n/a", "unknown"):
        return None
    return lookup_channel_type(text) or ("meg" if text in ("megaxial", "megcombined") else text)


def is_eeg_name(name: str) -> bool:
    return is_scalp_site(name) or bool(EEG_PREFIX_PATTERN.match(name))


def is_non_eeg_name(name: str, is_intracranial: bool = False) -> bool:
    normalized = name.casefold().replace("_", " ").strip()
    if is_trigger_name(name) or NON_EEG_NAME_PATTERN.search(normalized):
        return True
    is_contact = is_intracranial and _is_depth_contact_name(name)
    return bool(SENSOR_OR_CONTACT_PATTERN.search(normalized)) and not is_contact


def select_default_channels(
    recording: Recording, config: PreprocessingConfig
) -> tuple[list[str], list[str]]:
    """Return the channels to use by default, and the channels that hold codes or counters."""
    reasons = _exclude_by_type(recording, _select_channel_types(recording, config))
    if config.trigger and not recording.is_epoched:
        index = find_channel_index(config.trigger, recording.channels, recording.path)
        if index is not None:
            reasons[recording.channels[index]] = "the key trigger names it"
    candidates = [name for name in recording.channels if name not in reasons]
    # Codes would leak the labels, so they are excluded whatever their type or name.
    contents = _find_non_signal_contents(candidates, recording)
    reasons |= {name: f"holds {content}" for name, content in contents.items()}
    reasons |= _exclude_by_name([name for name in candidates if name not in reasons], recording)
    if not config.channels:
        _report_exclusions(reasons, recording)
    code_channels = [n for n in contents if contents[n] in (CONTENT_CODES, CONTENT_COUNTER)]
    return [name for name in recording.channels if name not in reasons], code_channels


def _select_channel_types(recording: Recording, config: PreprocessingConfig) -> Collection[str]:
    if config.channel_types:
        recording.log.used_keys.add("channel_types")
        return [*config.channel_types, *(MEG_TYPES if "meg" in config.channel_types else ())]
    file_types = {recording.channel_types.get(name, "eeg") for name in recording.channels}
    if file_types.isdisjoint(MEG_TYPES):
        return ELECTRODE_TYPES
    if file_types.isdisjoint(ELECTRODE_TYPES):
        return MEG_TYPES
    uses_meg = bool(MEG_FILENAME_PATTERN.search(recording.path.name))
    if not config.channels:
        recording.add_notes(
            f"The file holds both EEG and MEG, and {'MEG' if uses_meg else 'EEG'} is taken. "
            "The key channel_types overrides that."
        )
    return MEG_TYPES if uses_meg else ELECTRODE_TYPES


def _exclude_by_type(recording: Recording, selected_types: Collection[str]) -> dict[str, str]:
    """Return the reason for each channel that its stated type or the device profile excludes."""
    reasons, device = {}, recording.device
    for name in recording.channels:
        channel_type = recording.channel_types.get(name, "eeg")
        is_untyped = name not in recording.channel_types
        if channel_type not in selected_types:
            # A reader may store a phrase as the type, which is then the reason.
            reasons[name] = channel_type if " " in channel_type else f"of type {channel_type}"
        elif device and is_untyped and not matches_pattern(device.eeg_pattern, name):
            reasons[name] = f"no EEG in a file of {device.name}"
    return reasons


def _find_non_signal_contents(names: list[str], recording: Recording) -> dict[str, str]:
    """Return the content of each channel to exclude. Flat channels are only reported."""
    indices = {name: index for index, name in enumerate(recording.channels)}
    electrodes = {
        indices[name]
        for name in names
        if name in recording.channel_types or is_scalp_site(name) or recording.device
    }
    detected = detect_non_signal_channels(recording, [indices[name] for name in names], electrodes)
    contents = {recording.channels[pick]: content for pick, content in detected.items()}
    if len(contents) == len(names):  # there is no other signal, so these channels are the data
        return {}
    if flat := [n for n in contents if contents[n] == CONTENT_FLAT and not is_non_eeg_name(n)]:
        recording.add_notes(f"These channels are flat throughout: {format_list(flat, 8)}.")
    return {name: content for name, content in contents.items() if content != CONTENT_FLAT}


def _is_depth_contact_name(name: str) -> bool:
    return bool(DEPTH_CONTACT_PATTERN.fullmatch(clean_channel_name(name)))


def _exclude_by_name(names: list[str], recording: Recording) -> dict[str, str]:
    """Return the reason for each untyped channel that its name excludes."""
    electrodes = [name for name in names if not is_non_eeg_name(name)]
    contact_count = sum(_is_depth_contact_name(n) and not is_scalp_site(n) for n in electrodes)
    is_intracranial = contact_count > len(electrodes) / 2
    untyped = [name for name in names if name not in recording.channel_types]
    non_eeg = [name for name in untyped if is_non_eeg_name(name, is_intracranial)]
    if len(non_eeg) == len(names):  # an amplifier that names every input EXG
        non_eeg = [name for name in non_eeg if "exg" not in name.casefold()]
    reasons = dict.fromkeys(non_eeg, "named as another signal")

    remaining = [name for name in untyped if name not in reasons]
    unprefixed = [name for name in remaining if not EEG_PREFIX_PATTERN.match(name)]
    if len(unprefixed) <= len(remaining) / 2:
        non_scalp = [name for name in unprefixed if not is_scalp_site(name)]
        reasons |= dict.fromkeys(non_scalp, "not labelled EEG, as the others are")
    return reasons


def _report_exclusions(reasons: dict[str, str], recording: Recording) -> None:
    groups = defaultdict(list)
    for name in recording.channels:
        if name in reasons and recording.channel_types.get(name) != "stim":
            groups[reasons[name]].append(name)
    if groups:
        text = "; ".join(f"{format_list(names, 8)} ({reason})" for reason, names in groups.items())
        recording.add_notes(f"Channels left out, unless the key channels names them: {text}.")
