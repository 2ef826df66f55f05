import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import balanced_accuracy_score

import onelayer
from helpers.factories import (
    decode_final_model,
    extract_subject_trials,
    invoke_snakemake,
    make_evoked_arrays,
    make_trials_from_arrays,
    write_npz,
    write_recordings_table,
    write_study,
)
from helpers.file_writers import SyntheticSignal
from onelayer.cli import main
from onelayer.config.datasets import SimulationConfig
from onelayer.config.figures import FigureConfig
from onelayer.datasets import simulation
from onelayer.stats.patterns import build_waveform_tables, compute_activation_patterns
from onelayer.utils.serialization import load_arrays, read_result_table, save_arrays
from onelayer.viz import diagnostics
from onelayer.viz.style import FigureContext

PREPROCESSING = {
    "window": [0, 0.5],
    "bandpass": [1, 20],
    "decimate": 2,
    "reference": "average",
    "events": {1: "=a", 2: "b"},
}


def simulate_signal(seed, **options):
    signal = SyntheticSignal(seed=seed, seconds=60, **options)
    for onset, code in zip(signal.event_samples, signal.markers, strict=True):
        signal.microvolts[1, onset : onset + 40] += (-1) ** code * 20 * np.sin(np.arange(40) / 4)
    return signal


@pytest.fixture
def model():
    trials, _ = extract_subject_trials(simulate_signal(0).write("a.csv"), **PREPROCESSING)
    fitted = decode_final_model(trials)
    fitted.save("model.npz")
    return fitted


@pytest.mark.parametrize(
    ("approach", "settings"),
    [
        ("linear", None),
        ("minmax", None),
        ("structured", None),
        ("rbf", {"loss": "epsilon", "kernel": "rbf"}),
    ],
)
def test_predict_command_matches_in_memory_scores(approach, settings):
    trials, _ = extract_subject_trials(simulate_signal(0).write("a.csv"), **PREPROCESSING)
    fitted = decode_final_model(trials, approach, settings)
    fitted.save("model.npz")
    new_trials, _ = extract_subject_trials(simulate_signal(1).write("b.csv"), **PREPROCESSING)
    assert main(["predict", "model.npz", "b.csv", "-o", "out.tsv"]) == 0
    table = read_result_table(Path("out.tsv"))
    picks = [new_trials.channels.index(name) for name in fitted.channels]
    assert_array_equal(table[["score_=a", "score_b"]], fitted.scores(new_trials.X[:, picks]))
    assert np.mean(table["predicted"] == table["label"]) > 0.9
    assert list(onelayer.predict("model.npz", "b.csv")["predicted"]) == list(table["predicted"])


def test_events_without_a_class_can_be_labelled(model):
    signal = simulate_signal(1)
    signal.to_dataframe().assign(marker=9 * (signal.make_trigger_channel() > 0)).to_csv(
        "b.csv", index=False
    )
    with pytest.raises(onelayer.InputError, match=r"markers are: 9\. .*--marker"):
        onelayer.predict(model, "b.csv")
    predictions = onelayer.predict(model, "b.csv", markers=["9"])["predicted"]
    assert np.mean((predictions == "b") == (signal.markers == 2)) > 0.9


def test_selected_marker_keeps_its_class_and_accuracy_is_printed(model, capsys):
    signal = simulate_signal(1)
    table = onelayer.predict(model, signal.write("b.csv"), markers=2)
    assert list(table["label"]) == ["b"] * np.sum(signal.markers == 2)
    table = onelayer.predict(model, "b.csv").query("dropped == ''")
    accuracy = balanced_accuracy_score(table["label"], table["predicted"])
    assert main(["predict", "model.npz", "b.csv"]) == 0
    assert f"the balanced accuracy is {accuracy:.1%}" in capsys.readouterr().err


def test_wrong_trial_shape_raises_input_error(model):
    with pytest.raises(onelayer.InputError, match=r"must be \(trials, \d, 32\)"):
        model.scores(np.zeros((5, 8, 50)))


def test_patterns_show_informative_channel_despite_high_variance_channel():
    X, y = make_evoked_arrays(effect_channel=1)
    X[:, 2] *= 100
    trials = make_trials_from_arrays(X, y)
    model = decode_final_model(trials)
    outputs = model.scores(X[:, [trials.channels.index(name) for name in model.channels]])
    table, _ = build_waveform_tables(trials, outputs)
    figure, _ = diagnostics.plot_activation_patterns(
        FigureContext(FigureConfig(), ""), "linear", table, is_spectrum=False
    )
    assert figure.axes[1].get_title() == "At ch2"
    assert figure.axes[0].collections[0].get_array().mean(axis=1).argmax() == 1


def test_epoched_file_needs_no_labels():
    fitted = decode_final_model(extract_subject_trials(write_npz("a.npz"))[0])
    with np.load("a.npz") as file:
        np.savez("b.npz", X=file["X"], sfreq=64, channels=file["channels"])
        predicted = onelayer.predict(fitted, "b.npz")["predicted"]
        assert np.mean(predicted == file["y"].astype(str)) > 0.9


def test_trials_of_other_classes_are_predicted_and_keep_their_marker():
    trials, _ = extract_subject_trials(write_npz("a.npz"), events={0: "zero", 1: "one"})
    fitted = decode_final_model(trials)
    table = onelayer.predict(fitted, write_npz("b.npz"))
    assert set(zip(table["marker"], table["label"], strict=True)) == {
        ("0", "zero"), ("1", "one"), ("2", ""),
    }  # fmt: skip
    assert set(table["predicted"]) == {"zero", "one"} and set(table["dropped"]) == {""}
    named = onelayer.predict(fitted, "b.npz", markers=["2"])
    assert ((named["predicted"] != "") == (named["marker"] == "2")).all()
    with pytest.raises(onelayer.InputError, match="no trial for the markers 7"):
        onelayer.predict(fitted, "b.npz", markers=["7"])


def test_training_recording_is_detected_under_any_file_name(capsys):
    write_recordings_table(write_npz("a.npz"))
    write_study()
    invoke_snakemake("models")
    shutil.copy("a.npz", "copy.npz")
    for file, warned in ("copy.npz", True), (write_npz("new.npz", seed=1), False):
        assert main(["predict", "results/test/01/models/linear.npz", file]) == 0
        assert (f"trained on {file}" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(
    ("options", "message"),
    [({"channels": ("C3", "Oz")}, "b.csv has no channel C4"), ({"sfreq": 256}, "trained at 128")],
)
def test_incompatible_recording_raises_input_error(model, options, message):
    with pytest.raises(onelayer.InputError, match=message):
        onelayer.predict(model, simulate_signal(1, **options).write("b.csv"))


def test_newer_formats_other_files_and_existing_outputs_are_refused(model, capsys):
    header, arrays = load_arrays(Path("model.npz"))
    save_arrays(Path("newer.npz"), header | {"format": 99}, **arrays)
    save_arrays(Path("other penalty.npz"), header | {"transform": "smooth"}, **arrays)
    before = Path("a.csv").read_bytes()
    for arguments, message in [
        (["newer.npz", "a.csv"], "Upgrade onelayer"),
        (["other penalty.npz", "a.csv"], "needs the penalty 'smooth'"),
        ([write_npz("other.npz"), "a.csv"], "other.npz: array 'header' is missing"),
        (["model.npz", "a.csv", "-o", "a.csv"], "exists"),
    ]:
        assert main(["predict", *arguments]) == 1 and message in capsys.readouterr().err
    assert Path("a.csv").read_bytes() == before


@pytest.mark.parametrize("approach", ["linear", "structured"])
def test_patterns_recover_simulated_time_course_and_channels(approach):
    settings = SimulationConfig(
        classes=2, trials=200, sessions=1, duration=0.8, sfreq=125, signal=6
    )
    simulation.simulate_session(settings, 1, 0).save("a_raw.fif")
    trials, _ = extract_subject_trials("a_raw.fif", window=[0, 0.8], decimate=2)
    fitted = decode_final_model(trials, approach)
    scores = fitted.scores(trials.X[:, [trials.channels.index(name) for name in fitted.channels]])
    pattern = compute_activation_patterns(trials.X, scores)[1]
    truth = simulation.generate_ground_truth(settings)
    expected = (truth.topographies @ (truth.waveforms[1] - truth.waveforms[0]))[:, ::2]
    assert np.corrcoef(pattern.ravel(), expected.ravel())[0, 1] > 0.9
    assert np.corrcoef(pattern.std(axis=1), expected.std(axis=1))[0, 1] > 0.95


@pytest.mark.parametrize("features", ["waveform", "spectrum"])
def test_recording_in_other_units_raises_input_error(features):
    trials, _ = extract_subject_trials(
        simulate_signal(0).write("a.csv"), features=features, **PREPROCESSING
    )
    fitted = decode_final_model(trials)
    signal = simulate_signal(1)
    signal.microvolts *= 1e6
    with pytest.raises(onelayer.InputError, match="same units"):
        onelayer.predict(fitted, signal.write("b.csv"))
