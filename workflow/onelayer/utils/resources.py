"""Upper estimates of a job's threads, memory and run time, from the size of its data."""

from dataclasses import dataclass
from typing import Self

CORE_FLOPS_PER_SECOND = 1e10  # of one slow core
BASE_MEMORY_MB, BASE_RUNTIME_MINUTES = 600, 3  # of a job that only starts Python and its libraries
BYTES_PER_VALUE = 28  # of the trials, over all the copies that a job makes
VALUES_PER_MINUTE = 1e7  # to load and copy them
THREADS_BY_MIN_SECONDS = {30000: 4, 6000: 2, 0: 1}


@dataclass(frozen=True)
class DataShape:
    """The shape of one subject's trials. A numeric target counts as one class."""

    n_trials: int
    n_channels: int
    n_samples: int
    n_classes: int
    loaded_bytes: int = 0  # of the files that can only be read whole
    sfreq: float = 1.0  # by which an analysis counts its windows

    @property
    def n_values(self) -> int:
        return self.n_trials * self.n_channels * self.n_samples


@dataclass(frozen=True)
class ComputeCost:
    """The FLOPs and peak memory of one computation."""

    flops: float = 0.0
    peak_bytes: float = 0.0

    def __add__(self, other: ComputeCost) -> ComputeCost:
        return ComputeCost(self.flops + other.flops, self.peak_bytes + other.peak_bytes)

    def scale_flops(self, count: float) -> ComputeCost:
        """Return the cost of ``count`` sequential repeats, which have the same peak memory."""
        return ComputeCost(self.flops * count, self.peak_bytes)


@dataclass(frozen=True)
class JobResources:
    """The resources that a job requests from a cluster."""

    memory_mb: float
    runtime_minutes: float
    threads: int = 1

    @classmethod
    def from_compute_cost(
        cls, data_shape: DataShape, cost: ComputeCost, threaded: bool = False
    ) -> Self:
        """Estimate the resources of a job that holds the trials and has the given ``cost``."""
        seconds = cost.flops / CORE_FLOPS_PER_SECOND
        threads = next(
            n for min_seconds, n in THREADS_BY_MIN_SECONDS.items() if seconds >= min_seconds
        )
        threads = threads if threaded else 1
        megabytes = (BYTES_PER_VALUE * data_shape.n_values + threads * cost.peak_bytes) / 1e6
        minutes = seconds / 60 / threads + data_shape.n_values / VALUES_PER_MINUTE
        return cls(BASE_MEMORY_MB + megabytes, BASE_RUNTIME_MINUTES + minutes, threads)
