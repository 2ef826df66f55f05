"""Sliding time windows, their config keys, and checks of the time axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onelayer.analyses.base import Analysis, SubjectMetadata
from onelayer.config.base import PositiveFloat
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.decoders.base import Decoder
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.resources import DataShape
from onelayer.utils.typing import Array

DEFAULT_WINDOW_SECONDS = 0.1  # an approach learns from a waveform, which needs several samples
TIME_DECIMALS = 6  # microseconds
MAX_OFFSET_SAMPLES = 0.5  # between subjects, which are compared sample by sample


@dataclass(frozen=True)
class SlidingWindows:
    starts: range  # in samples
    width: int

    @classmethod
    def from_seconds(cls, data_shape: DataShape, seconds: float, step: float | None) -> Self:
        """Make windows of ``seconds``. If ``step`` is None, they overlap by half."""
        width = int(np.clip(round(seconds * data_shape.sfreq), 1, data_shape.n_samples))
        stride = width // 2 if step is None else round(step * data_shape.sfreq)
        return cls(range(0, data_shape.n_samples - width + 1, max(stride, 1)), width)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def slices(self) -> list[slice]:
        return [slice(start, start + self.width) for start in self.starts]

    def compute_center_times(self, times: Array) -> Array:
        """Return the centre of each window in seconds. Adding 0.0 turns −0.0 into 0.0."""
        return np.round([times[window].mean() for window in self.slices], TIME_DECIMALS) + 0.0

    def compute_means(self, X: Array) -> Array:
        """Average X (trials, channels, samples) in each window: (windows, trials, channels)."""
        means = np.empty((len(self), *X.shape[:2]), dtype=np.float32)
        for rows in make_batch_slices(len(X), X[0].size):
            view = sliding_window_view(X[rows], self.width, axis=2)[:, :, :: self.starts.step]
            mean = view[..., 0] if self.width == 1 else view.mean(axis=3)
            means[:, rows] = mean.transpose(2, 0, 1)
        return means


class WindowedAnalysis(Analysis):
    """An analysis that fits one decoder per time window."""

    window: PositiveFloat | None = None
    """The seconds that each decoder sees. `ridge` takes their mean, by default of one sample. An
    approach takes them all, by default 0.1 s."""
    step: PositiveFloat | None = None
    """The seconds from one window to the next. By default half a window, or one sample."""

    def make_windows(self, data_shape: DataShape, decoder: Decoder | None) -> SlidingWindows:
        default = DEFAULT_WINDOW_SECONDS if decoder else 0
        return SlidingWindows.from_seconds(data_shape, self.window or default, self.step)

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        yield from find_time_course_errors(config, subjects)
        seconds = min(subject.shape.n_samples / subject.sfreq for subject in subjects)
        if self.window and round(self.window / seconds, TIME_DECIMALS) > 1:
            yield f"has a window of {self.window:g} s, and a trial lasts {seconds:.3g} s"


def find_time_course_errors(
    config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
) -> Iterator[str]:
    if config.features == "spectrum":
        yield "needs the time course of a trial, which features: spectrum removes"
    else:
        yield from find_time_axis_errors(subjects)


def find_time_axis_errors(subjects: Sequence[SubjectMetadata]) -> Iterator[str]:
    """Yield an error for the first subject whose time axis differs from that of ``subjects[0]``."""
    first = subjects[0]
    for other in subjects[1:]:
        offset = max(abs(other.start_time - first.start_time), abs(other.end_time - first.end_time))
        is_shifted = offset * first.sfreq > MAX_OFFSET_SAMPLES
        if is_shifted or other.shape.n_samples != first.shape.n_samples:
            details = ", and ".join(
                f"subject {subject.name} has {subject.shape.n_samples} samples at "
                f"{subject.sfreq:g} Hz from {subject.start_time:g} s"
                for subject in (first, other)
            )
            yield f"needs the same times in all subjects: {details}. Set resample or window"
            return


def format_seconds(time: float) -> str:
    return f"{round(time, 3) + 0.0:g}".replace("-", "−")
