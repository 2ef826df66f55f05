"""Events from trigger channels and marker columns: masks, pulses and idle values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, get_labels, read_trials
from onelayer import InputError


def test_button_release_does_not_repeat_the_stimulus():
    signal = SyntheticSignal()
    trigger = signal.make_trigger_channel(pulse_samples=9)
    trigger[signal.event_samples[5] + np.arange(2, 4)] += 256
    signal.to_raw(trigger=trigger).save("a_raw.fif")
    trials = read_trials("a_raw.fif", events=[1, 2], **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


def test_biosemi_status_bits_are_masked_and_sustained_code_is_one_event():
    signal = SyntheticSignal()
    status = signal.make_trigger_channel(pulse_samples=20) | 1 << 20
    status[:700] |= 1 << 16
    signal.write_bdf("a.bdf", status)
    assert_allclose(read_trials("a.bdf", **HALF_SECOND).X, signal.extract_trials(64), atol=1e-3)


def test_named_trigger_channel_is_excluded_from_eeg():
    signal = SyntheticSignal(channels=("Cz", "Pz", "X9"))
    signal.microvolts[2] = signal.make_trigger_channel(pulse_samples=4)
    signal.to_raw(annotated=False).export("a.edf")
    trials = read_trials("a.edf", trigger="x9", **HALF_SECOND)
    assert trials.channels == ["Cz", "Pz"] and get_labels(trials) == signal.labels


def test_transient_codes_and_high_idle_bits_are_ignored():
    signal = SyntheticSignal(codes=(1, 3))
    status = signal.make_trigger_channel(pulse_samples=6)
    code_3_samples = signal.event_samples[signal.markers == 3]
    status[code_3_samples[:4] - 1], status[code_3_samples[2:6] + 6] = 1, 2
    signal.write_bdf("a.bdf", status | 0xFF00)
    trials = read_trials("a.bdf", **HALF_SECOND)
    assert get_labels(trials) == signal.labels
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)


def test_conflicting_marker_sources_require_trigger_key():
    signal = SyntheticSignal()
    table = signal.to_dataframe().assign(stimulus=SyntheticSignal(seed=1).make_trigger_channel())
    table.to_csv("a.csv", index=False)
    with pytest.raises(
        InputError, match=r"column marker and in column stimulus\. Choose one with trigger"
    ):
        extract_subject_trials("a.csv", events=[1, 2], **HALF_SECOND)
    assert get_labels(read_trials("a.csv", trigger="marker", **HALF_SECOND)) == signal.labels


def test_zero_is_a_class_when_idle_cells_are_empty():
    signal = SyntheticSignal(codes=(0, 1, 2))
    table = signal.to_dataframe().assign(marker=pd.Series(signal.markers, signal.event_samples))
    table.to_csv("a.csv", index=False)
    assert get_labels(read_trials("a.csv", **HALF_SECOND)) == signal.labels


def write_marker_column(signal, idle, pulse_samples=1):
    """Write a CSV whose marker column is ``idle`` between events."""
    values = np.full(3840, idle, object)
    for offset in range(pulse_samples):
        values[signal.event_samples + offset] = signal.markers
    SyntheticSignal().to_dataframe().assign(marker=values).to_csv("a.csv", index=False)
    return "a.csv"


@pytest.mark.parametrize("pulse_samples", [1, 100])
@pytest.mark.parametrize(
    ("codes", "idle"),
    [
        (("ba", "da", "ga", "na"), ""),
        (("BA", "DA", "NA"), "0"),
        (("left", "right", "none"), ""),
        (("left", "right"), "none"),
        (("left", "right"), "NA"),
        (("good", "bad", "neutral"), "n/a"),
        ((-1, 0, 1), ""),
        ((0, 1), "-1"),
        ((1, 2), "99"),
        (("a", "b"), "rest"),
    ],
)
def test_idle_value_is_distinguished_from_classes(codes, idle, pulse_samples):
    signal = SyntheticSignal(codes=codes)
    trials = read_trials(write_marker_column(signal, idle, pulse_samples), **HALF_SECOND)
    assert get_labels(trials) == signal.labels
    assert_allclose(trials.table["onset"], signal.event_samples / 128)


def test_config_overrides_inferred_idle_value():
    name = write_marker_column(SyntheticSignal(codes=("a", "b")), "rest", 64)
    assert "key idle" in read_trials(name, **HALF_SECOND).origin.notes[0]
    assert read_trials(name, events=["a", "b", "rest"], **HALF_SECOND).classes == ["a", "b", "rest"]
    assert read_trials(name, idle="a", **HALF_SECOND).classes == ["b", "rest"]


@pytest.mark.parametrize("idle", [128, 255, 4])
def test_trigger_idle_level_may_be_nonzero(idle):
    signal = SyntheticSignal()
    codes = signal.make_trigger_channel(pulse_samples=5)
    signal.write_bdf("a.bdf", codes ^ idle)
    expected = signal.markers ^ idle if idle == 255 else signal.markers
    assert get_labels(read_trials("a.bdf", **HALF_SECOND)) == list(expected.astype(str))
    assert len(read_trials("a.bdf", events=[idle ^ 1, idle ^ 2], **HALF_SECOND).X) == 27


@pytest.mark.parametrize("boundary_source", ["column", "key", "nothing"])
@pytest.mark.parametrize("codes", [(1, 2), (-1, 0, 1)])
def test_adjacent_trials_of_one_class_are_not_merged(boundary_source, codes):
    sequence = np.random.default_rng(0).choice(codes, 30)
    table = SyntheticSignal().to_dataframe().assign(marker=np.repeat(sequence, 128))
    if boundary_source == "column":
        table["Trial"] = np.arange(3840) // 128
    table.to_csv("a.csv", index=False)
    trials = read_trials(
        "a.csv", trial_length=1 if boundary_source == "key" else None, **HALF_SECOND
    )
    assert get_labels(trials) == list(sequence.astype(str))
