"""Loads the parameters of `FaceEnsemble` from their publishers' files. This module imports no JAX."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from lbpnet_jax.face.silent_face_weights import load_silent_face
from lbpnet_jax.models.params import Params, PretrainedParams
from lbpnet_jax.models.pretrained.downloads import fetch_weights
from lbpnet_jax.models.pretrained.onnx_weights import OnnxLayer, read_onnx_layers
from lbpnet_jax.models.pretrained.sources import WEIGHTS

# The fusion weights of the rectified facenox and mn3 logits. The Silent-Face logit has weight 1.
FUSION_WEIGHTS = (0.3, 0.3)
# The weighted sum of logits that maps to a score of 0.5. docs/results.md documents the selection of
# `FUSION_THRESHOLD`.
FUSION_THRESHOLD = 2.5

_BATCH_NORM_EPSILON = 1e-5


def load_face_ensemble() -> PretrainedParams:
    """Fetch and convert the weights of all four networks.

    Returns:
        The parameters of `FaceEnsemble.layers`, and the provenance of the four files.

    Raises:
        UserError: If a file cannot be downloaded, or has the wrong checksum.
    """
    params, files = load_silent_face()
    for name, convert_layers in (("facenox", convert_facenox_layers), ("mn3", convert_mn3_layers)):
        weights = fetch_weights(WEIGHTS[name])
        params[name] = convert_layers(read_onnx_layers(weights.path.read_bytes()))
        files.append(weights.provenance)
    params["fusion"] = {
        "kernel": np.array(FUSION_WEIGHTS, np.float32)[:, None],
        "bias": np.array([-FUSION_THRESHOLD], np.float32),
    }
    return PretrainedParams(params, files)


def convert_facenox_layers(layers: Sequence[OnnxLayer]) -> Params:
    """Return the parameters of a `MiniFASNet` for pixels from 0 to 255, from facenox's graph."""
    *body, embedding, norm, classifier = layers
    params: Params = {}
    for layer in body:
        # "/conv_3/model/model.0/conv_dw/conv/Conv_output_0" is the layer "conv_3.model.0.conv_dw".
        path = re.sub(r"(/conv)?/[^/]+$", "", layer.output_name)
        name = path.replace("/model/", "/").strip("/").replace("/", ".")
        if layer.operator == "PRelu":
            params[name] = {"slope": layer.weights[0].ravel()}
        else:
            params[name] = _convert_convolution(layer)
    params["conv1"]["kernel"] = params["conv1"]["kernel"] / 255
    # Fold the final linear, batch norm and linear layers into one dense layer.
    scale, shift = _compute_batch_norm_affine(norm)
    (classifier_kernel,) = classifier.weights
    params["classes"] = {
        "kernel": embedding.weights[0] * scale @ classifier_kernel,
        "bias": shift @ classifier_kernel,
    }
    return params


def convert_mn3_layers(layers: Sequence[OnnxLayer]) -> Params:
    """Return the parameters of `MobileNetV3`, from the graph of anti-spoof-mn3."""
    *body, pooled_norm, classifier = layers
    modules = collections.defaultdict(list)
    for layer in (*body, classifier):
        if layer.operator == "Conv":
            modules["Conv"].append(_convert_convolution(layer))
        elif layer.operator == "Gemm":
            kernel, bias = layer.weights
            modules["Dense"].append({"kernel": kernel.T, "bias": bias})
        else:  # A batch norm, after a convolution that has no bias.
            scale, shift = _compute_batch_norm_affine(layer)
            modules["Conv"][-1] = {"kernel": modules["Conv"][-1]["kernel"] * scale, "bias": shift}
    params = {f"{kind}_{index}": module for kind in modules for index, module in enumerate(modules[kind])}
    scale, shift = _compute_batch_norm_affine(pooled_norm)
    return params | {"scale": scale.reshape(1, 1, 1, -1), "shift": shift.reshape(1, 1, 1, -1)}


def _convert_convolution(layer: OnnxLayer) -> dict[str, np.ndarray]:
    params = dict(zip(("kernel", "bias"), layer.weights, strict=False))
    return params | {"kernel": params["kernel"].transpose(2, 3, 1, 0)}  # OIHW to HWIO.


def _compute_batch_norm_affine(layer: OnnxLayer) -> tuple[np.ndarray, np.ndarray]:
    gain, bias, mean, variance = layer.weights
    scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return scale, bias - mean * scale
