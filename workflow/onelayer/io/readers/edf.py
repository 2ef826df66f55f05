"""Read EDF, BDF and GDF, in which each channel has its own sampling rate and unit."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import mne
import numpy as np
import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.devices import detect_device
from onelayer.io.inference.channel_content import is_piecewise_constant, read_excerpt
from onelayer.io.inference.channel_types import is_eeg_name, is_non_eeg_name
from onelayer.io.inference.units import GAINS_BY_UNIT, parse_channel_units
from onelayer.io.markers.names import FLAGGED_TRIALS_NOTE, get_configured_markers
from onelayer.io.readers.edf_header import read_header
from onelayer.io.readers.mne_adapter import convert_mne_to_recording, translate_mne_errors
from onelayer.io.recording import Recording
from onelayer.utils.errors import InputError
from onelayer.utils.typing import Array

GDF_TRIAL_START, GDF_REJECTED, GDF_NEW_SEGMENT = "768", "1023", "32766"  # 0x300, 0x3FF, 0x7FFE
FILTER_HALF_WIDTH_SAMPLES = 10  # of SciPy's resampling filter, at the lower sampling rate
RESAMPLING_WINDOW = ("kaiser", 10)  # so that an electrode's DC offset leaves no ripple
TRIGGER_CHANNEL_NAMES = ("status", "trigger")


def read_recording(path: Path, config: PreprocessingConfig) -> Recording:
    notes, is_gdf = list[str](), path.suffix.lower() == ".gdf"
    with translate_mne_errors(path, notes):
        signals, pauses = ((), []) if is_gdf else read_header(path, notes)
        raw = _open_raw(path, config, None)
    # MNE has no public attribute for the channels' samples per record, or for its scale factors.
    names, extras = raw.ch_names, raw._raw_extras[0]
    record_sizes = [int(size) for size in extras["n_samps"][extras["sel"]]]
    scales, main_size = np.array(extras["units"], float), _select_record_size(names, record_sizes)
    # The physical range of BioSemi's Status is meaningless, so its codes are the digital values.
    status_signals = {
        index: signal
        for index, signal in enumerate(signals)
        if path.suffix.lower() == ".bdf" and names[index].casefold() in TRIGGER_CHANNEL_NAMES
    }

    @cache
    def open_group(record_size: int) -> Recording:
        """Open only the channels of one sampling rate, so that MNE does not resample them."""
        include = [n for n, size in zip(names, record_sizes, strict=True) if size == record_size]
        if len(include) == len(names):
            return convert_mne_to_recording(raw, path, notes)
        with translate_mne_errors(path, notes):
            group_raw = _open_raw(path, config, include)
        return convert_mne_to_recording(group_raw, path, notes)

    main_group = open_group(main_size)
    main_indices = {name: index for index, name in enumerate(main_group.channels)}

    @cache
    def get_resampler(pick: int) -> Callable[[int, int], Array]:
        group, ratio = open_group(record_sizes[pick]), Fraction(main_size, record_sizes[pick])
        return _make_resampling_reader(group, group.channels.index(names[pick]), ratio)

    def read_unscaled(picks: Sequence[int], start: int, stop: int) -> Array:
        native = [main_indices[names[pick]] for pick in picks if names[pick] in main_indices]
        data = main_group.read_unscaled(native, start, stop) if native else np.empty((0, 0))
        if len(native) < len(picks):
            native_rows = iter(data)
            rows = [
                next(native_rows) if names[p] in main_indices else get_resampler(p)(start, stop)
                for p in picks
            ]
            data = np.array(rows)
        data /= scales[list(picks), None]
        for row, pick in enumerate(picks):
            if signal := status_signals.get(pick):
                data[row] = _convert_to_digital(data[row], signal)
        return data

    if is_gdf:
        markers, types = {"annotations": _convert_gdf_codes(main_group, config)}, dict[str, str]()
        gains = {n: GAINS_BY_UNIT["V"] * s for n, s in zip(names, scales, strict=True) if s != 1}
    else:
        main_group.log.used_keys.add("encoding")
        units = [(name, signals[index].physical_dimension) for index, name in enumerate(names)]
        markers, (gains, types) = main_group.markers, parse_channel_units(units)
    sfreq = main_group.sfreq
    for name, size in zip(names, record_sizes, strict=True):
        if name.casefold() in TRIGGER_CHANNEL_NAMES:
            types[name] = "stim"
        elif size != main_size and not is_eeg_name(name):
            types.setdefault(name, f"sampled at {sfreq * size / main_size:g} Hz")
        elif size != main_size:
            main_group.add_notes(
                f"{name} has a different sampling rate, and is resampled to {sfreq:g} Hz."
            )
    return Recording(
        path,
        sfreq,
        list(names),
        main_group.n_samples,
        read_unscaled,
        [path],
        gains=gains,
        default_gain=None,
        channel_types=types,
        markers=markers,
        gap_samples=[round(record * main_size) for record in pauses],
        start_timestamp=main_group.start_timestamp,
        device=detect_device("\t".join(names)),
        source_info=raw.info if raw.info["sfreq"] == sfreq else None,
        log=main_group.log,
    )


def _open_raw(path: Path, config: PreprocessingConfig, include: list[str] | None) -> Any:
    if path.suffix.lower() == ".gdf":
        return mne.io.read_raw_gdf(path, stim_channel=None, include=include)
    encoding = config.get_encoding("recordings")
    if encoding and len("+".encode(encoding)) > 1:  # annotations use an ASCII-compatible encoding
        encoding = None
    read_raw = mne.io.read_raw_bdf if path.suffix.lower() == ".bdf" else mne.io.read_raw_edf
    options = {"stim_channel": None, "include": include, "exclude_after_unique": True}
    try:
        return read_raw(path, encoding=encoding or "utf8", **options)
    except Exception as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise InputError(
            f"{path} has annotations that are not {encoding or 'UTF-8'} text. State how they are "
            "encoded, as in encoding: latin-1."
        ) from None


def _convert_to_digital(values: Array, signal: Any) -> Array:
    resolution = (signal.physical_max - signal.physical_min or 1) / np.ptp(signal.digital_range)
    return np.asarray(np.round((values - signal.physical_min) / resolution) + signal.digital_min)


def _convert_gdf_codes(recording: Recording, config: PreprocessingConfig) -> pd.DataFrame:
    """Return the markers with GDF's standard codes as gaps and bad spans, unless configured."""
    table, configured = recording.markers["annotations"].copy(), get_configured_markers(config)
    starts = [*table["sample"][table["marker"] == GDF_TRIAL_START], recording.n_samples]
    if GDF_NEW_SEGMENT not in configured:
        table.loc[table["marker"] == GDF_NEW_SEGMENT, "marker"] = f"New Segment {GDF_NEW_SEGMENT}"
    if config.drop_flagged and GDF_REJECTED not in configured:
        for row, sample in table["sample"][table["marker"] == GDF_REJECTED].items():
            table.loc[row, "marker"] = f"BAD trial {GDF_REJECTED}"
            index = bisect(starts, sample)
            if table.loc[row, "length"] <= 1 and 0 < index < len(starts):  # no duration is stated
                start, stop = starts[index - 1 : index + 1]
                table.loc[row, ["sample", "length"]] = start, stop - start
            recording.add_notes(FLAGGED_TRIALS_NOTE)
    return table


def _select_record_size(names: list[str], record_sizes: list[int]) -> int:
    """Return the samples per record of most EEG channels. The larger size wins a tie."""
    channels = list(zip(names, record_sizes, strict=True))
    eeg_sizes = [size for name, size in channels if is_eeg_name(name)]
    eeg_sizes = eeg_sizes or [size for name, size in channels if not is_non_eeg_name(name)]
    counts = Counter(eeg_sizes or record_sizes)
    return max(counts, key=lambda size: (counts[size], size))


def _make_resampling_reader(
    recording: Recording, pick: int, ratio: Fraction
) -> Callable[[int, int], Array]:
    """Return a reader of one channel at ``ratio`` times its rate, independent of the chunking."""
    up, down = ratio.numerator, ratio.denominator
    holds_codes = is_piecewise_constant(read_excerpt(recording, [pick])).all()
    margin = 1 + FILTER_HALF_WIDTH_SAMPLES * max(up, down) // (up * down)  # in `down` samples

    def read_resampled(start: int, stop: int) -> Array:
        first_period = max(start // up - margin, 0)
        input_stop = min((-(-stop // up) + margin) * down, recording.n_samples)
        values = recording.read_unscaled([pick], first_period * down, input_stop)[0]
        if holds_codes:
            values = _resample_codes(values, up, down)
        else:
            from scipy.signal import resample_poly

            values = resample_poly(values, up, down, window=RESAMPLING_WINDOW, padtype="edge")
        return values[start - first_period * up : stop - first_period * up]

    return read_resampled


def _resample_codes(codes: Array, up: int, down: int) -> Array:
    """Resample trigger codes without interpolating values or losing a pulse."""
    resampled = codes[np.arange(len(codes) * up // down) * down // up]
    if up < down:
        rises = np.flatnonzero(np.diff(np.abs(codes)) > 0) + 1
        resampled[np.minimum((rises * up + down // 2) // down, len(resampled) - 1)] = codes[rises]
    return resampled
