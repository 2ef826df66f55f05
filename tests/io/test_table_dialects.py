"""Separators, decimal marks, lists of labels and other forms of text input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import get_labels, read_trials
from onelayer import InputError
from onelayer.config.loader import read_config_file
from onelayer.io.delimited import read_table

SIGNAL = SyntheticSignal()


def assert_trials(recording, events="", **config):
    """Assert that the files give the trials of SIGNAL, and return the notes."""
    trials = read_trials(("01", recording, events), window=[0, 0.5], **config)
    assert_allclose(trials.X, SIGNAL.extract_trials(64), atol=1e-3)
    assert get_labels(trials) == SIGNAL.labels
    return " ".join(trials.origin.notes)


@pytest.mark.parametrize(("name", "separator"), [("semicolon", ";"), ("tab", "\t"), ("pipe", "|")])
def test_inferred_dialect_is_noted_and_stated_dialect_is_not(name, separator):
    SIGNAL.to_dataframe().to_csv("a.csv", sep=separator, decimal=",", index=False)
    notes = assert_trials("a.csv")
    assert f"separator: {name}" in notes and "decimal: comma" in notes
    assert "Inferred" not in assert_trials("a.csv", separator=name, decimal="comma")


def test_keys_apply_to_each_role():
    Path("a.txt").write_text(
        SIGNAL.to_dataframe().to_string(index=False, float_format="%.7f") + "\n"
    )
    SIGNAL.to_events_table().to_csv("e.csv", sep=";", decimal=",", index=False)
    with pytest.raises(InputError, match=r"a\.txt .* key separator"):
        assert_trials("a.txt", "e.csv")
    assert_trials("a.txt", "e.csv", separator={"recordings": "space"}, decimal={"events": "comma"})


def test_ambiguous_separator_is_refused():
    Path("e.csv").write_text("onset,value,a;type;b\n1,2,x;y;z\n")
    with pytest.raises(InputError, match=r"e\.csv, line 1: .* key separator"):
        read_table(Path("e.csv"), {"onset", "type"})
    table = read_table(Path("e.csv"), {"onset", "type"}, separator="comma")
    assert list(table.columns) == ["onset", "value", "a;type;b"]


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        ("onset\tvalue\n1,250\ta\n", "comma"),
        ('onset,value\n"1,250",a\n', "comma"),
        ("onset;value\n1.250;a\n", "point"),
        ("onset\tduration\n1.250\t0,5\n", "point"),
    ],
)
def test_possible_thousands_separator_is_refused(text, decimal):
    Path("e.csv").write_text(text)
    with pytest.raises(InputError, match=r"line 2: '1.250' .* key decimal"):
        read_table(Path("e.csv"), {"onset"}).parse_numbers("onset")
    assert read_table(Path("e.csv"), {"onset"}, decimal=decimal).parse_numbers("onset") == [1.25]


@pytest.mark.parametrize("cell", ["1,024", "1,024.5", "1 024.5", "1\u00a0024.5", "1'024.5"])
def test_thousands_separator_loses_no_target_or_channel(cell):
    SIGNAL.to_events_table().assign(rt=cell).to_csv("e.csv", index=False)
    with pytest.raises(InputError, match=f"'{cell}' in the column 'rt'"):
        extract_subject_trials(("01", SIGNAL.write("a.csv"), "e.csv"), window=[0, 0.5], target="rt")
    SIGNAL.to_dataframe().assign(C4=cell).to_csv("b.csv", index=False)
    with pytest.raises(InputError, match=f"'{cell}' in the column 'C4'"):
        assert_trials("b.csv")


def test_numbers_that_contradict_decimal_are_refused():
    with pytest.raises(InputError, match="key decimal"):
        assert_trials(SIGNAL.write("a.csv"), decimal="comma")


@pytest.mark.parametrize("comment", ["a, b, c\nd", "a\n\nb", 'a "b", c'])
def test_quoted_cell_is_one_cell(comment):
    pd.DataFrame({"onset": [1, 2], "comment": comment}).to_csv("e.csv", index=False)
    assert list(read_table(Path("e.csv"), {"onset"}).columns["comment"]) == [comment] * 2


@pytest.mark.parametrize(
    ("text", "message"), [("onset,a\n", "no rows"), ("onset,a\n1,2\n1,2,,,5\n", "line 3: more")]
)
def test_malformed_rows_are_refused(text, message):
    Path("e.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(Path("e.csv"), {"onset"})


@pytest.mark.parametrize("form", ["bare", "header", "floats", "row vector", "column vector"])
def test_list_of_labels_is_matched_in_order(form):
    SyntheticSignal(codes=(7,)).to_raw().save("a_raw.fif")
    name = "labels.mat" if "vector" in form else "labels.txt"
    if "vector" in form:
        savemat(name, {"classlabel": SIGNAL.markers * 1.0, "fs": 128}, oned_as=form.split()[0])
    else:
        header = "true_y" if form == "header" else ""
        np.savetxt(
            name, SIGNAL.markers, "%.1f" if form == "floats" else "%d", header=header, comments=""
        )
    assert_trials("a_raw.fif", name, onset_unit="order")


def test_first_word_of_a_list_is_a_label_if_it_recurs():
    Path("labels.txt").write_text("left\nright\nleft\n")
    table = read_table(Path("labels.txt"), {"trial_type"})
    assert list(table.columns["trial_type"]) == ["left", "right", "left"]


@pytest.mark.parametrize(("mark", "separator"), [(" ", None), (",", "semicolon")])
def test_unsplit_table_is_not_a_list_of_labels(mark, separator):
    SIGNAL.to_events_table().to_csv("e.txt", sep=mark, index=False)
    with pytest.raises(InputError, match="key separator"):
        read_table(Path("e.txt"), {"onset", "trial_type"}, separator=separator)


def test_sample_column_replaces_onsets_that_are_all_missing():
    events = SIGNAL.to_events_table().assign(onset="n/a", sample=SIGNAL.event_samples)
    events.to_csv("e.csv", index=False)
    assert "column sample is used" in assert_trials(SIGNAL.write("a.csv"), "e.csv")


@pytest.mark.parametrize("start", [0.5, 412.5])
def test_mentalab_markers_are_on_the_recording_clock(start):
    frame = SIGNAL.to_dataframe().drop(columns="marker").rename(columns={"time": "TimeStamp"})
    frame.assign(TimeStamp=frame["TimeStamp"] + start).to_csv("a_ExG.csv", index=False)
    markers = pd.DataFrame(
        {"TimeStamp": start + SIGNAL.event_samples / 128, "Code": SIGNAL.markers}
    )
    markers.to_csv("a_Marker.csv", index=False)
    assert_trials("a_ExG.csv", "a_Marker.csv")
    markers.assign(TimeStamp=markers["TimeStamp"] + 1e4).to_csv("a_Marker.csv", index=False)
    with pytest.raises(InputError, match="another clock"):
        assert_trials("a_ExG.csv", "a_Marker.csv")


def write_brainflow(eeg_count, other_count):
    rng, n_samples = np.random.default_rng(0), SIGNAL.microvolts.shape[1]
    signals = rng.normal(0, 10, (eeg_count + other_count, n_samples))
    rows = [
        np.arange(n_samples) % 256,
        *signals,
        1.7e9 + np.arange(n_samples) / 128,
        SIGNAL.make_trigger_channel(),
    ]
    np.savetxt("a.csv", np.transpose(rows), "%.6f", "\t")
    return signals[:eeg_count]


@pytest.mark.parametrize(("eeg_count", "other_count"), [(4, 0), (8, 0), (16, 1), (32, 25)])
def test_brainflow_layout_follows_from_the_column_count(eeg_count, other_count):
    eeg = write_brainflow(eeg_count, other_count)
    trials = read_trials("a.csv", window=[0, 0.5])
    assert_allclose(trials.X[0], eeg[:, SIGNAL.event_samples[0] :][:, :64], atol=1e-4)


def test_ambiguous_brainflow_layout_is_refused():
    write_brainflow(8, 1)
    with pytest.raises(InputError, match="column_names"):
        extract_subject_trials("a.csv", window=[0, 0.5])


@pytest.mark.parametrize(
    "line", ["\u00a0\u00a01: a", "  1:\u00a0a", '  "1":\u202fa', "  1: a\u00a0"]
)
def test_unicode_space_in_yaml_syntax_is_refused(line):
    Path("study.yaml").write_text(f"events:\n{line}\n")
    with pytest.raises(InputError, match=r"line 2: U\+(00A0|202F) is a no-break space"):
        read_config_file(Path("study.yaml"))


def test_unicode_space_in_values_and_comments_is_kept():
    Path("study.yaml").write_text('a: x\u00a0y  #\u00a0comment\nb: "\u00a0"\n')
    assert read_config_file(Path("study.yaml")) == {"a": "x\u00a0y", "b": "\u00a0"}


def test_stray_quotation_mark_beside_quoted_separators_is_refused():
    Path("e.csv").write_text('onset,word\n1,"open\n2,plain\n3,close"\n4,"a, b"\n')
    with pytest.raises(InputError, match="spans whole rows"):
        read_table(Path("e.csv"), {"onset"})
