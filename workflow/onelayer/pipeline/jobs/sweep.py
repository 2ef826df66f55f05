"""Sweep channel counts and λ² for one subject and approach, on a batch of splits."""

from functools import partial

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.registry import build_decoder
from onelayer.evaluation.channel_ranking import load_rankings
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep import run_sweep
from onelayer.evaluation.sweep_result import save_sweeps
from onelayer.pipeline.jobs.job import JobContext, logger


def run(job: JobContext) -> None:
    trials = Trials.load(job.get_input_path("trials"))
    rankings = load_rankings(job.get_input_path("rankings"))
    split_config = SplitConfig(**job.settings["split_config"], ranking=job.settings["ranking"])
    decoder = build_decoder(job.settings["approach_config"])
    sweeps = {}
    for index, split in SubjectSplits.load(job.get_input_path("splits")).test_splits.items():
        log_progress = partial(logger.info, "Split %d: %d of %d channel counts", index)
        sweeps[index] = run_sweep(
            trials, split, rankings[index], decoder, split_config, job.threads, log_progress
        )
    save_sweeps(job.get_output_path(), sweeps)
