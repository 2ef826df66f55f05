"""Calibration of the statistics, over thousands of whole studies through `decode`."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import permutation_test_score

import onelayer
from benchmarks import designs
from benchmarks.common import format_markdown_table
from benchmarks.designs import CONFOUNDED_DESIGNS, UNCONFOUNDED_DESIGNS, DesignGenerator
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.registry import PRESETS
from onelayer.stats import confounds, group
from onelayer.stats.best_approach import select_best_approach

SPLIT_COUNTS = (1, 2, 3, 10)  # studies take these in turn
NULL_STUDY_COUNT = 64  # of each design
GROUP_SIZES = (2, 4, 8, 20)
COMPARED_APPROACHES = ["linear", "structured"]
WEAK_EFFECT_SIZE = 1.05  # an effect of this size over √trials is found about two times in three
CHANNEL_CASES = [  # trials, channels, informative channels, size of the effect
    (20, 32, 32, 0.2),
    (40, 8, 8, 0.2),
    (100, 16, 16, 0.1),
    (40, 16, 1, 0.45),
    (100, 16, 2, 0.25),
    (400, 16, 1, 0.25),
]


def run_parameter_grid(study: Callable[..., pd.DataFrame], *choices: Iterable[Any]) -> pd.DataFrame:
    """Return the rows of ``study`` for every combination of ``choices``."""
    rows = Parallel(n_jobs=-1)(delayed(study)(*arguments) for arguments in product(*choices))
    return pd.concat(rows, ignore_index=True)


def compute_study_summary(
    trials: Trials, approaches: Sequence[str], seed: int, **keys: Any
) -> pd.DataFrame:
    keys = {"seed": seed, "progress": False, "n_jobs": 1} | keys
    return onelayer.decode(trials, approaches=list(approaches), **keys).summary.assign(seed=seed)


def make_design_rng(design: DesignGenerator, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, *design.__name__.encode()])


def run_simulated_study(
    design: DesignGenerator, seed: int, approaches: Sequence[str], size: float = 0
) -> pd.DataFrame:
    trials = design(rng := make_design_rng(design, seed))
    if size:
        trials = designs.add_effect(trials, rng, size)
    rows = compute_study_summary(
        trials, approaches, seed, permutations=SPLIT_COUNTS[seed % len(SPLIT_COUNTS)]
    )
    return rows.assign(design=design.__name__.replace("_", " "), size=size)


def sample_group_summaries(
    studies: pd.DataFrame, count: int, sizes: Sequence[int] = GROUP_SIZES
) -> pd.DataFrame:
    """Return group tables of subjects drawn from the studies of one design and approach."""
    rng = np.random.default_rng(0)
    populations = [part for _, part in studies.groupby(["design", "approach"])]
    subjects = (
        populations[number % len(populations)].sample(rng.choice(sizes), random_state=rng)
        for number in range(count)
    )
    return pd.concat(map(group.build_group_summary_table, subjects))


def compute_linear_best_fraction(studies: pd.DataFrame) -> float:
    pairs = studies[studies["approach"].isin(COMPARED_APPROACHES)].groupby(["design", "seed"])
    return float(np.mean([select_best_approach(pair) == "linear" for _, pair in pairs]))


def count_interval_contradictions(studies: pd.DataFrame) -> int:
    above, p = studies["ci_low"] > studies["chance"], studies["p_value"]
    return int(np.sum(np.where(above, p > 0.1, p < 0.01)))


def is_true_rate_covered(studies: pd.DataFrame) -> pd.Series:
    """Return whether each interval holds the mean rate of the other studies of its kind."""
    similar_studies = studies.groupby(["design", "approach", "size", "n_trials", "n_classes"])[
        "test_rate"
    ]
    truth = (similar_studies.transform("sum") - studies["test_rate"]) / (
        similar_studies.transform("size") - 1
    )
    return truth.between(studies["ci_low"], studies["ci_high"])


def generate_weak_effect_trials(n: int, seed: int) -> Trials:
    rng = np.random.default_rng([n, seed])
    return designs.add_effect(
        designs.generate_null_trials(rng, n, 4), rng, WEAK_EFFECT_SIZE / np.sqrt(n), 2
    )


def run_power_study(n: int, seed: int) -> pd.DataFrame:
    """Return our p-values on a simulated effect, and that of scikit-learn's permutation test."""
    trials = generate_weak_effect_trials(n, seed)
    ridge = RidgeClassifier(alpha=10 * n)  # a strong penalty is the best for white noise
    *_, p = permutation_test_score(ridge, trials.X.reshape(n, -1), trials.y, random_state=seed)
    return compute_study_summary(trials, COMPARED_APPROACHES, seed).assign(peer=p)


def run_confound_check(design: DesignGenerator, seed: int) -> pd.DataFrame:
    confound = confounds.check_time_confound(
        design(make_design_rng(design, seed)), SplitConfig(seed=seed)
    )
    return pd.DataFrame(
        {"design": [design.__name__.replace("_", " ")], "marked": confound.is_confounded}
    )


def compare_channel_selection(case: tuple[int, int, int, float], seed: int) -> pd.DataFrame:
    n, channels, informative, size = case
    rng = np.random.default_rng([n, seed])
    trials = designs.add_effect(
        designs.generate_null_trials(rng, n, channels), rng, size, informative
    )
    result = onelayer.decode(trials, approaches=["linear"], permutations=3, n_jobs=1)
    all_channels = result.rates[result.rates["n_channels"] == channels].dropna(
        subset="validation_rate"
    )
    best = all_channels.sort_values(["validation_rate", "lambda2"]).groupby("permutation").tail(1)
    rates = {"chosen": result.summary["test_rate"].item(), "all": best["test_rate"].mean()}
    return pd.DataFrame([{"case": case} | rates])


def decode_muse_runs(
    directory: Path, approaches: Sequence[str] = COMPARED_APPROACHES
) -> pd.DataFrame:
    """Decode each run of the N170 and P300 recordings as a subject of its own."""
    files = sorted([*directory.glob("muse-n170/*.csv"), *directory.glob("muse-p300/*.csv")])
    names = [f"run{number}" for number in range(len(files))]
    with TemporaryDirectory() as temporary_directory:
        manifest = Path(temporary_directory, "recordings.csv")
        pd.DataFrame({"subject": names, "path": map(Path.resolve, files)}).to_csv(
            manifest, index=False
        )
        keys = {"study": "muse", "recordings": str(manifest), "window": [0, 0.8]}
        runs = [onelayer.load_trials(keys, name, bandpass=[1, 30], decimate=4) for name in names]
    return pd.concat(compute_study_summary(trials, approaches, 0) for trials in runs)


def format_mean_percent(flags: Any) -> str:
    return f"{np.mean(flags):.1%}"


def false_findings() -> str:
    studies = run_parameter_grid(
        run_simulated_study, UNCONFOUNDED_DESIGNS, range(NULL_STUDY_COUNT), [list(PRESETS)]
    )
    numbers = run_parameter_grid(
        run_simulated_study,
        [designs.numeric_target],
        range(NULL_STUDY_COUNT),
        [["linear", "svr", "structured"]],
    )
    parts = {f"`{name}`": part for name, part in studies.groupby("approach", sort=False)}
    parts |= {f"{name}, all presets": part for name, part in studies.groupby("design", sort=False)}
    parts |= {
        "a numeric target": numbers,
        "groups of 2 to 20": sample_group_summaries(studies, 2000),
    }
    rates = format_markdown_table(
        ["Noise", "Tests", "p < 0.05", "p < 0.01", "Marked as confounded"],
        (
            (
                name,
                len(t),
                *map(format_mean_percent, (t.p_value < 0.05, t.p_value < 0.01, t.confounded)),
            )
            for name, t in parts.items()
        ),
    )
    best_fraction = compute_linear_best_fraction(studies)
    note = f"Of `linear` and `structured`, `linear` leads in {best_fraction:.0%} of the studies."
    return f"{rates}\n\n{note}"


def power() -> str:
    studies = run_parameter_grid(run_power_study, [20, 40, 100, 1000], range(80))
    findings = studies.assign(ours=studies["p_value"] < 0.05, peer=studies["peer"] < 0.05)
    text = format_markdown_table(
        ["Trials", "`linear`", "`structured`", "`permutation_test_score`"],
        (
            (
                n,
                *(format_mean_percent(t.ours[t.approach == name]) for name in COMPARED_APPROACHES),
                format_mean_percent(t.peer),
            )
            for n, t in findings.groupby("n_trials")
        ),
    )
    if directory := os.environ.get("ONELAYER_TEST_DATA"):
        runs = decode_muse_runs(Path(directory))
        finding_counts = (runs["p_value"] < 0.05).groupby(runs["approach"]).sum()
        text += (
            f"\n\nOf {len(runs) // len(COMPARED_APPROACHES)} single Muse runs (N170 and P300), "
            f"`linear` finds the effect in {finding_counts['linear']} and "
            f"`structured` in {finding_counts['structured']}."
        )
    return text


def intervals() -> str:
    studies = run_parameter_grid(
        run_simulated_study, UNCONFOUNDED_DESIGNS, range(64), [COMPARED_APPROACHES], [0.15, 0.3]
    )
    studies["covered"] = is_true_rate_covered(studies)
    parts = [*studies.groupby("design", sort=False), ("all", studies)]
    return format_markdown_table(
        ["Design", "Intervals", "Cover the true rate", "Mean width", "Contradict p"],
        (
            (
                name,
                len(t),
                format_mean_percent(t.covered),
                format_mean_percent(t.ci_high - t.ci_low),
                count_interval_contradictions(t),
            )
            for name, t in parts
        ),
    )


def confounded_designs() -> str:
    flags = run_parameter_grid(run_confound_check, CONFOUNDED_DESIGNS, range(200)).groupby(
        "design", sort=False
    )["marked"]
    return format_markdown_table(
        ["Confounded design", "Marked, of 200"],
        ((name, format_mean_percent(m)) for name, m in flags),
    )


def channel_choice() -> str:
    rates = run_parameter_grid(compare_channel_selection, CHANNEL_CASES, range(30)).groupby(
        "case", sort=False
    )
    return format_markdown_table(
        ["Trials", "Channels", "Informative", "With the chosen channels", "With all"],
        (
            (*case[:3], format_mean_percent(t["chosen"]), format_mean_percent(t["all"]))
            for case, t in rates
        ),
    )
