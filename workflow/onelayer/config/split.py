"""The keys that decide which trials train, validate and test, and the order of the channels."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from onelayer.config.base import ConfigModel, NonEmptyString

SPLIT_METHODS = ("auto", "random", "blocks", "chronological")
LABEL_SPLIT_ERROR = (
    "split is 'label', which would leave a class out of training. Name a column whose levels can "
    "be held out, such as marker, run or session."
)


class SplitConfig(ConfigModel):
    split: NonEmptyString = "auto"
    """How test trials are drawn: `random`, `blocks` or `chronological`. The name of a
    column, such as `session` or `marker`, holds out whole levels of it. `auto` holds out markers
    where every class merges five or more. Otherwise it is `blocks` for continuous recordings,
    overlapping epochs and labels that come in blocks, and else `random`."""
    test_fraction: float = Field(default=0.3, gt=0, lt=1)
    """The fraction of the trials that each split tests."""
    seed: int = Field(default=0, ge=0)
    """Fixes the splits, and every other random draw."""
    ranking: Literal["validation", "given"] = "validation"
    """Add channels by their validation rate alone, or in the order of `channels`."""

    @field_validator("split", mode="before")
    @classmethod
    def _unwrap_by_column(cls, value: Any) -> Any:
        """Accept ``{by: session}``, which is how an analysis names a column."""
        return value["by"] if isinstance(value, Mapping) and list(value) == ["by"] else value

    @property
    def split_column(self) -> str | None:
        return None if self.split in SPLIT_METHODS else self.split
