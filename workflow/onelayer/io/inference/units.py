"""Parse the units that files state, and infer the unit of the other channels."""

import re
from collections.abc import Iterable

import numpy as np

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.inference.channel_content import read_excerpt
from onelayer.io.recording import Recording

GAINS_BY_UNIT = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3, "T": 1e15, "T/m": 1e13, "fT": 1.0}
"""Factors that convert to microvolts, or for MEG to fT and fT/cm."""

UNIT_PATTERNS = {
    "V": r"v|volts?",
    "mV": r"m(illi)? ?v(olts?)?",
    # The micro sign also occurs as Greek mu, and either may be decoded with the wrong encoding.
    "uV": r"(u|mu|mc|mk|micro|\?|[^\x00-\x7f]{1,3}) ?v(olts?)?",
    "nV": r"n(ano)? ?v(olts?)?",
    "T": r"t|tesla",
    "T/m": r"t/m",
    "fT": r"ft|ft/cm",
}
NON_EEG_UNIT_PATTERN = re.compile(
    r"%|percent|m?g|m/s.*|deg.*|°.*|c|k?ohms?|bpm|hz|mmhg|[um]?s|µs|sec.*|l/min|boolean", re.I
)
MIN_EEG_STD_MICROVOLTS = 0.3  # EEG's standard deviation is between this and 1000 times this
MAX_MEG_STD_TESLA = MIN_EEG_STD_MICROVOLTS / 1e9  # a thousandth of the smallest EEG in volts


def parse_unit_gain(unit: str) -> float | None:
    """Return the gain of a unit of voltage or magnetic field, or None for any other unit."""
    for name, pattern in UNIT_PATTERNS.items():
        if re.fullmatch(pattern, unit.strip(" \0"), re.I):
            return GAINS_BY_UNIT[name]
    return None


def parse_channel_units(
    units: Iterable[tuple[str, str]],
) -> tuple[dict[str, float], dict[str, str]]:
    """Return the gains and the channel types that (channel, unit) pairs imply.

    A channel in a unit of another physical quantity is of type misc.
    """
    gains: dict[str, float] = {}
    channel_types = {}
    for name, unit in units:
        if gain := parse_unit_gain(unit):
            gains.setdefault(name, gain)
        elif NON_EEG_UNIT_PATTERN.fullmatch(unit.strip()):
            channel_types[name] = "misc"
    return gains, channel_types


def resolve_gains(recording: Recording, config: PreprocessingConfig) -> dict[str, float]:
    """Return every channel's gain: stated, from ``config.unit``, the default, or inferred."""
    names = [name for name in recording.channels if name not in recording.gains]
    gain = recording.default_gain
    if config.unit and (names or gain is None):
        recording.log.used_keys.add("unit")
        if gain is None:  # files of formats without a fixed unit often state a wrong one
            names = recording.channels
        gain = GAINS_BY_UNIT[config.unit]
    elif gain is None:
        unit = "uV"
        if picks := [recording.channels.index(n) for n in recording.default_channels if n in names]:
            unit = _infer_signal_unit(recording, picks)
            recording.add_notes(
                f"The signal's unit is not stated, and by its size is taken to be {unit}. "
                "The key unit overrides that."
            )
        gain = GAINS_BY_UNIT[unit]
    return recording.gains | dict.fromkeys(names, gain)


def _infer_signal_unit(recording: Recording, picks: list[int]) -> str:
    stds = np.nan_to_num(read_excerpt(recording, picks).std(axis=2))
    if not stds.any():
        return "uV"
    median_std = np.median(stds[stds > 0])
    if median_std < MAX_MEG_STD_TESLA:
        return "T"
    for unit in ("uV", "mV"):
        if median_std * GAINS_BY_UNIT[unit] >= MIN_EEG_STD_MICROVOLTS:
            return unit
    return "V"
