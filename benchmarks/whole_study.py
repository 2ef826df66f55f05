"""Wall-clock time of whole studies, from an empty directory, on two cores."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from benchmarks.common import (
    Row,
    build_onelayer_command,
    format_duration,
    format_markdown_table,
    make_synthetic_trials,
    measure_process,
)
from onelayer.config.datasets import SimulationConfig
from onelayer.datasets.simulation import simulate_session

CHANNELS = ["Fz", "Cz", "Pz", "Oz", "C3", "C4", "P3", "P4"]
SMALL_STUDY_SUBJECTS, SMALL_STUDY_TRIALS = 8, 200
Command = list[str]


def write_study(directory: Path, files: Sequence[str], **config: object) -> None:
    """Write study.yaml and its recordings table, with one subject per file."""
    subjects = [f"s{index:03d}" for index in range(len(files))]
    pd.DataFrame({"subject": subjects, "path": files}).to_csv(directory / "files.csv", index=False)
    config |= {"study": "study", "recordings": "files.csv", "approaches": ["linear", "structured"]}
    (directory / "study.yaml").write_text(yaml.safe_dump(config))


def write_hundred_recordings(directory: Path) -> list[str]:
    """Simulate one session of the quick study for each of 100 subjects, and return the paths."""
    config = SimulationConfig(classes=10, trials=10, sessions=1, duration=0.8, sfreq=250)
    files = [f"many/sub-{index:03d}/run_raw.fif" for index in range(100)]
    for subject, file in enumerate(files, start=1):
        (directory / file).parent.mkdir(parents=True)
        simulate_session(config, subject, 0).save(directory / file, verbose="error")
    return files


def prepare_default_study(directory: Path) -> list[Command]:
    return [["run", "default"]]


def prepare_small_study(directory: Path) -> list[Command]:
    trials = make_synthetic_trials(SMALL_STUDY_SUBJECTS * SMALL_STUDY_TRIALS, len(CHANNELS), 64, 4)
    files = [f"{index}.npz" for index in range(SMALL_STUDY_SUBJECTS)]
    for file, rows in zip(files, np.split(np.arange(len(trials)), len(files)), strict=True):
        np.savez(directory / file, X=trials.X[rows], y=trials.y[rows], sfreq=64, channels=CHANNELS)
    write_study(directory, files)
    return [["run", "study.yaml"]]


def prepare_dry_runs(directory: Path) -> list[Command]:
    write_study(directory, write_hundred_recordings(directory), window=[0, 0.8], decimate=4)
    return [["run", "study.yaml", "-n"]] * 2


# Each function writes a study's inputs and returns its commands, one per row label.
STUDIES: dict[Callable[[Path], list[Command]], list[str]] = {
    prepare_default_study: ["The default study"],
    prepare_small_study: ["8 subjects of 200 trials × 8 channels, to the report"],
    prepare_dry_runs: ["A first dry run of 100 subjects", "The same again"],
}


def measure_studies() -> Iterator[Row]:
    for prepare_study, labels in STUDIES.items():
        with TemporaryDirectory() as directory:
            for label, arguments in zip(labels, prepare_study(Path(directory)), strict=True):
                command = build_onelayer_command(*arguments, "--cores", "2")
                seconds, _ = measure_process(command, Path(directory))
                yield label, format_duration(seconds)


def build_section() -> str:
    return format_markdown_table(["Work", "Time"], measure_studies())
