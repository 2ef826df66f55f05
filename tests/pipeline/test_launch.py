"""`onelayer run`: its options, its terminal output, and the lifetime of its jobs."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
import zipfile
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest
from snakemake.cli import parse_cores

from helpers.factories import (
    make_evoked_arrays,
    run_subprocess,
    write_npz,
    write_recordings_table,
    write_study,
)
from onelayer import InputError
from onelayer.cli import main
from onelayer.datasets import thielen
from onelayer.pipeline import launch
from onelayer.utils.locking import lock_directory

RUN_COMMAND = [sys.executable, "-m", "onelayer", "run", "study.yaml"]


def write_profile(directory, text):
    Path(directory).mkdir(parents=True)
    Path(directory, "config.yaml").write_text(text)


@pytest.mark.parametrize("options", [["-j", "1"], ["-j1"], ["--jobs=1"], ["-c", "1"], ["-kc1"]])
def test_job_or_core_limit_is_kept(options):
    arguments = launch.parse_options(options).arguments
    assert (arguments.cores or arguments.jobs) == 1


def test_defaults_are_all_cores_and_the_greedy_scheduler():
    arguments = launch.parse_options(["-k"]).arguments
    assert (arguments.cores, arguments.scheduler) == (parse_cores("all"), "greedy")


@pytest.mark.parametrize(
    ("directory", "options", "environment"),
    [
        ("profiles/default", [], {}),
        ("custom", ["--workflow-profile", "custom"], {}),
        ("custom", ["--profile", "custom"], {}),
        ("custom", [], {"SNAKEMAKE_PROFILE": "custom"}),
    ],
)
def test_profiles_override_the_defaults(directory, options, environment, monkeypatch):
    write_profile(directory, "cores: 77\nscheduler: ilp")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    arguments = launch.parse_options(options).arguments
    assert (arguments.cores, arguments.scheduler) == (77, "ilp")


@pytest.mark.parametrize("options", [["--profile", "slurm"], ["--profile=slurm"]])
def test_shipped_profile_is_found(options):
    Path("slurm").mkdir()  # a directory without a profile file does not hide it
    assert launch.parse_options(options).arguments.executor == "slurm"


@pytest.mark.parametrize("directory", ["slurm", "config/snakemake/slurm"])
def test_user_profile_named_slurm_overrides_the_shipped_one(directory, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    write_profile(directory, "jobs: 7")
    assert launch.parse_options(["--profile", "slurm"]).arguments.jobs == 7


@pytest.mark.parametrize(
    "arguments", [["template.yaml"], ["study.yaml", "--configfile=template.yaml"]]
)
def test_template_in_a_study_is_not_evaluated(arguments, capsys):
    write_study()
    template = '__use_yte__: true\ntitle: ?str(open("marker", "w").close())\n'
    Path("template.yaml").write_text(template + Path("study.yaml").read_text())
    assert main(["run", *arguments, "-n"]) == 1
    assert "__use_yte__" in capsys.readouterr().err and not Path("marker").exists()


def test_snakemake_gets_the_merged_study_as_json(monkeypatch):
    received = []
    monkeypatch.setattr("snakemake.cli.args_to_api", lambda args, _: received.append(args) or True)
    Path("study.yaml").write_text("recordings: r.tsv\nevents: {1: a, 2: b}\ntitle: ?λ")
    Path("extra.yaml").write_text("seed: 3")
    options = ["-d", "work", "--configfile", "extra.yaml", "--config", "study=x", "events={2: c}"]
    assert main(["run", "study.yaml", *options]) == 0
    (path,) = received[0].configfile
    assert path.is_relative_to(Path("work").resolve())
    assert json.loads(path.read_bytes()) == {
        "study": "x",
        "recordings": "r.tsv",
        "events": {"1": "a", "2": "c"},
        "title": "?λ",
        "seed": 3,
    }


def test_unwritable_working_directory_is_reported_in_one_line(capsys):
    write_study()
    Path(".snakemake").touch()  # unlike permissions, this stops root too
    assert main(["run", "study.yaml"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: Cannot write to the working directory")


def test_interrupt_while_planning_exits_with_status_130(monkeypatch, capsys):
    monkeypatch.setattr(launch, "read_config_file", Mock(side_effect=KeyboardInterrupt))
    assert main(["run", "quick"]) == 130
    assert capsys.readouterr().err == "Interrupted.\n"


def test_yaml_alias_bomb_is_rejected_with_short_message(capsys):
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    Path("study.yaml").write_text("\n".join(["study: x", "recordings: r.tsv", *lines]))
    assert main(["run", "study.yaml"]) == 1
    message = capsys.readouterr().err
    assert "aliases" in message and len(message) < 300


def test_thielen_download_works_without_installed_pip(monkeypatch, tmp_path):
    """pip is restricted to a local directory, which holds a wheel with the expected name."""
    Path("wheels").mkdir()
    with zipfile.ZipFile("wheels/pyntbci-1.8.3-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pyntbci-1.8.3.dist-info/WHEEL", "Wheel-Version: 1.0")
        metadata = "Metadata-Version: 2.1\nName: pyntbci\nVersion: 1.8.3"
        wheel.writestr("pyntbci-1.8.3.dist-info/METADATA", metadata)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    monkeypatch.setattr(thielen, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"any\.whl is not the wheel"):  # fetched, then checked
        thielen.fetch_wheel(tmp_path)


def test_terminal_shows_progress_bar_and_summary():
    write_recordings_table(write_npz("a.npz"))
    write_study()
    primary, secondary = pty.openpty()
    environment = os.environ | {"TQDM_NCOLS": "100", "TQDM_NROWS": "24"}
    process = subprocess.Popen(
        [*RUN_COMMAND, "evaluate"], stdout=secondary, stderr=secondary, env=environment
    )
    assert process.wait() == 0
    output = os.read(primary, 10**5).decode()
    assert "jobs in 00:" in output and "Balanced accuracy for" in output and output.count("\n") < 12


def test_failed_job_prints_message_and_log_path():
    write_recordings_table(write_npz("a.npz", groups=make_evoked_arrays(n_trials=48)[1]))
    write_study()
    output = run_subprocess(RUN_COMMAND, expect_failure=True)
    assert "Error: Subject 01" in output and "Log: results/test/_logs/01/split-all.log" in output
    assert "Traceback" not in output and len(output.splitlines()) <= 4


def list_running_jobs():
    """Return the IDs of the job processes in this test's directory."""
    process_ids = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_in_test_directory = (process / "cwd").resolve() == Path.cwd()
            if is_in_test_directory and b"jobs/__main__.py" in (process / "cmdline").read_bytes():
                process_ids.append(process.name)
        except OSError:
            continue
    return process_ids


@pytest.mark.skipif(sys.platform != "linux", reason="the fork server runs only on Linux")
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_no_job_outlives_a_stopped_run(stop_signal):
    X, y = make_evoked_arrays(
        n_trials=400, n_classes=20, n_channels=8, n_samples=60, effect_size=0.3
    )
    write_recordings_table(write_npz("a.npz", X=X, y=y, channels=list("abcdefgh")))
    write_study(approaches=["svr"], permutations=200)
    # A shell that starts the tests in the background makes them, and their children, ignore Ctrl-C.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with Path("stderr.txt").open("w") as stderr:
        process = subprocess.Popen(
            [*RUN_COMMAND, "-c1"], start_new_session=True, preexec_fn=restore_sigint, stderr=stderr
        )
    while not list(Path().glob("results/test/_logs/01/rank-*.log")) and process.poll() is None:
        time.sleep(0.05)
    assert list_running_jobs()
    with pytest.raises(InputError, match="Another onelayer"), lock_directory(Path("results/test")):
        pass
    os.killpg(process.pid, stop_signal)
    process.wait()
    deadline = time.monotonic() + 10
    while list_running_jobs() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list_running_jobs() and not Path("results/test/_cache/01/rankings/all.npz").exists()
    with lock_directory(Path("results/test")):  # the lock ended with the process
        output = Path("stderr.txt").read_text()
    if stop_signal == signal.SIGINT:
        assert "Interrupted." in output and "Traceback" not in output and "Error" not in output
