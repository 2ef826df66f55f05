"""Tell which stimulus a person perceived from one trial of EEG, with one-layer networks."""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onelayer.utils.version import __version__

if TYPE_CHECKING:
    from onelayer.api.decode import decode
    from onelayer.api.loading import load_trials
    from onelayer.api.prediction import predict
    from onelayer.api.result import Result
    from onelayer.core.trials import Trials
    from onelayer.decoders.model import Model, load_model
    from onelayer.estimators.combined import CombinedClassifier, CovarianceClassifier
    from onelayer.estimators.combined_transformers import CovarianceTransformer, EvokedTransformer
    from onelayer.estimators.epsilon import EpsilonClassifier, EpsilonSVR
    from onelayer.estimators.paper import MinMaxClassifier, TikhonovClassifier
    from onelayer.estimators.structured import StructuredClassifier
    from onelayer.estimators.transformers import (
        RangeScaler,
        SpectrumTransformer,
        StructuredTransformer,
    )
    from onelayer.utils.errors import InputError

_MODULE_BY_NAME = {
    "decode": "api.decode",
    "Result": "api.result",
    "load_trials": "api.loading",
    "Trials": "core.trials",
    "predict": "api.prediction",
    "load_model": "decoders.model",
    "Model": "decoders.model",
    "CombinedClassifier": "estimators.combined",
    "CovarianceClassifier": "estimators.combined",
    "StructuredClassifier": "estimators.structured",
    "TikhonovClassifier": "estimators.paper",
    "MinMaxClassifier": "estimators.paper",
    "EpsilonClassifier": "estimators.epsilon",
    "EpsilonSVR": "estimators.epsilon",
    "RangeScaler": "estimators.transformers",
    "SpectrumTransformer": "estimators.transformers",
    "StructuredTransformer": "estimators.transformers",
    "EvokedTransformer": "estimators.combined_transformers",
    "CovarianceTransformer": "estimators.combined_transformers",
    "InputError": "utils.errors",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    """Import a public name on first use. Every job imports this module, but few need sklearn."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'onelayer' has no attribute '{name}'")
    return getattr(import_module(f"onelayer.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
