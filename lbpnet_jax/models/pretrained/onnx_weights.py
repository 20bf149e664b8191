"""Reads the layers of an ONNX file as NumPy arrays, without the onnx package or JAX."""

from typing import NamedTuple

import numpy as np

from lbpnet_jax.system.protobufs import create_message_classes

_FLOAT32 = 1  # The value of `TensorProto.FLOAT`.
_MESSAGES = create_message_classes(
    {
        "Model": {"graph": (7, "Graph")},
        "Graph": {"nodes": (1, "Node"), "initializers": (5, "Tensor")},
        "Node": {"inputs": (1, "string"), "outputs": (2, "string"), "operator": (4, "string")},
        "Tensor": {"shape": (1, "int64"), "dtype": (2, "int32"), "name": (8, "string"), "data": (9, "bytes")},
    }
)


class OnnxLayer(NamedTuple):
    """A node that has weights.

    Attributes:
        operator: The ONNX operator type.
        output_name: The name of its first output.
        weights: Its float32 initializers, in the order of the operator's inputs.
    """

    operator: str
    output_name: str
    weights: list[np.ndarray]


def read_onnx_layers(content: bytes) -> list[OnnxLayer]:
    """Return the nodes that have float32 weights, in graph order.

    Args:
        content: An ONNX file with a verified checksum, whose initializers are stored as raw data.
    """
    (graph,) = _MESSAGES["Model"].FromString(content).graph
    arrays = {
        tensor.name[0]: np.frombuffer(tensor.data[0], "<f4").reshape(tensor.shape)
        for tensor in graph.initializers
        if tensor.dtype == [_FLOAT32]
    }
    layers = [
        OnnxLayer(node.operator[0], node.outputs[0], [arrays[name] for name in node.inputs if name in arrays])
        for node in graph.nodes
    ]
    return [layer for layer in layers if layer.weights]
