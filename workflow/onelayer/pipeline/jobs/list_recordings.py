"""Write the recordings table of a generated dataset, so that any study can read it."""

import pandas as pd

from onelayer.pipeline.jobs.job import JobContext
from onelayer.utils.serialization import write_table


def run(job: JobContext) -> None:
    write_table(job.get_output_path(), pd.DataFrame(job.settings["rows"]))
