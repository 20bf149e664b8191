"""This package's timed tasks, which run the same code as `lbpnet train` and `lbpnet predict`."""

import functools
import math

import jax
import numpy as np

from benchmarks.tasks import create_random_images, create_task
from lbpnet_jax import runtime
from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.detector_io import onnx_cache
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.inference.backend import infer_frame_outputs
from lbpnet_jax.inference.frames import PreprocessedFrame, RegionCrops
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.training import data_parallel
from lbpnet_jax.training.input_pipeline import Batch, compute_steps_per_dispatch
from lbpnet_jax.training.recipe import create_recipe


def create_task_factories(settings):
    """Return the factories for `worker.serve_tasks`. Inputs start in host memory, as they do for peers."""
    workload = settings.workload
    runtime.initialize_runtime(settings.device)
    overrides = {} if workload.is_frozen else {"train.precision": settings.precision}
    recipe = create_recipe(apply_overrides(load_config(workload.config_name), overrides))

    def init_params():
        return jax.device_get(recipe.model.init_params(0, workload.size, workload.channels))

    @functools.cache
    def get_backend():
        jax_backend = JaxBackend(recipe.model, init_params())
        if settings.device == "cpu" and recipe.model.architecture.onnx_on_cpu:
            network = StoredNetwork.from_jax_backend(jax_backend)
            return onnx_cache.create_converted_backend(lambda: network, recipe.preprocessing, "seed 0")
        return jax_backend

    return {
        "step": lambda: _create_step_task(workload, recipe.trainer, init_params()),
        "score": lambda batch_size: _create_scoring_task(workload, get_backend(), batch_size),
    }


def _create_batch(workload):
    """Return the inputs of one dispatch, with leading axes (examples, steps)."""
    batch_size = workload.batch_size
    images_per_example = 3 if workload.embedding else 1
    step_bytes = create_random_images(workload, batch_size, images_per_example).nbytes
    steps_per_dispatch = compute_steps_per_dispatch(range(workload.step_count), step_bytes)
    indices = data_parallel.get_local_batch_indices(batch_size)[:, None].repeat(steps_per_dispatch, axis=1)
    labels = [True, True, False] if workload.embedding else indices[..., None] % 2 == 1
    return Batch(
        images=create_random_images(workload, *indices.shape, images_per_example),
        live=np.broadcast_to(labels, (*indices.shape, images_per_example)),
        weight=(indices < batch_size) / np.float32(batch_size),
        seeds=np.stack([np.zeros_like(indices), indices], axis=-1).astype(np.uint32),
    )


def _create_step_task(workload, trainer, params):
    batch = _create_batch(workload)
    steps_per_dispatch = batch.weight.shape[1]
    state = trainer.shard_state(trainer.init_state(params, workload.step_count)).state
    step_function = trainer.create_step_function(workload.step_count)

    def run_steps(count):
        nonlocal state
        dispatch_count = math.ceil(count / steps_per_dispatch)
        previous_losses = None
        for _ in range(dispatch_count):
            state, losses = step_function(state, batch)
            # Block on the previous step's losses, so that one dispatch stays queued as in training.
            jax.block_until_ready(previous_losses)
            previous_losses = losses
        jax.block_until_ready(state)
        return dispatch_count * steps_per_dispatch

    return run_steps


def _create_scoring_task(workload, backend, batch_size):
    size = workload.size
    region = Region(Box(size / 2, size / 2, size, size), (size, size))
    images = create_random_images(workload, batch_size)
    frames = [PreprocessedFrame([RegionCrops(region, {"image": image})]) for image in images]
    return create_task(lambda: list(infer_frame_outputs(backend, frames)))
