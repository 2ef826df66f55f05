"""Plot the group figures, with the subject as the unit of analysis."""

from onelayer.config.figures import FigureConfig
from onelayer.evaluation.subject_result import SubjectEvaluation
from onelayer.pipeline.jobs.job import JobContext
from onelayer.viz.figure_sets import GROUP_FIGURE_TABLE_NAMES, write_group_figures


def run(job: JobContext) -> None:
    paths = job.get_input_paths("evaluations")
    evaluations = (SubjectEvaluation.load(path, GROUP_FIGURE_TABLE_NAMES) for path in paths)
    config = FigureConfig(**job.settings["figure_config"])
    write_group_figures(evaluations, config, job.settings["title"], job.figure_paths)
