"""Simulated experiments whose truth is known, for the calibration benchmark and its tests."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from onelayer.core.targets import RegressionTarget, standardize_columns
from onelayer.core.trials import Provenance, Trials
from onelayer.utils.typing import Array

SFREQ, CHANNEL_COUNT, SAMPLE_COUNT = 64.0, 3, 16
DesignGenerator = Callable[[Generator], Trials]


def build_trials(X: Array, y: Array, continuous: bool = False, **columns: Any) -> Trials:
    index = np.arange(len(y))
    table = {"label": y.astype(str), "run": 0, "onset": 1.0 * index, "duration": 0.0}
    recipe = {"features": "waveform", "target": "value" if "value" in columns else None}
    return Trials(
        X.astype("f4"),
        SFREQ,
        [f"ch{number + 1}" for number in range(X.shape[1])],
        pd.DataFrame(table | {"group": index} | columns),
        origin=Provenance(recipe, SFREQ, continuous, float(X.std())),
    )


def generate_noise(rng: Generator, n_trials: int, n_channels: int = CHANNEL_COUNT) -> Array:
    return rng.standard_normal((n_trials, n_channels, SAMPLE_COUNT))


def generate_drifting_noise(rng: Generator, n: int) -> Array:
    """Generate noise plus a random walk over trials, which ends about twice as large."""
    return generate_noise(rng, n) + 2 * np.cumsum(generate_noise(rng, n), axis=0) / np.sqrt(n)


def add_effect(
    trials: Trials, rng: Generator, size: float, channels: int = CHANNEL_COUNT
) -> Trials:
    """Add a waveform per class, of root mean square ``size``, to the first channels."""
    waves, X = generate_noise(rng, len(trials.classes), channels), trials.X.copy()
    if isinstance(trials.target, RegressionTarget):
        X[:, :channels] += size * standardize_columns(trials.y)[:, None, None] * waves
    else:
        waves -= waves.mean(axis=0)
        X[:, :channels] += size * waves[trials.y] / waves.std()
    return replace(trials, X=X)


def generate_null_trials(rng: Generator, n: int, channels: int = CHANNEL_COUNT) -> Trials:
    return build_trials(generate_noise(rng, n, channels), generate_shuffled_labels(rng, n))


def generate_shuffled_labels(rng: Generator, n: int, classes: int = 2) -> Array:
    return rng.permutation(np.arange(n) % classes)


# Sound designs. No class differs from another.


def few_trials(rng: Generator) -> Trials:
    return generate_null_trials(rng, rng.choice([12, 20, 40]))


def many_classes(rng: Generator) -> Trials:
    return build_trials(
        generate_noise(rng, 60), generate_shuffled_labels(rng, 60, rng.choice([3, 5, 10]))
    )


def unequal_classes(rng: Generator) -> Trials:
    return build_trials(generate_noise(rng, 80), rng.permutation(np.arange(80) < 12).astype(int))


def drift(rng: Generator) -> Trials:
    runs = np.arange(60) // rng.choice([15, 20, 60])
    return build_trials(
        generate_drifting_noise(rng, 60), generate_shuffled_labels(rng, 60), True, run=runs
    )


def overlapping_windows(rng: Generator) -> Trials:
    n, step = 100, SAMPLE_COUNT // 2
    signal = lfilter([1], [1, -0.8], rng.standard_normal((CHANNEL_COUNT, n * step + SAMPLE_COUNT)))
    starts = np.arange(n) * step
    X = np.stack([signal[:, start : start + SAMPLE_COUNT] for start in starts])
    return build_trials(
        X,
        generate_shuffled_labels(rng, n),
        True,
        onset=starts / SFREQ,
        duration=SAMPLE_COUNT / SFREQ,
    )


def randomised_blocks(rng: Generator) -> Trials:
    """Generate six runs, each of four blocks of four trials."""
    y = np.concatenate([np.repeat(generate_shuffled_labels(rng, 4), 4) for _ in range(6)])
    return build_trials(generate_drifting_noise(rng, len(y)), y, True, run=np.arange(len(y)) // 16)


def one_class_runs(rng: Generator) -> Trials:
    """Generate twenty one-class runs in random order, each with an offset of its own."""
    runs = np.arange(80) // 4
    return build_trials(
        generate_noise(rng, 80) + generate_noise(rng, 20)[runs],
        generate_shuffled_labels(rng, 20)[runs],
        True,
        run=runs,
    )


def repeated_trials(rng: Generator) -> Trials:
    groups = np.arange(60) // 3
    X = generate_noise(rng, 20)[groups] + 0.3 * generate_noise(rng, 60)
    return build_trials(X, generate_shuffled_labels(rng, 20)[groups], group=groups)


def numeric_target(rng: Generator) -> Trials:
    return build_trials(
        generate_drifting_noise(rng, 60), np.zeros(60, int), True, value=rng.lognormal(size=60)
    )


def smooth_noise(rng: Generator) -> Trials:
    """Generate 32 correlated channels and 40 correlated times."""
    sources = lfilter([1], [1, -0.8], rng.standard_normal((120, 32, 40)))
    return build_trials(rng.standard_normal((32, 32)) @ sources, generate_shuffled_labels(rng, 120))


def artefacts_and_a_rare_class(rng: Generator) -> Trials:
    """Add a blink of ten standard deviations, always of one sign, to one trial in twenty."""
    X = generate_noise(rng, 300) + 10 * (rng.random((300, 1, 1)) < 0.05) * np.hanning(SAMPLE_COUNT)
    return build_trials(X, rng.permutation(np.arange(300) < rng.choice([10, 50])).astype(int))


def long_drift(rng: Generator) -> Trials:
    """Generate 240 trials of 32 drifting channels, in one, two or eight runs."""
    X = generate_noise(rng, 240, 32) + np.cumsum(generate_noise(rng, 240, 32), axis=0) / 4
    return build_trials(
        X,
        generate_shuffled_labels(rng, 240),
        True,
        run=np.arange(240) // rng.choice([30, 120, 240]),
    )


def autocorrelated_target(rng: Generator) -> Trials:
    """Generate a target and EEG that each follow their own previous trial, as alertness does."""
    value = lfilter([1], [1, -0.6], rng.standard_normal(120))
    X = lfilter([1], [1, -0.6], generate_noise(rng, 120), axis=0)
    return build_trials(X, np.zeros(120, int), True, value=value)


def merged_markers(rng: Generator) -> Trials:
    """Generate 20 markers with responses of their own, merged into two arbitrary classes."""
    markers = generate_shuffled_labels(rng, 120, 20)
    X = generate_noise(rng, 120) + generate_noise(rng, 20)[markers]
    return build_trials(
        X, generate_shuffled_labels(rng, 20)[markers], True, marker=markers.astype(str)
    )


def merged_markers_in_blocks(rng: Generator) -> Trials:
    """Generate the same in 24 blocks of one class, each with an offset of its own."""
    blocks = np.arange(240) // 10
    y = generate_shuffled_labels(rng, 24)[blocks]
    markers = 10 * y + np.concatenate([rng.permutation(10) for _ in range(24)])
    X = (
        generate_noise(rng, 240)
        + generate_noise(rng, 20)[markers]
        + generate_noise(rng, 24)[blocks]
    )
    return build_trials(X, y, True, marker=markers.astype(str))


def one_class_sessions(rng: Generator) -> Trials:
    """Generate twelve sessions of one class, each with three runs and an offset of its own."""
    sessions = np.arange(108) // 9
    X, y = (
        generate_noise(rng, 108) + generate_noise(rng, 12)[sessions],
        generate_shuffled_labels(rng, 12)[sessions],
    )
    return build_trials(X, y, True, run=np.arange(108) // 3, session=sessions)


def reaction_time_trend(rng: Generator) -> Trials:
    """Generate a reaction time that rises with time on task (r = 0.11), and EEG that drifts."""
    time = np.linspace(-np.sqrt(3), np.sqrt(3), 150)
    X = generate_drifting_noise(rng, 150) + time[:, None, None] * generate_noise(rng, 1)
    return build_trials(X, np.zeros(150, int), True, value=0.11 * time + rng.standard_normal(150))


UNCONFOUNDED_DESIGNS: list[DesignGenerator] = [
    few_trials,
    many_classes,
    unequal_classes,
    drift,
    overlapping_windows,
    randomised_blocks,
    one_class_runs,
    repeated_trials,
]


# Confounded designs: drift alone tells the classes apart.


def classes_in_halves(rng: Generator) -> Trials:
    """Generate ten classes in the first half of the recording, and ten others in the second."""
    y = np.append(
        generate_shuffled_labels(rng, 100, 10), 10 + generate_shuffled_labels(rng, 100, 10)
    )
    return build_trials(generate_drifting_noise(rng, 200), y, True)


def rest_opens_each_run(rng: Generator) -> Trials:
    """Generate runs that start with a quarter of class 0, followed by three random classes."""
    runs = rng.integers(2, 5)
    y = np.concatenate(
        [np.append([0] * 8, 1 + generate_shuffled_labels(rng, 24, 3)) for _ in range(runs)]
    )
    return build_trials(generate_drifting_noise(rng, len(y)), y, True, run=np.arange(len(y)) // 32)


def one_block_a_class(rng: Generator) -> Trials:
    y = np.repeat(rng.permutation(rng.integers(2, 5)), 30)
    return build_trials(generate_drifting_noise(rng, len(y)), y, True)


def uneven_runs(rng: Generator) -> Trials:
    """Generate two runs, with one class common in the first and the other in the second."""
    y = (rng.random(160) < np.repeat([0.2, 0.8], 80)).astype(int)
    return build_trials(generate_drifting_noise(rng, 160), y, True, run=np.arange(160) // 80)


def growing_class(rng: Generator) -> Trials:
    """Generate one run in which a class goes from rare to common."""
    y = (rng.random(200) < np.linspace(0.05, 0.95, 200)).astype(int)
    return build_trials(generate_drifting_noise(rng, 200), y, True)


def slow_target(rng: Generator) -> Trials:
    value = np.linspace(0, 3, 100) + rng.standard_normal(100)
    return build_trials(generate_drifting_noise(rng, 100), np.zeros(100, int), True, value=value)


CONFOUNDED_DESIGNS: list[DesignGenerator] = [
    classes_in_halves,
    rest_opens_each_run,
    one_block_a_class,
    uneven_runs,
    growing_class,
    slow_target,
]
