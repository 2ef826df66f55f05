"""Join the subjects' tables, and with several subjects add the group's."""

from onelayer.pipeline.jobs.job import JobContext
from onelayer.stats.group import STUDY_TABLE_NAMES, gather_subject_tables
from onelayer.utils.serialization import load_tables, write_table


def run(job: JobContext) -> None:
    subjects = [load_tables(path, STUDY_TABLE_NAMES) for path in job.get_input_paths("evaluations")]
    for name, table in gather_subject_tables(subjects).items():
        write_table(job.get_output_path(f"{name}.tsv"), table)
