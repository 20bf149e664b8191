"""Reads a .caffemodel file into this package's parameter layout, without Caffe."""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.params import Params
from lbpnet_jax.system.protobufs import create_message_classes

# The subset of caffe.proto that defines weights, as {message: {field: (number, type)}}. Packed floats have
# the same wire format as bytes, so "data" is declared as bytes and passed to NumPy as one buffer.
_SCHEMA = {
    "Net": {"v1_layers": (2, "V1Layer"), "layers": (100, "Layer")},
    "V1Layer": {"name": (4, "string"), "blobs": (6, "Blob")},
    "Layer": {"name": (1, "string"), "blobs": (7, "Blob")},
    "Blob": {
        "num": (1, "int32"),
        "channels": (2, "int32"),
        "height": (3, "int32"),
        "width": (4, "int32"),
        "data": (5, "bytes"),
        "shape": (7, "Shape"),
    },
    "Shape": {"dim": (1, "int64")},
}

# The input channel count of each dense layer that flattens feature maps. A .caffemodel file does not store
# these counts.
_FLATTENED_CHANNEL_COUNTS = {"ip1": 50, "fc6": 256, "loss1/fc": 128, "loss2/fc": 128}


def read_caffemodel(path: Path) -> Params:
    """Read the convolutional and dense layers of a Caffe model.

    Args:
        path: A .caffemodel file, in the V1 format or the current one.

    Returns:
        The parameters of every layer that has exactly a kernel and a bias, by Caffe's layer name.

    Raises:
        UserError: If the file cannot be parsed.
    """
    try:
        net = create_message_classes(_SCHEMA)["Net"].FromString(path.read_bytes())
        layers = [layer for layer in (*net.v1_layers, *net.layers) if len(layer.blobs) == 2]
        blobs_by_name = {"".join(layer.name): layer.blobs for layer in layers}
        return {
            name: convert_layer(name, _decode_blob(kernel), _decode_blob(bias))
            for name, (kernel, bias) in blobs_by_name.items()
        }
    except (DecodeError, ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged or is not a .caffemodel file. Download it again.") from error


def convert_layer(name: str, kernel: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    """Convert one layer's parameters from Caffe's layout.

    Args:
        name: Caffe's layer name, which determines whether a dense layer's input is flattened feature maps.
        kernel: An OIHW convolution kernel, or a dense kernel whose last two axes are (outputs, inputs).
        bias: One value for each output, in any shape.

    Returns:
        "kernel" in HWIO or (inputs, outputs) order, and "bias" as a vector.
    """
    bias = bias.ravel()
    if kernel.ndim == 4 and len(kernel) == len(bias):
        # Caffe and XLA order a grouped convolution's output channels identically, so a transpose suffices.
        return {"kernel": kernel.transpose(2, 3, 1, 0), "bias": bias}
    # Caffe flattens a dense layer's input in CHW order, and `Dense` flattens it in HWC order.
    kernel = kernel.reshape(len(bias), _FLATTENED_CHANNEL_COUNTS.get(name, 1), -1)
    return {"kernel": kernel.transpose(2, 1, 0).reshape(-1, len(bias)), "bias": bias}


def _decode_blob(blob: Any) -> np.ndarray:
    # A V1 blob has no `shape` and always four dimensions: a matrix is 1 x 1 x outputs x inputs.
    shape = blob.shape[0].dim if blob.shape else (*blob.num, *blob.channels, *blob.height, *blob.width)
    return np.frombuffer(b"".join(blob.data), "<f4").reshape(tuple(shape))
