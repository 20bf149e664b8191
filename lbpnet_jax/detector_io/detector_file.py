"""Reading and writing detectors as safetensors files. docs/python.md specifies the format."""

import functools
import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from lbpnet_jax import migrations
from lbpnet_jax.detector_io.onnx_cache import ConvertedBackend, create_converted_backend
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.errors import UserError
from lbpnet_jax.inference import serialization
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.models.model import get_architecture
from lbpnet_jax.system import atomic

FORMAT = "lbpnet-jax detector"
FORMAT_VERSION = 2


def write_detector(detector: Detector, path: Path) -> None:
    """Write `detector` to `path` atomically, with float32 weights.

    Raises:
        UserError: `detector` was loaded from an ONNX export.
    """
    backend = detector.backend
    network = (
        backend.load_source()
        if isinstance(backend, ConvertedBackend)
        else StoredNetwork.from_jax_backend(backend)
    )
    arrays = network.weights | serialization.serialize_arrays(detector)
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "architecture": network.architecture}
    metadata |= serialization.serialize_metadata(detector)
    metadata["checksum"] = _compute_checksum(arrays, metadata)
    atomic.write_atomic(path, safetensors.numpy.save(arrays, metadata))


def read_detector(path: Path, use_onnx: bool = False) -> Detector:
    """Read a detector file of any format version.

    Args:
        path: A local safetensors file.
        use_onnx: Whether to run the network with onnxruntime, if its registry entry sets `onnx_on_cpu`.

    Returns:
        The detector.

    Raises:
        UserError: The file is damaged, is not a detector file, has a newer format version, or names a
            network that is not registered.
    """
    arrays, metadata = _read_verified_file(path)
    if metadata["format_version"] == "1":
        arrays = migrations.migrate_detector_v1_arrays(arrays)
        metadata = migrations.migrate_detector_v1_metadata(metadata)
    weights = {name: array for name, array in arrays.items() if name not in serialization.ARRAY_KEYS}
    load_network = functools.partial(StoredNetwork, metadata["architecture"], weights)
    network = load_network()
    backend: InferenceBackend
    if use_onnx and get_architecture(network.name).onnx_on_cpu and not network.is_siamese:
        preprocessing = serialization.parse_preprocessing(metadata["preprocessing"])
        backend = create_converted_backend(load_network, preprocessing, network.compute_hash())
    else:
        backend = network.create_jax_backend()
    return serialization.deserialize_detector(backend, metadata, arrays)


def _read_verified_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _validate_format(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or is not a detector file ({error}). An export's name must end in .onnx."
        ) from None
    if metadata.pop("checksum", None) != _compute_checksum(arrays, metadata):
        raise UserError(f"{path} is damaged: its content does not match its checksum. Copy it again.")
    return arrays, metadata


def _validate_format(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise UserError(f"{path} is a safetensors file, but not an lbpnet-jax detector.")
    version = metadata.get("format_version")
    if version not in ("1", str(FORMAT_VERSION)):
        raise UserError(
            f"{path} has format version {version}, and this lbpnet-jax reads up to version {FORMAT_VERSION}. "
            "Upgrade it to open newer files."
        )


def _compute_checksum(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> str:
    names = sorted(arrays)
    layout = [[name, arrays[name].dtype.name, arrays[name].shape] for name in names]
    checksum = zlib.crc32(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in names:
        checksum = zlib.crc32(arrays[name].data, checksum)
    return f"{checksum:08x}"
