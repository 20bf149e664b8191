"""Parameter trees. Weight readers import this module, so it imports no JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lbpnet_jax.stored_keys import WeightProvenance

Params = dict[str, Any]  # A parameter pytree, such as {layer: {"kernel": ..., "bias": ...}}.

# The separator of path components in a flattened parameter key. Layer names can contain "/" and ".".
KEY_SEPARATOR = ":"


class PretrainedParams(NamedTuple):
    """Pretrained layers, and the name, checksum and origin of each file that supplied them."""

    params: Params
    files: list[WeightProvenance]


def flatten_params(params: Mapping[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Return each parameter as a contiguous float32 array, by its path joined with `KEY_SEPARATOR`."""
    arrays: dict[str, np.ndarray] = {}
    for name, value in params.items():
        if isinstance(value, Mapping):
            arrays |= flatten_params(value, f"{prefix}{name}{KEY_SEPARATOR}")
        else:
            arrays[f"{prefix}{name}"] = np.asarray(value, np.float32, order="C")
    return arrays
