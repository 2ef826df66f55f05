"""False findings and power of every test, on designs with few independent units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks import designs
from benchmarks.common import format_markdown_table
from onelayer.analyses.base import (
    GROUP_TABLE,
    MAIN_TABLE,
    AnalysisSubject,
    Tables,
    aggregate_analysis_tables,
    compute_analysis_tables,
)
from onelayer.analyses.common.refitting import refit_and_evaluate
from onelayer.analyses.generalization import GeneralizationAnalysis
from onelayer.analyses.time import TimeAnalysis
from onelayer.analyses.transfer import TransferAnalysis
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.config.split import SplitConfig
from onelayer.core.targets import standardize_columns
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, FittedDecoder
from onelayer.model_selection.splits import draw_distinct_splits
from onelayer.model_selection.training_set import TrainingSet
from onelayer.stats import confounds, group
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

ALPHA = 0.05
NULL_STUDIES, EFFECT_STUDIES = 200, 50
UNIT_COUNTS = (2, 3, 4, 6, 12, 20)  # per class
SPLIT_SETTINGS = ((0.3, 10), (0.2, 10), (0.1, 3), (0.5, 10))  # test_fraction and permutations
CHANNELS, TRIALS_PER_UNIT = 8, 4
EFFECT_SAMPLES = slice(5, 11)
EFFECT_SIZE = 1.7  # over √units. It is found in about two studies of three.
GROUP_SIZE, GROUP_EFFECT_SIZE = 8, 1.0
WINDOW = 4 / designs.SFREQ
TESTS = {
    "`time`": TimeAnalysis(),
    "By the maximum": TimeAnalysis(correction="maximum"),
    "With an approach": TimeAnalysis(approaches=["plain"], window=WINDOW, step=WINDOW),
    "`generalization`": GeneralizationAnalysis(),
}


@dataclass(frozen=True)
class LinearScores(FittedDecoder):
    mean: Array
    weights: Array

    def compute_scores(self, X: Array) -> Array:
        return np.asarray((X.reshape(len(X), -1) - self.mean) @ self.weights)


class PlainDecoder(Decoder):
    """The limit of ridge at a large λ². It chooses nothing, so thousands of studies are quick."""

    def fit(self, training_set: TrainingSet) -> FittedDecoder:
        X, target, y = (
            training_set.trials.X.reshape(len(training_set.trials), -1),
            training_set.trials.target,
            training_set.trials.y,
        )
        weights = target.compute_weights(y)
        mean = weights @ X / len(X)
        return LinearScores(mean, (X - mean).T * weights @ target.encode_targets(y) / len(X))

    def describe_method(self, config: PreprocessingConfig) -> str:
        return "correlates trials with the class means"

    def estimate_cost(self, size: DataShape) -> ComputeCost:
        return ComputeCost()


@dataclass(frozen=True)
class Cell:
    """One design, and the split keys of its studies."""

    name: str
    generate: Callable[[Generator], Trials]
    keys: dict[str, Any]
    split_count: int = 10


def generate_noise(rng: Generator, count: int) -> Array:
    white = rng.standard_normal((count, CHANNELS, designs.SAMPLE_COUNT))
    return np.asarray(lfilter([0.8], [1, -0.6], white))


def generate_units(kind: str, units_per_class: int, rng: Generator) -> Trials:
    """Generate units that each have an offset of their own, and no effect of the label."""
    unit_count = 2 * units_per_class
    labels = designs.generate_shuffled_labels(rng, unit_count)
    if kind == "trials":
        return designs.build_trials(generate_noise(rng, unit_count), labels)
    units = np.repeat(np.arange(unit_count), TRIALS_PER_UNIT)
    units = rng.permutation(units) if kind in ("exemplars", "groups") else units
    X = generate_noise(rng, unit_count)[units] + generate_noise(rng, len(units))
    if kind == "doses":
        doses = rng.standard_normal(unit_count)[units]
        return designs.build_trials(X, 0 * units, True, run=units, value=doses)
    columns = {"exemplars": "exemplar", "groups": "group", "runs": "run", "blocks": "unnamed"}
    return designs.build_trials(
        X, labels[units], kind in ("runs", "blocks"), **{columns[kind]: units}
    )


def list_grid_cells() -> Iterator[Cell]:
    """Yield each kind of unit at each count. The split settings rotate, as in a Latin square."""
    for row, kind in enumerate(["exemplars", "runs", "doses", "groups", "trials", "blocks"]):
        for column, count in enumerate(UNIT_COUNTS):
            if count < 3 and kind in ("groups", "trials", "blocks"):  # which cannot be split
                continue
            fraction, split_count = SPLIT_SETTINGS[(row + column + 2) % len(SPLIT_SETTINGS)]
            keys = {
                "test_fraction": fraction,
                "split": "exemplar" if kind == "exemplars" else "auto",
            }
            name = f"{count} + {count} {kind}, {fraction:g}, {split_count} splits"
            yield Cell(name, partial(generate_units, kind, count), keys, split_count)


def list_other_cells() -> Iterator[Cell]:
    for design in [
        designs.smooth_noise,
        designs.artefacts_and_a_rare_class,
        designs.long_drift,
        designs.many_classes,
        designs.unequal_classes,
        designs.drift,
        designs.overlapping_windows,
        designs.randomised_blocks,
        designs.numeric_target,
        designs.autocorrelated_target,
        designs.merged_markers,
        designs.merged_markers_in_blocks,
        designs.one_class_sessions,
    ]:
        yield Cell(design.__name__.replace("_", " ").capitalize(), design, {})


def add_effect(trials: Trials, rng: Generator, size: float) -> Trials:
    """Add a sustained effect, scaled by the noise of the mean of the trials' label contrast."""
    contrast = standardize_columns(trials.target.encode_targets(trials.y)[:, -1])
    names = ("exemplar", "unnamed", "session", "marker", "group")
    counts = [trials.table[name].nunique() for name in names if name in trials.table]
    counts.append(trials.table["run"].nunique())
    unit_count = min(count for count in counts if count > max(len(trials.classes), 3))
    X = trials.X.copy()
    pattern = rng.choice([-1, 1], X.shape[1]) * np.median(X.std(axis=0)) / X.shape[1] ** 0.25
    X[..., EFFECT_SAMPLES] += size / np.sqrt(unit_count) * np.outer(contrast, pattern)[..., None]
    return replace(trials, X=X)


def build_subject(trials: Trials, cell: Cell, name: str = "01") -> AnalysisSubject:
    """Return a subject with a study's splits, less the validation folds that no fit here uses."""
    split_config = SplitConfig(**cell.keys)
    draws = [draw for _, draw in draw_distinct_splits(trials, split_config, cell.split_count)]
    return AnalysisSubject(name, trials, split_config, draws, False, [], None)


def measure_analysis(analysis: Any, subjects: list[AnalysisSubject]) -> Tables:
    decoder = PlainDecoder() if analysis.approaches else None
    parts = [subjects] if analysis.spans_subjects else [[subject] for subject in subjects]
    return aggregate_analysis_tables(
        analysis, [compute_analysis_tables(analysis, part, "plain", decoder) for part in parts]
    )


def run_study(cell: Cell, seed: int, effect_size: float) -> dict[str, bool]:
    """Return whether each test finds anything in one study, and whether the study is marked."""
    rng = np.random.default_rng([seed, *cell.name.encode()])
    trials = cell.generate(rng)
    subject = build_subject(add_effect(trials, rng, effect_size) if effect_size else trials, cell)
    findings = {
        "Summary": refit_and_evaluate(subject, PlainDecoder(), subject.splits)["p_value"] < ALPHA
    }
    for name, analysis in TESTS.items():
        tables = analysis.compute_tables([subject], PlainDecoder() if analysis.approaches else None)
        findings[name] = (tables[MAIN_TABLE]["p_value"] < ALPHA).any()
    if not effect_size:
        findings["Marked"] = confounds.check_time_confound(
            trials, subject.split_config
        ).is_confounded
    return findings


def generate_shared_order(rng: Generator, subject_count: int) -> list[Trials]:
    """Generate subjects with one order of labels, and one drift under their own noise."""
    y = designs.generate_shuffled_labels(rng, 60)
    drift = np.cumsum(designs.generate_noise(rng, 60), axis=0) / np.sqrt(60)
    drift += np.linspace(-1, 1, 60)[:, None, None] * designs.generate_noise(rng, 1)
    return [
        designs.build_trials(designs.generate_noise(rng, 60) + drift, y, True)
        for _ in range(subject_count)
    ]


GROUP_DESIGNS: dict[str, Callable[[Generator], list[Trials]]] = {
    "2 subjects": lambda rng: [designs.generate_null_trials(rng, 40) for _ in range(2)],
    "8 subjects": lambda rng: [designs.generate_null_trials(rng, 40) for _ in range(8)],
    "8 subjects, one order and drift": partial(generate_shared_order, subject_count=8),
    "16 subjects, reaction time rises": lambda rng: [
        designs.reaction_time_trend(rng) for _ in range(16)
    ],
}


def run_group_study(design: str, seed: int, effect_size: float) -> dict[str, bool]:
    """Return whether each of the group's tests finds anything in one study."""
    rng, cell = np.random.default_rng([seed, *design.encode()]), Cell(design, designs.drift, {}, 3)
    subjects = []
    for index, trials in enumerate(GROUP_DESIGNS[design](rng)):
        if effect_size:  # with the same pattern in everyone
            trials = add_effect(trials, np.random.default_rng(seed), effect_size)
        subjects.append(build_subject(trials, cell, str(index)))
    rows = [refit_and_evaluate(subject, PlainDecoder(), subject.splits) for subject in subjects]
    summary = pd.DataFrame(rows).assign(metric=trials.target.metric.key)
    findings = {"Summary": group.estimate_group_metric(summary).p_value < ALPHA}
    for name in "`time`", "`generalization`":
        findings[name] = (
            measure_analysis(TESTS[name], subjects)[GROUP_TABLE]["p_value"] < ALPHA
        ).any()
    if len(subjects) <= GROUP_SIZE:  # the matrix grows with the square of their number
        tables = measure_analysis(TransferAnalysis(by="subject", approaches=["plain"]), subjects)
        findings["`transfer`"] = tables[GROUP_TABLE]["p_value"].iloc[-1] < ALPHA
        findings["Any cell of it"] = (tables[MAIN_TABLE]["p_holm"] < ALPHA).any()
    return findings


def compute_rates(run: Callable[..., dict], design: Any, count: int, effect: float) -> pd.Series:
    studies = Parallel(n_jobs=-1)(delayed(run)(design, seed, effect) for seed in range(count))
    return pd.DataFrame(studies).mean()


def format_rates(run: Callable[..., dict], named_designs: dict[str, Any], effect: float) -> str:
    """Return a table with each test's false findings, and its power in parentheses."""
    null_rates, rows = {}, []
    for name, design in named_designs.items():
        null = null_rates[name] = compute_rates(run, design, NULL_STUDIES, 0)
        power = compute_rates(run, design, EFFECT_STUDIES, effect)
        cells = {
            test: f"{100 * rate:.1f}" + (f" ({100 * power[test]:.0f})" if test in power else "")
            for test, rate in null.items()
        }
        rows.append({"Design": name} | cells)
        print(*rows[-1].values(), sep=" | ", flush=True)
    for name, rates in pd.DataFrame(null_rates).T.agg(["mean", "max"]).iterrows():
        rows.append(
            {"Design": f"**{name}**"} | {test: f"{100 * r:.1f}" for test, r in rates.items()}
        )
    frame = pd.DataFrame(rows).fillna("")
    return format_markdown_table(list(frame), frame.to_numpy())


def measure_subjects() -> str:
    cells = [*list_grid_cells(), *list_other_cells()]
    return format_rates(run_study, {cell.name: cell for cell in cells}, EFFECT_SIZE)


def measure_groups() -> str:
    return format_rates(run_group_study, {name: name for name in GROUP_DESIGNS}, GROUP_EFFECT_SIZE)
