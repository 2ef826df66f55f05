"""The figures of a study, in the report's order. The plan reads this without loading Matplotlib."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self


class PaperFigure(NamedTuple):
    approach: str
    lambda2: float  # the paper's own
    title: str


PAPER_FIGURES = {
    "figure1": PaperFigure("linear", 160.0, "First approach: linear global optimum"),
    "figure2": PaperFigure("minmax", 0.1, "Second approach: min-max global optimum"),
}
CAPTIONS = {
    "comparison": "Each approach as channels are added, best first.",
    "figure1": "Least squares, as in Figure 1 of Wong et al. Only λ by validation is a result.",
    "figure2": "Min-max, as in Figure 2 of Wong et al. Only λ by validation is a result.",
    "confusion": "The confusion matrix of the approach that validation chose.",
    "scatter": "Held-out predictions against the true values, by the leading approach.",
    "ranking": "Each channel alone, by plain least squares, and how stable their order is.",
    "patterns": "Where and when the signal lies that the leading approach reads.",
    "landscape": "How much the choice of channels and λ² matters.",
    "quality": "The trials behind the result.",
}
SUBJECT_ONLY_FIGURES = ("patterns", "quality")  # these have no form for a group


@dataclass(frozen=True)
class FigureNames:
    """The names of the figures that a study has."""

    paper: list[str]
    subject: list[str]  # the others of each subject

    @classmethod
    def from_study(cls, study: Any) -> Self:
        networks = {name for name, decoder in study.approaches.items() if hasattr(decoder, "grid")}
        paper = [name for name, figure in PAPER_FIGURES.items() if figure.approach in networks]
        absent = {*PAPER_FIGURES, "confusion" if study.target else "scatter"}
        absent |= set() if networks else {"landscape"}
        return cls([] if study.target else paper, [name for name in CAPTIONS if name not in absent])

    @property
    def group(self) -> list[str]:
        return [name for name in self.subject + self.paper if name not in SUBJECT_ONLY_FIGURES]
