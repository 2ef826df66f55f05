"""Run the whole protocol in one call, with the functions that the workflow's jobs call."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from onelayer.analyses.base import (
    AnalysisSubject,
    SubjectMetadata,
    Tables,
    aggregate_analysis_tables,
    compute_analysis_tables,
)
from onelayer.api.inputs import convert_to_subject_trials
from onelayer.api.result import Result
from onelayer.core.trials import Trials
from onelayer.decoders.model import Model
from onelayer.evaluation.channel_ranking import rank_channels
from onelayer.evaluation.evaluate import evaluate_subject
from onelayer.evaluation.final_model import fit_final_model
from onelayer.evaluation.subject_result import SubjectEvaluation
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep import estimate_sweep_cost, run_sweep
from onelayer.evaluation.sweep_result import SweepResult
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX
from onelayer.study.schema import DataSourceConfig, Study
from onelayer.study.validation import find_study_errors
from onelayer.utils.errors import InputError, add_subject_to_errors, raise_if_errors
from onelayer.utils.parallel import map_in_threads
from onelayer.utils.resources import CORE_FLOPS_PER_SECOND

PROGRESS_DELAY_SECONDS = 3  # a call that ends sooner shows no progress bar
MIN_THREADED_SWEEP_SECONDS = 0.2  # a smaller sweep is mostly Python, which holds the GIL
STUDY_NAME_KEYS = {"study", "title"}  # the only keys of `DataSourceConfig` unrelated to files
INHERITED_KEYS = {"target", "features"}  # fixed once trials are epoched


def decode(
    data: Any,
    y: Any = None,
    *,
    sfreq: float | None = None,
    groups: Any = None,
    table: Any = None,
    ch_names: list[str] | None = None,
    tmin: float | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **config: Any,
) -> Result:
    """Split, fit, score and summarise, with the numbers that the workflow would give.

    Parameters
    ----------
    data : mne.Epochs, Trials, or array of shape (trials, channels, samples)
        Epochs supply their classes, sampling rate and metadata. An array is in microvolts. For a
        group, pass a list of Epochs or Trials, a dict of them by subject, or a column ``subject``.
    y : array of shape (trials,), optional
        The class of each trial of an array.
    sfreq : float, optional
        The sampling rate of an array, in Hz.
    groups : array of shape (trials,), optional
        No split separates the trials of one group, such as a run.
    table : DataFrame, optional
        A row for each trial of an array. ``split``, ``target`` and analyses can name its columns.
    ch_names : list of str, optional
        The channels of an array.
    tmin : float, optional
        The time of an array's first sample, in seconds from the event. By default 0.
    n_jobs : int, optional
        The number of threads, which never changes a result. By default all cores for large fits.
    progress : bool
        Whether a call that takes more than a few seconds shows a progress bar.
    **config
        Any keys of a study, such as ``approaches``, ``analyses``, ``permutations`` or ``window``.
        An approach may also be a scikit-learn estimator.

    Returns
    -------
    Result

    Examples
    --------
    >>> import numpy as np, onelayer
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = np.random.default_rng(0).normal(size=(80, 4, 30)), np.tile(["face", "house"], 40)
    >>> X[y == "face", 2, 10:20] += 2
    >>> approaches = {"structured": {}, "logistic": LogisticRegression()}
    >>> result = onelayer.decode(X, y, sfreq=100, approaches=approaches, permutations=3)
    >>> bool(result.summary["test_rate"].min() > 0.9)
    True
    """
    file_keys = config.keys() & (DataSourceConfig.model_fields.keys() - STUDY_NAME_KEYS)
    if file_keys:
        raise InputError(
            f"decode does not accept `{min(file_keys)}`, which is a key for files. "
            "Read the files with load_trials, and pass the trials."
        )
    study = Study.from_mapping({"study": "decode", "recordings": "in memory"} | config)
    arrays = {"y": y, "sfreq": sfreq, "groups": groups, "table": table}
    subjects = convert_to_subject_trials(data, study, arrays | {"channels": ch_names, "tmin": tmin})
    study = _inherit_preprocessing_config(study, config, subjects)
    metadata = [SubjectMetadata.from_trials(name, trials) for name, trials in subjects.items()]
    raise_if_errors(find_study_errors(study, metadata))

    steps = len(subjects) * (1 + study.permutations * len(study.approaches)) + len(study.analyses)
    bar_options = {"delay": PROGRESS_DELAY_SECONDS, "leave": False, "disable": not progress}
    with limit_blas_threads(), tqdm(desc="Decoding", total=steps, unit="fit", **bar_options) as bar:
        fits = [_SubjectFits(name, subjects[name], study, n_jobs, bar.update) for name in subjects]
        evaluations = [subject.evaluate() for subject in fits]
        analysis_tables = {}
        for name, analysis in study.analyses.items():
            parts = list(_generate_analysis_tables(name, study, fits))
            analysis_tables[name] = aggregate_analysis_tables(analysis, parts)
            bar.update()
    model_getters = {subject.name: subject.get_final_model for subject in fits}
    return Result(study, subjects, evaluations, analysis_tables, model_getters)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_threads() -> Any:
    """Limit BLAS to one thread, since threaded sums round differently and can change a tie."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def _inherit_preprocessing_config(
    study: Study, config: Mapping[str, Any], subjects: dict[str, Trials]
) -> Study:
    """Return ``study`` with the ``target`` and ``features`` that the trials were epoched with."""
    preprocessing = next(iter(subjects.values())).origin.recipe
    inherited = {key: value for key, value in preprocessing.items() if key in INHERITED_KEYS}
    if all(getattr(study, key) == value for key, value in inherited.items()):
        return study
    source: dict[str, Any] = {"study": study.study, "recordings": study.recordings}
    return Study.from_mapping({**source, **config, **inherited})


class _SubjectFits:
    """The splits, rankings and sweeps of one subject. Final models are fitted on first use."""

    def __init__(
        self,
        name: str,
        trials: Trials,
        study: Study,
        n_jobs: int | None,
        on_step: Callable[[], Any],
    ) -> None:
        self.name, self.trials, self.study = name, trials, study
        split_indices = [FINAL_SPLIT_INDEX, *range(study.permutations)]
        with add_subject_to_errors(name):
            self.splits = SubjectSplits.from_trials(trials, study, split_indices)
            splits = self.splits.by_index
            self.rankings = {i: rank_channels(trials, split, study) for i, split in splits.items()}
        on_step()
        self.sweeps: dict[str, dict[int, SweepResult]] = {key: {} for key in study.approaches}
        self._models: dict[str, Model] = {}
        test_indices = list(self.splits.test_splits)
        for approach, decoder in study.approaches.items():
            seconds = estimate_sweep_cost(trials.data_shape, decoder).flops / CORE_FLOPS_PER_SECOND
            default_threads = os.cpu_count() if seconds > MIN_THREADED_SWEEP_SECONDS else 1
            calls = [(trials, splits[i], self.rankings[i], decoder, study) for i in test_indices]
            sweeps = map_in_threads(run_sweep, calls, n_jobs or default_threads or 1)
            for split_index, sweep in zip(test_indices, sweeps, strict=True):
                self.sweeps[approach][split_index] = sweep
                on_step()

    def get_final_model(self, approach: str) -> Model:
        if approach not in self._models:
            ranking, decoder = self.rankings[FINAL_SPLIT_INDEX], self.study.approaches[approach]
            names = {"subject": self.name, "approach": approach}
            with limit_blas_threads():
                self._models[approach] = fit_final_model(
                    self.trials, self.splits, ranking, decoder, self.study, names
                )
        return self._models[approach]

    def evaluate(self) -> SubjectEvaluation:
        return evaluate_subject(
            self.name,
            self.trials,
            self.study,
            self.splits,
            self.rankings,
            self.study.approaches,
            self.sweeps,
            self.get_final_model,
        )

    def build_analysis_subject(self, approach: str, required_input: str) -> AnalysisSubject:
        sweeps = self.sweeps[approach] if required_input == "scores" else {}
        model = self.get_final_model(approach) if required_input == "model" else None
        return AnalysisSubject.from_splits(
            self.name, self.trials, self.study, self.splits, sweeps, model
        )


def _generate_analysis_tables(
    name: str, study: Study, fits: list[_SubjectFits]
) -> Iterator[Tables]:
    """Yield the tables of the analysis ``name`` per subject, or for all at once, and approach."""
    analysis = study.analyses[name]
    groups = [fits] if analysis.spans_subjects else [[subject] for subject in fits]
    for group in groups:
        for approach, decoder in analysis.select_decoders(study.approaches).items():
            subjects = [s.build_analysis_subject(approach, analysis.required_input) for s in group]
            yield compute_analysis_tables(analysis, subjects, approach, decoder)
