"""Infer the axis order of a signal array in a .mat or .npz file."""

from collections.abc import Mapping
from itertools import permutations
from pathlib import Path

from onelayer.utils.errors import InputError

EPOCHS_FIRST_AXES = ("trials", "channels", "samples")
EPOCHS_LAST_AXES = ("channels", "samples", "trials")
AXIS_SETS = (EPOCHS_FIRST_AXES, ("samples", "channels"), ("trials", "samples"), ("samples",))
AXIS_ORDERS = [axes for names in AXIS_SETS for axes in permutations(names)]
MIN_EPOCH_SECONDS = 0.1  # a shorter sample axis is likely to be the channel axis


def select_axes(
    path: Path, shape: tuple[int, ...], counts: Mapping[str, int], sfreq: float, configured: object
) -> tuple[str, ...]:
    """Return the ``configured`` order, the only one that fits ``counts``, or the only default one.

    ``counts`` holds the lengths of the file's y, trigger, channels, times and positions.
    """

    def fits_counts(axes: tuple[str, ...]) -> bool:
        sizes = {"channels": 1} | dict(zip(axes, shape, strict=True))
        expected = {"channels": [sizes["channels"]], "times": [sizes["samples"]]}
        if "trials" in axes:
            expected["y"] = [sizes["trials"]]
            expected["trigger"] = [sizes["trials"]] if "channels" in axes else []
        else:
            expected["y"] = [sizes["samples"], counts.get("positions", -1)]
            expected["trigger"] = [sizes["samples"]]
        return all(counts[role] in expected[role] for role in expected.keys() & counts)

    def is_default(axes: tuple[str, ...]) -> bool:
        sizes = dict(zip(axes, shape, strict=True))
        is_longer = sizes["samples"] >= sizes.get("channels", sizes.get("trials", 1))
        if axes == EPOCHS_FIRST_AXES or (axes == ("trials", "samples") and "y" in counts):
            return is_longer or sizes["samples"] >= MIN_EPOCH_SECONDS * sfreq
        if axes == EPOCHS_LAST_AXES:
            return is_longer and path.suffix.lower() == ".mat" and "y" in counts
        return is_longer and "trials" not in axes

    orders = [axes for axes in AXIS_ORDERS if len(axes) == len(shape)]
    candidates = [axes for axes in orders if fits_counts(axes) and configured in (None, list(axes))]
    selected = candidates if len(candidates) == 1 else list(filter(is_default, candidates))
    if len(selected) == 1:
        return selected[0]
    if not candidates and not configured and len(shape) == 3:
        return EPOCHS_FIRST_AXES  # `build_epoched_recording` reports the array of the wrong length
    lengths = "".join(f", {role} has {count} entries" for role, count in counts.items())
    problem = f"is not {configured or '(trials, channels, samples)'}"
    if candidates:
        problem = "fits " + " or ".join(f"[{', '.join(axes)}]" for axes in candidates)
    raise InputError(
        f"{path}: X has shape {shape}{lengths}, which {problem}. Name the arrays and axes with the "
        "key variables, as in {X: data, y: codes, axes: [samples, channels]}. y has a label per "
        "epoch, or in a continuous signal per sample or per position."
    )
