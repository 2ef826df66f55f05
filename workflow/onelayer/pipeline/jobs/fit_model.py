"""Fit and save one subject's final model of one approach."""

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.registry import build_decoder
from onelayer.evaluation.channel_ranking import load_rankings
from onelayer.evaluation.final_model import fit_final_model
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX
from onelayer.pipeline.jobs.job import JobContext


def run(job: JobContext) -> None:
    trials = Trials.load(job.get_input_path("trials"))
    splits = SubjectSplits.load(job.get_input_path("splits"))
    ranking = load_rankings(job.get_input_path("rankings"))[FINAL_SPLIT_INDEX]
    split_config = SplitConfig(**job.settings["split_config"], ranking=job.settings["ranking"])
    decoder = build_decoder(job.settings["approach_config"])
    names = {key: job.settings[key] for key in ("subject", "approach")}
    model = fit_final_model(trials, splits, ranking, decoder, split_config, names, job.threads)
    model.save(job.get_output_path())
