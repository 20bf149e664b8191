"""Separating and joining an ONNX model's graph and weights, without JAX or the onnx package.

Each parse or serialization of a protobuf message copies its weights, and so does onnxruntime. A model whose
weights are external data avoids those copies, which would take half the time to open it.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from lbpnet_jax.system.protobufs import create_message_classes, split_field

EXTERNAL_DATA_LOCATION = "weights"
# Initializers smaller than `MIN_EXTERNAL_BYTES` are stored inline, because onnxruntime's shape inference
# cannot read external data.
MIN_EXTERNAL_BYTES = 1024
GRAPH_FIELD = 7

_ALIGNMENT_BYTES = 64  # onnxruntime copies a tensor that is not aligned.
_INITIALIZER_FIELD = 5
_RAW_DATA_FIELD = 9
_EXTERNAL = 1  # The value of `TensorProto.EXTERNAL`.
_MESSAGES = create_message_classes(
    {
        "Model": {"graph": (GRAPH_FIELD, "Graph")},
        "Graph": {"initializers": (_INITIALIZER_FIELD, "Tensor")},
        "Tensor": {
            "shape": (1, "int64"),
            "name": (8, "string"),
            "raw_data": (_RAW_DATA_FIELD, "bytes"),
            "external_data": (13, "Entry"),
            "data_location": (14, "int32"),
        },
        "Entry": {"key": (1, "string"), "value": (2, "string")},
    }
)


class OnnxModel(NamedTuple):
    """A model that `Session` runs.

    Attributes:
        content: The serialized `ModelProto`.
        external_data: The bytes that its initializers address in `EXTERNAL_DATA_LOCATION`, as uint8.
    """

    content: bytes
    external_data: np.ndarray


def split_weights(content: bytes | memoryview) -> OnnxModel:
    """Move the large initializers of a serialized model to external data, copying each only once.

    Raises:
        DecodeError: `content` is not a model with one graph.
    """
    model_fields, graphs = split_field(memoryview(content), GRAPH_FIELD)
    if len(graphs) != 1:
        raise DecodeError(f"expected 1 graph, found {len(graphs)}")
    graph_fields, initializers = split_field(graphs[0], _INITIALIZER_FIELD)
    model = _MESSAGES["Model"].FromString(model_fields)
    graph = model.graph.add()
    graph.MergeFromString(graph_fields)
    tensors = []
    buffers = []
    for initializer in initializers:
        tensor_fields, raw_data = split_field(initializer, _RAW_DATA_FIELD)
        tensor = graph.initializers.add()
        if raw_data and len(raw_data[-1]) >= MIN_EXTERNAL_BYTES:
            tensor.MergeFromString(tensor_fields)
            tensors.append(tensor)
            buffers.append(raw_data[-1])
        else:
            tensor.MergeFromString(initializer.tobytes())
    external_data = _pack_external_data(tensors, buffers)
    return OnnxModel(model.SerializeToString(), external_data)


def read_placeholder_shapes(template: bytes) -> dict[str, tuple[int, ...]]:
    """Return the shape of each initializer that has no data in a serialized model, by name."""
    (graph,) = _MESSAGES["Model"].FromString(template).graph
    return {tensor.name[0]: tuple(tensor.shape) for tensor in graph.initializers if not tensor.raw_data}


def insert_weights(template: bytes, weights: Mapping[str, np.ndarray]) -> bytes:
    """Return a serialized model with data in each initializer that has none in `template`.

    Args:
        template: A serialized model, whose initializers without data are float32.
        weights: An array for each name and shape of `read_placeholder_shapes`.
    """
    model = _MESSAGES["Model"].FromString(template)
    (graph,) = model.graph
    for tensor in graph.initializers:
        if not tensor.raw_data:
            tensor.raw_data.append(np.asarray(weights[tensor.name[0]], "<f4").tobytes())
    return model.SerializeToString()


def _pack_external_data(tensors: Sequence[Any], buffers: Sequence[memoryview]) -> np.ndarray:
    """Return the concatenation of `buffers`, and set each of `tensors` to address its buffer there."""
    padded_sizes = [len(buffer) + -len(buffer) % _ALIGNMENT_BYTES for buffer in buffers]
    *offsets, total_bytes = itertools.accumulate(padded_sizes, initial=0)
    external_data = np.zeros(total_bytes, np.uint8)
    for tensor, buffer, offset in zip(tensors, buffers, offsets, strict=True):
        external_data[offset : offset + len(buffer)] = np.frombuffer(buffer, np.uint8)
        tensor.data_location.append(_EXTERNAL)
        entries = {"location": EXTERNAL_DATA_LOCATION, "offset": offset, "length": len(buffer)}
        for key, value in entries.items():
            tensor.external_data.add(key=[key], value=[str(value)])
    return external_data
