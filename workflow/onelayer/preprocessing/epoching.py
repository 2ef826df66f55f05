"""One subject's runs to its trials, with an account of every event."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.columns import normalize_column_name
from onelayer.core.trials import Provenance, Trials, format_reject_reason
from onelayer.io import channels
from onelayer.io.recording import Recording, merge_file_notes
from onelayer.preprocessing import events, filtering, spectra
from onelayer.preprocessing.epoch_layout import EpochLayout, RunMetadata, describe_drops
from onelayer.preprocessing.invalid_samples import (
    INVALID_REASON,
    MAX_DEVIATION,
    MAX_MAGNITUDE,
    NAN_REASON,
    SampleValidator,
)
from onelayer.preprocessing.leakage import duplicates, overlaps
from onelayer.preprocessing.leakage.groups import assign_trial_groups
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.typing import Array

MAX_RUN_AMPLITUDE_RATIO = 300
"""Runs whose amplitudes differ by this factor are taken to be in different units."""

PLAUSIBLE_AMPLITUDE_RANGE_UV = 0.05, 20_000  # amplitudes, in microvolts
EVENT_LOG_COLUMNS = ("file", "onset", "marker", "label", "trial", "dropped", "run")
DEFAULT_SUBJECT = "01"  # of trials that name none


def extract_trials(
    recordings: list[Recording], recipe: PreprocessingConfig
) -> tuple[Trials, pd.DataFrame]:
    """The trials, and a row for each event: its ``trial``, or why it was ``dropped``.

    Empties ``recordings``, so that each is freed once it is cut.
    """
    recordings[:] = map(_recover_epoch_onsets, recordings)
    found = [events.select_events(recording, recipe) for recording in recordings]
    headers = [
        RunMetadata.from_recording(run, recipe, own)
        for run, own in zip(recordings, found, strict=True)
    ]
    layout = EpochLayout.from_run_metadata(headers, recipe)
    sfreq, rate = headers[0].sfreq, recipe.compute_output_sfreq(headers[0].sfreq)
    axis = filtering.compute_sample_times(recipe, sfreq, headers[0].get_window(recipe))

    X = np.empty(
        (sum(sum(h.class_counts.values()) for h in headers), len(layout.channels), len(axis)), "f4"
    )
    amplitudes, filled, rejected_by = {}, 0, Counter[str]()
    for header, own in zip(headers, found, strict=True):
        rejected_by += _extract_run_trials(
            recordings.pop(0), own, header, layout, recipe, X[filled:]
        )
        if not own.is_kept.any():
            header.notes.append(
                f"This run gives no trial.{describe_drops(Counter(own.drop_reason))}"
            )
        amplitudes[header.path] = _compute_median_amplitude(X[filled : filled + own.is_kept.sum()])
        filled += own.is_kept.sum()
    check_consistent_units(amplitudes)
    X = X[:filled]

    ours, theirs = _concatenate_event_columns(found, headers)
    kept = ours["dropped"] == ""
    table = {name: ours[name][kept] for name in ("label", "run", "onset", "duration", "group")}
    table["marker"] = events.normalize_markers(ours["marker"][kept], table["label"], recipe)
    after = X[..., min(np.searchsorted(axis, 0), len(axis) // 2) :]
    pairs = [
        *duplicates.find_duplicate_trials(
            after, rate, layout.channels, table["label"], table["run"]
        )
    ]
    table["group"] = assign_trial_groups(table["group"], X, pairs)
    notes = merge_file_notes({header.path: header.notes for header in headers})
    notes += _collect_signal_warnings(max(amplitudes.values()), rate, sfreq, recipe)
    notes += [describe_drops({}, rejected_by).strip()] if rejected_by else []
    for one, other in pairs:
        files = dict.fromkeys(ours["file"][kept][sorted([one[0], other[0]])])
        notes.append(
            f"{len(one)} trials are there twice, in {' and '.join(files)}. Each stays with its "
            "copy in every split. List that recording once."
        )
    table |= {name: cells[kept] for name, cells in theirs.items()}
    ours["trial"] = pd.arrays.IntegerArray(np.cumsum(kept) - 1, ~kept)
    log = {name: ours[name] for name in EVENT_LOG_COLUMNS} | theirs
    if recipe.features == "spectrum" and filled:
        X, axis = spectra.compute_trial_spectra(X, rate, recipe)
        if recipe.fill_flat and (flat := spectra.fill_flat_channels(X)).any():
            names = format_list(np.compress(flat.any(axis=0), layout.channels), 8)
            notes.append(
                f"Where {names} is flat, in {flat.any(axis=1).sum()} trials, its spectrum is the "
                "mean of the other channels'. See the key fill_flat."
            )
    resolved = {"channels": layout.channels, "reference": layout.reference or None}
    origin = Provenance(
        recipe=recipe.dump_section(PreprocessingConfig) | resolved,
        sfreq=sfreq,
        continuous=any(header.tmin is None for header in headers),
        amplitude=max(amplitudes.values()),
        bad_channels=layout.bad_channels,
        notes=notes,
        dropped=dict(Counter(ours["dropped"][~kept & (ours["dropped"] != events.NO_CLASS_REASON)])),
        files=[file for header in headers for file in header.files],
        rejected_by=dict(rejected_by.most_common()),
    )
    trials = Trials(X, rate, layout.channels, pd.DataFrame(table, copy=False), axis, origin)
    return trials, pd.DataFrame(log, copy=False)


def _recover_epoch_onsets(recording: Recording) -> Recording:
    """A split must keep apart epochs that overlap, so their times have to be known."""
    table = recording.markers.get("trials")
    if table is None or not recording.is_epoched:
        return recording
    if "onset" in table:  # evenly spaced times may be made up, as for an array's events
        spacing = np.diff(table["onset"].to_numpy()) * recording.sfreq
        if not len(spacing) or np.ptp(spacing) > 0.5 or spacing[0] < recording.n_samples - 0.5:
            return recording
    if (starts := overlaps.recover_epoch_starts(recording)) is not None:
        recording = recording.assign_trial_columns(onset=starts / recording.sfreq)
        recording.add_notes(
            "The epochs overlap. Their onsets are recovered from the samples they share."
        )
    return recording


def _collect_signal_warnings(
    amplitude: float, rate: float, sfreq: float, recipe: PreprocessingConfig
) -> list[str]:
    notes, high, edge = (
        [],
        recipe.bandpass and recipe.bandpass[1],
        filtering.PASSBAND_FRACTION * rate / 2,
    )
    if high and high > edge and rate < sfreq:
        notes.append(f"The low-pass for {rate:g} Hz already weakens the band above {edge:.3g} Hz.")
    if (
        amplitude
        and not PLAUSIBLE_AMPLITUDE_RANGE_UV[0] < amplitude < PLAUSIBLE_AMPLITUDE_RANGE_UV[1]
    ):
        notes.append(
            f"The trials' typical amplitude is {amplitude:.1g} µV, so their unit may be another. "
            "Only reject and the figures' axes depend on it. See the key unit."
        )
    return notes


def _concatenate_event_columns(
    found: list[events.Events], headers: list[RunMetadata]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Our columns and the user's, over all runs. A run that lacks a column has "" there."""
    names = ("onset", "duration", "marker", "label", "group")
    ours = {name: np.concatenate([getattr(own, name) for own in found]) for name in names}
    ours["dropped"] = np.concatenate([own.drop_reason for own in found])
    sizes = [len(own.onset) for own in found]
    firsts = np.cumsum([0, *(own.run_index.max(initial=0) + 1 for own in found)])
    ours["run"] = np.concatenate([own.run_index for own in found]) + np.repeat(firsts[:-1], sizes)
    ours["file"] = np.repeat(np.array([header.path for header in headers], object), sizes)

    theirs = {"subject": np.full(sum(sizes), DEFAULT_SUBJECT, object)}
    for own, stop in zip(found, np.cumsum(sizes), strict=True):
        for name, cells in own.user_columns.items():
            spelling = next(
                (
                    other
                    for other in theirs
                    if normalize_column_name(other) == normalize_column_name(name)
                ),
                name,
            )
            blank = np.full(sum(sizes), "" if cells.dtype == object else np.nan, cells.dtype)
            theirs.setdefault(spelling, blank)[stop - len(cells) : stop] = cells
    return ours, theirs


def _extract_run_trials(
    recording: Recording,
    found: events.Events,
    header: RunMetadata,
    layout: EpochLayout,
    recipe: PreprocessingConfig,
    out: Array,
) -> Counter[str]:
    """Write the run's kept trials to ``out``. Return each channel's count of rejected trials."""
    rows = np.flatnonzero(found.is_kept)
    window = filtering.compute_sample_times(recipe, header.sfreq, header.get_window(recipe))
    baseline = (
        filtering.compute_sample_times(recipe, header.sfreq, recipe.baseline)
        if recipe.baseline
        else window[:0]
    )
    if recipe.baseline and not len(baseline):
        raise InputError("The baseline holds no sample. Lengthen it, or decimate less.")
    times = np.union1d(window, baseline)
    picks, derivation = channels.build_derivation_matrix(
        layout.channels, layout.reference, recording.channels, recording.path
    )
    samples, offsets = found.sample[rows].astype(int), _compute_sample_offsets(times, header)
    reach = math.floor(offsets[0]), math.ceil(offsets[-1]) + 1
    validator = SampleValidator(recording, picks, samples, found.run_index[rows], reach)
    cutter = filtering.EpochExtractor(
        validator.recording,
        picks,
        derivation,
        filtering.design_filter_taps(recipe, header.sfreq),
        offsets,
    )
    reasons, rejected_by = np.full(len(rows), "", dtype=object), Counter[str]()
    for batch, trials, holes in cutter.extract_epochs(samples):
        if recipe.baseline:
            level = trials[..., np.isin(times, baseline)].mean(axis=2, keepdims=True)
            trials = trials[..., np.isin(times, window)] - level
        if recipe.reject:
            large = np.ptp(trials, axis=2) > recipe.reject
            reasons[batch[large.any(axis=1)]] = format_reject_reason(recipe.reject)
            rejected_by.update(layout.channels[index] for index in np.nonzero(large[~holes])[1])
        for trial in batch[holes]:
            reasons[trial] = INVALID_REASON if validator.has_invalid_sample(trial) else NAN_REASON
        out[batch] = trials
    if (reasons != "").any():
        for place, row in enumerate(np.flatnonzero(reasons == "")):
            out[place] = out[row]
    found.drop_reason[rows] = reasons
    if names := sorted(validator.invalid_channels):
        header.notes.append(
            f"Samples of {format_list(names, 8)} are treated as NaN, since they exceed "
            f"{MAX_DEVIATION:.0e} times the signal's typical range, or {MAX_MAGNITUDE:.0e} µV."
        )
    return rejected_by


def _compute_sample_offsets(times: Array, header: RunMetadata) -> Array:
    if header.tmin is None:
        return times * header.sfreq
    # The grid is anchored on the event, and may begin a little before the stored samples do.
    offsets = times * header.sfreq - round(header.tmin * header.sfreq)
    return offsets - min(offsets[0], 0)


def _compute_median_amplitude(X: Array) -> float:
    """The typical standard deviation of one channel of one trial."""
    return float(np.median(X[:: 1 + len(X) // 50].std(axis=2))) if len(X) else 0.0


def check_consistent_units(amplitudes: dict[str, float]) -> None:
    live = {name: value for name, value in amplitudes.items() if value > 0}
    if live and max(live.values()) > MAX_RUN_AMPLITUDE_RATIO * min(live.values()):
        large, small = max(live, key=live.__getitem__), min(live, key=live.__getitem__)
        raise InputError(
            f"The signal of {large} is {live[large] / live[small]:.0e} times that of {small}. "
            "Save both in the same units."
        )
