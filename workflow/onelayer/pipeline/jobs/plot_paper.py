"""Plot one of the paper's figures for one subject, from the sweeps of a single approach."""

import pandas as pd

from onelayer.config.figures import FigureConfig
from onelayer.core.metrics import BALANCED_ACCURACY
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep_result import load_sweeps
from onelayer.evaluation.tables import build_rates_table
from onelayer.pipeline.jobs.job import JobContext
from onelayer.viz.figure_sets import write_paper_figures
from onelayer.viz.registry import PAPER_FIGURES


def run(job: JobContext) -> None:
    (name,), subject = job.figure_paths, job.settings["subject"]
    sweeps = load_sweeps(*job.get_input_paths("sweeps"))
    rates = build_rates_table({PAPER_FIGURES[name].approach: sweeps}).assign(subject=subject)
    is_confounded = SubjectSplits.load(job.get_input_path("splits")).is_confounded
    row = {"subject": subject, "chance": job.settings["chance"], "confounded": is_confounded}
    summary = pd.DataFrame([row]).assign(metric=BALANCED_ACCURACY.key)  # the paper only classifies
    config = FigureConfig(**job.settings["figure_config"])
    write_paper_figures(rates, summary, config, job.settings["title"], job.figure_paths)
