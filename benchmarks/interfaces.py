"""Speed of every command, and of every estimator against the most similar one in scikit-learn."""

import cProfile
import inspect
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.svm import SVR

import onelayer
from benchmarks.common import (
    Row,
    build_onelayer_command,
    format_duration,
    format_markdown_table,
    format_speedup,
    make_synthetic_trials,
    measure_process,
    time_call,
)
from benchmarks.whole_study import write_hundred_recordings, write_study
from onelayer.config.loader import read_config_file
from onelayer.core.targets import encode_class_targets
from onelayer.evaluation.tables import build_differences_table, build_summary_table
from onelayer.features.scaling import RangeScaling
from onelayer.pipeline.job_resources import ResourceEstimator
from onelayer.pipeline.plan import WorkflowPlan
from onelayer.stats.confounds import check_time_confound
from onelayer.utils.typing import Array

FitProblem = tuple[Any, Array, Array]  # an estimator, its inputs and its targets
STATISTICS_FUNCTIONS = check_time_confound, build_summary_table, build_differences_table
MAX_PREDICTION_DIFFERENCE = 0.02  # between EpsilonSVR and SVR


def measure_commands() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        directory = Path(name)

        def time_command(*arguments: str) -> str:
            seconds, _ = measure_process(build_onelayer_command(*arguments), directory)
            return format_duration(seconds)

        recording = "data/generated/quick/sub-01_ses-1_raw.fif"
        yield "`onelayer --help`", time_command("--help")
        yield "`onelayer run quick`, first run", time_command("run", "quick")
        yield "the same, with nothing to do", time_command("run", "quick")
        yield "`onelayer inspect`", time_command("inspect", recording)
        model = "results/quick/01/models/structured.npz"
        yield "`onelayer predict`", time_command("predict", model, recording)
        yield "a dry run of the default study", time_command("run", "default", "-n")
        write_hundred_recordings(directory)
        yield "`onelayer init`, 100 subjects", time_command("init", "many")


def get_cumulative_seconds(profile: cProfile.Profile, function: Callable[..., Any]) -> float:
    code = inspect.unwrap(function).__code__
    (entry,) = (entry for entry in profile.getstats() if entry.code is code)
    return entry.totaltime


def measure_decode() -> Iterator[Row]:
    """Yield the time of `decode`, and the fraction spent on statistics and the confound check."""
    for shape in (80, 4, 32, 2), (600, 32, 64, 6), (100_000, 2, 16, 10):
        trials = make_synthetic_trials(*shape)
        for approach in "linear", "combined":
            with cProfile.Profile() as profile:
                onelayer.decode(trials, approaches=[approach], n_jobs=1, progress=False)
            statistics = sum(get_cumulative_seconds(profile, f) for f in STATISTICS_FUNCTIONS)
            fraction = statistics / get_cumulative_seconds(profile, onelayer.decode)
            run_decode = partial(onelayer.decode, trials, approaches=[approach], progress=False)
            name = "{:,} trials, {} ch. × {}, {} classes".format(*shape)
            yield (
                name,
                f"`{approach}`",
                format_duration(time_call(run_decode)[0]),
                f"{fraction:.0%}",
            )


def describe_evaluation_memory() -> str:
    """Compare the peak memory of the evaluation job on 100,000 trials with its request."""
    trials = make_synthetic_trials(100_000, 2, 16, 10)
    with TemporaryDirectory() as name, chdir(name):
        np.savez("trials.npz", X=trials.X, y=trials.y, sfreq=trials.sfreq)
        write_study(Path(), ["trials.npz"])
        measure_process(build_onelayer_command("run", "study.yaml", "sweep", "models"), Path())
        peak = measure_process(build_onelayer_command("run", "study.yaml", "evaluate"), Path())[1]
        wildcards = SimpleNamespace(subject="s000")
        estimator = ResourceEstimator(WorkflowPlan(read_config_file(Path("study.yaml"))))
        requested = estimator.estimate_evaluation_job(wildcards).memory_mb
    return (
        f"Evaluating two approaches on those 100,000 trials takes {1000 * peak:.0f} MB, and the "
        f"job requests {requested:.0f} MB."
    )


def measure_classifiers() -> Iterator[Row]:
    for shape in (100, 4, 32, 2), (1400, 8, 175, 20):
        trials = make_synthetic_trials(*shape)
        X, y = RangeScaling()(trials.X), trials.labels
        targets = encode_class_targets(y, shape[3])
        libsvm = MultiOutputRegressor(SVR(C=0.5, epsilon=0.5))
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
        pairs = [
            (onelayer.TikhonovClassifier(), X, y, RidgeClassifier(160), y),
            (onelayer.MinMaxClassifier(), X, y, None, y),
            (onelayer.EpsilonClassifier(kernel="rbf"), X, y, libsvm, targets),
            (onelayer.EpsilonSVR(), X, targets[:, 0], SVR(), targets[:, 0]),
            (onelayer.StructuredClassifier(), trials.X, y, lda, y),
        ]
        for model, inputs, model_targets, peer, peer_targets in pairs:
            cells = compare_estimators(
                (model, inputs, model_targets), (peer, X, peer_targets) if peer else None
            )
            peer_name = f"`{type(getattr(peer, 'estimator', peer)).__name__}`" if peer else ""
            data = f"{len(X)} × {X.shape[1]}, {shape[3]} classes"
            yield f"`{type(model).__name__}`", data, peer_name, *cells


def measure_regression() -> Iterator[Row]:
    """Yield timings for one target and few features, which is libsvm's best case."""
    rng = np.random.default_rng(0)
    for n_trials in 300, 8000:
        X = rng.normal(size=(n_trials, 5))
        y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.2, n_trials)
        model, peer = onelayer.EpsilonSVR(), SVR()
        yield (
            "`EpsilonSVR`",
            f"{n_trials} × 5, a curve",
            "`SVR`",
            *compare_estimators((model, X, y), (peer, X, y)),
        )
        assert np.abs(model.predict(X) - peer.predict(X)).max() < MAX_PREDICTION_DIFFERENCE


def time_fit_and_predict(model: Any, X: Array, y: Array) -> tuple[float, float]:
    return time_call(model.fit, X, y)[0], time_call(model.predict, X)[0]


def compare_estimators(problem: FitProblem, peer_problem: FitProblem | None) -> list[str]:
    """Return the times of `fit` and `predict`, each with the ratio to the peer's."""
    times = time_fit_and_predict(*problem)
    if peer_problem is None:
        return list(map(format_duration, times))
    peer_times = time_fit_and_predict(*peer_problem)
    return [format_speedup(*pair) for pair in zip(times, peer_times, strict=True)]


def build_section() -> str:
    decode_header = "`decode`, ten splits", "Approach", "Time", "In statistics"
    estimator_header = "Estimator", "Data", "Peer", "`fit`", "`predict`"
    blocks = [
        format_markdown_table(["Command", "Time"], measure_commands()),
        format_markdown_table(decode_header, measure_decode()),
        describe_evaluation_memory(),
        format_markdown_table(estimator_header, [*measure_classifiers(), *measure_regression()]),
    ]
    return "\n\n".join(blocks)
