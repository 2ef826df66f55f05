"""XDF streams and their time stamps, against pyxdf and the true sample indices."""

import struct
from pathlib import Path

import numpy as np
import pytest
import pyxdf
from numpy.testing import assert_allclose

from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import get_labels, read_trials
from onelayer import InputError

SFREQ = 250
START_SECONDS = 5e4  # seconds on the LSL clock
SIGNAL = SyntheticSignal(SFREQ, seconds=40)
TIMES = np.arange(SIGNAL.microvolts.shape[1]) / SFREQ
ONSETS = SIGNAL.event_samples / SFREQ


def make_stream(name, stream_type, sfreq, times, values, synchronization=""):
    """Return the XML header and the encoded samples of a float or string stream."""
    if is_text := values.dtype.kind == "U":
        rows = [bytes([1, len(value)]) + value.encode() for value in values]
    else:
        rows = [row.astype("<f4").tobytes() for row in values]
    header = (
        f"<info><name>{name}</name><type>{stream_type}</type><nominal_srate>{sfreq}</nominal_srate>"
        f"<channel_count>{values[0].size}</channel_count>"
        f"<channel_format>{'string' if is_text else 'float32'}</channel_format>"
        f"<desc><synchronization>{synchronization}</synchronization></desc></info>"
    )
    samples = [
        struct.pack("<Bd", 8, START_SECONDS + time) + row
        for time, row in zip(times, rows, strict=True)
    ]
    return header.encode(), struct.pack("<BI", 4, len(samples)) + b"".join(samples)


def make_eeg_stream(times=TIMES, rows=slice(None), sfreq=SFREQ, synchronization=""):
    values = SIGNAL.microvolts.T[rows]
    return make_stream("amplifier", "EEG", sfreq, times[rows], values, synchronization)


def make_marker_stream(times=ONSETS, name="stimuli", synchronization=""):
    return make_stream(name, "Markers", 0, times, SIGNAL.markers.astype(str), synchronization)


def read_xdf_trials(*streams, events="", **config):
    content = b"XDF:"
    for stream_id, chunks in enumerate(streams, 1):
        for tag, chunk in zip((2, 3), chunks, strict=True):
            content += struct.pack("<BIHI", 4, len(chunk) + 6, tag, stream_id) + chunk
    Path("a.xdf").write_bytes(content)
    return read_trials(("01", "a.xdf", events), window=[0, 0.4], **config)


def assert_trials(trials, dropped=()):
    assert_allclose(trials.X, np.delete(SIGNAL.extract_trials(100), list(dropped), 0), atol=1e-4)
    assert get_labels(trials) == list(np.delete(SIGNAL.markers, list(dropped)).astype(str))


def make_arrival_times(chunk_size, jitter, stall, backdated):
    """Stamp chunks on arrival. Three stalls are each followed by delivery at twice the rate."""
    latency = np.random.default_rng(chunk_size).exponential(jitter, len(TIMES))
    for start in (0, 11, 27):
        latency += np.where(start <= TIMES, np.maximum(stall - (TIMES - start) / 2, 0), 0)
    last_rows = (
        np.minimum(np.arange(len(TIMES)) // chunk_size * chunk_size + chunk_size, 10_000) - 1
    )
    if backdated:
        return TIMES + latency[last_rows]
    return np.maximum.accumulate((TIMES + latency)[last_rows])


@pytest.mark.parametrize("chunk_size", [1, 4, 32, 125])
@pytest.mark.parametrize(("jitter", "stall"), [(0, 0.4), (0.002, 0.9), (0.03, 0), (0.01, 0.3)])
@pytest.mark.parametrize("backdated", [False, True])
def test_uneven_time_stamps_agree_with_pyxdf(chunk_size, jitter, stall, backdated):
    times = make_arrival_times(chunk_size, jitter, stall, backdated)
    trials = read_xdf_trials(make_eeg_stream(times), make_marker_stream())
    eeg, markers = pyxdf.load_xdf("a.xdf")[0]
    expected = np.abs(eeg["time_stamps"] - markers["time_stamps"][:, None]).argmin(axis=1)
    assert_allclose(trials.table["onset"] * SFREQ, expected, atol=1.01)


def test_lost_samples_are_a_gap_beside_a_stall():
    times = TIMES + np.where(TIMES >= 22, np.maximum(0.4 - (TIMES - 22), 0), 0)
    rows = np.delete(np.arange(len(TIMES)), SIGNAL.event_samples[18] + np.arange(10, 90))
    trials = read_xdf_trials(make_eeg_stream(times, rows), make_marker_stream())
    expected = np.delete(
        SIGNAL.event_samples - 80 * (SIGNAL.event_samples > SIGNAL.event_samples[18]), 18
    )
    assert_allclose(trials.table["onset"] * SFREQ, expected, atol=4)


def test_offset_mean_is_subtracted_from_every_stream():
    trials = read_xdf_trials(
        make_eeg_stream(TIMES + 0.1, synchronization="<offset_mean>0.1</offset_mean>"),
        make_marker_stream(ONSETS - 0.04, synchronization="<offset_mean>-0.04</offset_mean>"),
    )
    assert_trials(trials)
    assert sum("offset_mean" in note for note in trials.origin.notes) == 2


def test_can_drop_samples_assigns_markers_to_the_nearest_time_stamp():
    times = TIMES + np.random.default_rng(0).uniform(-0.3, 0.3, len(TIMES)) / SFREQ
    rows = np.delete(
        np.arange(len(TIMES)), (SIGNAL.event_samples[:8, None] + [150, 170, 190]).ravel()
    )
    flag = "<can_drop_samples>true</can_drop_samples>"
    trials = read_xdf_trials(
        make_eeg_stream(times, rows, synchronization=flag), make_marker_stream()
    )
    assert_trials(trials)


@pytest.mark.parametrize("sfreq", [None, SFREQ])
def test_eeg_without_nominal_rate_is_the_signal(sfreq):
    motion = make_stream("motion", "Accelerometer", 50, TIMES[::5], SIGNAL.microvolts.T[::5])
    trials = read_xdf_trials(make_eeg_stream(sfreq=0), motion, make_marker_stream(), sfreq=sfreq)
    assert_trials(trials)


def test_restarted_stream_is_joined_in_time_order():
    stop = SIGNAL.event_samples[10] + 50
    parts = make_eeg_stream(rows=slice(stop + 500, None)), make_eeg_stream(rows=slice(stop))
    assert_trials(read_xdf_trials(*parts, make_marker_stream()), dropped=[10, 11, 12])


def test_simultaneous_streams_of_one_name_are_refused():
    with pytest.raises(InputError, match="Simultaneous streams need distinct names"):
        read_xdf_trials(make_eeg_stream(), make_eeg_stream(), make_marker_stream())


@pytest.mark.parametrize(
    ("stream_type", "config"),
    [("Markers", {}), ("Other", {"trigger": "Codes", "trigger_mask": 255})],
)
@pytest.mark.parametrize("factor", [1, 4])
def test_sampled_trigger_stream_gives_one_event_per_pulse(stream_type, config, factor):
    times = np.arange(93 * factor, len(TIMES) * factor) / (SFREQ * factor)
    codes = np.zeros(len(times))
    for offset in range(3):
        codes[(SIGNAL.event_samples - 93) * factor + offset] = SIGNAL.markers + 256 * bool(config)
    stream = make_stream("codes", stream_type, SFREQ * factor, times, codes[:, None])
    assert_trials(read_xdf_trials(make_eeg_stream(), stream, **config))


@pytest.mark.parametrize(
    ("times", "onsets"), [(TIMES, ONSETS + 1.7e9), (TIMES + 3600 * (TIMES > 9), ONSETS)]
)
def test_markers_on_another_clock_are_refused_unless_an_event_file_replaces_them(times, onsets):
    with pytest.raises(InputError, match=r"stream stimuli in a\.xdf .* another clock"):
        read_xdf_trials(make_eeg_stream(times), make_marker_stream(onsets))
    events = SIGNAL.to_events_table().assign(onset=START_SECONDS + times[SIGNAL.event_samples])
    events.to_csv("e.csv", index=False)
    trials = read_xdf_trials(make_eeg_stream(times), make_marker_stream(onsets), events="e.csv")
    assert_trials(trials)


def test_unused_stream_on_another_clock_is_ignored():
    trials = read_xdf_trials(
        make_eeg_stream(),
        make_marker_stream(ONSETS + 1.7e9, "log"),
        make_marker_stream(),
        trigger="stimuli",
    )
    assert_trials(trials)
