"""The keys that change how figures look, and nothing else."""

from typing import Literal

from pydantic import Field

from onelayer.config.base import ConfigModel, OneOrMore, PositiveFloat


class FigureConfig(ConfigModel):
    size: tuple[PositiveFloat, PositiveFloat] = (5.2, 3.9)
    """Width and height of one panel, in inches."""
    font: str = "DejaVu Sans"
    """An installed font family."""
    font_size: float = Field(default=9.0, ge=4, le=40)
    """In points."""
    dpi: int = Field(default=200, ge=50, le=1200)
    """The resolution of PNG files."""
    formats: OneOrMore[Literal["png", "pdf", "svg"]] = ["png", "pdf"]
    """File formats. PNG is always written, because the report shows it."""

    @property
    def image_formats(self) -> list[str]:
        return list(dict.fromkeys(["png", *self.formats]))

    @property
    def output_suffixes(self) -> list[str]:
        """The suffixes of a figure's files. The last file holds the plotted numbers."""
        return [*self.image_formats, "tsv"]
