"""Public recordings of every paradigm, and the folds on which decoders are compared.

ONELAYER_TEST_DATA names their directory: see docs/combined.md.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from onelayer import Trials, load_trials
from onelayer.utils.typing import Array

MAX_FOLDS, MIN_GROUPS = 5, 3
MUSE_CHANNELS = ["TP9", "AF7", "AF8", "TP10"]


@dataclass(frozen=True)
class SubjectEpochs:
    """One subject's epochs. `groups` is None if the trials are independent."""

    X: Array
    labels: Array
    sfreq: float
    groups: Array | None

    @classmethod
    def from_trials(cls, trials: Trials) -> Self:
        groups = trials.table["run" if trials.origin.continuous else "group"].to_numpy()
        has_groups = len(np.unique(groups)) < len(groups)
        return cls(
            trials.X.astype(float), trials.labels, trials.sfreq, groups if has_groups else None
        )

    def take(self, rows: Array) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.X[rows], self.labels[rows], self.sfreq, groups)

    def make_folds(self, max_folds: int = MAX_FOLDS) -> list[tuple[Array, Array]]:
        """Return (train, test) indices, by group or else by trial order within each class."""
        if self.groups is None or len(np.unique(self.groups)) < MIN_GROUPS:
            return list(StratifiedKFold(max_folds).split(self.X, self.labels))
        count = min(max_folds, len(np.unique(self.groups)))
        return list(StratifiedGroupKFold(count).split(self.X, self.labels, self.groups))


def _find_public_files(pattern: str) -> list[Path]:
    if not (paths := sorted(Path(os.environ.get("ONELAYER_TEST_DATA", "")).glob(pattern))):
        raise SystemExit(f"ONELAYER_TEST_DATA must name a directory that contains {pattern}.")
    return [path.resolve() for path in paths]


def _load_epochs(paths: Sequence[Path], events: Any = None, **config: Any) -> SubjectEpochs:
    with TemporaryDirectory() as directory:
        table_path = Path(directory, "recordings.csv")
        table = pd.DataFrame({"subject": "01", "path": paths, "events": events})
        table.to_csv(table_path, index=False)
        return SubjectEpochs.from_trials(
            load_trials({"study": "benchmark", "recordings": str(table_path)}, **config)
        )


def load_thielen() -> list[SubjectEpochs]:
    return [
        SubjectEpochs.from_trials(load_trials("thielen2021", f"0{number}"))
        for number in range(1, 6)
    ]


def load_epoch_files(name: str) -> list[SubjectEpochs]:
    return [_load_epochs([path]) for path in _find_public_files(f"trials/{name}.npz")]


def load_muse_evoked(name: str) -> list[SubjectEpochs]:
    config = {"window": [0, 0.8], "bandpass": [1, 30], "decimate": 4, "channels": MUSE_CHANNELS}
    return [_load_epochs(_find_public_files(f"muse-{name}/*.csv"), **config)]


def load_muse_steady_state(name: str) -> list[SubjectEpochs]:
    config = {"window": [0, 3], "bandpass": [1, 55], "decimate": 2, "channels": MUSE_CHANNELS}
    return [_load_epochs(_find_public_files(f"muse-{name}/*.csv"), **config)]


def load_exoskeleton() -> list[SubjectEpochs]:
    config = {"window": [2, 4], "bandpass": [1, 55], "decimate": 2}
    return [
        _load_epochs(
            sorted(directory.glob("*_raw.fif")), sorted(directory.glob("*-eve.fif")), **config
        )
        for directory in _find_public_files("ssvep-exoskeleton/subject*")
    ]


PARADIGMS: dict[str, Callable[[], list[SubjectEpochs]]] = {
    "Code-modulated VEP": load_thielen,
    "Flicker keyboard": partial(load_epoch_files, "flicker-*"),
    "P300, Brain Invaders": partial(load_epoch_files, "p300-invaders"),
    "P300, Muse": partial(load_muse_evoked, "p300"),
    "N170, Muse": partial(load_muse_evoked, "n170"),
    "Wrist movement, MEG": partial(load_epoch_files, "meg-wrist"),
    "Flicker, exoskeleton": load_exoskeleton,
    "Motor rhythms": partial(load_epoch_files, "motor-*"),
}
EXTRA_PARADIGMS: dict[str, Callable[[], list[SubjectEpochs]]] = {
    "P300, Muse, second session": partial(load_muse_evoked, "p300-session2"),
    "Flicker, Muse": partial(load_muse_steady_state, "ssvep"),
    "Auditory steady state, Muse": partial(load_muse_steady_state, "ssaep"),
}
"""Further recordings of the Muse subject, which are excluded from the geometric mean."""
