"""The losses, decoders and presets, by their names in a study."""

from collections.abc import Mapping
from typing import Any

from onelayer.decoders.base import Decoder, SerializableDecoder
from onelayer.decoders.combined.decoder import CombinedDecoder, CovarianceDecoder
from onelayer.decoders.combined.fitted import FittedCombinedDecoder
from onelayer.decoders.losses.epsilon import EpsilonNetwork
from onelayer.decoders.losses.minmax import MinMaxNetwork
from onelayer.decoders.losses.squared import SquaredNetwork
from onelayer.decoders.network import FittedNetwork, Network
from onelayer.decoders.sklearn_adapter import SklearnDecoder
from onelayer.utils.errors import format_list, format_suggestion

LOSSES: dict[str, type[Network]] = {
    "squared": SquaredNetwork,
    "minmax": MinMaxNetwork,
    "epsilon": EpsilonNetwork,
}
# Decoders other than a single network, by the key `decoder`:
DECODERS: dict[str, type[Decoder]] = {"combined": CombinedDecoder, "covariance": CovarianceDecoder}
# By their name in a saved model:
SERIALIZABLE_DECODERS: dict[str, type[SerializableDecoder]] = {
    "network": FittedNetwork,
    "combined": FittedCombinedDecoder,
}
PRESETS: dict[str, dict[str, Any]] = {
    "linear": {"loss": "squared"},
    "minmax": {"loss": "minmax"},
    "svr": {"loss": "epsilon"},
    "structured": {"loss": "squared", "penalty": "structured"},
    "covariance": {"decoder": "covariance"},
    "combined": {"decoder": "combined"},
}


def apply_preset(name: str, settings: Any) -> Any:
    """Merge ``settings`` over the preset ``name``. An estimator uses no preset."""
    if hasattr(settings, "get_params"):
        return {"estimator": settings}
    if not isinstance(settings, Mapping | None) or "estimator" in (settings or {}):
        return settings
    config = PRESETS.get(name, {}) | dict(settings or {})
    if config.keys().isdisjoint({"loss", "decoder"}):
        hint = format_suggestion(name, PRESETS).rstrip("?")
        hint = hint or f" The presets are {format_list(PRESETS)}"
        raise ValueError(f"Unknown preset '{name}'; it must state its loss or estimator.{hint}")
    return config


def build_decoder(config: Any) -> Decoder:
    """Return the decoder that an approach's ``config`` specifies."""
    if isinstance(config, Decoder):
        return config
    if not isinstance(config, Mapping):
        raise ValueError("expected a mapping, such as {} for a preset, or a scikit-learn estimator")
    if "estimator" in config:
        return SklearnDecoder.model_validate(config)
    if "decoder" in config:
        return _get_decoder_class("decoder", config, DECODERS).model_validate(config)
    network_class = _get_decoder_class("loss", config, LOSSES)
    for key in config.keys() - network_class.model_fields.keys():
        if any(key in other.model_fields for other in LOSSES.values()):
            raise ValueError(f"{key} does not apply to the loss {config['loss']}")
    return network_class.model_validate(config)


def _get_decoder_class(
    key: str, config: Mapping[str, Any], registry: Mapping[str, type[Decoder]]
) -> type[Decoder]:
    if not isinstance(config[key], str) or config[key] not in registry:
        raise ValueError(f"{key} must be one of {format_list(registry)}")
    return registry[config[key]]
