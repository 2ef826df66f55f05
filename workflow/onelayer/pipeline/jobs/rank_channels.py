"""Rank the channels on the training trials of each split of a batch."""

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.evaluation.channel_ranking import rank_channels, save_rankings
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.errors import add_subject_to_errors


def run(job: JobContext) -> None:
    trials = Trials.load(job.get_input_path("trials"))
    splits = SubjectSplits.load(job.get_input_path("splits")).by_index
    split_config = SplitConfig(ranking=job.settings["ranking"])
    with add_subject_to_errors(job.settings["subject"]):
        rankings = {i: rank_channels(trials, split, split_config) for i, split in splits.items()}
    save_rankings(job.get_output_path(), rankings)
