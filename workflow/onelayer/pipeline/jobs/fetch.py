"""Download the Thielen dataset, and write each subject's epochs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from onelayer.datasets import thielen
from onelayer.pipeline.jobs.job import JobContext


def run(job: JobContext) -> None:
    with TemporaryDirectory() as directory:
        wheel = thielen.fetch_wheel(Path(directory), job.settings["wheel"])
        for subject, path in zip(job.settings["subjects"], job.outputs.values(), strict=True):
            np.savez(path, allow_pickle=False, **thielen.read_cycle_epochs(wheel, subject))
