"""Channel matching, re-referencing and the default channel selection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, read_trials
from onelayer import InputError


def test_runs_are_aligned_by_name():
    signal = SyntheticSignal()
    signal.to_raw().reorder_channels(["T6", "Cz", "C3", "C4"]).save("b_raw.fif")
    trials = read_trials(signal.write("a_raw.fif"), "b_raw.fif", **HALF_SECOND)
    assert_allclose(trials.X[27:], trials.X[:27])


@pytest.mark.parametrize("channels", [None, ["T6"], ["C4-T6"]])
def test_missing_channel_error_names_the_file(channels):
    files = (
        SyntheticSignal().write("a.csv"),
        SyntheticSignal(channels=("C3", "C4", "Cz")).write("b.csv"),
    )
    with pytest.raises(InputError, match=r"^b\.csv has no channel"):
        extract_subject_trials(*files, channels=channels, **HALF_SECOND)


@pytest.mark.parametrize(
    ("recorded", "requested"),
    [
        ("EEG C4-REF", "C4"),
        ("c4", "C4"),
        ("C4.", "C4"),
        ("T3", "T7"),
        ("T8", "T4"),
        ("T5", "P7"),
        ("P8", "T6"),
        ("C4-T6", "C4-T6"),
        ("EEG C4-P8", "C4-T6"),
    ],
)
def test_channel_matches_alternative_spelling(recorded, requested):
    signal = SyntheticSignal(channels=("Fz", recorded))
    trials = read_trials(signal.write("a_raw.fif"), channels=requested, **HALF_SECOND)
    assert_allclose(trials.X[:, 0], signal.extract_trials(64)[:, 1], atol=1e-4)


def test_recorded_pair_takes_precedence_over_derived_pair():
    signal = SyntheticSignal(channels=("C4", "T6", "C4-T6"))
    X = read_trials(signal.write("a_raw.fif"), channels=["C4-T6", "T6-C4"], **HALF_SECOND).X
    expected = signal.extract_trials(64)
    assert_allclose(X, np.stack([expected[:, 2], expected[:, 1] - expected[:, 0]], 1), atol=1e-4)


def test_ambiguous_channel_raises_input_error():
    with pytest.raises(InputError, match=r"ambiguous in a_raw\.fif: EEG C4-REF, C4\."):
        extract_subject_trials(
            SyntheticSignal(channels=("EEG C4-REF", "C4.")).write("a_raw.fif"),
            channels="C4",
            **HALF_SECOND,
        )


def test_auxiliary_channels_and_unnamed_codes_are_left_out_by_default():
    signal = SyntheticSignal(channels=("Cz", "Right AUX", "HEOG", "Pz"))
    table = signal.to_dataframe().assign(
        number=range(3840), answer=signal.make_trigger_channel(pulse_samples=20) * 8.57
    )
    table.to_csv("a.csv", index=False)
    assert read_trials("a.csv", **HALF_SECOND).channels == ["Cz", "Pz"]
    assert read_trials("a.csv", channels="HEOG", **HALF_SECOND).channels == ["HEOG"]


@pytest.mark.parametrize(("reference", "picks"), [("average", [0, 1, 3]), (["C3", "T6"], [0, 3])])
def test_bad_channels_are_excluded_from_reference_and_selection(reference, picks):
    raw, expected = SyntheticSignal().to_raw(), SyntheticSignal().extract_trials(64)
    raw.info["bads"] = ["Cz"]
    raw.save("a_raw.fif")
    trials = read_trials(
        "a_raw.fif", reference=reference, channels=["C4", "Cz", "C3-Cz"], **HALF_SECOND
    )
    assert trials.channels == ["C4"] and trials.origin.bad_channels == ["C3-Cz", "Cz"]
    assert_allclose(trials.X[:, 0], expected[:, 1] - expected[:, picks].mean(axis=1), atol=1e-4)


def make_signal_with_channel(name, make_values, channels=("E1", "E2", "E3")):
    signal = SyntheticSignal(channels=(*channels, name))
    signal.microvolts[-1] = make_values(signal)
    return signal


NON_SIGNAL_FACTORIES = {
    "pulses": lambda signal: signal.make_trigger_channel(),
    "held codes": lambda signal: 50.0 * signal.make_trigger_channel(pulse_samples=100) + 7,
    "noisy pulses": lambda signal: (
        900 * signal.make_trigger_channel(pulse_samples=20) + signal.microvolts[-1] / 9
    ),
    "counter": lambda signal: np.arange(3840) % 128,
    "clock": lambda signal: np.arange(3840) * 1000 // 128 % 1000,
    "quality": lambda signal: np.random.default_rng(0).integers(5, size=3840),
}


@pytest.mark.parametrize(
    "name", ["a_raw.fif", "a.edf", "a.vhdr", "a.set", "a.csv", "a.npz", "a-epo.fif"]
)
@pytest.mark.parametrize("content", NON_SIGNAL_FACTORIES)
def test_non_signal_channel_is_excluded_regardless_of_name(name, content):
    trials = read_trials(
        make_signal_with_channel("X9", NON_SIGNAL_FACTORIES[content]).write(name), **HALF_SECOND
    )
    assert trials.channels == ["E1", "E2", "E3"] and "X9 (holds" in trials.origin.notes[0]


def test_code_channel_supplies_markers_and_is_excluded_from_runs_where_it_is_flat():
    signal = make_signal_with_channel("DIN1", NON_SIGNAL_FACTORIES["pulses"])
    flat_signal = SyntheticSignal(channels=signal.channels, seed=1)
    flat_signal.microvolts[-1] = 0
    trials = read_trials(
        signal.write_edf("a.edf", annotated=False), flat_signal.write("b.vhdr"), **HALF_SECOND
    )
    assert trials.channels == ["E1", "E2", "E3"]
    assert list(trials.table["label"][:27]) == signal.labels


def test_saturated_or_noisy_electrode_is_kept():
    signal = SyntheticSignal(channels=("E1", "E2", "E3", "Cz"))
    signal.microvolts[0, 400:] = 187_500
    signal.microvolts[1, 1500] += 9000
    signal.microvolts[2] = np.round(signal.microvolts[2] / 4)
    signal.microvolts[3, ::100] += 9000
    assert read_trials(signal.write("a_raw.fif"), **HALF_SECOND).channels == list(signal.channels)


@pytest.mark.parametrize(
    ("names", "n_expected"),
    [
        (("ACC1", "ACC2", "HIP1", "AMY1"), 4),
        (("Cz", "Pz", "ACC1", "ACC2"), 2),
        (("EXG1", "EXG2", "EXG3", "EXG4"), 4),
        (("A1", "B1", "EXG1", "EXG2"), 2),
        (("EEG C3-Ref", "EEG C4-Ref", "Cz", "POL E"), 3),
    ],
)
def test_channel_type_depends_on_the_other_channel_names(names, n_expected):
    trials = read_trials(SyntheticSignal(channels=names).write("a.edf"), **HALF_SECOND)
    assert len(trials.channels) == n_expected


def test_stated_type_or_unit_overrides_channel_name():
    raw = SyntheticSignal(channels=("Cz", "TEMP1", "Pz", "Oz")).to_raw()
    raw.set_channel_types({"TEMP1": "seeg", "Pz": "eog"}).save("a_raw.fif")
    assert read_trials("a_raw.fif", **HALF_SECOND).channels == ["Cz", "TEMP1", "Oz"]
    SyntheticSignal().write_edf("a.edf", [("X1", SyntheticSignal(seed=1).microvolts[0], 128, "%")])
    assert "X1" not in read_trials("a.edf", **HALF_SECOND).channels
