"""`./run`, with fake `uv`, `python3` and `pip` programs that log their arguments."""

import shutil
from pathlib import Path

import pytest

from helpers.factories import ROOT, run_subprocess

SYSTEM_TOOLS = ("dirname", "cksum", "cat", "mkdir", "mktemp", "rm", "cp", "echo")
FAKE_UV = """#!/bin/sh
echo "$*" >>"$CALL_LOG"
case "$*" in
  venv*) mkdir -p "$VIRTUAL_ENV" ;;
  *"$FAILING_ARGUMENT"*) exit 1 ;;
esac
"""
FAKE_PYTHON = """#!/bin/sh
[ ! -e .python-version ] || exit 1  # as pyenv does where the pinned version is not installed
mkdir -p "$3/bin" && cp "$FAKE_DIRECTORY/pip" "$3/bin/pip"
"""
FAKE_PIP = """#!/bin/sh
cp "$FAKE_DIRECTORY/uv" "$(dirname "$0")/uv"
"""


@pytest.fixture
def environment(tmp_path):
    """Return the variables of a machine that has `python3` and no uv."""
    for name in "bin", "fake", "tmp":
        Path(name).mkdir()
    for tool in SYSTEM_TOOLS:
        Path("bin", tool).symlink_to(shutil.which(tool))
    programs = {"fake/uv": FAKE_UV, "fake/pip": FAKE_PIP, "bin/python3": FAKE_PYTHON}
    for path, script in programs.items():
        Path(path).write_text(script)
        Path(path).chmod(0o755)
    for name in "run", "requirements.txt", ".python-version":
        shutil.copy(ROOT / name, name)
    return {
        "PATH": str(tmp_path / "bin"),
        "TMPDIR": str(tmp_path / "tmp"),
        "FAKE_DIRECTORY": str(tmp_path / "fake"),
        "CALL_LOG": str(tmp_path / "calls.log"),
        "FAILING_ARGUMENT": "none",
    }


@pytest.mark.parametrize("program", ["uv", "python3"])
def test_run_builds_pinned_python_with_uv_or_python3_alone(program, environment):
    if program == "uv":
        Path("bin/python3").unlink()
        shutil.copy("fake/uv", "bin/uv")
    assert "started" in run_subprocess(["./run", "echo", "started"], env=environment)
    version = Path(".python-version").read_text().strip()
    assert f"--python {version}" in Path("calls.log").read_text()
    assert not list(Path("tmp").iterdir())


@pytest.mark.parametrize("name", ["requirements.txt", ".python-version"])
def test_run_rebuilds_only_after_pins_change(name, environment):
    assert "Building" in run_subprocess(["./run", "echo"], env=environment)
    assert "Building" not in run_subprocess(["./run", "echo"], env=environment)
    Path(name).write_text("changed\n")
    assert "Building" in run_subprocess(["./run", "echo"], env=environment)


def test_run_reports_missing_compiler_before_other_installs(environment):
    environment["FAILING_ARGUMENT"] = "immutables"
    output = run_subprocess(["./run", "echo"], expect_failure=True, env=environment)
    assert "needs a C compiler" in output
    assert "sync" not in Path("calls.log").read_text()


@pytest.mark.parametrize("step", ["sync", "--editable"])
def test_run_retries_failed_build(step, environment):
    run_subprocess(
        ["./run", "echo"], expect_failure=True, env=environment | {"FAILING_ARGUMENT": step}
    )
    assert "Building" in run_subprocess(["./run", "echo"], env=environment)
