"""The feature transforms, by their name in the key ``penalty`` and in saved models."""

from onelayer.features.base import FeatureTransform
from onelayer.features.scaling import MeanCentering, RangeScaling, Standardization
from onelayer.features.structured import StructuredPenalty

FEATURE_TRANSFORMS: dict[str, type[FeatureTransform]] = {
    "identity": RangeScaling,
    "centred": MeanCentering,
    "standardised": Standardization,
    "structured": StructuredPenalty,
}


def get_transform_class(penalty: str, features: str, continuous: bool) -> type[FeatureTransform]:
    """Return the transform. `identity` scales trials to [−1, 1] unless amplitude is the signal."""
    if penalty == "identity" and features == "spectrum":
        return MeanCentering
    if penalty == "identity" and continuous:
        return Standardization
    return FEATURE_TRANSFORMS[penalty]
