"""Real EEG. These run where ONELAYER_TEST_DATA names the public recordings."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import onelayer
from helpers.factories import decode_final_model, decode_to_summary, extract_subject_trials
from onelayer.cli import main
from onelayer.core.targets import compute_balanced_accuracy
from onelayer.report import summary_text
from onelayer.utils.serialization import read_result_table

MUSE_SETTINGS = {
    "window": [0, 0.8],
    "bandpass": [1, 30],
    "decimate": 4,
    "channels": ["TP9", "AF7", "AF8", "TP10"],
}


def list_muse_runs(public, name):
    return [str(path) for path in sorted(public.glob(f"muse-{name}/*.csv"))]


@pytest.mark.parametrize(("name", "min_accuracy"), [("n170", 0.61), ("p300", 0.63)])
def test_muse_recordings_are_decoded_above_chance(public, name, min_accuracy):
    trials, _ = extract_subject_trials(*list_muse_runs(public, name), **MUSE_SETTINGS)
    row = decode_to_summary(trials).loc["linear"]
    assert trials.sfreq == 64 and row["split"] == "whole runs"
    assert row["test_rate"] >= min_accuracy and not row["confounded"] and row["p_value"] < 0.01


def test_default_study_decodes_steady_state_above_30_hz(public):
    assert main(["init", str(public / "muse-ssaep")]) == 0
    result = onelayer.decode(onelayer.load_trials("study.yaml"), approaches="combined")
    assert result.summary["test_rate"].item() >= 0.9


def test_minmax_reports_inseparable_faces_and_houses(public):
    table = decode_to_summary(
        extract_subject_trials(*list_muse_runs(public, "n170"), **MUSE_SETTINGS)[0],
        ["minmax"],
        permutations=2,
    )
    assert table["test_rate"].item() == 0.5 and table["zero_outputs"].item() == 2
    assert "nothing to separate" in next(
        summary_text.generate_result_warnings(table.reset_index().assign(subject="1"))
    )


@pytest.mark.parametrize("split", ["auto", "random"])
def test_first_three_runs_or_last_three_is_confounded(public, split):
    trials, _ = extract_subject_trials(*list_muse_runs(public, "n170"), **MUSE_SETTINGS)
    table = trials.table.assign(label=np.where(trials.table["run"] < 3, "first", "last"))
    summary = decode_to_summary(replace(trials, table=table), split=split, permutations=1)
    assert summary["confounded"].item()


def test_model_of_four_runs_predicts_the_other_two(public):
    runs = list_muse_runs(public, "n170")
    model = decode_final_model(extract_subject_trials(*runs[:4], **MUSE_SETTINGS)[0], "structured")
    model.save("model.npz")
    for index, run in enumerate(runs[4:]):
        assert main(["predict", "model.npz", run, "-o", f"{index}.tsv"]) == 0
        table = read_result_table(Path(f"{index}.tsv")).query("dropped == ''")
        trials, _ = extract_subject_trials(run, **MUSE_SETTINGS | {"channels": model.channels})
        assert_array_equal(table[["score_1", "score_2"]], model.scores(trials.X))
        assert compute_balanced_accuracy(trials.labels, table["predicted"] == table["label"]) > 0.57


def test_gdf_and_fif_of_one_recording_agree(public):
    stem = "record-[2012.07.06-19.02.16]"
    settings = {"window": [0, 5], "bandpass": [5, 45], "decimate": 2}
    fif = "01", f"{public}/formats/fif/{stem}_raw.fif", f"{public}/formats/fif/{stem}-eve.fif"
    codes = {33024: "1", 33025: "2", 33026: "3", 33027: "4"}
    gdf = f"{public}/formats/gdf/{stem}.gdf"
    # GDF counts samples from 1. The FIF's event file kept that count, so it is a sample late.
    window = [1 / 256, 5 + 1 / 256]
    first, _ = extract_subject_trials(gdf, events=codes, lock_to=32779, window=window)
    second = extract_subject_trials(fif, window=[0, 5])[0]
    assert len(first.X) == 32 and first.classes == ["1", "2", "3", "4"]
    assert list(first.table["label"]) == list(second.table["label"])
    assert_allclose(first.X / first.X.std(), second.X / second.X.std(), atol=1e-3)

    waveform, spectrum = (
        extract_subject_trials(fif, features=kind, **settings)[0]
        for kind in ("waveform", "spectrum")
    )
    assert decode_to_summary(waveform, split="random")["test_rate"].item() == pytest.approx(
        0.25, abs=0.1
    )
    rates = onelayer.decode(spectrum, approaches="linear", split="random", permutations=20).rates
    all_channels = rates.query("n_channels == 8 and lambda2 == 160")["test_rate"].mean()
    validated = rates.query("chosen")["test_rate"].mean()  # choosing on 24 trials costs points
    assert all_channels == pytest.approx(0.67, abs=0.06) and validated > 0.5


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("edf/test.edf", "3 × type A"),
        ("edf/test_edf_stim_channel.edf", "channel DIG DTRIG"),
        ("bdf/test.bdf", "1 × 128"),
        ("bdf/test_bdf_stim_channel.bdf", "7 × 1\n"),
        ("brainvision/test.vhdr", "× Stimulus/S253"),
        ("bids/tiny_bids/sub-01/ses-eeg/eeg/sub-01_ses-eeg_task-rest_eeg.vhdr", "5000 Hz"),
    ],
)
def test_ordinary_files_open(public, capsys, arguments, expected):
    assert main(["inspect", f"{public}/formats/{arguments}"]) == 0
    assert expected in capsys.readouterr().out
