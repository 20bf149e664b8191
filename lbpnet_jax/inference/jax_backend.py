"""The inference backend that runs a network with JAX, sharded over this host's devices."""

import dataclasses
import functools
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lbpnet_jax import runtime
from lbpnet_jax.data.views import ViewBatch, count_regions
from lbpnet_jax.errors import UserError
from lbpnet_jax.inference.backend import ActivationMap, InferenceBackend
from lbpnet_jax.models.linear_head import HEAD
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.models.outputs import LIVE, SPOOF, Outputs
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.ops.platform import compiler_options, get_tuning, tuned_definitions
from lbpnet_jax.stored_keys import MODEL_KEYS, serialize_attributes
from lbpnet_jax.system.allocator import trim_heap
from lbpnet_jax.system.streams import prefetch_map
from lbpnet_jax.system.worker_process import WorkerProcess

# An unbound method of `ModelSpec`, such as `ModelSpec.compute_outputs`.
ModelMethod = Callable[[ModelSpec, Params, ViewBatch], Any]


class JaxBackend(InferenceBackend):
    """Runs a model with JAX. A process forked after JAX was initialized delegates to a worker process.

    Attributes:
        model: The network and its scoring options.
        params: Its parameters.
    """

    def __init__(self, model: ModelSpec, params: Params) -> None:
        runtime.configure_jax_if_uninitialized()
        self.model = model
        self.params = params
        self.title = model.title
        self.is_siamese = bool(model.embedding)
        self.view_names = model.view_names
        self._compute_outputs = ShardedFunction(ModelSpec.compute_outputs, model, params)
        self._compute_feature_maps = ShardedFunction(ModelSpec.compute_feature_maps, model, params)
        # The worker processes, keyed by the PID of their parent process.
        self._workers: dict[int, WorkerProcess] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxBackend, (self.model, jax.device_get(self.params))

    @functools.cached_property
    def batch_size(self) -> int:  # type: ignore[override]
        """The batch size, computed lazily because querying JAX's devices is unsafe before a fork."""
        per_device_size = max(get_tuning().scoring_batch_size, self.model.create_network().cpu_chunk)
        return jax.local_device_count() * per_device_size

    def run(self, batches: Iterable[ViewBatch]) -> Iterator[Outputs]:
        """Yield each batch's outputs.

        All batches are padded to the first batch's size to avoid recompilation.
        """
        if runtime.is_backend_inherited():
            yield from map(self._get_worker().call, batches)
            return
        remaining_batches = iter(batches)
        first_batch = next(remaining_batches, None)
        if first_batch is None:
            return
        padded_size = _compute_padded_size(count_regions(first_batch))
        compute_outputs = functools.partial(self._compute_outputs, padded_size=padded_size)
        # Run the first batch before the threads start, so that the function is compiled only once.
        yield compute_outputs(first_batch)
        yield from prefetch_map(compute_outputs, remaining_batches, 2)

    def compute_class_activation_maps(self, batch: ViewBatch) -> list[ActivationMap] | None:
        """Return a map per feature map and test-time augmentation, or None without a linear head."""
        if not self.model.is_backbone or self.view_names != ("image",) or self.is_siamese:
            return None
        tta_batches = self.model.create_tta_views(batch)
        kernel = self.params[HEAD]["kernel"]
        logit_weights = np.asarray(kernel[:, LIVE] - kernel[:, SPOOF]) / len(tta_batches)
        activation_maps = []
        for is_mirrored, tta_batch in enumerate(tta_batches):
            feature_maps = [maps[0] for maps in self._compute_feature_maps(tta_batch, 1)]
            channel_ends = np.cumsum([features.shape[-1] for features in feature_maps])
            for features, weights in zip(
                feature_maps, np.split(logit_weights, channel_ends[:-1]), strict=True
            ):
                activations = features @ weights
                activations = activations.reshape(math.isqrt(activations.size), -1)
                activation_maps.append(np.fliplr(activations) if is_mirrored else activations)
        return activation_maps

    def _get_worker(self) -> WorkerProcess:
        process_id = os.getpid()
        if process_id not in self._workers:
            function = _WorkerFunction(NETWORKS[self.model.network], self.model, jax.device_get(self.params))
            self._workers[process_id] = WorkerProcess(function)
        return self._workers[process_id]


@dataclasses.dataclass
class _WorkerFunction:
    """Runs batches in a worker process, after registering the possibly user-defined `architecture` there."""

    architecture: Architecture
    model: ModelSpec
    params: Params
    backend: JaxBackend | None = None

    def __call__(self, batch: ViewBatch) -> Outputs:
        if self.backend is None:
            NETWORKS[self.model.network] = self.architecture
            self.backend = JaxBackend(self.model, self.params)
        (outputs,) = self.backend.run([batch])
        return outputs


def get_jax_backend(backend: InferenceBackend) -> JaxBackend:
    """Return the JAX backend behind `backend`, which has the model and its parameters.

    Raises:
        UserError: `backend` was loaded from an ONNX export.
    """
    source_backend = backend.get_source_backend()
    if not isinstance(source_backend, JaxBackend):
        raise UserError("This needs the detector's .safetensors file, and not its export.")
    return source_backend


def serialize_architecture(backend: InferenceBackend) -> str:
    """Return the "architecture" metadata of detector files and exports, as JSON."""
    return json.dumps(serialize_attributes(get_jax_backend(backend).model, MODEL_KEYS), default=dict)


class ShardedFunction:
    """A jitted method of a model, with replicated parameters and a batch that is sharded over devices."""

    def __init__(self, method: ModelMethod, model: ModelSpec, params: Params) -> None:
        @functools.cache
        def bind_params(device_count: int) -> Callable[[ViewBatch], Any]:
            mesh = Mesh(jax.local_devices()[:device_count], "regions")
            replicated_params = jax.device_put(params, NamedSharding(mesh, PartitionSpec()))
            return functools.partial(_jit_sharded_method(method, model, mesh), replicated_params)

        self._bind_params = bind_params

    def __call__(self, batch: ViewBatch, padded_size: int) -> Any:
        """Apply the method to `batch`, and return NumPy arrays.

        Args:
            batch: Any number of regions.
            padded_size: The number of regions in each device call: 1, or a multiple of the device count.
        """
        trim_heap()
        region_count = count_regions(batch)
        apply_method = self._bind_params(1 if padded_size == 1 else jax.local_device_count())
        if region_count == padded_size:
            return jax.device_get(apply_method(batch))
        # Pad the last call to the compiled batch size by repeating the first regions.
        call_indices = np.resize(
            np.arange(region_count), (math.ceil(region_count / padded_size), padded_size)
        )
        results = [
            apply_method({name: views[indices] for name, views in batch.items()}) for indices in call_indices
        ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:region_count], *results)


def _compute_padded_size(region_count: int) -> int:
    """Round the per-device region count up to a power of two, to limit the number of compiled shapes."""
    if region_count == 1:
        return 1
    per_device_count = math.ceil(region_count / jax.local_device_count())
    return jax.local_device_count() * 2 ** math.ceil(math.log2(per_device_count))


@functools.cache
def _jit_sharded_method(
    method: ModelMethod, model: ModelSpec, mesh: Mesh
) -> Callable[[Params, ViewBatch], Any]:
    def apply_to_shard(params: Params, batch: ViewBatch) -> Any:
        max_size = get_tuning().get_microbatch_size(model.create_network().cpu_chunk)
        with tuned_definitions():
            return _map_microbatches(functools.partial(method, model, params), batch, max_size)

    replicated = PartitionSpec()
    sharded = PartitionSpec("regions")
    function = jax.shard_map(
        apply_to_shard, mesh=mesh, in_specs=(replicated, sharded), out_specs=sharded, check_vma=False
    )
    return jax.jit(function, compiler_options=compiler_options())


def _map_microbatches(function: Callable[[ViewBatch], Any], batch: ViewBatch, max_size: int) -> Any:
    """Return `function(batch)`, computed in microbatches whose activations fit in a CPU's cache.

    `optax.microbatch` traces `function` twice, and makes the first DINOv2 batch about 30% slower.
    """
    if count_regions(batch) <= max_size:
        return function(batch)
    size = math.gcd(max_size, count_regions(batch))
    microbatches = {name: views.reshape(-1, size, *views.shape[1:]) for name, views in batch.items()}
    return jax.tree.map(lambda rows: jax.lax.collapse(rows, 0, 2), jax.lax.map(function, microbatches))
