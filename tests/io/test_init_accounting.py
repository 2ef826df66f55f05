"""`onelayer init` uses, excludes or reports every file, channel and marker."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import onelayer
from helpers.factories import make_study_config
from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, write_bids_run
from onelayer import InputError
from onelayer.cli import main
from onelayer.scaffold.discovery import discover_runs
from onelayer.study.subjects import plan_subjects
from onelayer.utils.errors import ErrorDetail


def run_init(path):
    assert main(["init", path]) == 0
    return yaml.safe_load(Path("study.yaml").read_text())


@pytest.mark.parametrize("suffix", ["eeg.edf", "events.tsv", "channels.tsv"])
def test_dangling_link_is_refused_until_its_subject_is_excluded(suffix):
    write_bids_run("sub-01_task-a")
    write_bids_run("sub-02_task-a", 1)
    link = Path(f"bids/sub-02/eeg/sub-02_task-a_{suffix}")
    link.unlink(missing_ok=True)
    link.symlink_to("../../.git/annex/objects/missing")
    with pytest.raises(InputError, match=link.name) as caught:
        plan_subjects(make_study_config(recordings="bids", **HALF_SECOND))
    assert caught.value.subject == "02"
    study = make_study_config(recordings="bids", exclude={"02": "-"}, **HALF_SECOND)
    assert list(plan_subjects(study)) == ["01"]
    assert list(run_init("bids")["exclude"]) == ["sub-02_task-a_eeg.edf"]


def test_init_follows_links_and_names_every_file_that_it_does_not_use(capsys):
    for directory in ("raw/alice", "raw/derivatives", "elsewhere"):
        Path(directory).mkdir(parents=True)
    SyntheticSignal().write("raw/alice/a.edf")
    SyntheticSignal(seed=1).write("elsewhere/b.edf")
    Path("raw/bob").symlink_to("../elsewhere")
    Path("raw/alice/cycle").symlink_to("..")
    Path("raw/alice/unfetched.edf").symlink_to("missing")
    Path("raw/alice/c.nwb").touch()
    run_init("raw")
    assert list(pd.read_csv("recordings.tsv", sep="\t")["subject"]) == ["alice", "bob"]
    output = capsys.readouterr().out
    assert "Skipped: raw/alice/unfetched.edf" in output
    assert "Not used: alice/c.nwb, derivatives." in output


def test_init_pairs_mentalab_signal_with_its_marker_file():
    for name in ("a_ExG.csv", "a_Marker.csv", "b_ExG.csv", "b_Marker.csv"):
        Path(name).touch()
    pairs = [(run.path, run.events) for run in discover_runs(Path())]
    assert pairs == [("a_ExG.csv", "a_Marker.csv"), ("b_ExG.csv", "b_Marker.csv")]


@pytest.mark.parametrize(
    "montages",
    [
        [("LA1", "LA2"), ("RT1", "RT2", "RT3"), ("G1", "G2")],
        [("C3", "C4", "O1", "O2"), ("C3", "C4", "O1", "O2"), ("C3", "C4")],
    ],
)
def test_init_keeps_each_subjects_channels(montages):
    for index, montage in enumerate(montages):
        write_bids_run(f"sub-{index}_task-a", index, montage)
    assert "exclude" not in run_init("bids")
    for index, montage in enumerate(montages):
        assert onelayer.load_trials("study.yaml", str(index)).channels == list(montage)


def test_init_excludes_only_the_run_that_differs_from_its_subjects_montage():
    write_bids_run("sub-1_task-a", 9, ("G1", "G2"))
    for run, montage in enumerate([("A1", "A2", "B1"), ("A1", "A2"), ("A1", "A2")]):
        write_bids_run(f"sub-2_task-a_run-{run}", run, montage)
    assert list(run_init("bids")["exclude"]) == ["sub-2_task-a_run-0_eeg.edf"]


def test_init_selects_channels_common_to_the_runs_of_one_subject():
    for run, montage in enumerate([("C3", "C4", "O1"), ("C3", "C4"), ("G1", "G2")]):
        write_bids_run(f"sub-1_task-a_run-{run}", run, montage)
    config = run_init("bids")
    assert config["channels"] == ["C3", "C4"]
    assert list(config["exclude"]) == ["sub-1_task-a_run-2_eeg.edf"]


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        ([99, *[1, 2] * 13], [1, 2]),
        ([99, *[1, 2] * 12, 1, 99], [1, 2]),
        ([98, *[1, 2] * 6, 97, *[2, 1] * 6, 99], [1, 2]),
        ([*range(1, 25), 50, 50, 50], [*range(1, 25), 50]),
    ],
)
def test_init_distinguishes_run_markers_from_stimuli_shown_once_per_run(markers, expected):
    for run in range(4):
        write_bids_run(f"sub-1_task-a_run-{run}", run, trial_type=markers)
    assert list(run_init("bids")["events"]) == list(map(str, expected))


def test_init_finds_many_classes_in_the_column_value():
    for run in range(4):
        columns = {"value": np.roll(range(27), run), "hand": ["left", "right", "none"] * 9}
        write_bids_run(f"sub-1_task-a_run-{run}", run, trial_type="stimulus", **columns)
    config = run_init("bids")
    assert config["label_column"] == "value" and len(config["events"]) == 27


def test_init_excludes_by_error_fields_whatever_the_message(monkeypatch):
    write_bids_run("sub-1_task-a")
    write_bids_run("sub-2_task-a", 1)

    def report_second_subject(subject, *_):
        return [ErrorDetail("Reworded.", subject=subject)] if subject == "2" else []

    monkeypatch.setattr("onelayer.study.subjects.find_class_count_errors", report_second_subject)
    assert run_init("bids")["exclude"] == {"2": "Reworded."}
