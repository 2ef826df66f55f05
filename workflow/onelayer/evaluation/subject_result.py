"""The evaluation results of one subject, and their file format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from onelayer.core.trials import Provenance
from onelayer.utils.serialization import load_arrays, load_tables, save_tables


@dataclass(frozen=True)
class SubjectSummary:
    """The metadata that the report shows beside a subject's tables."""

    subject: str
    origin: Provenance
    sfreq: float  # of the trials
    n_channels: int
    class_counts: dict[str, int]  # trials per class
    event_counts: dict[str, int]  # events kept, and events dropped per reason
    test_fraction: float
    distinct_split_count: int
    confounded_classes: list[str]
    quality_warnings: list[str]
    model_metadata: dict[str, Any] | None  # name, channels and λ² of the best approach's model

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = load_arrays(path, only=[])[0]["facts"]
        return cls(**fields | {"origin": Provenance(**fields["origin"])})


@dataclass(frozen=True)
class SubjectEvaluation:
    """A subject's summary and tables.

    ``tables`` has the keys summary, rates, differences, ranking and predictions, and for the
    figures patterns, averages and spectra.
    """

    subject_summary: SubjectSummary
    tables: dict[str, pd.DataFrame]

    def save(self, path: Path) -> None:
        save_tables(path, self.tables, asdict(self.subject_summary))

    @classmethod
    def load(cls, path: Path, only: list[str] | None = None) -> Self:
        return cls(SubjectSummary.load(path), load_tables(path, only))
