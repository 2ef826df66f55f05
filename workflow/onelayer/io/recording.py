"""A study's entry for a file (`Run`), and the immutable value a reader returns (`Recording`)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from onelayer.io.devices import DeviceProfile
from onelayer.io.timestamps import SampleTimestamps
from onelayer.utils.errors import format_list
from onelayer.utils.typing import Array

if TYPE_CHECKING:
    import mne


@dataclass(frozen=True)
class Run:
    subject: str
    path: str
    events: str | None = None  # a table or MNE event file
    sidecar: str | None = None  # BIDS channels.tsv
    metadata: dict[str, str] = field(default_factory=dict, hash=False)  # session and user columns
    notes: list[str] = field(default_factory=list, hash=False)


@dataclass
class ReadLog:
    """Collects diagnostics while a file is read. All copies of a `Recording` share one log."""

    notes: list[str] = field(default_factory=list)  # what was inferred, excluded or ignored
    used_keys: set[str] = field(default_factory=set)  # config keys that had an effect

    def add_notes(self, *notes: str) -> None:
        self.notes += [note for note in notes if note not in self.notes]


@dataclass(frozen=True)
class Markers:
    """Marker tables by source name, with the gaps and bad spans that were found among them."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    gap_samples: list[int] = field(default_factory=list)
    bad_spans: list[tuple[int, int]] = field(default_factory=list)

    def merge(self, other: Markers) -> Markers:
        return Markers(
            self.tables | other.tables,
            self.gap_samples + other.gap_samples,
            self.bad_spans + other.bad_spans,
        )


@dataclass(frozen=True)
class Recording:
    """An open file of continuous or epoched data.

    Continuous: ``read(picks, start, stop)`` returns (channels, samples), and a marker's ``sample``
    counts from the first sample. Epoched: the range is over trials, the result is
    (trials, channels, samples), ``sample`` is the trial's index and ``tmin`` is set.

    Each table in ``markers`` has the columns ``sample`` and ``marker``. It may have ``length`` in
    samples, ``aside`` for rows that are not events, ``flagged`` for trials that the file marks as
    rejected, and user columns.
    """

    # Stated by the file, and set by the reader of its format.
    path: Path
    sfreq: float
    channels: list[str]
    n_samples: int
    read_unscaled: Callable[[Sequence[int], int, int], Array]  # a new array, in the file's units
    files: list[Path]
    gains: dict[str, float] = field(default_factory=dict)  # to microvolts, where a unit is stated
    default_gain: float | None = 1.0  # for the other channels; None to infer it
    channel_types: dict[str, str] = field(default_factory=dict)  # MNE's type names, where stated
    markers: dict[str, pd.DataFrame] = field(default_factory=dict)  # by source name
    non_signal_columns: dict[str, Array] = field(default_factory=dict)  # a value per sample
    duplicate_channels: list[str] = field(default_factory=list)  # whose names the file repeats
    bads: list[str] = field(default_factory=list)
    gap_samples: list[int] = field(default_factory=list)  # samples that follow a gap in time
    first_sample: int = 0  # since the acquisition's start, from which MNE's event files count
    start_timestamp: float | None = None  # POSIX time of the acquisition's start
    tmin: float | None = None
    timestamps: SampleTimestamps | None = None  # if each sample has a timestamp
    device: DeviceProfile | None = None
    source_info: mne.Info | None = None  # if MNE read the file
    positions: dict[str, Array] = field(default_factory=dict)  # otherwise; RAS axes, in metres

    # Set by `open_run` and `resolve_recording`, in the same way for every format.
    default_channels: list[str] = field(default_factory=list)  # used without the key `channels`
    code_channels: list[str] = field(default_factory=list)  # which hold codes, counters or times
    bad_spans: list[tuple[int, int]] = field(default_factory=list)
    event_file: Path | None = None
    metadata: dict[str, str] = field(default_factory=dict)  # subject, session and user columns
    needs_labels: bool = True  # if False, unlabelled epochs are kept for prediction
    keeps_order: bool = False  # if False, trials are sorted by onset

    log: ReadLog = field(default_factory=ReadLog)

    @property
    def is_epoched(self) -> bool:
        return self.tmin is not None

    @property
    def item_count(self) -> int:
        """The number of samples or trials that ``start`` and ``stop`` range over."""
        return len(self.markers["trials"]) if self.is_epoched else self.n_samples

    @property
    def notes(self) -> list[str]:
        return self.log.notes

    @cached_property
    def info(self) -> mne.Info:
        """The channels' names, types, bads and positions. Built on first use: it imports MNE."""
        import mne

        if self.source_info is None:
            info = mne.create_info(self.channels, self.sfreq, "eeg", verbose="error")
        else:
            info = self.source_info.copy()
        constants = mne.io.get_channel_type_constants(include_defaults=True)
        # Where EEG is selected, an untyped channel that was excluded holds another signal.
        uses_eeg = any(self.channel_types.get(n, "eeg") == "eeg" for n in self.default_channels)
        for index, (name, channel) in enumerate(zip(self.channels, info["chs"], strict=True)):
            is_excluded = uses_eeg and name not in self.default_channels
            channel_type = self.channel_types.get(name, "misc" if is_excluded else "eeg")
            channel_type = {"meg": "mag", "ieeg": "seeg"}.get(channel_type, channel_type)
            if channel_type != mne.channel_type(info, index):
                channel.update(constants.get(channel_type, constants["misc"]))
            if name in self.positions:
                channel["loc"][:3] = self.positions[name]
        info["bads"] = [name for name in info.ch_names if name in self.bads]
        return info

    def read(self, picks: Sequence[int], start: int, stop: int) -> Array:
        """Return the data in microvolts, or for MEG in fT and fT/cm."""
        data = self.read_unscaled(picks, start, stop)
        gains = np.array([self.gains.get(self.channels[pick], 1.0) for pick in picks])
        if (gains != 1).any():
            data *= gains[:, None]
        return data

    def add_notes(self, *notes: str) -> None:
        self.log.add_notes(*notes)

    def replace_markers(self, markers: Markers) -> Self:
        """Return a copy with the tables of ``markers``, and with its gaps and bad spans added."""
        return replace(
            self,
            markers=markers.tables,
            gap_samples=self.gap_samples + markers.gap_samples,
            bad_spans=self.bad_spans + markers.bad_spans,
        )

    def assign_trial_columns(self, **columns: Any) -> Self:
        """Return a copy of an epoched recording with ``columns`` set in its trial table."""
        return replace(self, markers={"trials": self.markers["trials"].assign(**columns)})


def merge_file_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Return each distinct note, prefixed by its file names unless it applies to every file."""
    file_names: dict[str, list[str]] = {}
    for path, file_notes in notes.items():
        for note in file_notes:
            file_names.setdefault(note, []).append(Path(path).name)
    return [
        note if len(names) == len(notes) else f"{format_list(names, 3)}: {note}"
        for note, names in file_names.items()
    ]
