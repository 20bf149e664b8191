"""Reads exported ONNX detectors and changes their threshold, without JAX or the onnx package."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import safetensors.numpy
from google.protobuf.message import DecodeError

from lbpnet_jax.errors import UserError
from lbpnet_jax.inference import serialization
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.onnx_backend import OnnxBackend
from lbpnet_jax.stored_keys import OUTPUT_TENSOR_KEYS
from lbpnet_jax.system.onnx_models import GRAPH_FIELD, split_weights
from lbpnet_jax.system.protobufs import create_message_classes, split_field

# The fields of onnx.proto that this module parses. The onnx package would add 50 MB to a slim install.
_MESSAGES = create_message_classes(
    {
        # Declare `ir_version` and `producer_name` so that they are serialized first, because file type
        # detection reads the leading bytes.
        "Model": {
            "ir_version": (1, "int64"),
            "producer_name": (2, "bytes"),
            "graph": (GRAPH_FIELD, "bytes"),
            "metadata": (14, "Entry"),
        },
        # "ParsedModel" is "Model" with a parsed `graph` field. A separate message type avoids copying the
        # graph.
        "ParsedModel": {"graph": (GRAPH_FIELD, "Graph")},
        "Entry": {"key": (1, "string"), "value": (2, "string")},
        "Graph": {
            "nodes": (1, "Node"),
            "name": (2, "string"),
            "inputs": (11, "Tensor"),
            "outputs": (12, "Tensor"),
            "intermediates": (13, "Tensor"),
        },
        "Node": {"inputs": (1, "string"), "outputs": (2, "string"), "operator": (4, "string")},
        "Tensor": {"name": (1, "string")},
    }
)


class NetworkGraph(NamedTuple):
    """A serialized ONNX model that ends at the network's outputs, with the operator types that it uses."""

    content: bytes
    operators: set[str]


def parse_onnx_detector(content: bytes | memoryview, path: str) -> Detector:
    """Return the detector in an export's `content`. `path` names the file in error messages.

    The detector holds no reference to `content`.

    Raises:
        UserError: `content` is damaged, or is not an export that this version can run.
    """
    metadata = _read_verified_metadata(content, path)
    try:
        return _create_detector(content, metadata)
    except ModuleNotFoundError, MemoryError:
        raise
    except Exception as error:  # onnxruntime's and safetensors' errors have no narrower base class.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(
            f"{path} has an invalid graph or invalid metadata ({cause}). "
            "Write it again with this version's lbpnet export."
        ) from error


def replace_threshold(content: bytes, threshold: float, path: str) -> bytes:
    """Return an export's `content` with another threshold and the same graph.

    Raises:
        UserError: `content`, which was read from `path`, is damaged or is not an export.
    """
    metadata = _read_verified_metadata(content, path) | {"threshold": repr(float(threshold))}
    model = _MESSAGES["Model"].FromString(content)
    metadata["checksum"] = compute_checksum(b"".join(model.graph), metadata)
    del model.metadata[:]
    for key, value in metadata.items():
        model.metadata.add(key=[key], value=[value])
    return model.SerializeToString()


def _read_verified_metadata(content: bytes | memoryview, path: str) -> dict[str, str]:
    try:
        other_fields, graphs = split_field(memoryview(content), GRAPH_FIELD)
        model = _MESSAGES["Model"].FromString(other_fields)
        metadata = {"".join(entry.key): "".join(entry.value) for entry in model.metadata}
    except DecodeError, TypeError:  # protobuf returns bytes for a string that is not UTF-8.
        raise UserError(f"{path} is damaged, or is not an ONNX file.") from None
    if "arrays" not in metadata:
        raise UserError(f"{path} has no detector metadata. Write one with this version's lbpnet export.")
    if len(graphs) != 1 or metadata.pop("checksum", None) != compute_checksum(graphs[0], metadata):
        raise UserError(f"{path} is damaged: its content does not match its checksum. Copy it again.")
    return metadata


def _create_detector(content: bytes | memoryview, metadata: Mapping[str, str]) -> Detector:
    model = split_weights(content)
    network = extract_network(model.content)
    backend = OnnxBackend(
        model._replace(content=network.content),
        is_siamese=bool(json.loads(metadata["architecture"])["embedding"]),
        is_int8="DynamicQuantizeLinear" in network.operators,
    )
    arrays = safetensors.numpy.load(base64.b64decode(metadata["arrays"]))
    return serialization.deserialize_detector(backend, metadata, arrays)


def compute_checksum(graph: bytes | memoryview, metadata: Mapping[str, str]) -> str:
    """Return the CRC-32 of an export's metadata and serialized graph, in hexadecimal."""
    metadata_checksum = zlib.crc32(json.dumps(metadata, sort_keys=True).encode())
    return f"{zlib.crc32(graph, metadata_checksum):08x}"


def extract_network(content: bytes) -> NetworkGraph:
    """Prune an export, whose output is a score, to the subgraph that computes `OUTPUT_TENSOR_KEYS`."""
    model = _MESSAGES["ParsedModel"].FromString(content)
    (graph,) = model.graph
    outputs = [
        tensor for name in OUTPUT_TENSOR_KEYS for tensor in graph.intermediates if tensor.name == [name]
    ]
    del graph.outputs[:]
    graph.outputs.extend(outputs)
    required_names = {tensor.name[0] for tensor in outputs}
    for index in reversed(range(len(graph.nodes))):
        if required_names.isdisjoint(graph.nodes[index].outputs):
            del graph.nodes[index]
        else:
            required_names.update(graph.nodes[index].inputs)
    for index in reversed(range(len(graph.inputs))):
        if graph.inputs[index].name[0] not in required_names:
            del graph.inputs[index]
    return NetworkGraph(model.SerializeToString(), {node.operator[0] for node in graph.nodes})
