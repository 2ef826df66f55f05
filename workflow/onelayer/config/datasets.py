"""The keys, channels and markers of the datasets that the workflow writes itself."""

from typing import Annotated

from pydantic import Field

from onelayer.config.base import ConfigModel, OneOrMore

SIMULATED_CHANNELS = ["C3", "C4", "Cz", "F8", "P4", "T3", "T4", "T5", "T6"]
THIELEN_CHANNELS = ["Fpz", "T7", "O1", "POz", "Oz", "Iz", "O2", "T8"]


def format_sentence_marker(label: int) -> str:
    return f"sentence{label + 1:03d}"


class SimulationConfig(ConfigModel):
    subjects: int = Field(default=1, ge=1)
    """How many subjects to simulate."""
    classes: int = Field(default=100, ge=2, le=999)
    """How many sentences."""
    trials: int = Field(default=20, ge=1)
    """Trials per class."""
    sessions: int = Field(default=5, ge=1)
    """Recordings per subject. They share the trials evenly."""
    duration: float = Field(default=2.8, ge=0.2)
    """The length of a response, in seconds."""
    sfreq: float = Field(default=1000.0, ge=50)
    """The sampling rate, in Hz."""
    signal: float = Field(default=4.3, ge=0)
    """The strongest source's amplitude, in microvolts."""
    seed: int = Field(default=0, ge=0)
    """Fixes the responses and the noise."""


class ThielenConfig(ConfigModel):
    subjects: OneOrMore[Annotated[int, Field(ge=1, le=5)]] = [1, 2, 3, 4, 5]
    """Which of the five subjects to unpack."""
    wheel: str | None = None
    """A copy of the wheel `pyntbci==1.8.3`, for machines without internet. By default pip
    fetches it."""
