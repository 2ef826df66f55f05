"""Filter a recording and extract its epochs in chunks, to bound memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Recording
from onelayer.utils.typing import Array

PASSBAND_FRACTION = 0.9  # of the new Nyquist frequency; the stop band starts on it
CHUNK_SAMPLES = 2**16  # read and filtered at a time
MIN_MARGINS_PER_CHUNK = 8  # so that a long filter does not read most samples twice
INTEGER_OFFSET_TOLERANCE = 1e-6  # in samples; a smaller fraction needs no interpolation
SINC_HALF_WIDTH = 24  # samples on each side, to interpolate for resampling
NOTCH_STOP_HALF_WIDTH_HZ, NOTCH_TRANSITION_HZ = 0.25, 1
MIN_TRANSITION_HZ, TRANSITION_FRACTION = 2, 0.25  # MNE's default transition band of a low-pass
MIN_BLOCK_SAMPLES = 128
"""The minimum span of input samples per block of interpolation weights. Smaller blocks hold fewer
zeros, and larger ones need fewer matrix products. A short trial is a single block."""


def compute_sample_times(
    config: PreprocessingConfig, sfreq: float, interval: tuple[float, float]
) -> Array:
    """Return the sample times in the half-open ``interval``, on a grid that includes the event."""
    output_sfreq = config.compute_output_sfreq(sfreq)
    return (
        np.arange(round(interval[0] * output_sfreq), round(interval[1] * output_sfreq))
        / output_sfreq
    )


def design_filter_taps(config: PreprocessingConfig, sfreq: float) -> Array:
    """Combine the band-pass, the notches and the anti-alias low-pass into one zero-phase filter."""
    designs: list[dict[str, float | None]] = []
    low, high = config.bandpass or (None, None)
    if low or high:
        designs.append({"l_freq": low, "h_freq": high})
    half_width = NOTCH_STOP_HALF_WIDTH_HZ + NOTCH_TRANSITION_HZ
    transitions = dict.fromkeys(["l_trans_bandwidth", "h_trans_bandwidth"], NOTCH_TRANSITION_HZ)
    for notch in config.notch or ():
        designs.append({"l_freq": notch + half_width, "h_freq": notch - half_width, **transitions})
    nyquist = config.compute_output_sfreq(sfreq) / 2
    is_band_limited = high and high + max(high * TRANSITION_FRACTION, MIN_TRANSITION_HZ) <= nyquist
    if nyquist < sfreq / 2 and not is_band_limited:
        width = (1 - PASSBAND_FRACTION) * nyquist
        designs.append({"l_freq": None, "h_freq": nyquist - width, "h_trans_bandwidth": width})
    if not designs:
        return np.ones(1)
    from mne.filter import create_filter

    filters = [create_filter(None, sfreq, verbose="error", **design) for design in designs]
    return reduce(np.convolve, filters)


@dataclass(frozen=True)
class EpochExtractor:
    """Extracts filtered and resampled epochs from one recording."""

    recording: Recording
    picks: list[int]
    derivation: Array
    taps: Array
    offsets: Array  # of a trial's samples from its event, in samples of the recording

    @cached_property
    def sample_range(self) -> tuple[int, int]:
        """The half-open range of input samples of a trial, relative to its event."""
        first = np.floor(self.offsets[0] + INTEGER_OFFSET_TOLERANCE)
        last = np.ceil(self.offsets[-1] - INTEGER_OFFSET_TOLERANCE)
        return int(first), int(last) + 1

    @cached_property
    def interpolation_blocks(self) -> list[tuple[slice, Array]] | None:
        """Compute windowed sinc weights, or return None if every offset is a whole sample.

        The matrix (inputs, outputs) is banded. Only blocks along the band are kept, each with the
        slice of inputs that it reads, so memory is linear in the trial length.
        """
        if np.allclose(self.offsets, np.round(self.offsets), rtol=0, atol=INTEGER_OFFSET_TOLERANCE):
            return None
        positions = self.offsets - self.sample_range[0] + SINC_HALF_WIDTH
        block_count = max(1, int(np.ptp(positions) // MIN_BLOCK_SAMPLES))
        edges = np.linspace(positions[0], positions[-1], block_count + 1)[1:-1]
        blocks = np.split(positions, np.searchsorted(positions, edges))
        return [_compute_sinc_weights(block) for block in blocks if len(block)]

    def extract_epochs(self, samples: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield batches of (indices into ``samples``, trials, whether each held NaN)."""
        if self.recording.is_epoched:
            return self._extract_from_epoched(samples)
        return self._extract_from_continuous(samples)

    def _extract_from_continuous(self, samples: Array) -> Iterator[tuple[Array, Array, Array]]:
        starts, length = samples + self.sample_range[0], self.sample_range[1] - self.sample_range[0]
        margin = len(self.taps) // 2 + SINC_HALF_WIDTH
        end = self.recording.n_samples
        edges = np.unique(np.clip([0, *self.recording.gap_samples, end], 0, end))
        segments = np.searchsorted(edges, starts + length // 2, "right") - 1
        chunks = starts // max(CHUNK_SAMPLES, MIN_MARGINS_PER_CHUNK * margin)
        for segment, chunk in np.unique(np.column_stack([segments, chunks]), axis=0):
            batch = np.flatnonzero((segments == segment) & (chunks == chunk))
            first, last = starts[batch].min() - margin, starts[batch].max() + length + margin
            # The filter never crosses a gap: each segment is reflected at its ends.
            start, stop = np.clip([first, last], edges[segment], edges[segment + 1])
            data = self.recording.read(self.picks, int(start), int(stop))
            nan_counts = np.append(0, np.cumsum(_interpolate_non_finite(data)))
            offsets = starts[batch] - start
            trial_starts, trial_stops = np.clip([offsets, offsets + length], 0, stop - start)
            filtered = self._apply_filter(data, start - first, last - stop)
            windows = sliding_window_view(filtered, length + 2 * SINC_HALF_WIDTH, axis=1)
            trials = [self._resample_window(windows[:, index]) for index in offsets - offsets.min()]
            yield batch, np.stack(trials), nan_counts[trial_stops] > nan_counts[trial_starts]

    def _extract_from_epoched(self, samples: Array) -> Iterator[tuple[Array, Array, Array]]:
        margin, length = len(self.taps) // 2 + SINC_HALF_WIDTH, self.recording.n_samples
        start, stop = self.sample_range
        chunks = samples // max(1, CHUNK_SAMPLES // (length + 2 * margin))
        for chunk in np.unique(chunks):
            batch = np.flatnonzero(chunks == chunk)
            first, last = samples[batch].min(), samples[batch].max()
            data = self.recording.read(self.picks, first, last + 1)[samples[batch] - first]
            has_nan = ~np.isfinite(data.sum(axis=(1, 2)))
            for trial in np.flatnonzero(has_nan):
                has_nan[trial] = _interpolate_non_finite(data[trial])[start:stop].any()
            filtered = self._apply_filter(data, margin, margin + 1)
            trials = self._resample_window(filtered[..., start : stop + 2 * SINC_HALF_WIDTH])
            yield batch, trials, has_nan

    def _apply_filter(self, data: Array, before: int, after: int) -> Array:
        """Derive the channels, pad by odd reflection, filter, and trim half the taps per end."""
        if not np.array_equal(self.derivation, np.eye(len(self.picks))):
            data = self.derivation @ data
        if len(self.taps) == 1:
            return _pad_by_reflection(data, before, after)
        from scipy import fft

        # Without its offset a channel fits float32, whose transform is twice as fast.
        mean = data.mean(axis=-1, keepdims=True)
        centred: Array = np.empty(data.shape, np.float32)
        np.subtract(data, mean, out=centred, casting="same_kind")
        centred = _pad_by_reflection(centred, before, after)
        fft_length = fft.next_fast_len(centred.shape[-1], real=True)
        spectrum = fft.rfft(centred, fft_length)
        spectrum *= fft.rfft(self.taps, fft_length).astype(np.complex64)
        filtered = fft.irfft(spectrum, fft_length, overwrite_x=True)
        filtered += (mean * self.taps.sum()).astype(np.float32)
        return filtered[..., len(self.taps) - 1 : centred.shape[-1]]

    def _resample_window(self, window: Array) -> Array:
        if self.interpolation_blocks is None:
            indices = np.round(self.offsets).astype(int) - self.sample_range[0] + SINC_HALF_WIDTH
            return window[..., indices]
        blocks = [window[..., inputs] @ weights for inputs, weights in self.interpolation_blocks]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)


def _compute_sinc_weights(positions: Array) -> tuple[slice, Array]:
    """Return the input samples around ``positions``, and their weights (inputs, positions)."""
    start = int(np.floor(positions[0])) - SINC_HALF_WIDTH + 1
    stop = int(np.ceil(positions[-1])) + SINC_HALF_WIDTH
    distance = np.arange(start, stop)[:, None] - positions
    hann = np.cos(np.pi / 2 * np.clip(distance / SINC_HALF_WIDTH, -1, 1)) ** 2
    weights = np.sinc(distance) * hann
    return slice(start, stop), weights / weights.sum(axis=0)


def _pad_by_reflection(data: Array, before: int, after: int) -> Array:
    if not before and not after:
        return data
    widths = [(0, 0)] * (data.ndim - 1) + [(before, after)]
    return np.pad(data, widths, "reflect", reflect_type="odd")


def _interpolate_non_finite(data: Array) -> Array:
    """Interpolate NaN linearly in place, so that no filter spreads it. Return its sample mask."""
    has_nan = ~np.isfinite(data.sum(axis=0))
    if has_nan.any():
        for row in data:
            is_finite = np.isfinite(row)
            if is_finite.any():
                missing, present = np.flatnonzero(~is_finite), np.flatnonzero(is_finite)
                row[missing] = np.interp(missing, present, row[present])
            else:
                row[:] = 0
    return np.asarray(has_nan)
