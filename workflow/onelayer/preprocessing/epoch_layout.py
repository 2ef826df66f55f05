"""Derive the shape of a subject's trials from its runs' metadata, and validate the config."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.trials import MIN_TRIALS_PER_CLASS
from onelayer.io.channels import clean_channel_name, normalize_site_name, resolve_channel_weights
from onelayer.io.recording import Recording
from onelayer.preprocessing import events, labeling
from onelayer.preprocessing.filtering import PASSBAND_FRACTION
from onelayer.utils.errors import (
    ErrorDetail,
    InputError,
    format_counts,
    format_list,
    raise_if_errors,
)

MAX_COLUMN_LEVELS = 1000  # distinct values of a column that `RunMetadata` stores
SFREQ_RELATIVE_TOLERANCE = 1e-6
MIN_EPOCH_SAMPLES = 2
NOTCH_HALF_WIDTH_HZ = 2  # of the stop band and its transition
MAX_LISTED_CHANNELS = 8  # in a message


@dataclass(frozen=True)
class RunMetadata:
    """The properties of a run that do not need its signal, as plain data that can be cached."""

    path: str
    sfreq: float
    channels: list[str]
    eeg: list[str]
    bads: list[str]
    n_samples: int
    tmin: float | None
    marker_counts: dict[str, int]
    class_counts: dict[str, int]  # the events that are kept so far
    files: list[str]
    column_levels: dict[str, list[str]] = field(default_factory=dict)  # values in the kept events
    notes: list[str] = field(default_factory=list)
    non_signal_channels: list[str] = field(default_factory=list)  # hold codes, counts or times
    trial_fingerprints: list[str] = field(default_factory=list)  # to detect duplicate runs
    drop_counts: dict[str, int] = field(default_factory=dict)  # event counts by reason

    @classmethod
    def from_recording(
        cls,
        recording: Recording,
        config: PreprocessingConfig,
        run_events: events.Events | None = None,
    ) -> Self:
        run_events = run_events or events.select_events(recording, config)
        is_kept = run_events.is_kept
        present = list(run_events.marker[~run_events.is_non_event])
        if config.lock_to or not is_kept.any():  # an error message then lists all markers
            present = [marker for table in recording.markers.values() for marker in table["marker"]]
        markers = labeling.normalize_markers(run_events.marker, run_events.label, config)
        levels = {
            name: list(map(str, islice(dict.fromkeys(values[is_kept]), MAX_COLUMN_LEVELS)))
            for name, values in (run_events.user_columns | {"marker": markers}).items()
        }
        return cls(
            str(recording.path),
            recording.sfreq,
            recording.channels,
            recording.default_channels,
            recording.bads,
            recording.n_samples,
            recording.tmin,
            dict(Counter(present)),
            dict(Counter(run_events.label[is_kept])),
            [str(file) for file in recording.files],
            levels,
            recording.notes,
            recording.code_channels,
            drop_counts=dict(Counter(run_events.drop_reason[~is_kept])),
        )

    def get_window(self, config: PreprocessingConfig) -> tuple[float, float]:
        """Return ``config.window`` in seconds, or by default the whole span of the epochs."""
        tmin = self.tmin or 0.0
        return config.window or (tmin, tmin + self.n_samples / self.sfreq)


@dataclass(frozen=True)
class EpochLayout:
    channels: list[str]
    reference: list[str]
    bad_channels: list[str]  # because a run marks them bad
    n_samples: int

    @classmethod
    def from_run_metadata(cls, runs: Sequence[RunMetadata], config: PreprocessingConfig) -> Self:
        errors = [*_find_timing_errors(runs, config)]
        bad_channels: set[str] = set()

        def select_good_channels(names: Sequence[str], key: str) -> list[str]:
            for run in runs:
                for name in names:
                    try:
                        weights = resolve_channel_weights(name, run.channels, run.path)
                    except InputError as error:
                        errors.append(ErrorDetail(str(error), path=run.path, key=key))
                        break  # one per file: the message lists what the file has
                    if any(run.channels[index] in run.bads for index in weights):
                        bad_channels.add(name)
            return [name for name in names if name not in bad_channels]

        eeg_channels = _collect_eeg_channels(runs)
        kept = select_good_channels(config.channels or eeg_channels, "channels")
        reference = eeg_channels if config.reference == "average" else config.reference or []
        reference = select_good_channels(reference, "reference")
        if not kept or (config.reference and not reference):
            message = (
                f"{runs[0].path} leaves no usable channel{' as reference' if kept else ''}. "
                f"Marked bad: {format_list(sorted(bad_channels))}. "
                f"It has: {format_list(runs[0].channels)}."
            )
            errors.append(ErrorDetail(message, key="reference" if kept else "channels"))
        if repeated := [name for name, count in Counter(kept).items() if count > 1]:
            message = f"The channel {repeated[0]} is there twice. Keep one."
            errors.append(ErrorDetail(message, key="channels"))
        raise_if_errors(errors)
        return cls(kept, reference, sorted(bad_channels), _count_epoch_samples(runs[0], config))


def _collect_eeg_channels(runs: Sequence[RunMetadata]) -> list[str]:
    """Return the EEG channels of all runs, under their cleaned names where those are unique."""
    names: list[str] = []
    # A trigger channel is flat, and so looks like EEG, in a run without events.
    excluded_sites = {normalize_site_name(name) for run in runs for name in run.non_signal_channels}
    for run in runs:
        excluded_sites.update(map(normalize_site_name, names))
        site_counts = Counter(map(normalize_site_name, run.channels))
        for name in run.eeg:
            if (site := normalize_site_name(name)) not in excluded_sites:
                names.append(clean_channel_name(name) if site_counts[site] == 1 else name)
    return names


def _count_epoch_samples(run: RunMetadata, config: PreprocessingConfig) -> int:
    start, stop = run.get_window(config)
    sfreq = config.compute_output_sfreq(run.sfreq)
    return round(stop * sfreq) - round(start * sfreq)


def _find_timing_errors(
    runs: Sequence[RunMetadata], config: PreprocessingConfig
) -> Iterator[ErrorDetail]:
    first = runs[0]
    low, high = config.bandpass or (None, None)
    notch_edges = [frequency + NOTCH_HALF_WIDTH_HZ for frequency in config.notch or ()]
    max_frequency = max(low or 0, high or 0, *notch_edges)
    for run in runs:
        window, period = run.get_window(config), 1 / run.sfreq
        sample_count = _count_epoch_samples(run, config)
        output_sfreq = config.compute_output_sfreq(run.sfreq)
        if message := events.find_milliseconds_error(config, run.n_samples * period):
            raise InputError(message, key="window")
        is_shifted = abs(window[0] - first.get_window(config)[0]) > period
        if abs(run.sfreq / first.sfreq - 1) > SFREQ_RELATIVE_TOLERANCE and not config.resample:
            message = (
                f"{first.path} is at {first.sfreq:g} Hz and {run.path} at {run.sfreq:g} Hz. "
                f"Set one sampling rate, such as resample: {min(first.sfreq, run.sfreq):g}."
            )
            yield ErrorDetail(message, path=run.path, key="resample")
        elif is_shifted or sample_count != _count_epoch_samples(first, config):
            message = f"Trials of {first.path} and {run.path} span different times. Give a window."
            yield ErrorDetail(message, path=run.path, key="window")
        if sample_count < MIN_EPOCH_SAMPLES:
            message = (
                f"window [{window[0]:g}, {window[1]:g}] holds fewer than two samples at "
                f"{output_sfreq:g} Hz. Lengthen it, or decimate less."
            )
            yield ErrorDetail(message, key="window")
        if max_frequency >= run.sfreq / 2:
            message = f"{run.path} is at {run.sfreq:g} Hz, so filters must lie below half that."
            yield ErrorDetail(message, path=run.path)
        if low and low >= output_sfreq / 2:
            message = f"Decimation to {output_sfreq:g} Hz would remove the whole of bandpass."
            yield ErrorDetail(f"{message} Decimate less.", key="decimate")
        if run.tmin is not None:
            end, edges = run.tmin + run.n_samples * period, window + (config.baseline or ())
            if min(edges) < run.tmin - period / 2 or max(edges) > end + period / 2:
                message = (
                    f"The trials of {run.path} run from {run.tmin:g} to {end:g} s. "
                    "The window and the baseline must lie within that interval."
                )
                yield ErrorDetail(message, path=run.path, key="window")


def find_bandpass_errors(
    sfreqs: Iterable[float], config: PreprocessingConfig
) -> Iterator[ErrorDetail]:
    """Yield an error for each sampling rate at which decimation would truncate the passband."""
    high = config.bandpass and config.bandpass[1]
    for sfreq in sorted(set(sfreqs)):
        output_sfreq = config.compute_output_sfreq(sfreq)
        if high and output_sfreq / 2 < high < sfreq / 2:
            min_sfreq = high * 2 / PASSBAND_FRACTION
            max_decimation = int((config.resample or sfreq) / min_sfreq)
            fix = f"decimate: {max(max_decimation, 1)}"
            if config.resample and not max_decimation:
                fix += f" and resample: {min(math.ceil(min_sfreq), sfreq):g}"
            yield ErrorDetail(
                f"bandpass reaches {high:g} Hz, but trials at {output_sfreq:g} Hz hold nothing "
                f"above {output_sfreq / 2:g} Hz. Set {fix}, or end the band at "
                f"{PASSBAND_FRACTION * output_sfreq / 2:.3g} Hz.",
                key="bandpass",
            )


def describe_drops(dropped: Mapping[str, int], rejected_by: Mapping[str, int] | None = None) -> str:
    """Format event counts by reason, and by the channel that exceeded `reject`, as sentences."""
    text = f" Dropped: {format_counts(dropped)}." if dropped else ""
    if rejected_by:
        channel_counts = format_counts(
            dict(Counter(rejected_by).most_common()), MAX_LISTED_CHANNELS
        )
        text += f" Trials over reject, by channel: {channel_counts}."
    return text


def find_class_count_errors(
    subject: str, counts: Counter[str], config: PreprocessingConfig, drops: str = ""
) -> Iterator[ErrorDetail]:
    """Yield an error for too few classes or trials. ``drops`` comes from `describe_drops`."""

    def make_error(cause: str) -> ErrorDetail:
        key = "target" if config.target else "events"
        return ErrorDetail(f"Subject {subject} {cause}{drops}", subject=subject, key=key)

    if config.target:
        if counts.total() < MIN_TRIALS_PER_CLASS:
            yield make_error(f"has {counts.total()} trials with a number in {config.target}.")
        return
    counts = Counter(dict.fromkeys(filter(None, (config.events or {}).values()), 0) | counts)
    if len(counts) < 2:
        yield make_error(f"needs at least two classes, and has: {format_list(counts)}.")
    rare = [f"'{name}' ({count})" for name, count in counts.items() if count < MIN_TRIALS_PER_CLASS]
    if rare:
        yield make_error(
            f"has too few usable trials of the class {format_list(rare)}. Each class "
            f"needs at least {MIN_TRIALS_PER_CLASS}. The key events chooses the classes."
        )


def find_marker_errors(
    runs: Sequence[RunMetadata], config: PreprocessingConfig
) -> Iterator[ErrorDetail]:
    """Yield errors for configured markers that no run has, and for runs without trials."""
    present = list(dict.fromkeys(marker for run in runs for marker in run.marker_counts))
    missing = list(labeling.find_missing_marker_errors(present, config))
    yield from missing
    where_reasons = {labeling.format_where_reason(*condition) for condition in config.where.items()}
    for run in runs:
        reasons = run.drop_counts.keys() - {events.NO_CLASS_REASON, events.NO_CUE_REASON}
        is_deselected = bool(reasons) and reasons <= where_reasons
        if not (run.class_counts or missing or is_deselected):
            yield ErrorDetail(
                f"{run.path} gives no trial.{describe_drops(run.drop_counts)} "
                f"Its markers are: {format_list(filter(None, run.marker_counts))}. "
                "Check events, trigger, where and window, or exclude the file.",
                path=run.path,
            )
    yield from labeling.find_marker_case_errors(present, config)
