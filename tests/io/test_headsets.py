"""Headsets' text exports, and the logs of experiments."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, get_labels, read_trials
from onelayer import InputError

UNIX_START_SECONDS = 1.7e9


def build_device_export(device, signal):
    """Return the preamble, the columns as (name, values), and the options for `to_csv`."""
    n_samples, codes = signal.microvolts.shape[1], signal.make_trigger_channel()
    rng, seconds = np.random.default_rng(9), np.arange(n_samples) / signal.sfreq
    dates = (
        pd.to_datetime(UNIX_START_SECONDS + seconds, unit="s")
        .strftime("%Y-%m-%d %H:%M:%S.%f")
        .str[:-3]
    )
    counter, bursts = (
        ("Sample Index", np.arange(n_samples) % 256),
        UNIX_START_SECONDS + np.ceil(seconds * 2 + 1e-9) / 2,
    )

    def make_eeg_columns(*names):
        return list(zip(names, signal.microvolts.round(4), strict=True))

    def make_noise_columns(*names):
        return [(name, rng.normal(0, 9, n_samples).round(3)) for name in names]

    exg = make_eeg_columns(*(f"EXG Channel {index}" for index in range(4)))
    if device == "OpenBCI":
        trailing_columns = [
            ("Timestamp", bursts),
            ("Marker Channel", codes),
            ("Timestamp (Formatted)", dates),
        ]
        preamble = "%OpenBCI Raw EXG Data\n%Number of channels = 4\n%Sample Rate = 250 Hz\n"
        return (
            preamble,
            [
                counter,
                *exg,
                *make_noise_columns("Accel Channel 0", "Other", "Other"),
                *trailing_columns,
            ],
            {},
        )
    if device == "old OpenBCI":
        columns = [
            counter,
            *exg,
            ("", 0 * codes),
            ("", codes),
            *make_noise_columns(""),
            ("", dates.str[11:]),
        ]
        preamble = "%OpenBCI Raw EEG Data\n%Index, then EEG\n%Sample Rate = 250.0 Hz\n"
        return preamble, [*columns, ("", np.round(1000 * bursts))], {"header": False}
    if device == "BrainFlow":
        columns = [counter, *exg, *make_noise_columns(*"abcdefgh"), ("", bursts), ("", codes)]
        return "", columns, {"header": False, "sep": "\t", "float_format": "%.6f"}
    if device == "Emotiv":
        columns = [
            ("Timestamp", UNIX_START_SECONDS + seconds),
            ("EEG.Counter", counter[1]),
            ("EEG.Interpolated", 0 * codes),
        ]
        columns += [
            *make_eeg_columns("EEG.AF3", "EEG.T7", "EEG.Pz", "EEG.O1"),
            *make_noise_columns("EEG.RawCq", "POW.AF3.Theta"),
        ]
        columns += [("MarkerIndex", np.cumsum(codes > 0) * (codes > 0)), ("MarkerValueInt", codes)]
        return "title:a, start timestamp:1700000000.0, sampling rate:eeg_250;mot_32\n", columns, {}
    if device == "Unicorn":
        columns = [
            *make_eeg_columns("EEG 5", "EEG 6", "EEG 7", "EEG 8"),
            *make_noise_columns("Gyroscope X", "DT"),
        ]
        columns += [("Counter", np.arange(n_samples)), ("Validation Indicator", 1 + 0 * codes)]
        return "", [*columns, ("Trigger", codes)], {}
    if device == "OpenViBE":
        events = np.where(codes > 0, np.char.add("786:", codes.astype(str)), "")
        columns = [
            ("Time:250Hz", seconds),
            ("Epoch", np.arange(n_samples) // 32),
            *make_eeg_columns(*signal.channels),
        ]
        return (
            "",
            [*columns, ("Event Id", events), ("Event Date", np.where(codes, seconds, np.nan))],
            {},
        )
    columns = [
        ("TimeStamp", dates),
        *make_noise_columns("Alpha_TP9"),
        *make_eeg_columns("RAW_TP9", "RAW_AF7", "RAW_AF8", "RAW_TP10"),
    ]
    table = pd.DataFrame(dict(columns))
    markers = pd.DataFrame({"TimeStamp": dates[signal.event_samples], "Elements": signal.markers})
    blinks = markers.assign(Elements="/muse/elements/blink")
    rows = [table, markers.set_index(signal.event_samples), blinks.set_index(signal.event_samples)]
    return "", list(pd.concat(rows).sort_index(kind="stable").items()), {}


@pytest.mark.parametrize(
    "device",
    ["OpenBCI", "old OpenBCI", "BrainFlow", "Emotiv", "Unicorn", "OpenViBE", "Mind Monitor"],
)
def test_headset_export_is_read_without_config(device):
    signal = SyntheticSignal(250, seconds=12)
    preamble, columns, options = build_device_export(device, signal)
    table = pd.DataFrame({index: np.asarray(values) for index, (_, values) in enumerate(columns)})
    table.columns = [name for name, _ in columns]
    Path("a.txt").write_text(preamble + table.to_csv(index=False, **options))
    trials = read_trials("a.txt", window=[0, 0.4])
    assert trials.sfreq == 250 and get_labels(trials) == signal.labels
    assert_allclose(trials.X, signal.extract_trials(100), atol=1e-3)


def test_headerless_table_is_read_with_column_names():
    signal = SyntheticSignal()
    table = signal.to_dataframe().assign(time=lambda frame: frame["time"] * 1e6)
    table.to_csv("a.csv", index=False, header=False)
    with pytest.raises(InputError, match="column_names"):
        extract_subject_trials("a.csv", **HALF_SECOND)
    config = {"column_names": ["ticks", *signal.channels, "marker"], "time_column": "ticks"}
    trials = read_trials("a.csv", time_unit="us", **config, **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)
    trials = read_trials("a.csv", **config, **HALF_SECOND)
    assert trials.sfreq == 128 and "ticks is taken to be in us" in trials.origin.notes[0]


def test_duplicate_column_name_raises_only_if_selected():
    SyntheticSignal(channels=("C3", "C4", "Cz", "C4")).to_dataframe().to_csv("a.csv", index=False)
    with pytest.raises(InputError, match="more than one channel 'C4'"):
        extract_subject_trials("a.csv", **HALF_SECOND)
    assert read_trials("a.csv", channels=["C3", "Cz"], **HALF_SECOND).channels == ["C3", "Cz"]


def assert_log_trials(signal, log, recording="a_raw.fif", **config):
    """Assert that ``log`` gives the trials of ``signal``, and return them."""
    if not Path(recording).exists():
        signal.to_raw(annotated=False).save(recording)
    trials = read_trials(("01", recording, log), **HALF_SECOND | config)
    assert get_labels(trials) == signal.labels
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)
    return trials


@pytest.mark.parametrize(
    ("column", "factor", "hint"),
    [
        ("onset", 1000, "onset_unit: ms"),
        ("onset", 128, "onset_unit: samples"),
        ("t.started", 1, "onset_column: t.started"),
    ],
)
def test_onset_error_suggests_the_key_that_fixes_it(column, factor, hint):
    signal = SyntheticSignal()
    table = {
        "n": range(27),
        column: signal.event_samples / 128 * factor,
        "condition": signal.markers,
    }
    pd.DataFrame(table).to_csv("e.csv", index=False)
    with pytest.raises(InputError, match=hint):
        assert_log_trials(signal, "e.csv")
    assert_log_trials(signal, "e.csv", **dict([hint.split(": ")]))


def test_known_log_formats_and_workbooks_are_read():
    signal = SyntheticSignal()
    seconds, codes = signal.event_samples / 128, signal.markers
    table = pd.DataFrame({"latency": signal.event_samples + 1, "type": codes})
    table.to_csv("eeglab.txt", sep="\t")
    emotiv = {"latency": seconds, "type": "picture", "marker_value": codes}
    pd.DataFrame(emotiv).to_csv("emotiv.csv", index=False)
    pd.DataFrame({"Onset (ms)": seconds * 1000, "Value": codes}).to_excel("e.xlsx", startrow=2)
    rows = [
        f"Picture\t{code}\t{onset * 1e4:.0f}\t0\t1\t1\nResponse\t1\t{onset * 1e4 + 900:.0f}\t9\t1"
        for onset, code in zip(seconds, codes, strict=True)
    ]
    Path("p.log").write_text(
        "Scenario - a\n\nEvent Type\tCode\tTime\tTTime\tUncertainty\tUncertainty\n\n"
        + "\n".join(rows)
        + "\n\nEvent Type\tCode\tType\tResponse\tRT\tError\tTime\nPicture\t1\thit\t1\t9\t1\t5\n"
    )
    for log in ("eeglab.txt", "emotiv.csv", "e.xlsx", "p.log"):
        assert_log_trials(signal, log)


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a-annot.fif"])
@pytest.mark.parametrize("date", [None, 1e9 + 0.25])
@pytest.mark.parametrize("first_samp", [0, 1001])
def test_mne_annotation_files_are_read(name, date, first_samp):
    signal = SyntheticSignal()
    raw = signal.to_raw(first_samp, annotated=False).set_meas_date(date)
    raw.save("a_raw.fif")
    raw.set_annotations(mne.Annotations(signal.event_samples / 128, 0, signal.markers.astype(str)))
    raw.annotations.save(name)
    assert_log_trials(signal, name)


def test_log_without_onsets_labels_markers_in_order():
    signal = SyntheticSignal()
    raw = SyntheticSignal(codes=(7,)).to_raw()
    raw.annotations.append([0.1, *signal.event_samples[:9] / 128 + 0.3], 0, ["start", *["8"] * 9])
    raw.save("a_raw.fif")
    Path("e.csv").write_text(
        "rt,condition\n3,\n" + "".join(f"1,{code}\n" for code in signal.markers)
    )
    assert "in order" in assert_log_trials(signal, "e.csv").origin.notes[0]
    assert_log_trials(signal, "e.csv", lock_to=7)
    Path("one.csv").write_text("condition\n" + "".join(f"{code}\n" for code in signal.markers))
    assert_log_trials(signal, "one.csv")
    signal.to_events_table().assign(onset=range(500, 527)).to_csv("late.csv", index=False)
    with pytest.raises(InputError, match="onset_unit: order"):
        assert_log_trials(signal, "late.csv")
    assert_log_trials(signal, "late.csv", onset_unit="order")
    Path("short.csv").write_text("rt,condition\n" + "1,a\n" * 26)
    with pytest.raises(InputError, match=r"26 rows .* 7 \(27\)"):
        assert_log_trials(signal, "short.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_table_is_read_with_encoding_key(encoding):
    signal = SyntheticSignal(codes=("Tür", "Bär"))
    signal.to_events_table().to_csv("e.csv", index=False, encoding=encoding)
    with pytest.raises(InputError, match=f"e.csv is not UTF-8 .* encoding: {encoding}"):
        assert_log_trials(signal, "e.csv")
    assert_log_trials(signal, "e.csv", encoding=encoding)
    SyntheticSignal().to_dataframe().rename(columns={"C3": "C3 (µV)"}).to_csv("a.csv", index=False)
    assert_log_trials(signal, "e.csv", "a.csv", encoding={"events": encoding})


@pytest.mark.parametrize(
    "words", [['"Well', "he", 'said"'], ['"', "a", "b"], ['5"', '"a\tb"', '"two\nlines"']]
)
def test_quotation_mark_in_a_cell_does_not_merge_rows(words):
    signal = SyntheticSignal()
    rows = zip(signal.event_samples / 128, words * 9, signal.markers, strict=True)
    Path("e.tsv").write_text(
        "onset\tword\tvalue\n" + "".join(f"{onset}\t{word}\t{code}\n" for onset, word, code in rows)
    )
    assert assert_log_trials(signal, "e.tsv").table["word"][3] == words[0]


@pytest.mark.parametrize(
    "config", [{"window": [0, 800]}, {"window": [0, 0.8], "baseline": [-200, 0]}]
)
def test_window_in_milliseconds_raises_with_corrected_value(config):
    fix = r"window: \[0, 0.8\]|baseline: \[-0.2, 0\]"
    for name in ("a.csv", "a.npz"):
        with pytest.raises(InputError, match=f"milliseconds. Write ({fix})"):
            extract_subject_trials(SyntheticSignal().write(name), **config)
    with pytest.raises(InputError, match=fix):
        extract_subject_trials(
            simulation={}, recordings="data/generated/x/recordings.tsv", **config
        )


@pytest.mark.parametrize("form", ["channels in rows", "empty columns", "matrix"])
def test_transposed_padded_and_matrix_exports_are_read(form):
    signal, path = SyntheticSignal(), "a.mat" if form == "matrix" else "a.txt"
    frame = signal.to_dataframe().drop(columns="marker")
    if form == "matrix":
        savemat(path, {"data": signal.microvolts.T, "fs": 128})
    elif form == "empty columns":
        Path(path).write_text(frame.to_csv(sep="\t", index=False).replace("\n", "\t\t\n"))
    else:
        Path(path).write_text(frame.T.to_csv(sep="\t", header=False).replace("\n", "\t\n"))
    signal.to_events_table().to_csv("events.csv", index=False)
    trials = read_trials(("01", path, "events.csv"), window=[0, 0.5])
    assert_allclose(trials.X, signal.extract_trials(64), atol=1e-3)
