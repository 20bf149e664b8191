"""Loads `config.model.weights` into a network's parameter tree."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.network import Network
from lbpnet_jax.models.params import Params, PretrainedParams
from lbpnet_jax.models.pretrained import downloads
from lbpnet_jax.models.pretrained.hub_configs import parse_hub_config
from lbpnet_jax.models.pretrained.hub_layouts import read_safetensors
from lbpnet_jax.models.pretrained.sources import WEIGHTS, create_unpinned_source
from lbpnet_jax.models.spec import ModelSpec

_HUB_NAME_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WEIGHT_SUFFIXES = (".caffemodel", ".safetensors")

_logger = logging.getLogger(__name__)


def load_pretrained_params(model: ModelSpec, shapes: Params, weights: str) -> PretrainedParams:
    """Load the layers that `weights` supplies.

    Args:
        model: The model to initialize.
        shapes: The shapes of the layers to load.
        weights: "random", "imagenet", a .caffemodel or .safetensors file, or a Hugging Face repository.

    Returns:
        Every layer in `shapes` except the classifiers, and any auxiliary head that the file lacks.

    Raises:
        UserError: If the weights cannot be fetched, or do not match the network.
    """
    if weights == "random":
        return PretrainedParams({}, [])
    path, description = _locate_weights(model, weights)
    return PretrainedParams(_read_matching_layers(model.create_network(), shapes, path), [description])


def read_backbone_options(model: ModelSpec, weights: str) -> dict[str, Any]:
    """Return the network options that the config.json beside `weights` implies.

    The result is empty for the pinned downloads, which the networks' defaults already match.

    Raises:
        UserError: If config.json describes another architecture.
    """
    family = model.architecture.hub_family
    if not family or weights in WEIGHTS:
        return {}
    if _is_hub_name(weights):
        config_path = downloads.fetch_weights(create_unpinned_source(weights, "config.json")).path
    else:
        config_path = Path(weights).expanduser().parent / "config.json"
        if not (weights.lower().endswith(".safetensors") and config_path.is_file()):
            return {}
    try:
        return parse_hub_config(json.loads(config_path.read_bytes()), family, weights)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{config_path} does not describe a {family}: {error!r}. Check model.weights."
        ) from error


def _is_hub_name(weights: str) -> bool:
    is_file = weights.lower().endswith(_WEIGHT_SUFFIXES) or Path(weights).exists()
    return bool(_HUB_NAME_PATTERN.fullmatch(weights)) and not is_file


def _locate_weights(model: ModelSpec, weights: str) -> downloads.FetchedWeights:
    if weights == "imagenet":
        key = model.architecture.imagenet_weights
        if not key:
            raise UserError(
                f"model.network={model.network} has no ImageNet weights. "
                "Set model.weights to a file, a hub name or random."
            )
        return downloads.fetch_weights(WEIGHTS[key])
    path = Path(weights).expanduser()
    if path.suffix.lower() in _WEIGHT_SUFFIXES:
        if not path.is_file():
            raise UserError(f"There is no file {path}. Check model.weights.")
        return downloads.FetchedWeights(path, downloads.compute_weight_provenance(path))
    if _is_hub_name(weights):
        source = WEIGHTS.get(weights) or create_unpinned_source(weights)
        return downloads.fetch_weights(source)
    raise UserError(
        f"model.weights cannot be {weights!r}: "
        "expected imagenet, random, a hub name, or a .caffemodel or .safetensors file."
    )


def _read_matching_layers(network: Network, shapes: Params, path: Path) -> Params:
    stored = _read_weight_file(path)
    auxiliary_heads = [classifier.split("/")[0] for classifier in list(network.classifiers)[1:]]
    absent_heads = [
        head for head in auxiliary_heads if not any(name.startswith(f"{head}/") for name in stored)
    ]
    layer_names = [
        name for name in shapes if name not in network.classifiers and name.split("/")[0] not in absent_heads
    ]
    for name in layer_names:
        mismatch = _format_layer_mismatch(shapes[name], stored.get(name))
        if mismatch:
            raise UserError(
                f"{path} does not fit {type(network).__name__}: layer {name} {mismatch}. "
                "Set model.weights to weights of that network."
            )

    used_stages = {name.partition(".")[0] for name in shapes if "." in name}
    unused_layers = [name for name in stored if name not in shapes and name.partition(".")[0] in used_stages]
    if unused_layers:
        raise UserError(
            f"{path} is of a deeper network, with a layer {unused_layers[0]}. Put its config.json beside it."
        )
    for head in absent_heads:
        _logger.warning("The weights lack the auxiliary head %s, which starts from random weights.", head)
    return {name: stored[name] for name in layer_names}


def _format_layer_mismatch(expected: dict[str, Any], actual: dict[str, np.ndarray] | None) -> str:
    if actual is None:
        return "is missing"
    for name, array in expected.items():
        if actual[name].shape != array.shape:
            return f"has a {name} of shape {actual[name].shape}, not {array.shape}"
        if not np.isfinite(actual[name]).all():
            return "holds values that are not finite"
    return ""


def _read_weight_file(path: Path) -> Params:
    if path.suffix.lower() == ".safetensors":
        return read_safetensors(path)
    from lbpnet_jax.models.pretrained.caffemodel import read_caffemodel

    return read_caffemodel(path)
