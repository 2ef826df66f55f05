"""Events from annotations and tables: matching, filtering, labels and drop reasons."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, get_labels, read_trials
from onelayer import InputError
from onelayer.preprocessing.events import NO_CLASS_REASON


def write_annotated_fif(signal, extra):
    """Write a FIF with ``extra`` annotations, each (sample, length, text)."""
    raw = signal.to_raw()
    for sample, length, text in extra:
        raw.annotations.append(sample / 128, length / 128, text)
    raw.save("a_raw.fif", overwrite=True)
    return "a_raw.fif"


def test_button_press_at_stimulus_sample_does_not_change_trials():
    signal = SyntheticSignal()
    path = write_annotated_fif(signal, [(signal.event_samples[3], 0, "button")])
    assert get_labels(read_trials(path, events=[1, 2], **HALF_SECOND)) == signal.labels
    path = write_annotated_fif(signal, [(signal.event_samples[3], 0, "Response/R  1")])
    assert get_labels(read_trials(path, **HALF_SECOND)) == signal.labels
    trigger = signal.make_trigger_channel(pulse_samples=9)
    trigger[signal.event_samples[3] + np.arange(4)] += 256
    trigger[signal.event_samples[5] + np.arange(2, 4)] += 256
    signal.to_raw(trigger=trigger).save("b_raw.fif")
    trials = read_trials("b_raw.fif", trigger_mask=255, **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


def test_simultaneous_classes_error_names_file_and_time():
    signal = SyntheticSignal()
    with pytest.raises(InputError, match=r"a_raw\.fif .* one sample, at 4\.023 s"):
        extract_subject_trials(
            write_annotated_fif(signal, [(signal.event_samples[3], 0, str(3 - signal.markers[3]))]),
            **HALF_SECOND,
        )


@pytest.mark.parametrize("name", ["Stimulus/S  1", "S 1", "S  1", "1", 1])
def test_marker_matches_its_full_or_short_name(name):
    signal = SyntheticSignal()
    signal.write("a.vhdr")
    trials = read_trials("a.vhdr", events={name: "face", 2: "house"}, **HALF_SECOND)
    assert get_labels(trials) == [["face", "house"][code - 1] for code in signal.markers]
    with pytest.raises(InputError, match=r"marker 7, 8\. Those present are: Stimulus/S  \d, Stim"):
        extract_subject_trials("a.vhdr", events=[7, 8], **HALF_SECOND)


def test_codes_with_common_prefix_are_distinct_unless_mapped_to_one_class():
    name = SyntheticSignal(codes=(2, 20, 200)).write("a.csv")
    assert read_trials(name, **HALF_SECOND).classes == ["2", "20", "200"]
    trials = read_trials(name, events={2: "a", 20: "b", 200: "b"}, **HALF_SECOND)
    assert get_labels(trials).count("b") == 18


@pytest.mark.parametrize("source", ["annotations", "trigger", "a-eve.fif", "a-eve.txt", "a.tsv"])
@pytest.mark.parametrize("has_date", [False, True])
def test_events_are_aligned_when_first_samp_is_nonzero(source, has_date):
    signal = SyntheticSignal()
    raw = signal.to_raw(
        1001,
        signal.make_trigger_channel() if source == "trigger" else None,
        source == "annotations",
    )
    raw.set_meas_date(1e9 if has_date else None).save("a_raw.fif")
    for name in ("a-eve.fif", "a-eve.txt"):
        mne.write_events(
            name,
            np.column_stack(
                [signal.event_samples + 1001, 0 * signal.event_samples, signal.markers]
            ),
        )
    signal.to_events_table().to_csv("a.tsv", sep="\t", index=False)
    trials = read_trials(("01", "a_raw.fif", source if "." in source else ""), **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-4)


def test_event_rows_can_be_filtered_relabelled_and_lack_an_onset():
    signal = SyntheticSignal()
    table = signal.to_events_table().assign(
        Hand=np.resize(["left", "right", "left"], 27), correct=np.arange(27) % 9 > 0
    )
    table.loc[[1, 2], "onset"] = np.nan
    table.to_csv("e.tsv", sep="\t", index=False, na_rep="n/a")
    trials, log = extract_subject_trials(
        ("01", signal.write("a.csv"), "e.tsv"),
        label_column="hand",
        where={"correct": "true"},
        **HALF_SECOND,
    )
    assert log["dropped"].value_counts().to_dict() == {
        "": 22,
        "correct is not true": 3,
        "no onset": 2,
    }
    assert get_labels(trials) == list(table.dropna().query("correct")["Hand"])


def test_lock_to_labels_trial_by_preceding_marker():
    signal = SyntheticSignal()
    name = write_annotated_fif(
        signal, [(5, 0, "go"), *((sample + 30, 0, "go") for sample in signal.event_samples)]
    )
    trials, log = extract_subject_trials(name, lock_to="go", events=[1, 2], window=[0, 0.25])
    assert_allclose(trials.X, signal.extract_trials(62)[..., 30:], atol=1e-4)
    assert get_labels(trials) == signal.labels
    assert log["dropped"][0] == "no class marker before it"


def test_each_dropped_trial_has_its_reason():
    signal = SyntheticSignal()
    signal.microvolts[1, signal.event_samples[4] + 9] = np.nan
    signal.microvolts[0, signal.event_samples[6] + 9] = 900
    extra = [
        (3, 0, "1"),
        (3830, 0, "2"),
        (signal.event_samples[8] + 20, 5, "BAD_blink"),
        (signal.event_samples[10] + 20, 0, "boundary"),
    ]
    trials, log = extract_subject_trials(
        write_annotated_fif(signal, extra), window=[-0.1, 0.5], reject=200
    )
    assert list(log["dropped"][~log["dropped"].isin(["", NO_CLASS_REASON])]) == [
        "starts before the recording",
        "holds NaN",
        "spans more than 200 µV",
        "overlaps a span marked bad",
        "spans a gap in the recording",
        "ends after the recording",
    ]
    assert_allclose(
        trials.X[..., 13:], np.delete(signal.extract_trials(64), [4, 6, 8, 10], 0), atol=1e-4
    )


def test_rare_class_raises_but_one_run_may_lack_a_class():
    first = SyntheticSignal(codes=(1, 2, 3)).write("a.csv")
    trials = read_trials(first, SyntheticSignal().write("b.csv"), **HALF_SECOND)
    assert trials.classes == ["1", "2", "3"]
    with pytest.raises(InputError, match=r"class '7' \(1\)\. Each class needs at least 3"):
        extract_subject_trials(
            write_annotated_fif(SyntheticSignal(), [(3700, 0, "7")]), **HALF_SECOND
        )


def test_markers_that_differ_in_case_alone_must_be_named():
    signal = SyntheticSignal()
    table = signal.to_dataframe().assign(
        marker=pd.Series(np.resize(["face", "Face", "house"], 27), signal.event_samples)
    )
    table.to_csv("a.csv", index=False)
    with pytest.raises(InputError, match="letter case"):
        extract_subject_trials("a.csv", events=["face", "house"], **HALF_SECOND)
    events = {"face": "face", "Face": "face", "house": "house"}
    assert len(read_trials("a.csv", events=events, **HALF_SECOND).X) == 27


def test_subjects_and_runs_can_be_excluded():
    rows = ("01", "gone.csv"), ("02", SyntheticSignal().write("a.csv")), ("02", "broken.csv")
    trials = read_trials(*rows, exclude={"01": "asleep", "broken.csv": "cable"}, **HALF_SECOND)
    assert len(trials.X) == 27
    with pytest.raises(InputError, match="exclude names '1'"):
        extract_subject_trials(*rows, exclude={"1": "asleep"}, **HALF_SECOND)


def test_table_boundary_is_a_gap_and_configured_class_is_not_a_bad_span():
    signal = SyntheticSignal()
    table = signal.to_events_table().assign(trial_type=np.resize(["good", "bad", "neutral"], 27))
    table.loc[27] = table["onset"][0] + 0.2, 0, "boundary"
    table.to_csv("e.csv", index=False)
    trials, log = extract_subject_trials(
        ("01", signal.write("a.csv"), "e.csv"), events=["good", "bad", "neutral"], **HALF_SECOND
    )
    assert (
        get_labels(trials).count("bad") == 9 and log["dropped"][0] == "spans a gap in the recording"
    )


@pytest.mark.parametrize("bad", ["bad", "BAD", "bad/left"])
def test_bad_marker_is_a_class_if_paired_with_good_and_otherwise_a_bad_span(bad):
    signal = SyntheticSignal(codes=(bad, bad.replace("bad", "good").replace("BAD", "GOOD")))
    assert get_labels(read_trials(signal.write("a_raw.fif"), **HALF_SECOND)) == list(signal.markers)
    log = extract_subject_trials(
        write_annotated_fif(SyntheticSignal(), [(140, 30, bad)]), **HALF_SECOND
    )[1]
    assert list(log["dropped"][:3]) == ["overlaps a span marked bad", NO_CLASS_REASON, ""]


def test_label_column_keeps_the_bad_spans_of_the_other_column():
    signal = SyntheticSignal()
    table = signal.to_events_table().assign(hand=np.resize(["left", "right"], 27)).astype(object)
    table.loc[27] = table["onset"][0] + 0.1, 0.2, "BAD_blink", "left"
    table.to_csv("e.csv", index=False)
    trials, log = extract_subject_trials(
        ("01", signal.write("a.csv"), "e.csv"), label_column="hand", **HALF_SECOND
    )
    assert len(trials.X) == 26 and len(log) == 28


def test_label_column_reads_a_text_recording_and_is_never_ignored():
    signal = SyntheticSignal()
    signal.to_dataframe().assign(hand=np.where(np.arange(3840) < 1900, "l", "r")).to_csv("a.csv")
    trials = read_trials("a.csv", label_column="hand", **HALF_SECOND)
    assert get_labels(trials) == ["l"] * 14 + ["r"] * 13
    with pytest.raises(InputError, match="no column 'hand'"):
        extract_subject_trials(signal.write("a.edf"), label_column="hand", **HALF_SECOND)


@pytest.mark.parametrize(
    "config",
    [{"trigger": "Cz"}, {"trigger_mask": 3}, {"lock_to": 1}, {"sfreq": 9}, {"time_unit": "ms"},
     {"onset_column": "t"}, {"idle": 0}, {"encoding": "cp1252"}, {"unit": "V"}, {"stream": "a"}],
)  # fmt: skip
def test_unused_key_is_reported(config):
    (note,) = read_trials(SyntheticSignal().write("a-epo.fif"), **config).origin.notes
    assert note.startswith(f"The key {next(iter(config))} has no effect")
