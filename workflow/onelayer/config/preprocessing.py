"""The keys that turn recordings into trials. A saved model carries them."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from onelayer.config.base import (
    ConfigModel,
    FrequencyBand,
    NonEmptyString,
    OneOrMore,
    PositiveFloat,
    TimeInterval,
)

FileRole = Literal["recordings", "events", "table"]
Separator = Literal["comma", "semicolon", "tab", "space", "pipe"]
DecimalMark = Literal["point", "comma"]
ArrayRole = Literal[
    "X",
    "axes",
    "y",
    "sfreq",
    "channels",
    "groups",
    "onsets",
    "tmin",
    "times",
    "trigger",
    "positions",
]

FORMAT_1_DEFAULTS = {
    "projectors": False,
    "fill_flat": False,
    "compensation_grade": None,
    "drop_flagged": False,
}
"""How the trials of a saved model were made, if its recipe does not have these keys."""


def _select_for_role(setting: str | Mapping[FileRole, str] | None, role: FileRole) -> str | None:
    """Return the value for one kind of file. A single value skips the recordings table."""
    if isinstance(setting, Mapping):
        return setting.get(role)
    return None if role == "table" else setting


class PreprocessingConfig(ConfigModel):
    events: Annotated[dict[NonEmptyString, NonEmptyString | None], Field(min_length=1)] | None = (
        None
    )
    """Marker to class, as in `{1: house, 2: face}`. Markers may share a class, and `null` ignores
    one. A list makes each marker in it a class. By default every marker is a class."""
    trigger: NonEmptyString | None = None
    """The channel, column or XDF stream that holds the markers, or `annotations`, where that is
    unclear."""
    trigger_mask: int | None = Field(default=None, gt=0)
    """The bits of a trigger channel that count: 255 ignores buttons on a second port. BDF files
    default to 65535, which hides BioSemi's status bits."""
    idle: NonEmptyString | None = None
    """The value of a marker channel or column that means no event. By default the one that lies
    between the others, which is usually 0."""
    trial_length: PositiveFloat | None = None
    """A marker that is held starts another trial after so many seconds."""
    label_column: NonEmptyString | None = None
    """The column of an event table, field of EEGLAB's events or column of the epochs' metadata that
    holds the classes. By default `trial_type` or `value`."""
    onset_column: NonEmptyString | None = None
    """The column of an event table that holds the onsets. By default `onset` or `sample`."""
    onset_unit: Literal["s", "ms", "0.1ms", "us", "samples", "samples_from_1", "order"] | None = (
        None
    )
    """The unit of those onsets. With `order` the rows label the recording's own markers, one by
    one."""
    target: NonEmptyString | None = None
    """A numeric column of the trials, such as a reaction time, to predict by regression in place
    of classes. `events` then only selects the trials."""
    where: dict[NonEmptyString, OneOrMore[NonEmptyString]] = {}
    """Keep the event rows whose columns have these values, such as `{correct: 1}`."""
    lock_to: OneOrMore[NonEmptyString] | None = None
    """Cut each trial at one of these markers, and label it by the class marker before it."""
    window: TimeInterval | None = None
    """The trial, in seconds from its event. Continuous recordings need it. It crops epochs."""
    channels: OneOrMore[NonEmptyString] | None = None
    """Channel names, and bipolar pairs as `C4-T6`. By default every EEG channel."""
    channel_types: OneOrMore[NonEmptyString] | None = None
    """The types that count as those default channels, such as `meg`, `grad` or `seeg`. By default
    electrodes of any kind, or else MEG."""
    reference: Literal["average"] | OneOrMore[NonEmptyString] | None = None
    """`average`, or the channels whose mean is subtracted from the others."""
    projectors: bool = True
    """Apply the projectors of a FIF file, as MNE's epochs do."""
    compensation_grade: int | None = Field(default=3, ge=0, le=3)
    """The gradient compensation that CTF runs are converted to. `null` keeps each file's own."""
    drop_flagged: bool = True
    """Drop the trials that an EEGLAB, GDF, BrainVision or BNCI file flags as rejected."""
    variables: dict[ArrayRole, NonEmptyString | list[NonEmptyString] | None] | None = None
    """The array of a `.mat` or `.npz` file for each role, and the axes of `X`, as in
    `{X: cnt, axes: [samples, channels], y: mrk.y, positions: mrk.pos, sfreq: nfo.fs}`."""
    sfreq: PositiveFloat | None = None
    """The sampling rate, in Hz, of files that state none. By default it is fitted to their
    times."""
    unit: Literal["V", "mV", "uV", "nV", "T"] | None = None
    """The signal's unit, where a file states none, or an EDF, BDF, GDF or XDF file a wrong one."""
    time_column: NonEmptyString | None = None
    """The column of a text recording that holds each sample's time."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of that column. By default the one that gives a possible rate."""
    column_names: OneOrMore[NonEmptyString] | None = None
    """The columns of a text recording that has no header, in order."""
    separator: Separator | dict[FileRole, Separator] | None = None
    """What separates the columns of text recordings and event files. By default it is inferred, but
    never as `space`. Where they differ: `{recordings: ..., events: ..., table: ...}`."""
    decimal: DecimalMark | dict[FileRole, DecimalMark] | None = None
    """Their decimal mark, or `{recordings: ..., events: ...}`. By default it is inferred."""
    encoding: NonEmptyString | dict[FileRole, NonEmptyString] | None = None
    """How recordings and event files encode text, such as `cp1252`. By default UTF-8. Where they
    differ: `{recordings: ..., events: ..., table: ...}`."""
    stream: NonEmptyString | None = None
    """The XDF stream that holds the signal, where there are several."""
    bandpass: FrequencyBand | None = None
    """The band to keep, in Hz. Either edge may be `null`."""
    notch: OneOrMore[Annotated[float, Field(gt=2)]] | None = None
    """Frequencies to remove, in Hz, such as `[50, 100]`."""
    resample: PositiveFloat | None = None
    """Bring every run to this rate, in Hz, before decimation. Runs at different rates need it."""
    decimate: int = Field(default=1, ge=1)
    """Low-pass, then keep every nth sample."""
    baseline: TimeInterval | None = None
    """Subtract each channel's mean over these seconds from the event."""
    reject: PositiveFloat | None = None
    """Drop a trial if a channel spans more microvolts than this, after filtering."""
    features: Literal["waveform", "spectrum"] = "waveform"
    """`spectrum` is log power per channel, for responses that are not phase-locked."""
    fill_flat: bool = True
    """With `spectrum`, a channel that is flat in a trial takes the mean of the trial's other
    channels, since zero power has no logarithm."""

    @field_validator("encoding")
    @classmethod
    def _validate_encodings(cls, value: Any) -> Any:
        for name in value.values() if isinstance(value, dict) else filter(None, [value]):
            try:
                "".encode(codecs.lookup(name).name)
            except LookupError:
                raise ValueError(f"'{name}' is not a text encoding. Try cp1252 or utf-16") from None
        return value

    def get_encoding(self, role: FileRole) -> str | None:
        return _select_for_role(self.encoding, role)

    def get_separator(self, role: FileRole) -> str | None:
        return _select_for_role(self.separator, role)

    def get_decimal_mark(self, role: FileRole) -> str | None:
        return _select_for_role(self.decimal, role)

    @field_validator("events", mode="before")
    @classmethod
    def _expand_event_list(cls, value: Any) -> Any:
        return {marker: marker for marker in value} if isinstance(value, list) else value

    @field_validator("bandpass", mode="before")
    @classmethod
    def _parse_open_band_edges(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        return [None if edge in (0, "0", "null", "None") else edge for edge in value]

    @property
    def required_interval(self) -> tuple[float, float] | None:
        """The interval in seconds that covers a trial's window and its baseline."""
        if self.window is None:
            return None
        edges = self.window + (self.baseline or ())
        return min(edges), max(edges)

    def compute_output_sfreq(self, sfreq: float) -> float:
        """Return the sampling rate of trials that are cut from a recording at ``sfreq``."""
        return (self.resample or sfreq) / self.decimate
