import io
from pathlib import Path

import mne
import numpy as np
import pytest
import yaml

import onelayer
from helpers.factories import extract_subject_trials, make_evoked_arrays, run_subprocess, write_npz
from helpers.file_writers import SyntheticSignal
from onelayer.cli import main
from onelayer.scaffold.discovery import discover_runs


def test_inspect_prints_sfreq_length_channels_and_markers(capsys):
    assert main(["inspect", SyntheticSignal(channels=("Cz", "EOG")).write("a.edf")]) == 0
    output = capsys.readouterr().out
    channel_lines = "EEG channels (1): Cz", "Other channels (1): EOG"
    for part in ("128 Hz", "30 s", *channel_lines, "14 × 1", "13 × 2"):
        assert part in output


def test_inspect_escapes_characters_that_stdout_cannot_encode(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", stream)
    assert main(["inspect", SyntheticSignal(codes=("Tür", "Bär")).write("a_raw.fif")]) == 0
    stream.seek(0)
    assert r"T\xfcr" in stream.read()


def test_init_proposes_study_that_runs_unedited():
    for subject in ("sub-01", "sub-02"):
        signal = SyntheticSignal(256, channels=("Cz", "Pz", "Right AUX"), seed=int(subject[-1]))
        raw = signal.to_raw()
        raw.annotations.append(signal.event_samples / 256 - 0.3, 0, ["99"] * 27)
        raw.annotations.append(signal.event_samples[::2] / 256 + 0.4, 0, ["button"] * 14)
        raw.annotations.append(0.1, 0, "77")
        Path("my data", subject).mkdir(parents=True)
        raw.save(f"my data/{subject}/run [1]_raw.fif")
    Path("my data/notes.txt").write_text("The cap was loose.\n")
    assert main(["init", "my data"]) == 0
    config = yaml.safe_load(Path("study.yaml").read_text())
    assert (config["channels"], config["bandpass"], config["decimate"]) == (
        ["Cz", "Pz"],
        [1, 55],
        2,
    )
    assert list(config["events"]) == ["1", "2"] and "combined" in config["approaches"]
    run_subprocess(
        ["onelayer", "run", "study.yaml", "evaluate", "--cores", "1", "--config", "permutations=1"]
    )
    (summary,) = Path("results").glob("my_data*/summary.tsv")
    assert summary.read_text().count("\tcombined\t27\t2\t") == 2
    assert main(["init", "my data"]) == 1  # it never overwrites


def test_init_finds_event_files_and_resamples_mixed_sfreqs():
    Path("data").mkdir()
    for name, signal in {"a": SyntheticSignal(128), "b": SyntheticSignal(160)}.items():
        signal.to_raw(annotated=False).save(f"data/{name}_raw.fif")
        events = np.column_stack([signal.event_samples, 0 * signal.event_samples, signal.markers])
        mne.write_events(f"data/{name}-eve.fif", events)
    assert main(["init", "data", "--into", "new"]) == 0
    trials, _ = extract_subject_trials(**yaml.safe_load(Path("new/study.yaml").read_text()))
    assert len(trials.X) == 54 and trials.sfreq == 128


@pytest.mark.parametrize(
    ("paths", "subjects"),
    [
        (["P300_sub01.edf", "P300_sub02.edf"], ["01", "02"]),
        (["p300/S001R01.edf", "p300/S001R02.edf", "p300/S002R01.edf"], ["001", "001", "002"]),
        (["controls/s01.edf", "patients/s01.edf"], ["controls-01", "patients-01"]),
        (["alice/run1.edf", "bob/run1.edf"], ["alice", "bob"]),
        (["run1.edf", "run2.edf"], ["01", "01"]),
    ],
)
def test_subjects_are_inferred_from_paths(paths, subjects):
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert [run.subject for run in discover_runs(Path())] == subjects


def run_init_and_decode(*options):
    """Run `init`, check that its study decodes, delete its files, and return the config."""
    assert main(["init", *options]) == 0
    config = yaml.safe_load(Path("study.yaml").read_text())
    trials, _ = extract_subject_trials(**config)
    onelayer.decode(trials, approaches=config["approaches"], permutations=1)
    for name in ("study.yaml", "recordings.tsv"):
        Path(name).unlink()
    return config


@pytest.mark.parametrize(("spacing", "window_end"), [(1, 0.8), (3, 2.5), (9, 4.0)])
@pytest.mark.parametrize("line_frequency", [None, 50, 60])
def test_init_infers_window_from_events_and_notch_from_line_noise(
    spacing, window_end, line_frequency
):
    signal = SyntheticSignal(500, 90)
    signal.event_samples = signal.event_samples[::spacing]
    signal.markers = np.resize([1, 2], len(signal.event_samples))
    signal.microvolts += 9 * np.sin(2 * np.pi * (line_frequency or 0) * np.arange(45000) / 500)
    config = run_init_and_decode(signal.write("a_raw.fif"))
    assert (config["window"], config["bandpass"], config["decimate"]) == (
        [0, window_end],
        [1, 55],
        4,
    )
    assert config.get("notch") == ([line_frequency] if line_frequency else None)


def test_init_lowers_cutoff_for_lowpassed_recording():
    SyntheticSignal(500).to_raw().filter(None, 28).save("a_raw.fif")
    config = run_init_and_decode("a_raw.fif")
    assert 28 <= config["bandpass"][1] <= 36 and config["decimate"] == 6


def test_init_raises_cutoff_for_fast_rhythm_and_depth_electrodes():
    signal = SyntheticSignal(500)
    seconds = np.arange(15000) / 500
    signal.microvolts += 9 * np.sin(2 * np.pi * 100 * seconds)
    signal.to_raw().set_channel_types(dict.fromkeys(signal.channels, "seeg")).save("deep_raw.fif")
    config = run_init_and_decode("deep_raw.fif")
    assert (config["bandpass"], config["notch"], config["decimate"]) == ([1, 150], [100], 1)
    signal.microvolts += 9 * np.sin(2 * np.pi * 80 * seconds) * (seconds // 2 % 2)
    assert 82 < run_init_and_decode(signal.write("a_raw.fif"))["bandpass"][1] < 90


def test_init_shortens_window_if_overlap_leaves_no_split():
    signal = SyntheticSignal(seconds=11)
    signal.event_samples = np.arange(2, 10) * 64
    assert run_init_and_decode(signal.write("a_raw.fif"))["window"] == [0, 0.5]


@pytest.mark.parametrize("fault", ["two groups", "NaN", "units"])
def test_init_excludes_subject_that_fails_epoching_or_splitting(fault):
    X = make_evoked_arrays(2, n_trials=48, n_channels=2)[0]
    changes = {"two groups": {"groups": np.arange(48) % 2}, "units": {"X": X * 1e6}}
    changes["NaN"] = {"X": np.where(np.arange(16) == 3, np.nan, X)}
    write_npz("sub-1.npz")
    write_npz("sub-2_a.npz", 1, **changes[fault])
    if fault == "units":
        write_npz("sub-2_b.npz", 3)
    assert list(run_init_and_decode(".")["exclude"]) == ["2"]


def test_init_excludes_marker_coincident_with_class(capsys):
    signal = SyntheticSignal(codes=(769, 770))
    raw = signal.to_raw()
    raw.annotations.append(signal.event_samples[signal.markers == 770] / 128, 0, "12")
    raw.save("a_raw.fif")
    assert list(run_init_and_decode("a_raw.fif")["events"]) == ["769", "770"]
    assert "12 (13): on the same sample" in capsys.readouterr().out


def test_init_excludes_invalid_inputs_or_writes_nothing():
    Path("data").mkdir()
    for seed in range(5):
        SyntheticSignal(codes=(1, 2) if seed else (1,), seed=seed).write(f"data/sub-{seed}.edf")
    SyntheticSignal(codes=(8, 9), seed=9).write("data/sub-3_rest.edf")
    assert set(run_init_and_decode("data")["exclude"]) == {"0", "sub-3_rest.edf"}
    late_signal = SyntheticSignal(seconds=9)
    late_signal.event_samples[-2:] = 1100, 1120
    assert main(["init", late_signal.write("late.edf"), "--into", "new"]) == 1
    assert not list(Path("new").iterdir())


def test_init_finds_label_column_and_accepts_reader_options():
    signal = SyntheticSignal(codes=("Tür", "Bär"))
    signal.to_raw(annotated=False).save("a_raw.fif")
    table = signal.to_events_table().assign(trial_type="stimulus", word=signal.markers)
    table.to_csv("a_events.csv", index=False, encoding="cp1252")
    assert main(["init", "."]) == 1
    config = run_init_and_decode(".", "--encoding", "cp1252")
    assert config["label_column"] == "word" and list(config["events"]) == ["Bär", "Tür"]


def test_classes_option_overrides_control_marker_detection(capsys):
    path = SyntheticSignal(codes=("go", "stop", "pause")).write("a.edf")
    assert main(["init", path]) == 1 and "--classes" in capsys.readouterr().err
    assert main(["init", path, "--classes", "go", "stop", "pose"]) == 1
    assert list(run_init_and_decode(path, "--classes", "go", "stop")["events"]) == ["go", "stop"]


@pytest.mark.parametrize("names", [("pre", "post"), ("b", "a")])
def test_runs_are_sorted_chronologically_and_paired_with_separate_event_files(names):
    Path("logs").mkdir()
    for day, name in enumerate(names):
        signal = SyntheticSignal(seed=day)
        start_time = None if "pre" in names else 1e9 + day * 1e5
        raw = signal.to_raw(annotated=False).set_meas_date(start_time)
        raw.save(f"{name}_raw.fif")
        signal.to_events_table().to_csv(f"logs/{name}_events.csv", index=False)
    assert main(["init", "."]) == 0
    rows = Path("recordings.tsv").read_text().splitlines()[1:]
    assert rows == [f"01\t{name}_raw.fif\tlogs/{name}_events.csv" for name in names]


def test_init_lists_split_epochs_once():
    SyntheticSignal(1024, 200).to_epochs(1024).save("a-epo.fif", split_size="2MB")
    assert len(list(Path().glob("*.fif"))) > 2
    assert main(["init", "."]) == 0
    assert len(onelayer.load_trials("study.yaml")) == 197


@pytest.mark.parametrize(
    ("path", "subject", "session"),
    [
        ("alice/day2/run1.edf", "alice", "2"),
        ("session_1/p03.edf", "03", "1"),
        ("post/run.edf", "01", "post"),
        ("bob/2021-03-04/a.edf", "bob", "2021-03-04"),
        ("sub-01_ses-b.edf", "01", "b"),
    ],
)
def test_sessions_are_inferred_from_paths(path, subject, session):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).touch()
    (run,) = discover_runs(Path())
    assert (run.subject, run.metadata) == (subject, {"session": session})
