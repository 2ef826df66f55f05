"""Draw a batch of one subject's splits. The batch with the final split checks for a confound."""

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.errors import add_subject_to_errors


def run(job: JobContext) -> None:
    trials = Trials.load(job.get_input_path("trials"))
    split_config = SplitConfig(**job.settings["split_config"])
    with add_subject_to_errors(job.settings["subject"]):
        splits = SubjectSplits.from_trials(trials, split_config, job.settings["split_indices"])
    splits.save(job.get_output_path())
