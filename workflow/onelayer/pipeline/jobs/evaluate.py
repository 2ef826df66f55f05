"""Compute one subject's tables from the stored sweeps and models."""

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.model import load_model
from onelayer.decoders.registry import build_decoder
from onelayer.evaluation.channel_ranking import load_rankings
from onelayer.evaluation.evaluate import evaluate_subject
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep_result import load_sweeps
from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.serialization import write_table


def run(job: JobContext) -> None:
    decoders = {name: build_decoder(config) for name, config in job.settings["approaches"]}
    approaches_with_models = [name for name, decoder in decoders.items() if decoder.saves_model]
    model_paths = dict(zip(approaches_with_models, job.get_input_paths("models"), strict=True))
    sweeps = [load_sweeps(*paths) for paths in job.group_inputs_by_directory("sweeps")]
    evaluation = evaluate_subject(
        job.settings["subject"],
        Trials.load(job.get_input_path("trials")),
        SplitConfig(**job.settings["split_config"]),
        SubjectSplits.load(*job.get_input_paths("splits")),
        load_rankings(*job.get_input_paths("rankings")),
        decoders,
        dict(zip(decoders, sweeps, strict=True)),
        lambda approach: load_model(model_paths[approach]),
    )
    evaluation.save(job.get_output_path("evaluation.npz"))
    write_table(job.get_output_path("predictions.tsv"), evaluation.tables["predictions"])
