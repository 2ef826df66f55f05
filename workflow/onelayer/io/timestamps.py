"""Infer the sampling rate, gaps and lost rows from time stamps, and map times to samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

STANDARD_SFREQS = np.array(
    [100, 125, 128, 160, 200, 220, 240, 250, 256, 300, 500, 512, 1000, 1024, 2000, 2048]
)
MIN_SFREQ_HZ, MAX_SFREQ_HZ = 10, 100_000
CLOCK_TOLERANCE = 0.005  # relative deviation of an amplifier from its nominal rate
MAX_LOST_FRACTION = 0.25  # of the rows
MAX_INTERPOLATED_SECONDS = 0.025  # a longer loss is a gap, and is not interpolated
STALL_RECOVERY_SECONDS = 10  # within which a stalled connection has delivered its buffered samples
MAX_JITTER_SECONDS = 1.0  # pyxdf's threshold for a break between two time stamps
MIN_TIMESTAMPS = 3
GAP_THRESHOLD_STEPS = 0.6  # above the rounding error of a time stamp, and below one lost step
# Multiples of the median or 99th percentile of the timing error that still count as jitter.
BURST_JITTER_FACTOR, ROW_JITTER_FACTOR, DRIFT_JITTER_FACTOR = 10, 20, 5
N_CLIPPED_STEPS = 4  # the longest steps may be gaps, which would bias the mean step
BURST_STEP_RATIO = 4  # a mean step of this many median steps indicates bursts
MAX_RESOLUTION_PERIODS = 4  # coarser time stamps cannot locate single lost rows
MAX_INSPECTED_STEPS = 1000  # from which the resolution is inferred
MIN_ROUND_FRACTION = 0.95  # of the steps, which must be multiples of the resolution
ROUNDING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class SampleTimestamps:
    """Times of samples. A sample is a row of the file, or replaces a lost row."""

    fitted_sfreq: float  # samples per second
    segment_edges: Array  # the first sample of each gapless segment, and the number of samples
    segment_start_times: Array  # the time of each segment's first sample
    row_sample_indices: Array  # each row's sample
    has_estimated_losses: bool  # whether the positions of lost rows are approximate

    @classmethod
    def from_seconds(
        cls,
        seconds: Array,
        stated_sfreq: float | None = None,
        skipped_rows: Array | None = None,
        is_xdf: bool = False,
    ) -> Self | None:
        """Fit sample times to each row's time stamp. Return None if they cannot be in seconds.

        ``skipped_rows`` is the count of lost rows after each row, from a packet counter.
        ``is_xdf`` follows pyxdf: all rows of a burst count, and a short backward step is jitter.
        """
        is_finite = np.isfinite(seconds)
        if is_finite.sum() < MIN_TIMESTAMPS:
            return None
        rows = np.arange(len(seconds))
        if not is_finite.all():
            seconds = np.interp(rows, rows[is_finite], seconds[is_finite])
        indices = rows if skipped_rows is None else rows + np.append(0, np.cumsum(skipped_rows))
        anchors = _find_anchor_rows(seconds)
        has_bursts = len(anchors) < len(rows)
        period, is_gap_step = _estimate_period_and_gaps(
            seconds[anchors], indices[anchors], has_bursts, is_xdf
        )
        is_in_range = MIN_SFREQ_HZ * period <= 1 + CLOCK_TOLERANCE and period * MAX_SFREQ_HZ >= 1
        if not is_in_range or is_gap_step.mean() > MAX_LOST_FRACTION:
            return None
        missing = np.diff(indices) - 1.0
        excess = np.diff(seconds[anchors]) / period - np.diff(indices[anchors])
        gap_rows = anchors[:-1][is_gap_step]
        missing[gap_rows] = np.where(excess > 0, np.round(excess), np.inf)[is_gap_step]
        if skipped_rows is None and not has_bursts:
            losses = _detect_lost_rows(seconds, gap_rows, period, stated_sfreq)
            if losses:
                period, missing = losses[0], missing + losses[1]
        row_fraction = 1 / (stated_sfreq * period) if stated_sfreq else 1
        is_estimated = bool(1 - MAX_LOST_FRACTION <= row_fraction < 1 - 2 * CLOCK_TOLERANCE)
        if stated_sfreq and is_estimated:
            period = 1 / stated_sfreq
            missing += _estimate_lost_rows(seconds / period, anchors, is_gap_step, missing)

        is_gap = missing > max(MAX_INTERPOLATED_SECONDS / period, 1)
        indices = np.append(0, np.cumsum(1 + np.where(is_gap, 0, missing))).astype(int)
        first_rows = np.append(0, np.flatnonzero(is_gap) + 1)
        offsets = seconds - indices * period
        if is_xdf:
            intercepts = [segment.mean() for segment in np.split(offsets, first_rows[1:])]
        else:
            parts = np.split(offsets[anchors], np.searchsorted(anchors, first_rows[1:]))
            pairs = zip(parts, offsets[first_rows], strict=True)
            intercepts = [np.median(part) if len(part) else offset for part, offset in pairs]
        edges = np.append(indices[first_rows], indices[-1] + 1)
        return cls(1 / period, edges, intercepts + edges[:-1] * period, indices, is_estimated)

    @property
    def sfreq(self) -> float:
        """Return the nominal rate in Hz, so that the runs of one amplifier agree."""
        nearest = STANDARD_SFREQS[np.abs(STANDARD_SFREQS - self.fitted_sfreq).argmin()]
        is_standard = abs(nearest / self.fitted_sfreq - 1) < CLOCK_TOLERANCE
        return float(nearest if is_standard else f"{self.fitted_sfreq:.4g}")

    def compute_row_times(self) -> Array:
        """Return the fitted time of each row, in seconds."""
        edges, samples = self.segment_edges, self.row_sample_indices
        intercepts = self.segment_start_times - edges[:-1] / self.fitted_sfreq
        offsets = np.repeat(intercepts, np.diff(edges))
        return np.asarray(offsets[samples] + samples / self.fitted_sfreq)

    def convert_times_to_samples(self, times: Array) -> Array:
        """Return the sample index at each time on the recording's clock, or NaN in a gap."""
        starts, edges, sfreq = self.segment_start_times, self.segment_edges, self.fitted_sfreq
        segments = (np.searchsorted(starts, times + 0.5 / sfreq) - 1).clip(0)
        samples = edges[segments] + np.round((times - starts[segments]) * sfreq)
        is_in_gap = (samples >= edges[segments + 1]) & (segments < len(starts) - 1)
        return np.where(is_in_gap, np.nan, samples)

    def convert_onsets_to_samples(self, onsets: Array, source: Path) -> Array:
        """Return the sample index of each onset, absolute or relative to the first sample."""
        starts, sfreq = self.segment_start_times, self.fitted_sfreq
        if (np.diff(starts) <= 0).any():
            raise InputError(f"The recording's times decrease, so {source} must give samples.")
        start = starts[0]
        duration = starts[-1] + np.diff(self.segment_edges)[-1] / sfreq - start
        n_absolute = np.sum((onsets - start >= 0) & (onsets - start <= duration))
        n_relative = np.sum((onsets >= 0) & (onsets <= duration))
        if n_absolute == n_relative > 0 and abs(start) * sfreq > 1:
            raise InputError(
                f"The recording's time column starts at {start:g} s, so the onsets in {source} "
                "could count from there or from 0. Give the column sample in place of onset."
            )
        return self.convert_times_to_samples(onsets if n_absolute >= n_relative else onsets + start)


def _find_anchor_rows(seconds: Array) -> Array:
    """Return the rows with reliable time stamps: all, or one per burst if stamped on arrival."""
    steps = np.diff(seconds)
    mean_step = np.clip(steps, 0, np.sort(steps)[-min(len(steps), N_CLIPPED_STEPS)]).mean()
    if not 0 <= np.median(steps) < mean_step / BURST_STEP_RATIO:
        return np.arange(len(seconds))
    last_rows = np.flatnonzero(steps > mean_step)
    log_step = np.log10(np.median(steps[last_rows])) if len(last_rows) else 0.5
    if np.median(steps) == 0 and abs(log_step - round(log_step)) < ROUNDING_TOLERANCE:
        return last_rows + 1  # a coarse clock is exact at the first row of each tick
    return np.append(last_rows, len(steps))


def _estimate_period_and_gaps(
    seconds: Array, indices: Array, has_bursts: bool, is_xdf: bool
) -> tuple[float, Array]:
    """Return the seconds per sample, and a mask of the steps between anchors that are gaps.

    An outlying step is a gap only if the latency of the time stamps stays shifted after it.
    After a stall it returns to its minimum, because the buffered samples arrive.
    """
    steps, counts = np.diff(seconds), np.diff(indices)
    if len(steps) < 2:
        return np.inf, np.zeros(1, bool)
    median_step = np.median(steps / counts)
    errors = np.abs(steps - median_step * counts)
    if has_bursts:
        jitter = BURST_JITTER_FACTOR * np.median(errors)
    else:
        jitter = ROW_JITTER_FACTOR * np.quantile(errors, 0.99, method="lower")
    threshold = GAP_THRESHOLD_STEPS * median_step * (np.median(counts) if has_bursts else 1)
    threshold += min(jitter, MAX_JITTER_SECONDS)
    gaps = errors > np.where(is_xdf & (steps < median_step * counts), MAX_JITTER_SECONDS, threshold)
    elapsed = np.append(0, np.cumsum(np.where(gaps, median_step * counts, steps)))
    if gaps.all() or elapsed[-1] <= 0:
        return np.inf, gaps
    # Differences over one second give a period and a jitter that rounding and stalls do not bias.
    lag = int(np.clip(len(steps) / elapsed[-1], 1, len(steps)))
    elapsed = seconds if is_xdf else elapsed  # in XDF, every chunk may begin with an outlying step
    durations, sample_counts = elapsed[lag:] - elapsed[:-lag], indices[lag:] - indices[:-lag]
    period = np.median(durations / sample_counts)
    threshold = max(
        threshold, DRIFT_JITTER_FACTOR * np.median(np.abs(durations - period * sample_counts))
    )
    latency, window, segment_start = seconds - period * indices, STALL_RECOVERY_SECONDS * lag, 0
    for index in (np.flatnonzero(gaps) + 1).tolist():
        is_forward = latency[index] > latency[index - 1]
        start = max(index - window, segment_start if is_forward else 0)
        shift = latency[index : index + window].min() - latency[start:index].min()
        gaps[index - 1] = (shift if is_forward else -shift) > threshold
        segment_start = index if gaps[index - 1] else segment_start
    segments = np.append(0, np.cumsum(gaps))  # least squares, with an intercept for each segment
    x, t = (
        v - (np.bincount(segments, v) / np.bincount(segments))[segments] for v in (indices, latency)
    )
    return float(period + x @ t / max(x @ x, 1)), gaps


def _detect_lost_rows(
    seconds: Array, gap_rows: Array, mean_period: float, stated_sfreq: float | None
) -> tuple[float, Array] | None:
    """Return the true period and the count of lost rows after each row, for many single losses.

    At the true rate, the lead of the time stamps over the rows only increases, by one sample per
    loss. At a lower rate it also decreases, by more than rounding explains.
    """
    steps = np.diff(seconds)
    steps[gap_rows] = mean_period
    resolution = _infer_time_resolution(steps)
    if steps.min() < 0 or resolution > MAX_RESOLUTION_PERIODS * mean_period:
        return None

    def compute_lead(period: float) -> Array:
        return np.append(0, np.cumsum(steps - period))

    def compute_lead_drop(period: float) -> float:
        lead = compute_lead(period)
        return float(np.max(np.maximum.accumulate(lead) - lead))

    tolerance = max(1.05 * resolution, mean_period / 2)
    if compute_lead_drop(mean_period) <= 1.5 * tolerance:
        return None
    resolves_losses = (
        2 * resolution < mean_period and np.median(steps) > 0
    )  # each loss is a long step
    if resolves_losses:
        period = steps[steps < 1.5 * np.median(steps)].mean()
        missing = (np.round(steps / period) - 1).clip(0)
        return (
            (period, missing) if missing.any() and compute_lead_drop(period) <= tolerance else None
        )
    for sfreq in [stated_sfreq] if stated_sfreq else STANDARD_SFREQS:
        if (
            1 - MAX_LOST_FRACTION <= 1 / (sfreq * mean_period) < 1
            and compute_lead_drop(1 / sfreq) <= tolerance
        ):
            lead = compute_lead(1 / sfreq)
            lower, upper = np.maximum.accumulate(lead), np.minimum.accumulate(lead[::-1])[::-1]
            midpoint = (lower + upper) / 2
            return 1 / sfreq, np.diff(np.round((midpoint - midpoint[0]) * sfreq))
    return None


def _estimate_lost_rows(stamps: Array, anchors: Array, gaps: Array, missing: Array) -> Array:
    """Estimate the additional lost rows after each row from jittered ``stamps``.

    ``stamps`` are in samples. Their lead over the rows is a non-decreasing curve plus noise.
    """
    from scipy.optimize import isotonic_regression

    indices = np.append(0, np.cumsum(1 + np.nan_to_num(missing, posinf=0)))
    increments = np.where(gaps, 0, np.diff((stamps - indices)[anchors]))
    lead = isotonic_regression(np.append(0, np.cumsum(increments))).x
    return np.diff(np.round(np.interp(np.arange(len(stamps)), anchors, lead)))


def _infer_time_resolution(steps: Array) -> float:
    """Return the resolution of the time stamps in seconds, or 0 if it is finer than 1 ms."""
    for resolution in (1.0, 0.1, 0.01, 0.001):
        multiples = steps[:MAX_INSPECTED_STEPS] / resolution
        is_round = np.abs(multiples - np.round(multiples)) < ROUNDING_TOLERANCE
        if np.mean(is_round) > MIN_ROUND_FRACTION and multiples.max() > 0.5:
            return resolution
    return 0.0


def count_skipped_rows(counter: Array) -> Array | None:
    """Count the lost rows after each row from a wrapping sample counter. Return None if none."""
    steps = np.diff(counter)
    if not len(steps) or not np.isfinite(steps).all() or (median_step := np.median(steps)) <= 0:
        return None
    counts = np.where(steps < 0, steps + np.ptp(counter) + median_step, steps) / median_step
    if (counts % 1).any() or counts.min() < 1 or counts.mean() > 1 / (1 - MAX_LOST_FRACTION):
        return None
    return counts.astype(int) - 1 if counts.max() > 1 else None
