"""Rejection flags, gaps, segments and compensation grades that a file records."""

from pathlib import Path

import edfio
import mne
import numpy as np
import pytest
from mne.io.constants import FIFF
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat

from helpers.factories import extract_subject_trials
from helpers.file_writers import SyntheticSignal, make_matlab_struct_array
from helpers.trial_reading import get_labels, read_trials
from onelayer import InputError
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.io.registry import open_run

SIGNAL = SyntheticSignal()
EPOCHS, WINDOW = SIGNAL.extract_trials(64), [0, 0.5]
NEW_EPOCH, CMS_IN_RANGE, SPEED_MODE, MK2 = 1 << 16, 1 << 20, 1 << 19, -(1 << 23)


def assert_dropped(trials, indices):
    assert_allclose(trials.X, np.delete(EPOCHS, indices, axis=0), atol=5e-3)


def write_eeglab_epochs(get_event_fields=lambda index: {}, **fields):
    events = [
        {"type": str(code), "latency": 64.0 * index + 1, "epoch": index + 1.0}
        | get_event_fields(index)
        for index, code in enumerate(SIGNAL.markers)
    ]
    return SIGNAL.write_set("a.set", events, data=EPOCHS.transpose(1, 2, 0), trials=27, **fields)


def append_markers(*lines):
    with Path("a.vmrk").open("a") as file:
        file.writelines(f"Mk{100 + index}={line}\n" for index, line in enumerate(lines))


@pytest.mark.parametrize("field", ["rejmanual", "rejthresh", "icarejkurt", "rejglobal"])
def test_flagged_eeglab_epochs_are_dropped(field):
    reject = {"rejjp": [], "gcompreject": np.ones(27), field: np.isin(range(27), [2, 7]) * 1.0}
    assert_dropped(read_trials(write_eeglab_epochs(reject=reject)), [2, 7])
    assert_dropped(read_trials("a.set", drop_flagged=False), [])


def test_erplab_bins_select_classes_and_only_artifact_flags_drop():
    bins, flags = {1: [1.0, 2.0], 2: [2.0, 3.0]}, {4: 3.0, 5: 256.0}
    write_eeglab_epochs(
        lambda index: {"bini": bins[SIGNAL.markers[index]], "flag": flags.get(index, 0.0)}
    )
    trials = read_trials("a.set", label_column="bini", events={1: "1", 3: "2"})
    assert_dropped(trials, [4])
    assert get_labels(trials) == list(np.delete(SIGNAL.markers, 4).astype(str))
    with pytest.raises(InputError, match="bini 1;2, which is in several classes"):
        extract_subject_trials("a.set", label_column="bini", events=[1, 2])


def test_unrecognised_eeglab_channel_type_is_not_eeg():
    content = loadmat(write_eeglab_epochs(), simplify_cells=True)["EEG"]
    types = zip(SIGNAL.channels, ["EEG", "", "REF", "EEG"], strict=True)
    content["chanlocs"] = make_matlab_struct_array(
        [{"labels": name, "type": channel_type} for name, channel_type in types]
    )
    savemat(
        "a.set", content | {"event": make_matlab_struct_array(content["event"])}, appendmat=False
    )
    assert read_trials("a.set").channels == ["C3", "C4", "T6"]


@pytest.mark.parametrize("text", ["BAD_blink", "bad blink", "BAD boundary", "EDGE boundary"])
def test_brainvision_comments_mark_bad_spans_and_gaps(text):
    SIGNAL.write("a.vhdr")
    append_markers(f"Comment,{text},{SIGNAL.event_samples[3] + 20},30,0")
    assert_dropped(read_trials("a.vhdr", window=WINDOW), [3])


def test_brainvision_markers_just_past_the_end_do_not_indicate_truncation():
    SIGNAL.write("a.vhdr")
    append_markers("Comment,stop,3843,1,0", "Comment,saved,3847,1,0")
    assert_dropped(read_trials("a.vhdr", window=WINDOW, events=[1, 2]), [])
    append_markers("Stimulus,S  1,4000,1,0")
    with pytest.raises(InputError, match="truncated"):
        extract_subject_trials("a.vhdr", window=WINDOW, events=[1, 2])


def test_brainvision_segments_give_the_same_trials_with_and_without_a_window():
    segmented = SyntheticSignal()
    segmented.microvolts, segmented.event_samples = np.hstack(EPOCHS), 64 * np.arange(27) + 16
    header = Path(segmented.write("a.vhdr"))
    fields = "[Common Infos]\nSegmentationType=MARKERBASED\nSegmentDataPoints=64"
    header.write_text(header.read_text().replace("[Common Infos]", fields))
    append_markers(
        *(f"New Segment,,{64 * index + 1},1,0" for index in range(27)),
        *(f"Time 0,,{sample + 1},1,0" for sample in segmented.event_samples),
        *("Response,R  1,17,1,0", f"Bad Interval,,{64 * 5 + 1},64,0"),
    )
    for config in ({}, {"window": [-0.125, 0.375]}):
        trials = read_trials("a.vhdr", **config)
        assert_dropped(trials, [5])
        assert get_labels(trials) == list(np.delete(SIGNAL.markers, 5).astype(str))
        assert trials.axis[0] == -0.125


def test_discontinuity_in_an_event_file_is_a_gap():
    events = SIGNAL.to_events_table().astype({"trial_type": str})
    events.loc[27] = (SIGNAL.event_samples[4] + 20) / 128, 0, "discontinuity"
    events.to_csv("events.tsv", sep="\t", index=False)
    assert_dropped(read_trials(("01", SIGNAL.write("a.edf"), "events.tsv"), window=WINDOW), [4])


@pytest.mark.parametrize("model_bit", [0, MK2])
def test_biosemi_new_epoch_bit_is_a_gap(model_bit):
    status = SIGNAL.make_trigger_channel(pulse_samples=3) + SPEED_MODE + model_bit
    pause = SIGNAL.event_samples[4] + 20
    status[:10] += NEW_EPOCH
    status[pause : pause + 128] += NEW_EPOCH
    status[2000:] += CMS_IN_RANGE
    SIGNAL.write_bdf("a.bdf", status)
    assert open_run(Run("01", "a.bdf"), PreprocessingConfig()).gap_samples == [pause]
    assert_dropped(read_trials("a.bdf", window=WINDOW), [4])


def test_non_biosemi_status_channel_gives_no_gap():
    SIGNAL.write_bdf("a.bdf", -SIGNAL.make_trigger_channel(pulse_samples=3))
    assert open_run(Run("01", "a.bdf"), PreprocessingConfig()).gap_samples == []


def test_bdf_status_codes_are_digital_whatever_the_physical_range():
    status = edfio.BdfSignal.from_digital(
        SIGNAL.make_trigger_channel(pulse_samples=3).astype("i4"),
        128,
        label="Status",
        physical_range=(-262144, 262143),
    )
    edfio.Bdf([edfio.BdfSignal(SIGNAL.microvolts[0], 128, label="Cz"), status]).write("a.bdf")
    labels = read_trials("a.bdf", window=WINDOW).table["label"]
    assert list(labels) == SIGNAL.labels


def test_gdf_codes_mark_gaps_and_rejected_trials():
    signal, starts = SyntheticSignal(), SIGNAL.event_samples - 30
    signal.event_samples = np.concatenate(
        [SIGNAL.event_samples, starts, [starts[2], SIGNAL.event_samples[9] + 20]]
    )
    signal.markers = np.concatenate([SIGNAL.markers, [768] * 27, [1023, 32766]])
    signal.write("a.gdf")
    assert_dropped(read_trials("a.gdf", window=WINDOW, events=[1, 2]), [2, 9])
    assert_dropped(read_trials("a.gdf", window=WINDOW, events=[1, 2], drop_flagged=False), [9])


def test_ctf_runs_are_converted_to_one_compensation_grade():
    weights, names = np.array([[0.5], [-0.25], [2.0]]), ["MLC11", "MRC11", "MZC01", "BG1"]
    info = mne.create_info(names, 128, ["mag"] * 3 + ["ref_meg"])
    for channel in info["chs"][:3]:
        channel["coil_type"] = FIFF.FIFFV_COIL_CTF_GRAD
    matrix = {"nrow": 3, "ncol": 1, "row_names": names[:3], "col_names": names[3:], "data": weights}
    compensation = {"ctfkind": int.from_bytes(b"G3BR"), "kind": 3, "save_calibrated": True}
    info["comps"].append(
        compensation | {"rowcals": np.ones(3), "colcals": np.ones(1), "data": matrix}
    )
    raw = mne.io.RawArray(SIGNAL.microvolts * 1e-15, info).set_annotations(
        SIGNAL.to_raw().annotations
    )
    raw.save("grade0_raw.fif")
    raw.apply_gradient_compensation(3).save("grade3_raw.fif")
    for path in ("grade0_raw.fif", "grade3_raw.fif"):
        compensated = EPOCHS[:, :3] - weights * EPOCHS[:, 3:]
        assert_allclose(read_trials(path, window=WINDOW).X, compensated, atol=1e-3)
    stored = read_trials("grade0_raw.fif", window=WINDOW, compensation_grade=None)
    assert_allclose(stored.X, EPOCHS[:, :3], atol=1e-3)
