"""Time stamps of samples: the rate, gaps and lost rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, has_note, read_trials
from onelayer.io.timestamps import SampleTimestamps

UNIX_START_SECONDS = 1.7e9


@given(
    sfreq=st.sampled_from([125, 200, 250, 256, 500]),
    burst_size=st.integers(4, 150),
    spread=st.sampled_from([0, 2e-5]),
    gap=st.sampled_from([0, 5]),
)
def test_burst_timestamps_give_sfreq_and_only_true_gaps(sfreq, burst_size, spread, gap):
    rng, n_bursts = np.random.default_rng(burst_size), 60 * sfreq // burst_size
    arrivals = np.arange(1, n_bursts + 1) * burst_size / sfreq + rng.exponential(
        0.2 * burst_size / sfreq, n_bursts
    )
    arrivals[n_bursts // 2 :] += gap + gap * burst_size / sfreq
    stamps = np.maximum.accumulate(arrivals)[:, None] + spread * np.arange(burst_size)
    timestamps = SampleTimestamps.from_seconds(UNIX_START_SECONDS + stamps.ravel())
    assert timestamps.sfreq == sfreq and len(timestamps.segment_edges) == 2 + bool(gap)


@pytest.mark.parametrize(
    ("sfreq", "lost_fraction", "decimals"),
    [
        (128, 0.05, 2),
        (128, 0.023, 3),
        (250, 0.04, 6),
        (256, 0.1, 3),
        (128, 0.001, 6),
        (500, 0.03, 3),
    ],
)
@pytest.mark.parametrize("is_stated", [False, True])
def test_lost_rows_are_restored(sfreq, lost_fraction, decimals, is_stated):
    signal = SyntheticSignal(sfreq)
    table = signal.to_dataframe().assign(
        time=lambda frame: (UNIX_START_SECONDS + frame["time"]).round(decimals)
    )
    is_kept = (np.random.default_rng(0).random(len(table)) > lost_fraction) | (table["marker"] > 0)
    table[is_kept].to_csv("a.csv", index=False)
    trials = read_trials("a.csv", sfreq=sfreq if is_stated else None, **HALF_SECOND)
    assert trials.sfreq == sfreq and has_note(trials, "were lost")
    assert_allclose(trials.table["onset"] * sfreq, signal.event_samples, atol=1.01)


def test_packet_counter_locates_lost_rows_within_bursts():
    signal = SyntheticSignal(250)
    table = signal.to_dataframe().assign(time=lambda frame: np.ceil(frame["time"] * 2 + 1e-9) / 2)
    table = table[(np.random.default_rng(0).random(len(table)) > 0.08) | (table["marker"] > 0)]
    table.assign(counter=table.index % 256).to_csv("a.csv", index=False)
    assert_allclose(read_trials("a.csv", **HALF_SECOND).table["onset"], signal.event_samples / 250)


@pytest.mark.parametrize("stamping", ["bursts", "jitter"])
@pytest.mark.parametrize("loss_start", [0, 0.5])
def test_onsets_are_preserved_with_jitter_and_lost_rows(stamping, loss_start):
    rng, signal = np.random.default_rng(0), SyntheticSignal(250)
    table = signal.to_dataframe()
    if stamping == "bursts":
        table["time"] = np.ceil(table["time"] * 5 + 1e-9) / 5
    else:
        table["time"] += rng.normal(0, 0.003, len(table))
    is_lost = (rng.random(len(table)) < 0.08) & (table.index >= loss_start * len(table))
    table[~is_lost | (table["marker"] > 0)].to_csv("a.csv", index=False)
    trials = read_trials("a.csv", sfreq=250, **HALF_SECOND)
    assert "too uneven" in " ".join(trials.origin.notes)
    assert_allclose(
        np.diff(trials.table["onset"]), np.diff(signal.event_samples) / 250, atol=0.0161
    )


def test_timestamp_rate_above_stated_sfreq_is_reported():
    SyntheticSignal(256).to_dataframe().to_csv("a.csv", index=False)
    trials = read_trials("a.csv", sfreq=250, **HALF_SECOND)
    assert trials.sfreq == 250 and "256 rows a second" in " ".join(trials.origin.notes)
