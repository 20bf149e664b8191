"""A disk cache of networks converted to ONNX. On a CPU, onnxruntime starts and runs them faster than JAX.

A network with a graph template needs only its weights inserted. Any other is converted with JAX and verified,
as in an export. The cache key covers its weights, this package's source and onnxruntime's version, so entries
are never stale. A cache hit imports no JAX.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.views import ViewBatch
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.inference.backend import ActivationMap, InferenceBackend
from lbpnet_jax.inference.onnx_backend import OnnxBackend
from lbpnet_jax.models.model import get_architecture
from lbpnet_jax.system.caches import get_cache_directory
from lbpnet_jax.system.file_cache import FileCache
from lbpnet_jax.system.onnx_models import OnnxModel, insert_weights, read_placeholder_shapes, split_weights
from lbpnet_jax.system.onnx_sessions import import_onnxruntime, optimize_graph

MAX_CACHE_BYTES = 10**9

_PACKAGE_DIRECTORY = Path(str(resources.files("lbpnet_jax")))


class ConvertedBackend(OnnxBackend):
    """An ONNX backend that loads its source network on demand, for saving, export and attribution."""

    def __init__(self, network: OnnxModel, load_source: Callable[[], StoredNetwork]) -> None:
        super().__init__(network, is_siamese=False, is_int8=False)
        self.load_source = load_source

    def __reduce__(self) -> tuple[Any, ...]:
        return ConvertedBackend, (self._network, self.load_source)

    @functools.cached_property
    def _source_backend(self) -> InferenceBackend:
        return self.load_source().create_jax_backend()

    def get_source_backend(self) -> InferenceBackend:
        return self._source_backend

    def compute_class_activation_maps(self, batch: ViewBatch) -> list[ActivationMap] | None:
        return self._source_backend.compute_class_activation_maps(batch)


def create_converted_backend(
    load_source: Callable[[], StoredNetwork], preprocessing: Preprocessing, network_id: str
) -> ConvertedBackend:
    """Return an ONNX backend for a network, converting the network on a cache miss.

    Args:
        load_source: A function that returns the network. Pickling the result pickles it.
        preprocessing: The preprocessing, which determines the input shapes.
        network_id: A string that changes whenever the network's weights or architecture do.

    Raises:
        UserError: The network cannot be converted, or its graph fails verification.
    """
    versions = f"{_hash_package_source()} {import_onnxruntime().__version__}"
    description = f"{network_id} {preprocessing.size} {preprocessing.channels} {versions}"
    key = hashlib.sha256(description.encode()).hexdigest()[:32]
    cache = FileCache(get_cache_directory("graphs"), MAX_CACHE_BYTES)
    content = cache.read(key)
    if content is None:
        content = _convert_network(load_source(), preprocessing)
        with contextlib.suppress(OSError):  # Without a writable cache, each process converts the network.
            content = optimize_graph(content)
            cache.write(key, content)
    return ConvertedBackend(split_weights(content), load_source)


def _convert_network(network: StoredNetwork, preprocessing: Preprocessing) -> bytes:
    template_path = get_architecture(network.name).graph_template
    if template_path and network.has_default_options:
        template = (_PACKAGE_DIRECTORY / template_path).read_bytes()
        shapes = {name: array.shape for name, array in network.weights.items()}
        if shapes == read_placeholder_shapes(template):
            return insert_weights(template, network.weights)
    jax_backend = network.create_jax_backend()

    from lbpnet_jax.export.onnx_export import convert_network

    return convert_network(jax_backend, preprocessing)


@functools.cache
def _hash_package_source() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*")):
        if path.suffix in (".py", ".onnx"):
            digest.update(path.read_bytes())
    return digest.hexdigest()
