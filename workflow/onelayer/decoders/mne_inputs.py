"""Detect MNE objects without importing MNE, and epoch a Raw like the training Epochs."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array


def is_epochs(data: Any) -> bool:
    return hasattr(data, "event_id") and hasattr(data, "get_data")


def is_raw(data: Any) -> bool:
    return hasattr(data, "first_samp") and hasattr(data, "get_data")


def get_epochs_list(data: Any) -> list[Any]:
    """Return the Epochs in ``data``, if any. scikit-learn's splitters pass a list of them."""
    epochs_list = data if isinstance(data, list) else [data]
    return epochs_list if epochs_list and is_epochs(epochs_list[0]) else []


def warn_of_dropped_events(event_count: int, trial_count: int, fix: str) -> None:
    if trial_count < event_count:
        warnings.warn(
            f"{event_count - trial_count} of the {event_count} events of the Raw give no usable "
            f"trial, and have no row in the result. {fix}",
            stacklevel=2,
        )


@dataclass(frozen=True)
class EpochingParameters:
    """The arguments of ``mne.Epochs`` that made an estimator's training epochs."""

    event_id: dict[str, int]
    tmin: float
    tmax: float
    baseline: tuple[float, float] | None
    detrend: int | None
    proj: bool
    passband: tuple[float, float]  # in Hz, as the epochs' info states it

    @classmethod
    def from_epochs(cls, epochs_list: list[Any]) -> Self:
        first, info = epochs_list[0], epochs_list[0].info
        return cls(
            {name: code for epochs in epochs_list for name, code in epochs.event_id.items()},
            first.tmin,
            first.tmax,
            first.baseline,
            first.detrend,
            bool(first.proj),
            (info["highpass"], info["lowpass"]),
        )

    def cut_epochs(self, raw: Any) -> Any:
        """Return Epochs of ``raw``, one for each usable event of ``event_id``, in time order."""
        import mne

        passband = raw.info["highpass"], raw.info["lowpass"]
        if not np.allclose(passband, self.passband):
            warnings.warn(
                "The Raw has the passband {:g} to {:g} Hz, and the training epochs had {:g} to "
                "{:g} Hz. Apply the same filter to it.".format(*passband, *self.passband),
                stacklevel=2,
            )
        events = self._find_events(raw)
        edges = (self.tmin, self.tmax, *(self.baseline or ()))  # a crop may remove the baseline
        epochs = mne.Epochs(
            raw,
            events,
            tmin=min(edges),
            tmax=max(edges),
            baseline=self.baseline,
            detrend=self.detrend,
            proj=self.proj,
            event_repeated="drop",
            preload=True,
            verbose="error",
        )
        fix = "Cut it with mne.Epochs, whose drop_log gives the reasons."
        if not len(epochs):
            raise InputError(f"None of the {len(events)} events of the Raw gives a trial. {fix}")
        warn_of_dropped_events(len(events), len(epochs), fix)
        return epochs.crop(self.tmin, self.tmax, verbose="error")

    def _find_events(self, raw: Any) -> Array:
        """Match annotations by event name, or else the stim channel by event code."""
        import mne

        if not self.event_id.keys().isdisjoint(raw.annotations.description):
            return mne.events_from_annotations(raw, self.event_id, regexp=None, verbose="error")[0]
        if "stim" in raw.get_channel_types():
            events = mne.find_events(raw, shortest_event=1, verbose="error")
            events = events[np.isin(events[:, 2], list(self.event_id.values()))]
            if len(events):
                return events
        raise InputError(
            f"The Raw has no annotation named {format_list(self.event_id)}, and no stim channel "
            f"with the codes {format_list(self.event_id.values())}. Cut it with mne.Epochs."
        )
