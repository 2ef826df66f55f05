"""Detect samples that no amplifier can have recorded, whatever the signal's unit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onelayer.core.trials import Trials
from onelayer.io.recording import Recording
from onelayer.utils.batching import make_batch_slices
from onelayer.utils.typing import Array

NAN_REASON = "holds NaN"
INVALID_REASON = "holds a non-physical or overflowing sample"

MAX_MAGNITUDE = 1e15
"""Sums of squares are computed in float32, which holds 10⁸ squares of this size."""

MAX_DEVIATION = 1e5
"""From a channel's median, in units of a trial's typical range. With a range of 50 µV that is
5 V, and an amplifier that saturates gives less than 1 V."""

PROBE_COUNT, PROBE_SAMPLES = 9, 256  # of a run: enough for the order of magnitude of its range
TRIMMED_SAMPLES = 2  # at each end of a trial's range, so that a single trial reveals its own spike


def estimate_bounds(probes: Array) -> Array:
    """Return the minimum and maximum valid value of each channel, as (2, channels, 1).

    ``probes`` is (trials, channels, samples). Fewer than half of its trials may be corrupt.
    """
    subsampled = probes[..., :: 1 + (probes.shape[2] - 1) // PROBE_SAMPLES].astype(float)
    sorted_samples = np.sort(mask_overflow(subsampled), axis=2)  # NaN comes last
    counts = np.sum(~np.isnan(sorted_samples), axis=2, keepdims=True)
    trimmed = np.minimum(TRIMMED_SAMPLES, counts // 4)
    indices = np.concatenate([trimmed, counts // 2, counts - 1 - trimmed], axis=2)
    lows, medians, highs = np.moveaxis(np.take_along_axis(sorted_samples, indices, axis=2), 2, 0)
    levels = _compute_channel_medians(medians)[:, None]
    ranges = _compute_channel_medians(np.where(highs > lows, highs - lows, np.nan))
    # The widest channel sets the scale, since others may be flat or in another unit.
    margin = MAX_DEVIATION * (ranges.max() or np.inf)
    return np.clip([levels - margin, levels + margin], -MAX_MAGNITUDE, MAX_MAGNITUDE)


def _compute_channel_medians(values: Array) -> Array:
    """Return the lower median of each column, ignoring NaN, or 0 if it holds nothing else."""
    middle = (np.sum(~np.isnan(values), axis=0) - 1) // 2
    return np.nan_to_num(np.sort(values, axis=0)[middle, np.arange(values.shape[1])])


def mask_overflow(data: Array) -> Array:
    """Return a copy with NaN for each sample beyond `MAX_MAGNITUDE`."""
    return np.where(np.abs(data) <= MAX_MAGNITUDE, data, np.nan)


def _select_probes(indices: Array) -> Array:
    return indices[:: 1 + (len(indices) - 1) // PROBE_COUNT]


class SampleValidator:
    """Replaces invalid samples by NaN as they are read, so that no filter spreads them.

    ``samples`` holds each trial's event sample, or for epochs its index, and ``run_indices``
    its run within the file. ``sample_range`` is the half-open range of samples from the event.
    """

    def __init__(
        self,
        recording: Recording,
        picks: list[int],
        samples: Array,
        run_indices: Array,
        sample_range: tuple[int, int],
    ) -> None:
        self.source, self.samples = recording, samples
        self.sample_range = (0, 1) if recording.is_epoched else sample_range
        self.recording = replace(recording, read_unscaled=self._read_valid, gains={})
        self.invalid_channels: set[str] = set()
        self._is_invalid = np.zeros(recording.item_count, bool)  # of each sample, or epoch

        # The runs of one file may be of different subjects, in different units.
        runs, bound_indices = np.unique(run_indices, return_inverse=True)
        probes = (self._read_probes(picks, samples[run_indices == run]) for run in runs)
        bounds = [estimate_bounds(run_probes) for run_probes in probes]
        unbounded = np.full((2, len(picks), 1), np.inf) * [[[-1]], [[1]]]
        self._bounds = np.array([*bounds, unbounded])  # the last is for non-trial epochs
        if recording.is_epoched:
            self._epoch_run_indices = np.full(recording.item_count, len(bounds))
            self._epoch_run_indices[samples] = bound_indices

    def has_invalid_sample(self, trial: int) -> bool:
        """Return whether the part of the trial that was read had an invalid sample."""
        start, stop = (max(self.samples[trial] + offset, 0) for offset in self.sample_range)
        return bool(self._is_invalid[start:stop].any())

    def _read(self, picks: Sequence[int], start: int, stop: int) -> Array:
        with np.errstate(over="ignore"):  # the gain may turn a huge sample into infinity
            return self.source.read(picks, start, stop)

    def _read_probes(self, picks: list[int], samples: Array) -> Array:
        length = min(self.sample_range[1] - self.sample_range[0], self.source.item_count)
        starts = _select_probes(samples) + self.sample_range[0]
        starts = np.clip(starts, 0, self.source.item_count - length)
        probes = [self._read(picks, start, start + length) for start in starts.tolist()]
        return np.concatenate(probes) if self.source.is_epoched else np.stack(probes)

    def _read_valid(self, picks: Sequence[int], start: int, stop: int) -> Array:
        data = self._read(picks, start, stop)
        bounds = self._bounds[self._epoch_run_indices[start:stop] if self.source.is_epoched else 0]
        invalid = (data < bounds[..., 0, :, :]) | (data > bounds[..., 1, :, :])
        if invalid.any():
            data[invalid] = np.nan
            *epochs, rows, offsets = np.nonzero(invalid)
            self._is_invalid[start + (epochs[0] if epochs else offsets)] = True
            self.invalid_channels |= {self.source.channels[picks[row]] for row in rows.tolist()}
        return data


def drop_invalid_trials(trials: Trials) -> Trials:
    """Return ``trials`` without those that hold NaN or an invalid sample, counted in its origin."""
    reasons, runs = np.full(len(trials), "", object), trials.table["run"].to_numpy()
    for run in np.unique(runs):
        indices = np.flatnonzero(runs == run)
        low, high = estimate_bounds(trials.X[_select_probes(indices)])
        for rows in (indices[batch] for batch in make_batch_slices(len(indices), trials.X[0].size)):
            data = trials.X[rows]
            reasons[rows[np.isnan(data).any(axis=(1, 2))]] = NAN_REASON
            reasons[rows[((data < low) | (data > high)).any(axis=(1, 2))]] = INVALID_REASON
    return trials.drop_trials(reasons)
