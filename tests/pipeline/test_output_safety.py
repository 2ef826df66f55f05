"""Saved results, job records and error records."""

import json
import os
from pathlib import Path
from unittest.mock import Mock

import pytest

import onelayer
from helpers.factories import make_evoked_arrays, make_trials_from_arrays
from onelayer import InputError
from onelayer.pipeline.error_records import ErrorRecord
from onelayer.pipeline.provenance import JobRecord, JobRecordStore
from onelayer.utils.file_manifest import MANIFEST_FILE, publish_files
from onelayer.utils.locking import lock_directory
from onelayer.utils.serialization import compute_checksum

DIRECTORY = Path("saved")


def list_files():
    return {p.relative_to(DIRECTORY).as_posix() for p in DIRECTORY.rglob("[!_]*") if p.is_file()}


def publish_test_files(*names):
    staging_directory = Path(f"staging-{len(os.listdir())}")
    for name in names:
        (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).write_text(name)
    publish_files(staging_directory, DIRECTORY)


@pytest.fixture(scope="module")
def result():
    figures = {"formats": ["png"], "dpi": 50}
    trials = make_trials_from_arrays(*make_evoked_arrays(n_trials=48))
    return onelayer.decode(trials, approaches=["structured"], permutations=1, figures=figures)


def test_save_removes_only_unmodified_files_of_the_earlier_result(result):
    publish_test_files(
        "group.tsv", "time.tsv", "pairs.tsv", "02/models/linear.npz", "03/trials.tsv"
    )
    user_files = {"pairs.tsv", "notes.txt", "03/notes.txt"}
    for name in user_files:
        (DIRECTORY / name).write_text("edited")
    with pytest.warns(UserWarning, match=r"not part of this result: pairs\.tsv\. "):
        result.save(DIRECTORY)
    manifest = json.loads((DIRECTORY / MANIFEST_FILE).read_text())
    assert list_files() == user_files | set(manifest) and "summary.tsv" in manifest
    assert not {"group.tsv", "time.tsv"} & list_files() and not (DIRECTORY / "02").exists()


def test_failed_save_keeps_the_earlier_result(result, monkeypatch):
    publish_test_files("summary.tsv", "group.tsv")
    monkeypatch.setattr(
        "onelayer.viz.figure_sets.write_subject_figures", Mock(side_effect=MemoryError)
    )
    with pytest.raises(MemoryError):
        result.save(DIRECTORY)
    assert list_files() == {"summary.tsv", "group.tsv"}
    assert (DIRECTORY / "summary.tsv").read_text() == "summary.tsv"


def test_save_to_a_locked_directory_raises_input_error(result):
    with lock_directory(DIRECTORY), pytest.raises(InputError, match="Another onelayer process"):
        result.save(DIRECTORY)
    assert not list_files()


def test_manifest_entry_outside_the_directory_is_not_deleted():
    DIRECTORY.mkdir()
    Path("outside.txt").write_text("data")
    entries = {"../outside.txt": compute_checksum(Path("outside.txt"))}
    (DIRECTORY / MANIFEST_FILE).write_text(json.dumps(entries))
    publish_test_files("summary.tsv")
    assert Path("outside.txt").exists()


def test_workflow_removes_the_stale_tables_of_a_saved_result():
    publish_test_files("summary.tsv", "group.tsv")
    JobRecordStore(DIRECTORY).remove_stale_outputs(["summary"])
    assert list_files() == {"summary.tsv"}


def write_recorded_output(name):
    output, record = DIRECTORY / name, DIRECTORY / "_records/job.json"
    for path in output, record:
        path.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(b"content")
    JobRecord.from_files(DIRECTORY, {}, "source", [], {output: output}).save(record)
    return output, record


@pytest.mark.parametrize(
    ("content", "expected"), [(b"content", True), (b"cont", False), (b"\0" * 7, False)]
)
def test_rewritten_output_is_current_only_with_the_same_content(content, expected):
    output, record = write_recorded_output("model.npz")
    output.write_bytes(content)
    os.utime(output, (4e9, 4e9))  # later than the record, whatever the clock's resolution
    assert JobRecordStore(DIRECTORY).is_current(record, {}, "source") == expected


@pytest.mark.parametrize(("name", "expected"), [("_cache/trials.npz", True), ("model.npz", False)])
def test_only_cache_files_may_be_deleted_without_a_rerun(name, expected):
    output, record = write_recorded_output(name)
    output.unlink()
    assert JobRecordStore(DIRECTORY).is_current(record, {}, "source") == expected


def test_corrupt_input_invalidates_the_record_of_its_job():
    output, record = write_recorded_output("_cache/trials.npz")
    assert JobRecordStore(DIRECTORY).invalidate_corrupt_files([str(output)]) == []
    assert record.exists()
    output.write_bytes(b"CONTENT")
    assert JobRecordStore(DIRECTORY).invalidate_corrupt_files([str(output)]) == [output]
    assert not record.exists()


def test_error_record_keeps_the_fields_and_is_read_once():
    error = InputError("Marker 'Error! 1' is unknown.", "Marker 'λ' is unknown.")
    ErrorRecord.from_exception(error, "module", "trials.npz").save("sweep-0.5.log")
    record = ErrorRecord.pop("sweep-0.5.log")
    assert (record.error_type, record.message) == ("InputError", str(error))
    assert record.details["problems"] == error.problems
    assert ErrorRecord.pop("sweep-0.5.log") is None
