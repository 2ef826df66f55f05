"""Generate the report's warnings about the quality of a subject's trials."""

from collections.abc import Iterator

import numpy as np

from onelayer.core.targets import ClassificationTarget
from onelayer.core.trials import Trials, format_reject_reason
from onelayer.utils.errors import format_list
from onelayer.utils.typing import Array

ARTIFACT_THRESHOLD_MICROVOLTS = 100.0  # from a trial's mean; the customary limit in scalp EEG
MAX_ARTIFACT_FRACTION = 0.1  # of the trials; fewer are ordinary blinks
MAX_FLAT_STD_RATIO = 0.01  # relative to the median standard deviation
SATURATION_TOLERANCE = 1e-3  # distance from a trial's extreme, relative to its range
MIN_SATURATED_FRACTION = 0.2  # of a trial's samples that are at an extreme
MAX_FAULTY_TRIAL_FRACTION = 0.05  # of the trials, in which a channel is flat or saturated
MIN_RELIABLE_CLASS_TRIALS = 10
TRIALS_PER_BATCH = 256  # bounds memory
MAX_LISTED_NAMES = 8


def count_rejected_trials(trials: Trials) -> int:
    """Count the events that the key ``reject`` dropped."""
    if not (limit := trials.origin.recipe.get("reject")):
        return 0
    return trials.origin.dropped.get(format_reject_reason(limit), 0)


def generate_quality_warnings(trials: Trials) -> Iterator[str]:
    if trials.features == "waveform":
        yield from _generate_signal_warnings(trials)
    if isinstance(trials.target, ClassificationTarget):
        counts = zip(trials.classes, np.bincount(trials.y), strict=True)
        rare = [f"{name} ({count})" for name, count in counts if count < MIN_RELIABLE_CLASS_TRIALS]
        if rare:
            names = format_list(rare, MAX_LISTED_NAMES)
            yield f"very few trials of {names}, so their rates are imprecise."


def _generate_signal_warnings(trials: Trials) -> Iterator[str]:
    starts = range(0, len(trials), TRIALS_PER_BATCH)
    batches = [_compute_amplitude_statistics(trials.X[i : i + TRIALS_PER_BATCH]) for i in starts]
    peak, std, extreme_counts = map(np.concatenate, zip(*batches, strict=True))
    is_artifact = peak > ARTIFACT_THRESHOLD_MICROVOLTS
    if (fraction := is_artifact.any(axis=1).mean()) > MAX_ARTIFACT_FRACTION:
        worst_channel = trials.channels[is_artifact.mean(axis=0).argmax()]
        yield (
            f"{fraction:.0%} of the trials exceed {ARTIFACT_THRESHOLD_MICROVOLTS:g} µV, most "
            f"often at {worst_channel}. The keys reject and channels leave them out."
        )
    is_flat = std <= MAX_FLAT_STD_RATIO * np.median(std)
    is_saturated = ~is_flat & (extreme_counts > max(MIN_SATURATED_FRACTION * len(trials.axis), 2))
    for fault, mask in {"flat": is_flat, "railed": is_saturated}.items():
        faulty = [
            f"{name} ({fraction:.0%} of trials)"
            for name, fraction in zip(trials.channels, mask.mean(axis=0), strict=True)
            if fraction > MAX_FAULTY_TRIAL_FRACTION
        ]
        if faulty:
            yield f"{fault} channels: {format_list(faulty, MAX_LISTED_NAMES)}."


def _compute_amplitude_statistics(X: Array) -> tuple[Array, Array, Array]:
    """Return the peak, standard deviation and count of extreme samples, as (trials, channels)."""
    low, high = X.min(axis=2, keepdims=True), X.max(axis=2, keepdims=True)
    tolerance = SATURATION_TOLERANCE * (high - low)
    extreme_counts = np.sum((high - tolerance <= X) | (low + tolerance >= X), axis=2)
    mean = X.mean(axis=2, keepdims=True)
    return np.maximum(high - mean, mean - low)[..., 0], X.std(axis=2), extreme_counts
