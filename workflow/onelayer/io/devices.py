"""Profiles of headsets' text exports, and formats of experiment software's event logs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

_UNIX_TIME_PATTERN = r"1\d{9}[.,]\d+"


@dataclass(frozen=True)
class DeviceProfile:
    """How to recognize a headset's export, and the roles of its columns."""

    name: str
    signature_pattern: str  # searched in a file's first lines or its tab-joined channel names
    eeg_pattern: str  # this and the next two patterns must match a whole name
    marker_column_pattern: str | None = None
    non_event_pattern: str | None = None  # markers that are classes only if a study names them
    sfreq: float | None = None  # for a device with a fixed rate and no time column
    column_layouts: Sequence[Sequence[str]] = ()  # column names for files without a header

    def find_column_names(self, n_columns: int) -> list[str] | None:
        return next(
            (list(layout) for layout in self.column_layouts if len(layout) == n_columns), None
        )


def _make_numbered_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix} {index}" for index in range(count)]


def _make_openbci_layout(n_eeg: int, time_columns: Sequence[str]) -> list[str]:
    signals = _make_numbered_names("EXG Channel", n_eeg) + _make_numbered_names("Aux", 3)
    return ["Sample Index", *signals, *time_columns]


def _make_brainflow_layout(n_eeg: int, n_other: int, has_counter: bool = True) -> list[str]:
    signals = _make_numbered_names("EXG Channel", n_eeg) + _make_numbered_names("Other", n_other)
    columns = [*signals, "Timestamp", "Marker"]
    return ["Sample Index", *columns] if has_counter else columns


DEVICE_PROFILES = (
    DeviceProfile(
        "OpenBCI GUI",
        signature_pattern=r"^%OpenBCI|^(?=.*Sample.Index).*EXG.Channel.0",
        eeg_pattern=r"EXG.Channel.\d+",
        column_layouts=[
            _make_openbci_layout(n_eeg, time_columns)
            for n_eeg in (4, 8, 16)
            for time_columns in ([], ["Time"], ["Time", "Timestamp"])
        ],
    ),
    DeviceProfile(
        "BrainFlow",
        signature_pattern=rf"^([^\t\n]*\t)+{_UNIX_TIME_PATTERN}\t[-\d.,]+\t?$",
        eeg_pattern=r"EXG Channel \d+",
        column_layouts=[
            # 12 columns are ambiguous: Crown has 8 EEG channels, and BrainBit 4.
            # Muse 2016, PiEEG, FreeEEG
            *(_make_brainflow_layout(count, 0) for count in (1, 4, 8, 32, 128)),
            *(_make_brainflow_layout(count, 1) for count in (4, 16, 32, 64)),  # Muse, Explore, ANT
            *(_make_brainflow_layout(*counts) for counts in ((4, 8), (8, 13), (16, 13))),  # OpenBCI
            *(_make_brainflow_layout(count, 25) for count in (32, 64)),  # ANT with bipolar inputs
            _make_brainflow_layout(8, 9, has_counter=False),  # Unicorn
        ],
    ),
    DeviceProfile(
        "Mind Monitor",
        signature_pattern=r"\bRAW.?TP9\b",
        eeg_pattern=r"RAW.?\w+",
        marker_column_pattern=r"Elements",
        non_event_pattern=r"/muse/.*",
    ),
    DeviceProfile(
        "Emotiv",
        signature_pattern=r"^(?=.*\bCOUNTER\b).*\bINTERPOLATED\b",
        eeg_pattern=r"(EEG\.)?(Fp|AF|F|FC|FT|C|T|CP|TP|P|PO|O)(\d+|z)",
        marker_column_pattern=r"MarkerValueInt|MARKER|(EEG\.)?Marker_?Hardware",
    ),
    DeviceProfile(
        "Unicorn",
        signature_pattern=r"^(?=.*\bEEG.?8\b).*\bVALID(ation.?Indicator)?\b",
        eeg_pattern=r"EEG.?\d",
        sfreq=250,
    ),
    DeviceProfile(
        "OpenViBE",
        signature_pattern=r"\bTime:[\d.]+Hz\b",
        eeg_pattern=r"(?!Epoch$|Event.).*",
        marker_column_pattern=r"Event.?Id",
        # The start and end of experiments and trials, the cross, the beep and the feedback.
        non_event_pattern=r"768|78[156]|800|1010|327[67]\d|3278\d|33282",
    ),
)


def detect_device(text: str) -> DeviceProfile | None:
    """Return the first profile whose signature occurs in ``text``."""
    for profile in DEVICE_PROFILES:
        if re.search(profile.signature_pattern, text, re.IGNORECASE | re.MULTILINE):
            return profile
    return None


def matches_pattern(pattern: str | None, name: str) -> bool:
    return bool(pattern and re.fullmatch(pattern, name, re.IGNORECASE))


@dataclass(frozen=True)
class EventLogFormat:
    """The layout of an event table. Column names are normalized by `normalize_column_name`."""

    name: str
    required_columns: Collection[str]
    onset_column: str
    onset_unit: str
    label_columns: Sequence[str]
    has_independent_clock: bool = False  # time 0 is the start of the experiment, not the recording
    uses_recording_timestamps: bool = False  # whether its onsets are time stamps of the recording
    response_filter: tuple[str, str] | None = None  # a column, and its non-stimulus values
    end_marker: str | None = None  # the first cell of a second table in the same file


EVENT_LOG_FORMATS = (
    EventLogFormat("Emotiv", ("latency", "marker_value"), "latency", "s", ("marker_value", "type")),
    EventLogFormat(
        "Mentalab",
        ("timestamp", "code"),
        "timestamp",
        "s",
        ("code",),
        uses_recording_timestamps=True,
    ),
    EventLogFormat("EEGLAB", ("latency", "type"), "latency", "samples_from_1", ("type",)),
    EventLogFormat(
        "Presentation",
        ("event_type", "code", "time", "ttime"),
        "time",
        "0.1ms",
        ("code",),
        has_independent_clock=True,
        response_filter=("event_type", "Response|Pulse|Port Input|Manual|Pause|Resume|Quit"),
        end_marker="Event Type",
    ),
)
