"""The base class of analyses, and their inputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd

from onelayer.config.base import ConfigModel, NonEmptyString, OneOrMore
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder
from onelayer.decoders.model import Model
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep_result import SweepResult
from onelayer.model_selection.split_units import resolve_split_config
from onelayer.model_selection.splits import Split
from onelayer.stats.pooled_test import MIN_P_VALUE, PooledTestSet
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

MAIN_TABLE = ""  # the key of `<analysis>.tsv`; any other key K is written to `<analysis>_K.tsv`
GROUP_TABLE = "group"  # the key of the table of statistics over subjects
BYTES_PER_ROW = 500  # peak memory per table row, including the copies made while writing
# Imported by this name, and not by a literal, so that it is not hashed with the compute modules.
Tables = dict[str, pd.DataFrame]
ModuleRole = Literal["compute", "plot", "text"]


@dataclass(frozen=True)
class SubjectMetadata:
    """The properties of a subject's trials that are available before any job runs."""

    name: str
    shape: DataShape
    channels: list[str]
    sfreq: float  # after resampling
    start_time: float  # of a trial, in seconds from its event
    class_counts: dict[str, int]
    column_levels: dict[str, list[str]]  # the unique values of each column of the trial table

    @classmethod
    def from_trials(cls, name: str, trials: Trials) -> Self:
        counts = dict(zip(trials.classes, np.bincount(trials.labels).tolist(), strict=True))
        levels = {str(key): list(map(str, column.unique())) for key, column in trials.table.items()}
        start = float(trials.axis[0])
        return cls(name, trials.data_shape, trials.channels, trials.sfreq, start, counts, levels)

    @property
    def end_time(self) -> float:
        """Return the end of a trial, in seconds from its event."""
        return self.start_time + self.shape.n_samples / self.sfreq


@dataclass(frozen=True)
class AnalysisSubject:
    """One subject's input to `Analysis.compute_tables`."""

    name: str
    trials: Trials
    split_config: SplitConfig
    splits: list[Split]  # the study's outer splits
    is_confounded: bool
    scores: list[Array]  # (test trials, outputs) per split, if `required_input` is "scores"
    model: Model | None  # the approach's final model, if `required_input` is "model"

    @classmethod
    def from_splits(
        cls,
        name: str,
        trials: Trials,
        split_config: SplitConfig,
        subject_splits: SubjectSplits,
        sweeps: Mapping[int, SweepResult],
        model: Model | None,
    ) -> Self:
        splits = list(subject_splits.test_splits.values())
        scores = [sweep.scores for sweep in sweeps.values()]
        split_config = resolve_split_config(trials, split_config)
        return cls(name, trials, split_config, splits, subject_splits.is_confounded, scores, model)

    @cached_property
    def pooled_test_set(self) -> PooledTestSet:
        return PooledTestSet.from_splits(self.trials, self.splits, self.split_config)

    @property
    def min_p_value(self) -> float:
        """Return the smallest p-value that a permutation test of this design can give."""
        variants = self.pooled_test_set.unit_variants
        return max(MIN_P_VALUE, *(variant.used_units.min_p_value for variant in variants))


class Analysis(ConfigModel, ABC):
    """The computation of one analysis. Its fields are its keys in a study."""

    approaches: OneOrMore[NonEmptyString] | None = None
    """Which of the study's approaches it uses. By default all, unless it has one of its own."""

    required_input: ClassVar[Literal["trials", "scores", "model"]] = "trials"
    """The input besides trials and splits: the approach's held-out scores, or its final model."""
    builtin_approach: ClassVar[str | None] = None
    """The name of a built-in decoder, which is used unless ``approaches`` is set."""

    @classmethod
    def get_module_name(cls, role: ModuleRole) -> str:
        """Return the dotted name of one of the three modules of this analysis."""
        return f"{cls.__module__.rpartition('.')[0]}.{role}"

    @property
    def spans_subjects(self) -> bool:
        """Return whether `compute_tables` takes all subjects at once, instead of one."""
        return False

    def get_table_keys(self, is_group: bool) -> list[str]:
        """Return the keys of the tables that `aggregate_tables` returns."""
        return [MAIN_TABLE, GROUP_TABLE] if is_group else [MAIN_TABLE]

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        """Yield each reason why it cannot run, as the continuation of "The analysis X …"."""
        yield from ()

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        """Estimate the FLOPs and peak memory of `compute_tables` for one subject and split."""
        return ComputeCost()

    def estimate_row_count(self, data_shape: DataShape, decoder: Decoder | None) -> int:
        """Estimate the rows of one subject's tables, or return 0 if their memory is negligible."""
        return 0

    @abstractmethod
    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        """Compute the tables of one approach. ``decoder`` is None for `builtin_approach`.

        The caller adds the columns `subject` (if missing), `approach`, `confounded` and `metric`.
        """

    def aggregate_tables(self, tables: Tables) -> Tables:
        """Return the tables to write, given those of all subjects and approaches concatenated."""
        return tables

    def select_decoders(self, approaches: Mapping[str, Decoder]) -> dict[str, Decoder | None]:
        if self.builtin_approach and not self.approaches:
            return {self.builtin_approach: None}
        return {name: approaches[name] for name in self.approaches or approaches}


def compute_analysis_tables(
    analysis: Analysis, subjects: Sequence[AnalysisSubject], approach: str, decoder: Decoder | None
) -> Tables:
    """Call `Analysis.compute_tables`, and add the columns that all tables share."""
    tables = analysis.compute_tables(subjects, decoder)
    is_confounded = {subject.name: subject.is_confounded for subject in subjects}
    default = any(is_confounded.values())
    for table in tables.values():
        if "subject" not in table:
            table.insert(0, "subject", subjects[0].name)
        table.insert(1, "approach", approach)
        table["confounded"] = [is_confounded.get(name, default) for name in table["subject"]]
        table["metric"] = subjects[0].trials.target.metric.key
        if "note" in table:  # free text is easiest to read in the last column
            table["note"] = table.pop("note")
    return tables


def aggregate_analysis_tables(analysis: Analysis, parts: Sequence[Tables]) -> Tables:
    """Concatenate the results of `compute_analysis_tables` by key, and aggregate them."""
    tables = {}
    for key in dict.fromkeys(key for part in parts for key in part):
        tables[key] = pd.concat([part[key] for part in parts if key in part], ignore_index=True)
    return analysis.aggregate_tables(tables)


def get_table_name(analysis: str, key: str) -> str:
    return f"{analysis}_{key}" if key else analysis
