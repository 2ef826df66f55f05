"""Extract one subject's trials, and write the table of all events."""

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.io.recording import Run
from onelayer.pipeline.jobs.job import JobContext, logger
from onelayer.preprocessing.subject import read_subject
from onelayer.utils.serialization import write_table


def run(job: JobContext) -> None:
    config = PreprocessingConfig(**job.settings["recipe"])
    runs = [Run(**fields) for fields in job.settings["runs"]]
    trials, _ = read_subject(runs, config, job.settings["classes"])
    for note in trials.origin.notes:
        logger.info(note)
    trials.save(job.get_output_path("trials.npz"))
    write_table(job.get_output_path("trials.tsv"), trials.build_event_table())
