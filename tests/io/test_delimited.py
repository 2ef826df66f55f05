"""Text tables: formatting variants, time columns and result tables."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers.factories import (
    extract_subject_trials,
    make_study_config,
    write_npz,
    write_recordings_table,
)
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, get_labels, read_trials
from onelayer import InputError
from onelayer.study.subjects import plan_subjects
from onelayer.utils.serialization import read_result_table, sanitize_file_name, write_table

FORMATTING_VARIANTS = {
    "semicolons": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";")),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "capitals": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n", 2) + "\n",
    "title": lambda text: "Exported on 3 May, by the lab\n" + text,
    "padded title": lambda text: "Session one,,\n\n" + text,
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", " , "),
}


@pytest.mark.parametrize("target", ["list.csv", "events.csv", "a.csv"])
@pytest.mark.parametrize(
    "variants", [*FORMATTING_VARIANTS, "capitals+blank rows+title+semicolons+CRLF+byte-order mark"]
)
def test_table_formatting_does_not_change_trials(target, variants):
    signal = SyntheticSignal()
    signal.write("a.csv")
    signal.to_events_table().to_csv("events.csv", index=False)
    Path("list.csv").write_text("subject,path,events\n01,a.csv,events.csv\n")
    text = Path(target).read_text()
    for variant in variants.split("+"):
        text = FORMATTING_VARIANTS[variant](text)
    Path(target).write_bytes(text.encode())
    trials = read_trials(recordings="list.csv", channels=list(signal.channels), **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)
    assert get_labels(trials) == signal.labels


@pytest.mark.parametrize("cell", ["1.234,5", "12 µV", "oops"])
def test_invalid_number_error_names_the_line(cell):
    table = SyntheticSignal().to_dataframe().astype({"C4": str})
    table.loc[40, "C4"] = cell
    table.to_csv("a.csv", sep=";", index=False)
    with pytest.raises(InputError, match=f"a.csv, line 42: '{cell}'"):
        extract_subject_trials("a.csv", **HALF_SECOND)


def test_jittering_timestamps_give_the_true_rate():
    table = SyntheticSignal(256).to_dataframe()
    bursts = np.repeat(np.random.default_rng(0).normal(0, 0.01, len(table) // 12), 12)
    table.assign(time=(table["time"] + bursts + 1.5e9).round(3)).to_csv("a.csv", index=False)
    trials = read_trials("a.csv", **HALF_SECOND)
    assert trials.sfreq == 256 and len(trials.X) == 27


def test_timestamp_gap_drops_one_trial():
    signal = SyntheticSignal()
    table = signal.to_dataframe().drop(
        range(signal.event_samples[4] + 10, signal.event_samples[4] + 40)
    )
    table.to_csv("a.csv", index=False)
    trials = read_trials("a.csv", **HALF_SECOND)
    assert_allclose(trials.X, np.delete(signal.extract_trials(64), 4, 0), atol=1e-3)


def test_sfreq_key_must_agree_with_timestamps():
    SyntheticSignal().to_dataframe().drop(columns="time").to_csv("a.csv", index=False)
    with pytest.raises(InputError, match="State it with sfreq"):
        extract_subject_trials("a.csv", **HALF_SECOND)
    assert read_trials("a.csv", sfreq=128, **HALF_SECOND).X.shape == (27, 4, 64)
    with pytest.raises(InputError, match="give 128 Hz"):
        extract_subject_trials(SyntheticSignal().write("a.csv"), sfreq=256, **HALF_SECOND)


def test_subject_names_are_kept_as_strings():
    write_recordings_table(
        *(
            (name, write_npz(f"{seed}.npz", seed))
            for seed, name in enumerate(["01", "1", "NA", "1.0"])
        )
    )
    assert list(plan_subjects(make_study_config())) == ["01", "1", "NA", "1.0"]


@given(st.text(min_size=1) | st.sampled_from(["..", ".", "_cache", "../x", "summary.tsv", "-f"]))
def test_sanitized_file_name_is_safe_and_distinct(name):
    safe = sanitize_file_name(name)
    assert re.fullmatch(r"[^\W_][\w.-]*", safe) and not safe.endswith(".tsv")
    assert safe != sanitize_file_name(name + "/")


def test_result_table_escapes_formulas_and_round_trips(tmp_path):
    names = ["=1+1", "+A1", "-B2", "@SUM(A1)", "'=x", "-1", "01", "NA", "", "a\tb"]
    write_table(tmp_path / "t.tsv", pd.DataFrame({"subject": names, "rate": -0.5}))
    cells = pd.read_csv(tmp_path / "t.tsv", sep="\t", dtype=str, keep_default_na=False)["subject"]
    assert [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))] == ["-1"]
    assert list(read_result_table(tmp_path / "t.tsv")["subject"]) == names


@pytest.mark.parametrize(
    ("sfreq", "start_time", "onset_offset"),
    [(128, 0, 0), (127.6, 0, 0), (128, 1e5, 0), (128, 1e5, 1e5)],
)
def test_event_onsets_are_mapped_through_recording_timestamps(sfreq, start_time, onset_offset):
    signal = SyntheticSignal()
    table = signal.to_dataframe().assign(time=start_time + np.arange(3840) / sfreq, marker=0)
    table = table.drop(range(signal.event_samples[4] - 10, signal.event_samples[4] + 40))
    table.to_csv("a.csv", index=False)
    events = signal.to_events_table().assign(onset=onset_offset + signal.event_samples / sfreq)
    events.to_csv("e.csv", index=False)
    trials = read_trials(("01", "a.csv", "e.csv"), **HALF_SECOND)
    assert_allclose(trials.X, np.delete(signal.extract_trials(64), 4, 0), atol=1e-3)


def test_nul_byte_raises_encoding_error():
    Path("recordings.tsv").write_text("subject\tpath\n01\ta\0.edf\n")
    with pytest.raises(InputError, match=r"recordings\.tsv is not UTF-8 text"):
        extract_subject_trials()
