"""Compute the tables of the analysis `transfer`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from onelayer.analyses.base import (
    GROUP_TABLE,
    MAIN_TABLE,
    Analysis,
    AnalysisSubject,
    SubjectMetadata,
    Tables,
)
from onelayer.analyses.common.refitting import estimate_refit_cost
from onelayer.analyses.common.tables import (
    TableRow,
    compute_group_estimates,
    get_overall_table,
    has_multiple_subjects,
)
from onelayer.analyses.common.windows import find_time_axis_errors
from onelayer.analyses.transfer.alignment import (
    align_levels,
    concatenate_subjects,
    find_shared_channels,
)
from onelayer.analyses.transfer.splits import TransferSplitter
from onelayer.config.base import NonEmptyString
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.config.split import SplitConfig
from onelayer.core.columns import match_column_name
from onelayer.core.trials import MIN_TRIALS_PER_CLASS, sort_unique_labels
from onelayer.decoders.base import Decoder
from onelayer.model_selection.block_design import factorize_column
from onelayer.stats.estimates import apply_holm_correction
from onelayer.utils.errors import InputError, format_list
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

TRAIN_ALL_OTHERS, TRAIN_SAME_SUBJECT = "all others", "the same subject"  # in the column `train`
WITHIN_LEVEL, ACROSS_LEVELS, FROM_OTHER_LEVELS = "within", "across", "others"  # in `kind`
CELL_COLUMNS = ["train", "test", "kind"]
SHARED_TRAINING_INFLATION = 2
"""Of the group's variance. Each subject trains the others' decoders, so each pair counts twice."""
TYPICAL_LEVEL_COUNT = 5  # a job's runtime is estimated before the levels are known


class TransferAnalysis(Analysis):
    by: NonEmptyString = "session"
    """A column of the trials, such as `session`, `run` or a condition; or `subject`."""
    align: bool = True
    """With `by: subject`, whiten each subject by their own mean covariance. No label is used."""

    @property
    def spans_subjects(self) -> bool:
        return match_column_name(self.by, ["subject"]) is not None

    def find_errors(
        self, config: PreprocessingConfig, subjects: Sequence[SubjectMetadata]
    ) -> Iterator[str]:
        if self.spans_subjects:
            yield from _find_cross_subject_errors(subjects)
            return
        for subject in subjects:
            column = match_column_name(self.by, subject.column_levels)
            if column is None:
                names = format_list(dict.fromkeys(["subject", *subject.column_levels]))
                yield f"is by {self.by}, and the trials lack that column. Set by to one of {names}"
                continue
            n_levels = len(set(subject.column_levels[column]) - {""})
            min_class_size = min(subject.class_counts.values())
            if column == "label" and not config.target:
                yield "is by label, and a level must hold every class"
            elif n_levels < 2:
                yield f"needs two levels of {column}, and subject {subject.name} has {n_levels}"
            elif n_levels * MIN_TRIALS_PER_CLASS > min_class_size:
                yield (
                    f"needs {MIN_TRIALS_PER_CLASS} trials of every class in each of {n_levels} "
                    f"levels of {column}, and the smallest class of subject {subject.name} has "
                    f"{min_class_size}"
                )

    def estimate_cost(self, data_shape: DataShape, decoder: Decoder | None) -> ComputeCost:
        return estimate_refit_cost(data_shape, decoder, TYPICAL_LEVEL_COUNT)

    def compute_tables(
        self, subjects: Sequence[AnalysisSubject], decoder: Decoder | None
    ) -> Tables:
        assert decoder
        trials = concatenate_subjects(subjects) if self.spans_subjects else subjects[0].trials
        levels, names = factorize_column(trials, self.by)
        split_config = subjects[0].split_config
        if split_config.split_column and match_column_name(split_config.split_column, [self.by]):
            # One level cannot be split by its own column.
            within_level = split_config.dump_section(SplitConfig)
            within_level["split"] = "auto"
            split_config = SplitConfig(**within_level)
        n_splits = max(len(subject.splits) for subject in subjects)
        within = across = TransferSplitter(trials, levels, split_config, n_splits)
        if self.spans_subjects and self.align:
            across = replace(within, trials=align_levels(trials, levels))
        level_indices = {
            name: np.flatnonzero(levels == names.index(name))
            for name in sort_unique_labels(names)
            if name  # a trial with an empty cell has no level
        }
        table = pd.DataFrame(_evaluate_cells(decoder, within, across, level_indices))
        if table.loc[table["kind"] != WITHIN_LEVEL, "test_rate"].isna().all():
            has_levels = len(level_indices) > 1
            reason = table["note"].iloc[-1] if has_levels else "The trials have only one level."
            raise InputError(f"transfer cannot go from one {self.by} to another. {reason}")
        if self.spans_subjects:
            table.insert(0, "subject", table["test"])
        return {MAIN_TABLE: table}

    def aggregate_tables(self, tables: Tables) -> Tables:
        table = tables[MAIN_TABLE]
        if not has_multiple_subjects(table):
            return {MAIN_TABLE: _add_holm_column(table)}
        if self.spans_subjects:
            means = _compute_cross_subject_estimates(table)
            return {MAIN_TABLE: _add_holm_column(table), GROUP_TABLE: _add_holm_column(means)}
        return {
            MAIN_TABLE: _add_holm_column(table, ["subject", "approach"]),
            GROUP_TABLE: _add_holm_column(compute_group_estimates(table, CELL_COLUMNS)),
        }

    def get_matrix_table(self, tables: Tables, approach: str | None = None) -> pd.DataFrame:
        """Return the table that has one row per approach and cell of the transfer matrix."""
        if self.spans_subjects:
            tables = {MAIN_TABLE: tables[MAIN_TABLE]}
        return get_overall_table(tables, approach)


def _evaluate_cells(
    decoder: Decoder, within: TransferSplitter, across: TransferSplitter, indices: dict[str, Array]
) -> Iterator[TableRow]:
    """Yield a row for each cell of the matrix. ``indices`` maps each level to its trials."""

    def evaluate_row(kind: str, name: str, train: Array, tests: list[str]) -> Iterator[TableRow]:
        splitter = within if kind == WITHIN_LEVEL else across
        results = splitter.evaluate_decoder(decoder, train, [indices[test] for test in tests])
        for test, result in zip(tests, results, strict=True):
            yield {"train": name, "test": test} | result | {"kind": kind}

    for level, train in indices.items():
        yield from evaluate_row(WITHIN_LEVEL, level, train, [level])
        other_levels = [other for other in indices if other != level]
        yield from evaluate_row(ACROSS_LEVELS, level, train, other_levels)
    if len(indices) > 2:
        for level, test in indices.items():
            train = np.setdiff1d(np.concatenate(list(indices.values())), test)
            yield from evaluate_row(FROM_OTHER_LEVELS, TRAIN_ALL_OTHERS, train, [level])


def _find_cross_subject_errors(subjects: Sequence[SubjectMetadata]) -> Iterator[str]:
    if len(subjects) < 2:
        yield "is by subject, and the study has only one"
    if not find_shared_channels([subject.channels for subject in subjects]):
        yield "needs a channel that all subjects have, and there is none"
    yield from find_time_axis_errors(subjects)
    classes = set().union(*(subject.class_counts for subject in subjects))
    for subject in subjects:
        if missing_classes := sorted(classes - subject.class_counts.keys()):
            names = format_list(missing_classes)
            yield f"needs every class in every subject, and subject {subject.name} lacks {names}"


def _compute_cross_subject_estimates(table: pd.DataFrame) -> pd.DataFrame:
    """Return each approach's group estimates within subjects and leaving one subject out."""
    # With two subjects, training on all others is training on the one other.
    kind = FROM_OTHER_LEVELS if (table["kind"] == FROM_OTHER_LEVELS).any() else ACROSS_LEVELS
    table = table[table["kind"].isin([WITHIN_LEVEL, kind])]
    sources = np.where(table["kind"] == WITHIN_LEVEL, TRAIN_SAME_SUBJECT, TRAIN_ALL_OTHERS)
    table = table.assign(train=sources, test="each subject")
    inflations = {TRAIN_SAME_SUBJECT: 1, TRAIN_ALL_OTHERS: SHARED_TRAINING_INFLATION}
    estimates = [
        compute_group_estimates(rows, CELL_COLUMNS, inflations[str(source)])
        for (_, source), rows in table.groupby(["approach", "train"], sort=False)
    ]
    return pd.concat(estimates, ignore_index=True)


def _add_holm_column(table: pd.DataFrame, keys: Sequence[str] = ("approach",)) -> pd.DataFrame:
    """Add `p_holm`, corrected over the cells of the matrix of each value of ``keys``."""
    p_values = table.dropna(subset="p_value").groupby(list(keys))["p_value"]
    corrected = p_values.transform(lambda values: apply_holm_correction(values.to_numpy()))
    table = table.copy()
    table.insert(list(table).index("p_value") + 1, "p_holm", corrected)
    return table
