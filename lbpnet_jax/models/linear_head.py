"""The parameters of a backbone's linear head. Weight readers import this module, so it imports no JAX."""

import numpy as np
from jaxtyping import Float

from lbpnet_jax.models.outputs import LIVE
from lbpnet_jax.models.params import Params

HEAD = "head"
LIVE_ONE_HOT = np.eye(2, dtype=np.float32)[LIVE]


def create_linear_head(weights: Float[np.ndarray, "features"], bias: float) -> dict[str, np.ndarray]:
    """Return head parameters whose live logit is `features @ weights + bias`, and whose spoof logit is 0."""
    kernel = np.outer(weights.astype(np.float32), LIVE_ONE_HOT)
    return {"kernel": kernel, "bias": np.float32(bias) * LIVE_ONE_HOT}


def add_identity_head(layers: Params) -> Params:
    """Return the parameters of a backbone whose only feature is already the live logit."""
    return layers | {HEAD: create_linear_head(np.ones(1), 0.0)}
