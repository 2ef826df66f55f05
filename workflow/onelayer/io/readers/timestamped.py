"""Build a continuous recording from signals that may have a timestamp per sample."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from onelayer.io.recording import Recording
from onelayer.io.timestamps import (
    CLOCK_TOLERANCE,
    MAX_LOST_FRACTION,
    STANDARD_SFREQS,
    SampleTimestamps,
)
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

MAX_SFREQ_RATIO = 1.05  # of the timestamps' rate to the stated one; beyond it, one is wrong


def build_continuous_recording(
    path: Path,
    names: list[str],
    signals: Sequence[Array],
    timestamps: SampleTimestamps | None,
    stated_sfreq: float | None,
) -> Recording:
    """Wrap ``signals``, interpolating the samples that ``timestamps`` show to be lost."""
    if timestamps and stated_sfreq:
        ratio = timestamps.fitted_sfreq / stated_sfreq
        if not 1 - MAX_LOST_FRACTION <= ratio <= MAX_SFREQ_RATIO:
            raise InputError(
                f"The rate of {path} is stated as {stated_sfreq:g} Hz, but its times give "
                f"{timestamps.sfreq:g} Hz. Set sfreq to the true rate."
            )
    if not (sfreq := stated_sfreq or (timestamps and timestamps.sfreq)):
        raise InputError(
            f"{path} has no time column that gives its sampling rate. State it with sfreq, or "
            "name the column with time_column and time_unit."
        )
    row_count = len(signals[0])
    edges = timestamps.segment_edges.tolist() if timestamps else [0, row_count]
    n_samples, gap_samples = int(edges[-1]), edges[1:-1]
    if timestamps and n_samples > row_count:
        samples = np.arange(n_samples)
        signals = [np.interp(samples, timestamps.row_sample_indices, values) for values in signals]

    def read(picks: Sequence[int], start: int, stop: int) -> Array:
        return np.array([signals[pick][start:stop] for pick in picks], float)

    recording = Recording(
        path, sfreq, names, n_samples, read, [path], gap_samples=gap_samples, timestamps=timestamps
    )
    if timestamps:
        _report_timestamp_problems(recording, timestamps, row_count, bool(stated_sfreq))
    return recording


def _report_timestamp_problems(
    recording: Recording, timestamps: SampleTimestamps, row_count: int, is_sfreq_stated: bool
) -> None:
    if recording.n_samples > row_count:
        recording.add_notes(
            f"{1 - row_count / recording.n_samples:.1%} of the samples at {recording.sfreq:g} Hz "
            "were lost, a few at a time, and are filled in by linear interpolation."
        )
    if recording.gap_samples:
        recording.add_notes("The time stamps show gaps. A trial that spans one is dropped.")
    if timestamps.has_estimated_losses:
        recording.add_notes(
            "The time stamps are too uneven to show just which samples were lost, so they are put "
            "where the rows fall behind the stamps. If none were lost, set sfreq to the true rate."
        )
    if is_sfreq_stated and timestamps.fitted_sfreq > recording.sfreq * (1 + 2 * CLOCK_TOLERANCE):
        recording.add_notes(
            f"The time stamps give {timestamps.fitted_sfreq:.4g} rows a second. The stated rate, "
            f"{recording.sfreq:g} Hz, is used, and the key sfreq overrides it."
        )
    if not is_sfreq_stated and recording.sfreq not in STANDARD_SFREQS:
        recording.add_notes(
            f"The time stamps give {recording.sfreq:g} Hz, which is not a standard rate. "
            "If rows were lost, state the true one with sfreq."
        )
