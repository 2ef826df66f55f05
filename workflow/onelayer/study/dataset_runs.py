"""The files that a study's dataset will consist of, known before they are written."""

from itertools import product
from pathlib import Path

from onelayer.config.datasets import SIMULATED_CHANNELS, THIELEN_CHANNELS, format_sentence_marker
from onelayer.io.recording import Run
from onelayer.preprocessing.epoch_layout import RunMetadata
from onelayer.study.schema import Study

THIELEN_SFREQ = 240.0
THIELEN_CYCLE_SAMPLES = 504  # 2.1 s
THIELEN_MARKER_COUNTS = {str(code): 25 for code in range(20)}  # five trials of five cycles each


def build_generated_run_metadata(study: Study) -> dict[Run, RunMetadata]:
    """Return each generated run with its metadata, or nothing if the study has its own files."""
    metadata = {}

    def add_run(
        subject: int,
        suffix: str,
        sfreq: float,
        channels: list[str],
        marker_counts: dict[str, int],
        epoch_samples: int = 0,
        **columns: str,
    ) -> None:
        name = f"{subject:02d}"
        path = str(Path(study.recordings).parent / f"sub-{name}{suffix}")
        class_counts: dict[str, int] = {}
        for marker, count in marker_counts.items():
            if label := (study.events.get(marker) if study.events else marker):
                class_counts[label] = class_counts.get(label, 0) + count
        tmin = 0.0 if epoch_samples else None
        levels = {"subject": [name]} | {column: [level] for column, level in columns.items()}
        run = Run(name, path, metadata=columns)
        metadata[run] = RunMetadata(
            path,
            sfreq,
            channels,
            channels,
            [],
            epoch_samples,
            tmin,
            marker_counts,
            class_counts,
            [path],
            levels,
        )

    if simulation := study.simulation:
        markers = [format_sentence_marker(label) for label in range(simulation.classes)]
        for subject, index in product(
            range(1, simulation.subjects + 1), range(simulation.sessions)
        ):
            counts = dict.fromkeys(
                markers, len(range(index, simulation.trials, simulation.sessions))
            )
            suffix, session = f"_ses-{index + 1}_raw.fif", str(index + 1)
            add_run(subject, suffix, simulation.sfreq, SIMULATED_CHANNELS, counts, session=session)
    for subject in study.thielen2021.subjects if study.thielen2021 else ():
        counts = dict(THIELEN_MARKER_COUNTS)
        add_run(subject, ".npz", THIELEN_SFREQ, THIELEN_CHANNELS, counts, THIELEN_CYCLE_SAMPLES)
    return metadata
