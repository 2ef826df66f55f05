"""Compute the tables of one analysis and approach, for one subject or for all at once."""

from pkgutil import resolve_name

from onelayer.analyses.base import AnalysisSubject, compute_analysis_tables
from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.model import load_model
from onelayer.decoders.registry import build_decoder
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep_result import load_sweeps
from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.serialization import save_tables


def run(job: JobContext) -> None:
    settings = job.settings
    sweep_paths = job.group_inputs_by_directory("sweeps")
    model_paths = job.get_input_paths("models")
    subjects = [
        AnalysisSubject.from_splits(
            name,
            Trials.load(job.get_input_paths("trials")[index]),
            SplitConfig(**settings["split_config"]),
            SubjectSplits.load(*job.group_inputs_by_directory("splits")[index]),
            load_sweeps(*sweep_paths[index]) if sweep_paths else {},
            load_model(model_paths[index]) if model_paths else None,
        )
        for index, name in enumerate(settings["subjects"])
    ]
    analysis = resolve_name(settings["code"]["class"])(**settings["analysis_config"])
    decoder = build_decoder(settings["approach_config"]) if settings["approach_config"] else None
    tables = compute_analysis_tables(analysis, subjects, settings["approach"], decoder)
    save_tables(job.get_output_path(), tables)
