"""Factories of small trials and studies, and wrappers that run the workflow."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import onelayer
from onelayer.core.trials import Provenance, Trials
from onelayer.io.registry import open_run
from onelayer.preprocessing.epoching import extract_trials
from onelayer.study.schema import Study
from onelayer.study.subjects import plan_subjects

ROOT = Path(__file__).parents[2]
TARGET_MAGNITUDE = np.log(99)
SUBPROCESS_TIMEOUT_SECONDS = 900
MAX_REPORTED_CHARACTERS = 6000


def make_blob_data(seed, n, features, classes, effect_size=1.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    return rng.normal(size=(n, features)) + effect_size * rng.normal(size=(classes, features))[y], y


def make_signed_targets(y):
    return np.where(y[:, None] == np.unique(y), TARGET_MAGNITUDE, -TARGET_MAGNITUDE)


def make_evoked_arrays(
    seed=0, n_trials=120, n_classes=3, n_channels=3, n_samples=16, effect_size=1.0, effect_channel=1
):
    """Return X and y of trials whose classes differ only on ``effect_channel``."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_trials) % n_classes)
    X = rng.normal(size=(n_trials, n_channels, n_samples))
    X[:, effect_channel] += effect_size * rng.normal(size=(n_classes, n_samples))[y]
    return X, y


def make_trials_from_arrays(X, y, continuous=False, features="waveform", target=None, **columns):
    table = {"label": np.asarray(y).astype(str), "run": 0, "onset": np.arange(len(y), dtype=float)}
    table = pd.DataFrame(table | {"duration": 0.0, "group": np.arange(len(y))} | columns)
    channels = [f"ch{index + 1}" for index in range(X.shape[1])]
    origin = Provenance({"features": features, "target": target}, 64.0, continuous, float(X.std()))
    return Trials(X.astype("f4"), 64.0, channels, table, np.arange(X.shape[2]) / 64, origin)


def make_study_config(**config):
    return Study.from_mapping({"study": "test", "recordings": "recordings.tsv"} | config)


def decode_final_model(trials, approach="linear", settings=None):
    result = onelayer.decode(trials, approaches={approach: settings}, permutations=1)
    return next(iter(result.models.values()))[approach]


def decode_to_summary(trials, approaches=("linear",), **config):
    """Return the summary table of `onelayer.decode`, indexed by approach."""
    return onelayer.decode(trials, approaches=approaches, **config).summary.set_index("approach")


def write_recordings_table(*rows, name="recordings.tsv"):
    """Write a table whose rows are each a path, (subject, path) or (subject, path, events)."""
    rows = [(*row, "")[:3] if isinstance(row, tuple) else ("01", row, "") for row in rows]
    pd.DataFrame(rows, columns=["subject", "path", "events"]).to_csv(name, sep="\t", index=False)


def extract_subject_trials(*rows, **config):
    """Validate the study, and return the first subject's trials and event log."""
    if rows:
        write_recordings_table(*rows)
    study = make_study_config(**config)
    subject = next(iter(plan_subjects(study).values()))
    return extract_trials([open_run(run, study) for run in subject.runs], study)


def write_npz(path, seed=0, **overrides):
    X, y = make_evoked_arrays(seed, n_trials=48, n_channels=2)
    np.savez(path, **{"X": X, "y": y, "sfreq": 64, "channels": ["Cz", "Pz"]} | overrides)
    return path


def write_study(**config):
    config = {"study": "test", "recordings": "recordings.tsv", "permutations": 2} | config
    config = {"approaches": {"linear": {}}, "figures": {"formats": ["png"], "dpi": 50}} | config
    Path("study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def build_snakemake_command(*arguments, root=ROOT, cores=1):
    files = [f"--snakefile={root / 'Snakefile'}", "--configfile=study.yaml"]
    return [sys.executable, "-m", "snakemake", *files, f"--cores={cores}", *arguments]


def run_subprocess(command, expect_failure=False, **options):
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=SUBPROCESS_TIMEOUT_SECONDS, **options
    )
    output = process.stdout + process.stderr
    assert bool(process.returncode) == expect_failure, output[-MAX_REPORTED_CHARACTERS:]
    return output


def invoke_snakemake(*arguments, expect_failure=False, **options):
    return run_subprocess(build_snakemake_command(*arguments, **options), expect_failure)


def list_planned_jobs(*arguments, **options):
    """Return the jobs of a dry run, each as its rule name followed by its wildcard values."""
    output = invoke_snakemake("-n", *arguments, **options)
    blocks = re.split(r"^(?:local)?rule ", output, flags=re.MULTILINE)[1:]
    jobs = set()
    for block in blocks:
        wildcards = re.search(r"^    wildcards: (.*)", block, re.M)
        values = re.findall(r"=([^,]*)", wildcards[1]) if wildcards else []
        jobs.add(" ".join([block.split(":")[0], *values]))
    return jobs


def read_result_tables(directory="results/test"):
    files = [path for path in Path(directory).rglob("*.tsv") if not path.name.startswith(".")]
    assert files
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}
