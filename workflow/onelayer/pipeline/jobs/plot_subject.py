"""Plot one subject's figures, except those of the paper."""

from onelayer.config.figures import FigureConfig
from onelayer.evaluation.subject_result import SubjectEvaluation
from onelayer.pipeline.jobs.job import JobContext
from onelayer.viz.figure_sets import write_subject_figures


def run(job: JobContext) -> None:
    evaluation = SubjectEvaluation.load(job.get_input_path("evaluation"))
    config = FigureConfig(**job.settings["figure_config"])
    write_subject_figures(evaluation, config, job.settings["title"], job.figure_paths)
