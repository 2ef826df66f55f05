"""One subject's trials, which are the input of every stage after preprocessing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from onelayer.core import columns
from onelayer.core.targets import ClassificationTarget, RegressionTarget, Target
from onelayer.utils.resources import DataShape
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array

MIN_TRIALS_PER_CLASS = 3  # non-overlapping: one each for training, validation and test
OVERLAP_TOLERANCE_SECONDS = 1e-7  # adjacent windows do not overlap
MAX_LISTED_CLASSES = 6  # in the repr
DEFAULT_SUBJECT = "01"  # of trials without the column `subject`
EVENT_LOG_COLUMNS = ("file", "onset", "marker", "label", "trial", "dropped", "run")

NO_CLASS_REASON = "its marker is no class"
"""The drop reason of an event that the study does not select, such as a button press."""


@dataclass(frozen=True)
class Provenance:
    """The preprocessing history of trials, which saved models and the report include."""

    recipe: dict[str, Any] = field(default_factory=dict)  # the resolved `PreprocessingConfig`
    sfreq: float = 0.0  # of the recordings, before any resampling
    continuous: bool = False  # cut from continuous recordings, not read as epochs
    amplitude: float = 0.0  # median over channels and trials, to detect other units
    bad_channels: list[str] = field(default_factory=list)  # channels that a run marks bad
    notes: list[str] = field(default_factory=list)  # what was inferred, left out or ignored
    dropped: dict[str, int] = field(default_factory=dict)  # event counts by reason
    files: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    rejected_by: dict[str, int] = field(default_factory=dict)  # trials over `reject`, by channel


@dataclass(frozen=True, repr=False)
class Trials:
    """One subject's epochs, with their metadata and target, as `load_trials` returns them.

    Attributes
    ----------
    X : ndarray of shape (trials, channels, samples)
        In microvolts, or their log power with ``features: spectrum``.
    sfreq : float
        The sampling rate of ``X``, in Hz.
    channels : list of str
    table : DataFrame
        A row per trial: ``label``, ``run`` (from 0), ``onset`` (seconds, or the
        index where times are unknown), ``duration`` (seconds read; 0 if unknown), ``group``
        (trials that no split separates), ``marker`` (before ``events`` maps it to a class; by
        default the label), and every column of the events and the recordings. Such a column
        with a built-in name gains the prefix ``user_``, and study keys refer to it by either name.
    axis : ndarray of shape (samples,)
        Each sample's time from the event in seconds, or its frequency in Hz.
    target : ClassificationTarget or RegressionTarget
        By default the classes in ``label``, or the numeric column that ``origin`` records.
    event_log : DataFrame or None
        A row per event, dropped ones included. `take` and `save` do not keep it.

    Examples
    --------
    >>> import numpy as np, pandas as pd, onelayer
    >>> table = pd.DataFrame({"label": ["face", "house"] * 10, "rt": np.linspace(0.3, 0.9, 20)})
    >>> trials = onelayer.Trials(np.zeros((20, 2, 50)), 100.0, ["Cz", "Pz"], table)
    >>> trials.classes
    ['face', 'house']
    >>> trials.take(trials.table["rt"] < 0.5)
    <Trials: 7 of 2 channels and 50 samples at 100 Hz; face, house>
    """

    X: Array
    sfreq: float
    channels: list[str]
    table: pd.DataFrame
    axis: Array = field(default_factory=lambda: np.empty(0))
    origin: Provenance = field(default_factory=Provenance)
    target: Target = field(default_factory=ClassificationTarget)
    event_log: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        if not len(self.axis):
            object.__setattr__(self, "axis", np.arange(np.shape(self.X)[-1]) / self.sfreq)
        if "label" in self.table and "marker" not in self.table:
            object.__setattr__(self, "table", self.table.assign(marker=self.table["label"]))
        column = self.target.column if self.target.names else self.origin.recipe.get("target")
        target = build_target(self.table, column)
        if set(target.names) != set(self.target.names):  # the default, or the labels were replaced
            object.__setattr__(self, "target", target)
        if column != self.origin.recipe.get("target"):  # a saved model reads its target there
            origin = replace(self.origin, recipe=self.origin.recipe | {"target": column})
            object.__setattr__(self, "origin", origin)

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        count = len(self.classes)
        names = ", ".join(self.classes) if count <= MAX_LISTED_CLASSES else f"{count} classes"
        shape = "{} of {} channels and {} samples".format(*self.X.shape)
        return f"<Trials: {shape} at {self.sfreq:g} Hz; {names}>"

    @property
    def features(self) -> str:
        return str(self.origin.recipe.get("features", "waveform"))

    @property
    def data_shape(self) -> DataShape:
        shape = len(self), len(self.channels), len(self.axis)
        return DataShape(*shape, len(self.classes), sfreq=self.sfreq)

    @property
    def classes(self) -> list[str]:
        """The name of each output. A continuous target has one."""
        return list(self.target.names)

    @cached_property
    def y(self) -> Array:
        """Each trial's index into `classes`, or its value of a continuous target."""
        return self.target.read_values(self.table)

    @cached_property
    def labels(self) -> Array:
        """Each trial's stratum in a split: its class index, or 0 with a continuous target."""
        if isinstance(self.target, ClassificationTarget):
            return self.y
        return np.zeros(len(self), dtype=int)

    @cached_property
    def positions(self) -> Array:
        """Each trial's rank in chronological order, from 0."""
        return np.argsort(np.lexsort((self.table["onset"], self.table["run"])))

    @cached_property
    def _intervals_and_groups(self) -> tuple[Array, Array, Array]:
        """Each trial's start on a time axis with disjoint runs, its duration, and its group."""
        run, onset, duration = (
            self.table[name].to_numpy() for name in ("run", "onset", "duration")
        )
        start = onset + run * (np.ptp(onset) + 2 * duration.max())
        return start, duration, pd.factorize(self.table["group"])[0]

    def find_overlapping_trials(self, held_out: Array) -> Array:
        """Return a mask of the trials in ``held_out`` or that share a group or sample with one."""
        start, duration, groups = self._intervals_and_groups
        overlaps = np.bincount(groups[held_out], minlength=len(self))[groups] > 0
        if duration.any():
            held_out_starts = np.concatenate([[-np.inf], np.sort(start[held_out]), [np.inf]])
            after = np.searchsorted(held_out_starts, start)
            distance = np.minimum(
                held_out_starts[after] - start, start - held_out_starts[after - 1]
            )
            overlaps |= distance < duration - OVERLAP_TOLERANCE_SECONDS
        return overlaps

    def take(self, rows: Any = None, channels: Any = None, samples: Any = None) -> Self:
        """Select trials, channels or samples, each by indices, a mask or a slice.

        The classes keep their indices, also where none of their trials is selected.
        """
        rows, channels, samples = map(_convert_to_index, (rows, channels, samples))
        # The constructor would derive the classes from the subset, so it is bypassed.
        subset = object.__new__(type(self))
        vars(subset).update(
            X=self.X[rows][:, channels][..., samples],
            sfreq=self.sfreq,
            channels=np.array(self.channels, dtype=object)[channels].tolist(),
            table=self.table.iloc[rows].reset_index(drop=True),
            axis=self.axis[samples],
            origin=self.origin,
            target=self.target,
            event_log=None,
            y=self.y[rows],
        )
        return subset

    def replace_target(self, target: Target) -> Self:
        """Return the same epochs with ``target``, whose values are read from the table."""
        origin = replace(self.origin, recipe=self.origin.recipe | {"target": target.column})
        return replace(self, target=target, origin=origin)

    def drop_trials(self, reasons: Array) -> Self:
        """Remove the trials whose entry in ``reasons`` is not "", and record the reasons."""
        is_kept = reasons == ""
        if is_kept.all():
            return self
        events = self.build_event_table()
        events.loc[events["dropped"] == "", "dropped"] = reasons
        dropped = Counter(self.origin.dropped) + Counter(count_drop_reasons(reasons))
        origin = replace(self.origin, dropped=dict(dropped))
        return replace(self.take(is_kept), origin=origin, event_log=events)

    def build_event_table(self) -> pd.DataFrame:
        """Return trials.tsv: a row per event, with its ``trial`` or why it was ``dropped``."""
        events = self.event_log
        if events is None or np.sum(events["dropped"] == "") != len(self):
            events = self.table.reindex(columns=EVENT_LOG_COLUMNS, fill_value="").assign(dropped="")
        events = events.reset_index(drop=True)
        is_kept = (events["dropped"] == "").to_numpy()
        events["trial"] = pd.arrays.IntegerArray(np.cumsum(is_kept) - 1, ~is_kept)
        for name in self.table:  # these columns may have changed since the epochs were cut
            if name == "label" or name not in columns.BUILTIN_COLUMNS:
                values = np.array(events.get(name, [""] * len(events)), object)
                values[is_kept] = self.table[name].to_numpy(object)
                events[name] = values
        return events

    def save(self, path: Path) -> None:
        header = {"sfreq": self.sfreq, "channels": self.channels, "origin": asdict(self.origin)}
        save_arrays(path, header | {"table": self.table.to_dict("list")}, X=self.X, axis=self.axis)

    @classmethod
    def load(cls, path: Path) -> Self:
        header, arrays = load_arrays(path)
        header["table"] = pd.DataFrame(header["table"])
        header["origin"] = Provenance(**header["origin"])
        return cls(X=arrays["X"], axis=arrays["axis"], **header)


def _convert_to_index(index: Any) -> slice | Array:
    if index is None:
        return slice(None)
    return index if isinstance(index, slice) else np.asarray(index)


def count_drop_reasons(reasons: Array) -> dict[str, int]:
    """Count the dropped events by reason, except those that the study does not select."""
    return dict(Counter(reasons[(reasons != "") & (reasons != NO_CLASS_REASON)]))


def format_reject_reason(microvolts: float) -> str:
    """Return the entry in the column `dropped` of a trial that the key ``reject`` removed."""
    return f"spans more than {microvolts:g} µV"


def build_target(table: pd.DataFrame, column: str | None = None) -> Target:
    """Return the regression target of ``column``, or else the classes in the column `label`."""
    if column:
        return RegressionTarget(column)
    labels = table["label"].unique() if "label" in table else []
    return ClassificationTarget(tuple(sort_unique_labels(map(str, labels))))


def sort_unique_labels(labels: Iterable[str]) -> list[str]:
    """Return the distinct labels: integers by value, then the others alphabetically."""
    return sorted(set(labels), key=lambda name: (float(name) if name.isdecimal() else np.inf, name))
