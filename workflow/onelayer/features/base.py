"""The interface of transforms from trials (trials, channels, samples) to (trials, features).

Penalising ‖Γw‖² on x equals penalising ‖v‖² on Γ⁻ᵀx. A penalty is therefore implemented as a
feature transform, and every loss works with every penalty.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array


class FeatureTransform(ABC):
    """Base class. A subclass is a frozen dataclass of arrays, each saved by its `StoredAs` name."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    method_description: ClassVar[str]
    """Completes "minimised least squares plus …" in the methods paragraph."""
    is_channelwise: ClassVar[bool] = False
    """Whether it ignores labels and concatenates features that each depend on a single channel.
    One fit is then valid for every channel count and every fold."""
    default_lambda2: ClassVar[float | None] = None
    """The least-squares λ², if the transform's output scale determines it. Otherwise the features
    should lie roughly in [−1, 1], which the default grids assume."""

    @classmethod
    @abstractmethod
    def fit(cls, X: Array, labels: Array, sfreq: float) -> Self:
        """Fit the transform to training trials and their class indices."""

    @abstractmethod
    def __call__(self, X: Array) -> Array:
        """Return the features (trials, features). Each trial must be transformed independently."""

    @classmethod
    def estimate_cost(cls, data_shape: DataShape) -> ComputeCost:
        """Estimate the FLOPs and peak memory of one `fit` call, excluding copies of the trials."""
        return ComputeCost()
