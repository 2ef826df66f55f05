"""Propose a study's channels, filters and window from its recordings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onelayer.io.channels import clean_channel_name, normalize_site_name
from onelayer.io.recording import Run
from onelayer.preprocessing.filtering import PASSBAND_FRACTION
from onelayer.scaffold.class_detection import list_marker_names
from onelayer.scaffold.dry_run import get_unique_name
from onelayer.scaffold.run_summary import RunSummary
from onelayer.utils.errors import format_list
from onelayer.utils.typing import Array

# The default band spans slow evoked potentials and 40 Hz steady-state responses.
DEFAULT_HIGHPASS_HZ, DEFAULT_LOWPASS_HZ = 1, 55
# The maximum applies to intracranial electrodes, and to a rhythm above the default band.
MIN_LOWPASS_HZ, MAX_LOWPASS_HZ = 25, 150
REFERENCE_BAND_HZ = slice(10, 20)
STOPBAND_POWER_RATIO = 1e-3  # relative to the reference band; less power indicates a low-pass
TRANSITION_BAND_FACTOR = 1.25  # a low-pass filter passes line noise up to this times its cutoff
LINE_FREQUENCIES_HZ = (50, 60, 100, 120, 150, 180)  # with their harmonics
PEAK_HALF_WIDTH_HZ, PEAK_NEIGHBORHOOD_HZ = 2, 6
PEAK_MARGIN_HZ = 5  # between a peak and the cutoff that keeps it
MIN_PEAK_POWER_RATIO = 4  # relative to the median power of the neighborhood
MIN_PEAK_CHANNEL_FRACTION = 0.25
MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS = 0.8, 4.0  # for an evoked and a sustained response
INTER_TRIAL_GAP_SECONDS = 0.5  # between the end of the window and the next event
SPACING_QUANTILE = 0.1


def propose_preprocessing(
    runs: Mapping[Run, RunSummary], classes: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return the preprocessing keys of a study, and notes on them."""
    config, notes = _propose_channels(runs)
    sfreq = min(summary.sfreq for summary in runs.values())
    continuous = [summary for summary in runs.values() if not summary.is_epoched]
    max_cutoff = PASSBAND_FRACTION * sfreq / 2
    cutoff = _propose_lowpass_cutoff(continuous, int(max_cutoff))
    config["decimate"] = max(int(max_cutoff / cutoff), 1)
    if any(summary.sfreq != sfreq for summary in runs.values()):
        config["resample"] = sfreq
    if continuous:
        length = estimate_trial_spacing(continuous, classes) - INTER_TRIAL_GAP_SECONDS
        config["window"] = [0.0, round(min(max(length, MIN_WINDOW_SECONDS), MAX_WINDOW_SECONDS), 1)]
        config["bandpass"] = [DEFAULT_HIGHPASS_HZ, cutoff]
        max_notch = min(TRANSITION_BAND_FACTOR * cutoff, sfreq / 2 - PEAK_HALF_WIDTH_HZ)
        candidates = [frequency for frequency in LINE_FREQUENCIES_HZ if frequency < max_notch]
        if notch := [frequency for frequency in candidates if _has_peak(continuous, frequency)]:
            config["notch"] = notch
    return config, notes


def _propose_channels(runs: Mapping[Run, RunSummary]) -> tuple[dict[str, Any], list[str]]:
    """Return the key `channels` if one list suits every subject, and notes."""
    sites = {run: set(map(normalize_site_name, summary.eeg)) for run, summary in runs.items()}
    non_signal = {
        normalize_site_name(name) for run in runs for name in runs[run].non_signal_channels
    }
    by_subject: dict[str, list[set[str]]] = {}
    for run in runs:
        by_subject.setdefault(run.subject, []).append(sites[run] - non_signal)
    shared, *others = map(_find_shared_sites, by_subject.values())
    if any(other != shared for other in others):
        # Without `channels`, all runs of a subject need the same channels.
        modal = {subject: max(sets, key=sets.count) for subject, sets in by_subject.items()}
        outliers = [run for run in runs if sites[run] - non_signal != modal[run.subject]]
        reason = "its channels differ from those of the subject's other runs"
        excluded = {get_unique_name(run, runs): reason for run in outliers}
        notes = [f"Excluded: {name}, since {reason}." for name in excluded]
        notes.append("The subjects' channels differ, so `channels` is unset and all are used.")
        return {"exclude": excluded} if excluded else {}, notes
    complete_list = next(runs[run].eeg for run in runs if shared <= sites[run])
    names = [name for name in complete_list if normalize_site_name(name) in shared]
    if len(names) == len(shared):
        names = list(map(clean_channel_name, names))
    name_by_site = {normalize_site_name(name): name for run in runs for name in runs[run].eeg}
    omitted = [name for site, name in name_by_site.items() if site not in shared]
    note = f"Channels left out, since not every run has them: {format_list(omitted, 8)}."
    return {"channels": names}, [note] if omitted else []


def _find_shared_sites(runs: list[set[str]]) -> set[str]:
    """Intersect the runs of the most common montage. The dry run excludes any other run."""
    montages = [[other for other in runs if len(sites & other) >= len(sites) / 2] for sites in runs]
    return set.intersection(*max(montages, key=len))


def _propose_lowpass_cutoff(summaries: Sequence[RunSummary], max_cutoff: int) -> int:
    """Return the default cutoff, raised for a fast rhythm or lowered if all runs are low-passed."""
    spectra = [summary.power for summary in summaries if len(summary.power)]
    bandwidth = max(map(_estimate_signal_bandwidth, spectra), default=DEFAULT_LOWPASS_HZ)
    cutoff = min(max(bandwidth, MIN_LOWPASS_HZ), MAX_LOWPASS_HZ, max_cutoff)
    if any(summary.is_intracranial for summary in summaries):
        return cutoff
    for upper_edge in reversed(range(DEFAULT_LOWPASS_HZ, cutoff + 1)):
        frequency = upper_edge - PEAK_HALF_WIDTH_HZ
        line_distance = min(abs(frequency - line) for line in LINE_FREQUENCIES_HZ)
        if line_distance > PEAK_HALF_WIDTH_HZ and _has_peak(summaries, frequency):
            return min(frequency + PEAK_MARGIN_HZ, max_cutoff)
    return min(cutoff, DEFAULT_LOWPASS_HZ)


def _estimate_signal_bandwidth(power: Array) -> int:
    """Return the highest frequency at which `power` (channels, Hz) exceeds the stopband level."""
    if power.shape[1] <= MIN_LOWPASS_HZ:
        return MIN_LOWPASS_HZ
    relative = np.median(power / power[:, REFERENCE_BAND_HZ].mean(axis=1, keepdims=True), axis=0)
    return int(np.flatnonzero(relative > STOPBAND_POWER_RATIO).max(initial=0))


def _has_peak(summaries: Sequence[RunSummary], frequency: int) -> bool:
    """Return whether enough channels have a spectral peak at `frequency`."""
    spectra = [run.power for run in summaries if len(run.power) and run.power.shape[1] > frequency]
    if not spectra:
        return False
    stop = min(frequency + PEAK_NEIGHBORHOOD_HZ + 1, *(power.shape[1] for power in spectra))
    bins = np.arange(frequency - PEAK_NEIGHBORHOOD_HZ, stop)
    power = np.vstack([spectrum[:, :stop] for spectrum in spectra])
    background = np.median(power[:, bins[np.abs(bins - frequency) > PEAK_HALF_WIDTH_HZ]], axis=1)
    is_peak = power[:, frequency] > MIN_PEAK_POWER_RATIO * background
    return bool(is_peak.mean() >= MIN_PEAK_CHANNEL_FRACTION)


def estimate_trial_spacing(summaries: Sequence[RunSummary], classes: list[str]) -> float:
    """Return a low quantile of the seconds between trial onsets, rounded down to 0.01 s."""
    gaps: list[float] = []
    for summary in summaries:
        if not summary.is_epoched:
            is_trial = np.isin(list_marker_names(summary), classes)
            onsets = np.unique(summary.events["sample"].to_numpy()[is_trial])
            gaps.extend(np.diff(onsets) / summary.sfreq)
    return math.floor(100 * np.quantile(gaps, SPACING_QUANTILE) + 1e-6) / 100 if gaps else 0.0
