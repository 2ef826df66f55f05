"""Stale results are recomputed, and current ones are not."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from helpers.factories import (
    ROOT,
    build_snakemake_command,
    invoke_snakemake,
    list_planned_jobs,
    run_subprocess,
    write_recordings_table,
    write_study,
)
from helpers.file_writers import SyntheticSignal
from onelayer.utils.locking import lock_directory

pytestmark = pytest.mark.xdist_group("reruns")
RECORDING_ROWS = ("a", "a.vhdr", "a.tsv"), ("b", "b.csv")
CONFIG = {
    "window": [0, 0.25],
    "channels": ["Cz"],
    "permutations": 1,
    "approaches": {"linear": {}, "structured": {}},
}
FIT_RULES = ("cut_trials", "make_splits", "rank_channels", "sweep_lambda", "fit_model")


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Run a study beside a copy of the workflow, and return its directory."""
    directory = tmp_path_factory.mktemp("finished") / "a directory"
    shutil.copytree(
        ROOT / "workflow", directory / "workflow", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("Snakefile", "environment.yml"):
        shutil.copy(ROOT / name, directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        SyntheticSignal().write("a.vhdr")
        SyntheticSignal(seed=1).write("b.csv")
        SyntheticSignal().to_events_table().to_csv("a.tsv", sep="\t", index=False)
        write_recordings_table(*RECORDING_ROWS)
        write_study(**CONFIG)
        invoke_snakemake(root=Path(), cores=2)
    shutil.copytree(directory, directory.with_name("pristine"))
    return directory


@pytest.fixture(autouse=True)
def restore_study(study_directory, monkeypatch):
    """Restore the study and enter it. This runs after the autouse fixture of conftest.py."""
    shutil.rmtree(study_directory)
    shutil.copytree(study_directory.with_name("pristine"), study_directory)
    monkeypatch.chdir(study_directory)


def list_refit_jobs():
    return {job for job in list_planned_jobs(root=Path()) if job.startswith(FIT_RULES)}


def list_subject_jobs(subjects):
    """Return all jobs up to the final models of ``subjects``."""
    rules = "cut_trials {}", "make_splits {} all", "rank_channels {} all"
    jobs = {rule.format(subject) for rule in rules for subject in subjects}
    return jobs | list_fit_jobs(subjects, ["linear", "structured"])


def list_fit_jobs(subjects, approaches):
    return {
        job
        for s in subjects
        for a in approaches
        for job in (f"sweep_lambda {s} {a} all", f"fit_model {s} {a}")
    }


def test_second_run_schedules_no_job():
    assert list_planned_jobs(root=Path()) == set()


def test_new_subject_fits_only_that_subject():
    write_recordings_table(*RECORDING_ROWS, ("c", SyntheticSignal(seed=2).write("c.csv")))
    jobs = list_planned_jobs(root=Path())
    assert {job for job in jobs if job.startswith(FIT_RULES)} == list_subject_jobs("c")
    assert "write_report" in jobs and not {"draw_subject a", "evaluate_subject b"} & jobs


def test_new_or_changed_approach_refits_only_that_approach():
    write_study(
        **CONFIG | {"approaches": {"linear": {}, "structured": {"lambda2": [5]}, "svr": {}}}
    )
    assert list_refit_jobs() == list_fit_jobs("ab", ["structured", "svr"])


def test_new_permutation_of_large_subject_fits_only_new_split():
    """A small subject's splits are one job, since that takes less time than starting several."""
    plan = Path("workflow/onelayer/pipeline/plan.py")
    plan.write_text(plan.read_text().replace("SPLIT_JOBS = 10**6", "SPLIT_JOBS = 0"))
    write_recordings_table(RECORDING_ROWS[0])
    invoke_snakemake("sweep", "models", root=Path(), cores=2)
    write_study(**CONFIG | {"permutations": 2})
    assert list_refit_jobs() == {
        "make_splits a 1",
        "rank_channels a 1",
        "sweep_lambda a linear 1",
        "sweep_lambda a structured 1",
    }


@pytest.mark.parametrize("name", ["a.vhdr", "a.eeg", "a.vmrk", "a.tsv"])
def test_file_with_older_mtime_refits_its_subject(name):
    os.utime(name, (1e9, 1e9))
    assert list_refit_jobs() == list_subject_jobs("a")


def test_changed_key_reruns_from_the_rule_that_reads_it():
    write_study(**CONFIG | {"seed": 1})
    assert list_refit_jobs() == list_subject_jobs("ab") - {"cut_trials a", "cut_trials b"}
    write_study(**CONFIG | {"bandpass": [1, 30]})
    assert list_refit_jobs() == list_subject_jobs("ab")


def test_changed_ranking_reruns_no_splits_and_no_analysis():
    config = CONFIG | {"analyses": {"learning_curve": {"approaches": "linear"}}}
    write_study(**config)
    analysis_path = "results/test/_cache/a/analyses/learning_curve/linear.npz"
    invoke_snakemake(analysis_path, root=Path())
    write_study(**config, ranking="given")
    assert list_planned_jobs(analysis_path, root=Path()) == set()
    ranking_jobs = {"rank_channels a all", "rank_channels b all"}
    assert list_refit_jobs() == ranking_jobs | list_fit_jobs("ab", ["linear", "structured"])


def test_edited_solver_reruns_only_fits():
    with Path("workflow/onelayer/solvers/admm.py").open("a") as file:
        file.write("RELAXATION = 1.5\n")
    assert list_refit_jobs() == list_fit_jobs("ab", ["linear", "structured"])


def test_figure_setting_refits_nothing():
    write_study(**CONFIG | {"figures": {"font_size": 12, "formats": ["svg"]}})
    assert {job.split()[0] for job in list_planned_jobs(root=Path())} == {
        "draw_paper",
        "draw_subject",
        "draw_group",
        "write_report",
        "all",
    }


def test_removed_subject_and_approach_are_absent_from_results():
    write_recordings_table(RECORDING_ROWS[0])
    write_study(**CONFIG | {"approaches": {"linear": {}}})
    assert list_refit_jobs() == set()
    invoke_snakemake(root=Path(), cores=2)
    for name in ("summary.tsv", "rates.tsv", "a/predictions.tsv", "report.html"):
        text = Path("results/test", name).read_text()
        assert "structured" not in text and "\nb\t" not in text and "Subject b" not in text
    assert not Path("results/test/group.tsv").exists()


def test_only_unmodified_pipeline_outputs_are_removed():
    user_files = ["figure1.ai", "group.xlsx", "comparison.R", "ranking.svg", "confusion.png"]
    for name in user_files:  # the last is an output of the pipeline, which the user edits
        Path("results/test", name).write_text("mine")
    write_recordings_table(RECORDING_ROWS[0])
    invoke_snakemake("evaluate", root=Path(), cores=2)
    remaining = {path.name for path in Path("results/test").iterdir() if path.is_file()} - {"_lock"}
    assert remaining == {*user_files, "summary.tsv", "rates.tsv", "differences.tsv", "report.html"}


@pytest.mark.parametrize("change", [{"window": [0, 0.3]}, {"events": {1: "a", 2: "b"}}, "table"])
def test_change_is_detected_without_snakemake_metadata(change):
    shutil.rmtree(".snakemake")
    if change == "table":
        write_recordings_table(RECORDING_ROWS[0], ("b", SyntheticSignal(seed=5).write("other.csv")))
        os.utime("other.csv", (1e9, 1e9))
    else:
        write_study(**CONFIG | change)
    assert list_refit_jobs() == list_subject_jobs("b" if change == "table" else "ab")


def test_renamed_study_keeps_fits_and_detects_change():
    shutil.rmtree(".snakemake")
    Path("results/test").rename("results/renamed")
    write_study(**CONFIG, study="renamed")
    assert list_refit_jobs() == set() and "write_report" in list_planned_jobs(root=Path())
    write_study(**CONFIG | {"window": [0, 0.3]}, study="renamed")
    assert list_refit_jobs() == list_subject_jobs("ab")


def test_fits_of_earlier_trials_are_stale_whatever_their_times():
    write_study(**CONFIG | {"window": [0, 0.3]})
    invoke_snakemake("preprocess", root=Path(), cores=2)
    shutil.rmtree(".snakemake")
    for path in Path("results").rglob("*"):
        os.utime(path, (2e9, 2e9))
    assert list_refit_jobs() == list_subject_jobs("ab") - {"cut_trials a", "cut_trials b"}


def test_results_without_record_are_recomputed():
    shutil.rmtree("results/test/_records")
    assert list_refit_jobs() == list_subject_jobs("ab")


def test_edited_comment_or_docstring_reruns_nothing():
    for path in Path("workflow/onelayer").rglob("*.py"):
        text = (
            path.read_text().replace('    """Return ', '    """Get ').replace('"""', '"""Of: ', 1)
        )
        path.write_text(f"{text}\n# a comment\n")
    assert list_planned_jobs(root=Path()) == set()


def test_job_command_has_no_shell_syntax():
    output = invoke_snakemake("-n", "-p", "--forceall", root=Path())
    commands = re.findall(r"^Shell command: (.*__main__.*)", output, re.M)
    assert commands and all(len(shlex.split(command)) == 5 for command in commands)
    assert not re.search(r"[<>|$;&=]", "".join(commands))


def test_summary_is_printed_when_results_are_current():
    latin1 = {"env": os.environ | {"PYTHONIOENCODING": "latin-1"}, "encoding": "latin-1"}
    output = run_subprocess(build_snakemake_command(root=Path()), **latin1)
    assert "\\u201c" in output  # a quotation mark that Latin-1 lacks
    assert "Nothing to do" in output and "Balanced accuracy for" in output
    assert "Report: results/test/report.html" in output and len(output.splitlines()) < 25


def test_truncated_and_deleted_outputs_are_recomputed():
    os.truncate("results/test/_cache/a/sweeps/linear/all.npz", 100)
    os.truncate("results/test/b/models/linear.npz", 100)
    Path("results/test/b/models/structured.npz").unlink()
    assert list_refit_jobs() == {
        "sweep_lambda a linear all",
        "fit_model b linear",
        "fit_model b structured",
    }


def test_touch_is_refused():
    write_study(**CONFIG | {"seed": 1})
    output = invoke_snakemake("--touch", root=Path(), expect_failure=True)
    assert output.splitlines()[-1].startswith("Error: --touch") and "Balanced" not in output


def test_locked_results_are_refused_from_another_working_directory(tmp_path):
    for name in ("results", "study.yaml", "recordings.tsv", *map(str, Path().glob("[ab].*"))):
        (tmp_path / name).symlink_to(Path(name).resolve())
    with lock_directory(Path("results/test")):
        output = run_subprocess(build_snakemake_command(), expect_failure=True, cwd=tmp_path)
    assert "Error: Another onelayer process" in output
    assert "Balanced" not in output and "Traceback" not in output
