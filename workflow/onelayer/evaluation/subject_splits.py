"""The splits of one subject, and the check of whether time alone predicts its labels."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.model_selection.splits import (
    FINAL_SPLIT_INDEX,
    Fold,
    Split,
    add_validation_folds,
    draw_distinct_splits,
    make_split,
)
from onelayer.stats.confounds import ConfoundResult, check_time_confound
from onelayer.utils.serialization import load_arrays, save_arrays
from onelayer.utils.typing import Array


@dataclass(frozen=True)
class SubjectSplits:
    """Some or all of a subject's splits. A split that repeats an earlier one is omitted."""

    by_index: dict[int, Split]
    confound: ConfoundResult | None = None  # present if the final split is

    @classmethod
    def from_trials(
        cls, trials: Trials, split_config: SplitConfig, split_indices: Collection[int]
    ) -> Self:
        """Draw the splits of ``split_indices``, and check for a confound with the final split."""
        splits = {
            index: add_validation_folds(trials, split_config, index, outer)
            for index, outer in draw_distinct_splits(trials, split_config, max(split_indices) + 1)
            if index in split_indices
        }
        if FINAL_SPLIT_INDEX not in split_indices:
            return cls(splits)
        splits[FINAL_SPLIT_INDEX] = make_split(trials, split_config, FINAL_SPLIT_INDEX)
        return cls(splits, check_time_confound(trials, split_config))

    @property
    def test_splits(self) -> dict[int, Split]:
        """The splits that have test trials, which are all but the final one."""
        return {i: split for i, split in self.by_index.items() if i != FINAL_SPLIT_INDEX}

    @property
    def is_confounded(self) -> bool:
        return bool(self.confound and self.confound.is_confounded)

    def save(self, path: Path) -> None:
        """Write each split as one array of indices, with the sizes of its parts in the header."""
        layouts, arrays = {}, {}
        for index, split in self.by_index.items():
            parts = [split.train, split.test]
            for fold in split.folds + split.refit_folds:
                parts += [fold.excluded_indices, fold.test]
            arrays[str(index)] = np.concatenate(parts)
            layouts[index] = {
                "unit_type": split.unit_type,
                "fold_count": len(split.folds),
                "sizes": [len(part) for part in parts],
            }
        header = {"splits": layouts, "confound": self.confound and asdict(self.confound)}
        save_arrays(path, header, **arrays)

    @classmethod
    def load(cls, *paths: Path) -> Self:
        """Read and merge the files of one subject."""
        splits, confound = {}, None
        for header, arrays in map(load_arrays, paths):
            for index, layout in header["splits"].items():
                splits[int(index)] = _restore_split(layout, arrays[index])
            if header["confound"]:
                confound = ConfoundResult(**header["confound"])
        return cls(splits, confound)


def _restore_split(layout: dict[str, Any], indices: Array) -> Split:
    train, test, *parts = np.split(indices, np.cumsum(layout["sizes"])[:-1])
    folds = [Fold(train, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
    fold_count = layout["fold_count"]
    return Split(layout["unit_type"], train, test, folds[:fold_count], folds[fold_count:])
