"""The inference backend that runs a network's ONNX graph with onnxruntime."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lbpnet_jax.data.views import ViewBatch, count_regions
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.system.onnx_models import OnnxModel
from lbpnet_jax.system.onnx_sessions import Session
from lbpnet_jax.system.streams import prefetch_map
from lbpnet_jax.system.threads import get_thread_count

MAX_THREAD_COUNT = 8


class OnnxBackend(InferenceBackend):
    """Runs a network on the CPU.

    Args:
        network: An ONNX model whose outputs are the fields of `Outputs`.
        is_siamese: Whether the outputs are embeddings.
        is_int8: Whether the model has dynamic int8 quantization.
    """

    def __init__(self, network: OnnxModel, *, is_siamese: bool, is_int8: bool) -> None:
        self._network = network
        self._is_int8 = is_int8
        self._thread_count = min(get_thread_count(), MAX_THREAD_COUNT)
        self._sessions = {count: Session(network, count) for count in (1, self._thread_count)}
        session = self._sessions[self._thread_count].get_native_session()
        self.title = session.get_modelmeta().graph_name
        self.is_siamese = is_siamese
        self.view_names = tuple(tensor.name for tensor in session.get_inputs())
        # Use a batch size of 1 for int8 models and backbones. An int8 batch shares quantization scales, so
        # each score would depend on the other images. A backbone's activations for one image already fill a
        # CPU core's cache.
        is_backbone = len(session.get_outputs()) > 1
        self.batch_size = 1 if is_int8 or is_backbone else 8

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the sessions, so that a copy creates them with its own process's thread count."""
        constructor = functools.partial(OnnxBackend, is_siamese=self.is_siamese, is_int8=self._is_int8)
        return constructor, (self._network,)

    def run(self, batches: Iterable[ViewBatch]) -> Iterator[Outputs]:
        """Yield each batch's outputs.

        A single batch uses all threads; multiple batches use one thread each.
        """
        remaining_batches = iter(batches)
        first_batches = list(itertools.islice(remaining_batches, 2))
        if len(first_batches) < 2:
            return (self._compute_outputs(self._thread_count, batch) for batch in first_batches)
        all_batches = itertools.chain(first_batches, remaining_batches)
        return prefetch_map(functools.partial(self._compute_outputs, 1), all_batches, self._thread_count)

    def _compute_outputs(self, thread_count: int, batch: ViewBatch) -> Outputs:
        results = []
        for start in range(0, count_regions(batch), self.batch_size):
            inputs = {name: views[start : start + self.batch_size] for name, views in batch.items()}
            results.append(self._sessions[thread_count].run(None, inputs))
        return Outputs(*map(np.concatenate, zip(*results, strict=True)))
