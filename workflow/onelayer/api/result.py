"""The result of `decode`."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

import pandas as pd

from onelayer.analyses.base import Tables, get_table_name
from onelayer.core.trials import Trials
from onelayer.decoders.model import Model
from onelayer.evaluation.subject_result import SubjectEvaluation
from onelayer.report.console import format_console_summary
from onelayer.stats.group import gather_subject_tables
from onelayer.study.schema import Study


class Result:
    """The tables and models of a study. `save` also writes its figures and report.

    Attributes
    ----------
    summary : DataFrame
        A row per subject and approach.
    rates : DataFrame
        A row per subject, approach, split, number of channels and λ².
    predictions : DataFrame
        A row per subject, approach, split and test trial.
    tables : dict of DataFrame
        Those and all others, by the names of their files, such as ``tables["time"]``.

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> X, y = np.random.default_rng(0).normal(size=(40, 2, 20)), ["face", "house"] * 20
    >>> result = onelayer.decode(X, y, sfreq=100, approaches=["structured"], permutations=2)
    >>> result.summary[["approach", "n_trials", "chance"]]
         approach  n_trials  chance
    0  structured        40     0.5
    >>> result.save("results/faces").name
    'report.html'
    """

    def __init__(
        self,
        study: Study,
        trials: Mapping[str, Trials],
        evaluations: list[SubjectEvaluation],
        analysis_tables: Mapping[str, Tables],
        model_getters: Mapping[str, Callable[[str], Model]],
    ) -> None:
        self.study, self.trials = study, trials
        self.evaluations, self.analysis_tables = evaluations, analysis_tables
        self._model_getters = model_getters
        subject_tables = [evaluation.tables for evaluation in evaluations]
        self.tables = gather_subject_tables(subject_tables)
        predictions = [tables["predictions"] for tables in subject_tables]
        self.tables["predictions"] = pd.concat(predictions, ignore_index=True)
        for name, tables in analysis_tables.items():
            self.tables |= {get_table_name(name, key): table for key, table in tables.items()}
        self.summary, self.rates = self.tables["summary"], self.tables["rates"]
        self.predictions = self.tables["predictions"]

    def __repr__(self) -> str:
        return format_console_summary(self.tables)

    @cached_property
    def models(self) -> dict[str, dict[str, Model]]:
        """The models fitted to all trials, by subject and approach. Custom estimators have none."""
        names = [name for name, decoder in self.study.approaches.items() if decoder.saves_model]
        return {
            subject: {name: get_model(name) for name in names}
            for subject, get_model in self._model_getters.items()
        }

    def save(self, folder: str | Path) -> Path:
        """Write the tables, figures, models and report as the workflow does.

        A result that was saved to ``folder`` earlier is replaced. Of its files, only those that are
        unmodified are deleted. `InputError` is raised if another process is writing there.

        Returns
        -------
        Path
            The path of the report.
        """
        from onelayer.api.export import write_result_directory

        return write_result_directory(self, Path(folder))
