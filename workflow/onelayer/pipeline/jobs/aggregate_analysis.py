"""Aggregate the tables of one analysis over subjects and approaches, and write them."""

from pkgutil import resolve_name

from onelayer.analyses.base import aggregate_analysis_tables, get_table_name
from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.serialization import load_tables, save_tables, write_table


def run(job: JobContext) -> None:
    name = job.settings["analysis"]
    analysis = resolve_name(job.settings["code"]["class"])(**job.settings["analysis_config"])
    parts = [load_tables(path) for path in job.get_input_paths("parts")]
    tables = aggregate_analysis_tables(analysis, parts)
    save_tables(job.get_output_path(f"{name}.npz"), tables)
    for key, table in tables.items():
        write_table(job.get_output_path(f"{get_table_name(name, key)}.tsv"), table)
