"""Write one subject's simulated session."""

from onelayer.config.datasets import SimulationConfig
from onelayer.datasets.simulation import simulate_session
from onelayer.pipeline.jobs.job import JobContext


def run(job: JobContext) -> None:
    config = SimulationConfig(**job.settings["simulation"])
    raw = simulate_session(config, job.settings["subject"], job.settings["session_index"])
    raw.save(job.get_output_path(), buffer_size_sec=10, verbose="error")
