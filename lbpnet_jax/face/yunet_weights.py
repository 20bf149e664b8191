"""Downloading YuNet's weights."""

import base64

from lbpnet_jax.models.pretrained.downloads import fetch_weights
from lbpnet_jax.models.pretrained.sources import WEIGHTS
from lbpnet_jax.stored_keys import WeightProvenance


def fetch_yunet_weights() -> tuple[str, WeightProvenance]:
    """Return YuNet's ONNX file in Base64, as `Preprocessing.finder` stores it, and the file's provenance."""
    weights = fetch_weights(WEIGHTS["yunet"])
    return base64.b64encode(weights.path.read_bytes()).decode(), weights.provenance
