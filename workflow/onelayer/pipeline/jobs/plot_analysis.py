"""Write the figure and the report text of one analysis from its aggregated tables."""

import json
from pkgutil import resolve_name

from onelayer.analyses.description import describe_analysis
from onelayer.analyses.figure import write_analysis_figure
from onelayer.config.figures import FigureConfig
from onelayer.pipeline.jobs.job import JobContext
from onelayer.stats.best_approach import select_best_approach
from onelayer.utils.serialization import load_tables, read_result_table


def run(job: JobContext) -> None:
    name, style = job.settings["analysis"], FigureConfig(**job.settings["style"])
    analysis = resolve_name(job.settings["code"]["class"])(**job.settings["analysis_config"])
    tables = load_tables(job.get_input_path("aggregated"))
    summary = read_result_table(job.get_input_path("summary"))
    paths = {suffix: job.get_output_path(f"{name}.{suffix}") for suffix in style.image_formats}
    write_analysis_figure(analysis, tables, summary, style, job.settings["title"], paths)
    description = describe_analysis(analysis, tables, select_best_approach(summary))
    job.get_output_path(f"{name}.json").write_text(json.dumps(description._asdict()), "utf-8")
