"""BIDS sidecars, inheritance and the order of sessions."""

from pathlib import Path

import mne_bids
import pytest
import yaml
from numpy.testing import assert_allclose

from helpers.file_writers import SyntheticSignal
from helpers.trial_reading import HALF_SECOND, has_note, read_trials
from onelayer.cli import main
from onelayer.io import bids


def write_run(name, seed=0, datatype="eeg", root="bids", unit="uV", scale=1):
    """Write a run whose classes are only in events.tsv, and return its signal."""
    directory = Path(
        root, *(part for part in name.split("_") if part[:3] in ("sub", "ses")), datatype
    )
    directory.mkdir(parents=True, exist_ok=True)
    signal = SyntheticSignal(channels=("A1", "ACC1", "A3", "A4"), seed=seed)
    signal.write_edf(directory / f"{name}_{datatype}.edf", unit="", scale=scale)
    table = signal.to_events_table().assign(
        trial_type=[["face", "house"][code - 1] for code in signal.markers]
    )
    table.to_csv(directory / f"{name}_events.tsv", sep="\t", index=False)
    channel_type = {"eeg": "EEG", "ieeg": "SEEG", "meg": "MEGMAG"}[datatype]
    rows = [
        f"{channel}\t{'ECG' if channel == 'A4' else channel_type}\t{unit}\n"
        for channel in signal.channels
    ]
    (directory / f"{name}_channels.tsv").write_text("name\ttype\tunits\n" + "".join(rows))
    for suffix in ("events.tsv", "channels.tsv", f"{datatype}.edf"):
        (directory / f"._{name}_{suffix}").write_bytes(b"\0\5\26\7Mac OS X")
    return signal


@pytest.mark.parametrize("datatype", ["eeg", "ieeg", "meg"])
@pytest.mark.parametrize(
    "subpath", ["", "sub-01", "sub-01/{0}", "sub-01/{0}/sub-01_task-a_{0}.edf"]
)
def test_init_reads_sidecars_from_any_directory_level(datatype, subpath):
    write_run("sub-01_task-a", datatype=datatype, root="my [bids]")
    write_run("sub-02_task-a", 1, datatype, root="my [bids]")
    assert main(["init", str(Path("my [bids]", subpath.format(datatype)))]) == 0
    config = yaml.safe_load(Path("study.yaml").read_text())
    trials = read_trials(**config)
    assert trials.classes == ["face", "house"] and trials.channels == ["A1", "ACC1", "A3"]
    if not subpath.endswith(".edf"):
        assert len(bids.list_bids_runs(Path(config["recordings"]), {})) == (1 if subpath else 2)


def test_sidecar_supplies_missing_unit():
    signal = write_run("sub-01_task-a", unit="nV", scale=1000)
    trials = read_trials(recordings="bids", **HALF_SECOND)
    assert_allclose(trials.X, signal.extract_trials(64)[:, :3], atol=2e-3)


@pytest.mark.parametrize("time_source", ["scans", "sessions", None])
def test_sessions_are_in_the_order_of_their_acquisition(time_source):
    dates = {"post": "2020-03-01T09:00:00", "pre": "2020-01-01T09:00:00.5Z"}
    for seed, (session, date) in enumerate(dates.items()):
        name = f"sub-01_ses-{session}"
        write_run(f"{name}_task-a", seed)
        if time_source == "scans":
            scans = f"filename\tacq_time\neeg/{name}_task-a_eeg.edf\t{date}\n"
            Path(f"bids/sub-01/ses-{session}/{name}_scans.tsv").write_text(scans)
    if time_source == "sessions":
        rows = "".join(f"ses-{session}\t{date}\n" for session, date in dates.items())
        Path("bids/sub-01/sub-01_sessions.tsv").write_text(f"session_id\tacq_time\n{rows}")
    trials = read_trials(recordings="bids", **HALF_SECOND)
    assert trials.table["session"][0] == ("pre" if time_source else "post")
    assert has_note(trials, "ordered by name") == (not time_source)


def test_events_are_inherited_from_parent_directory_but_not_from_another_run():
    write_run("sub-01_task-a")
    write_run("sub-01_task-a_acq-x", 1)
    Path("bids/sub-01/eeg/sub-01_task-a_events.tsv").unlink()
    recording = Path("bids/sub-01/eeg/sub-01_task-a_eeg.edf")
    assert bids.find_sidecar(recording, "events") is None
    mne_bids_sidecar = mne_bids.get_bids_path_from_fname(recording).find_matching_sidecar(
        "events", ".tsv"
    )
    assert "acq-x" in mne_bids_sidecar.name  # so the MNE-BIDS lookup cannot be used
    Path("bids/task-a_events.tsv").touch()
    assert bids.find_sidecar(recording, "events") == "bids/task-a_events.tsv"
