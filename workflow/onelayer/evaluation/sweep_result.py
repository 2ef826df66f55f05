"""The result of one approach on one split, and its file format."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from onelayer.decoders.calibration import Calibration
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array


@dataclass(frozen=True)
class SweepResult:
    metric_table: pd.DataFrame  # a row per channel count and λ²; `chosen` marks the selected row
    scores: Array  # (test trials, outputs), at the selected row
    calibration: Calibration
    nested_validation_metric: float  # on validation trials that the selection did not use

    @property
    def selected_row(self) -> pd.Series:
        return self.metric_table[self.metric_table["chosen"]].iloc[0]


def save_sweeps(path: Path, sweeps: Mapping[int, SweepResult]) -> None:
    header = {}
    for index, sweep in sweeps.items():
        table, calibration = sweep.metric_table.to_dict("list"), asdict(sweep.calibration)
        header[str(index)] = [table, calibration, sweep.nested_validation_metric]
    save_arrays(path, header, **{str(index): sweep.scores for index, sweep in sweeps.items()})


def load_sweeps(*paths: Path) -> dict[int, SweepResult]:
    """Read and merge the files of one subject and approach, and return sweeps by split index."""
    return {
        int(i): SweepResult(pd.DataFrame(table), scores[i], Calibration(**calibration), metric)
        for header, scores in map(load_arrays, paths)
        for i, (table, calibration, metric) in header.items()
    }
