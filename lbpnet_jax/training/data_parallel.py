"""Data parallelism with `jax.pmap`. Arrays here have a leading axis of local devices."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from lbpnet_jax.ops.platform import compiler_options

AXIS_NAME = "devices"


def pmap_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function` over every device of every host, donating its first argument."""
    mapped = jax.pmap(function, AXIS_NAME, donate_argnums=0)
    options = compiler_options()
    # pmap accepts no compiler options, and a multi-host pmap cannot be wrapped in jit.
    if options and jax.process_count() == 1:
        return jax.jit(mapped, donate_argnums=0, compiler_options=options)
    return mapped


def all_reduce_tree[T](tree: T) -> T:
    return jax.lax.psum(tree, AXIS_NAME)


def shard_tree_across_devices[T](tree: T) -> T:
    """Shard each leaf's leading axis across the local devices."""
    return jax.pmap(lambda shard: shard, AXIS_NAME, donate_argnums=0)(tree)


def fetch_first_replica(array: jax.Array) -> np.ndarray:
    """Copy this host's first shard to NumPy, without the device axis."""
    return np.array(array.addressable_data(0)).reshape(array.shape[1:])


def get_local_batch_indices(batch_size: int) -> Int[np.ndarray, "devices examples"]:
    """Return each local device's indices into the global batch. Indices from `batch_size` on are padding."""
    examples_per_device = math.ceil(batch_size / jax.device_count())
    devices = sorted(jax.devices(), key=lambda device: device.process_index)
    local_rows = [devices.index(device) for device in jax.local_devices()]
    return np.arange(examples_per_device * len(devices)).reshape(-1, examples_per_device)[local_rows]
