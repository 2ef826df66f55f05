"""Plot the three loss functions. No recording is needed."""

from onelayer.config.figures import FigureConfig
from onelayer.pipeline.jobs.job import JobContext
from onelayer.viz.losses import plot_losses
from onelayer.viz.style import FigureContext, save_figure, use_figure_style


def run(job: JobContext) -> None:
    config = FigureConfig(**job.settings["figure_config"])
    with use_figure_style(config):
        figure = plot_losses(FigureContext(config, "A simulated curve with four outliers"))
        save_figure(figure, job.figure_paths["losses"])
