"""Derives a backbone's `model.options` from a Hugging Face config.json."""

from collections.abc import Mapping
from typing import Any

from lbpnet_jax.errors import UserError

_TIMM_RESNET_OPTIONS = {
    "resnet18": {"depths": (2, 2, 2, 2), "bottleneck": False},
    "resnet34": {"depths": (3, 4, 6, 3), "bottleneck": False},
    "resnet50": {"depths": (3, 4, 6, 3), "bottleneck": True},
    "resnet101": {"depths": (3, 4, 23, 3), "bottleneck": True},
    "resnet152": {"depths": (3, 8, 36, 3), "bottleneck": True},
}
# The config.json values that the networks hard-code. A tensor shape check would not detect a mismatch.
_REQUIRED_SETTINGS: dict[str, dict[str, Any]] = {
    "dinov2": {"hidden_act": "gelu", "layer_norm_eps": 1e-6, "patch_size": 14},
    "resnet": {"hidden_act": "relu", "downsample_in_first_stage": False, "downsample_in_bottleneck": False},
}


def parse_hub_config(config: Mapping[str, Any], family: str, name: str) -> dict[str, Any]:
    """Return the `model.options` that match a pretrained model's architecture.

    Args:
        config: The parsed config.json, as timm or transformers writes it.
        family: "dinov2" or "resnet".
        name: The value of `model.weights`, for error messages.

    Returns:
        Keyword arguments for `DINOv2` or `ResNet`.

    Raises:
        UserError: If `config` describes another model type, or an unsupported variant.
        KeyError: If `config` lacks a required key.
    """
    architecture = config.get("architecture")
    if family == "resnet" and architecture in _TIMM_RESNET_OPTIONS and not config.get("model_args"):
        return dict(_TIMM_RESNET_OPTIONS[architecture])
    model_type = config.get("model_type") or architecture
    if model_type != family:
        raise UserError(
            f"{name} has model type {model_type}, but model.network needs a plain {family}. "
            "Check model.weights."
        )
    for key, required_value in _REQUIRED_SETTINGS[family].items():
        if config.get(key, required_value) != required_value:
            raise UserError(
                f"{name} has {key}={config[key]}, but only {required_value} is supported. "
                "Check model.weights."
            )
    if family == "resnet":
        return {"depths": tuple(config["depths"]), "bottleneck": config["layer_type"] == "bottleneck"}
    return _parse_dinov2_config(config)


def _parse_dinov2_config(config: Mapping[str, Any]) -> dict[str, Any]:
    width = config["hidden_size"]
    use_swiglu = bool(config.get("use_swiglu_ffn"))
    hidden_size = int(width * config.get("mlp_ratio", 4))
    if use_swiglu:
        # As in transformers, SwiGLU uses 2/3 of the MLP's hidden size, rounded up to a multiple of 8.
        hidden_size = (int(hidden_size * 2 / 3) + 7) // 8 * 8
    return {
        "width": width,
        "heads": config["num_attention_heads"],
        "hidden": hidden_size,
        "gated": use_swiglu,
        "trained_grid": config["image_size"] // 14,
    }
