"""Tensor parallelism for wide dense layers on CPU devices.

With replicated weights, the devices would all-reduce the largest gradients and each apply the same update.
With the columns sharded, they exchange only activations, and the weights are in memory once.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from lbpnet_jax.models.network import Network
from lbpnet_jax.models.params import Params
from lbpnet_jax.ops.platform import get_tuning
from lbpnet_jax.training import data_parallel
from lbpnet_jax.training.data_parallel import AXIS_NAME


class ColumnSharding(NamedTuple):
    """The top-level layers whose output columns are sharded across devices. All others are replicated."""

    layers: tuple[str, ...] = ()

    @classmethod
    def from_network(cls, network: Network, shapes: Params) -> "ColumnSharding":
        device_count = jax.device_count()
        if not get_tuning().use_tensor_parallelism or device_count == 1 or jax.process_count() > 1:
            return cls()
        layers = tuple(name for name in network.wide_layers if shapes[name]["bias"].size % device_count == 0)
        return cls(layers)

    def shard_state[T](self, state: T) -> T:
        """Copy a training state from the host to the devices."""
        device_count = jax.local_device_count()

        def split_leaf(path: Any, leaf: Any) -> np.ndarray:
            if self._is_sharded(path):
                return np.moveaxis(np.reshape(leaf, (*leaf.shape[:-1], device_count, -1)), -2, 0)
            return np.broadcast_to(leaf, (device_count, *np.shape(leaf)))

        return data_parallel.shard_tree_across_devices(jax.tree.map_with_path(split_leaf, state))

    def fetch_state[T](self, state: T) -> T:
        """Copy a training state from the devices to the host."""

        def concatenate_leaf_shards(path: Any, leaf: jax.Array) -> np.ndarray:
            if self._is_sharded(path):
                return np.concatenate([shard.data for shard in leaf.addressable_shards], axis=-1)[0]
            return data_parallel.fetch_first_replica(leaf)

        return jax.tree.map_with_path(concatenate_leaf_shards, state)

    def sum_gradients(self, gradients: Params) -> Params:
        """All-reduce the replicated layers' gradients.

        Sharded layers' gradients already cover the full batch.
        """
        replicated = {name: gradient for name, gradient in gradients.items() if name not in self.layers}
        return gradients | data_parallel.all_reduce_tree(replicated)

    def intercept_sharded_layers(self) -> contextlib.AbstractContextManager[None]:
        """Make each sharded layer all-gather its inputs, compute its columns, and all-to-all its outputs."""

        def call_sharded_layer(next_method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
            layer = context.module
            if context.method_name != "__call__" or layer.path not in [(name,) for name in self.layers]:
                return next_method(*args, **kwargs)
            shard = layer.clone(features=layer.features // jax.device_count(), name=None)
            columns = shard.apply(layer.variables, jax.lax.all_gather(args[0], AXIS_NAME, tiled=True))
            return jax.lax.all_to_all(columns, AXIS_NAME, split_axis=0, concat_axis=1, tiled=True)

        return nn.intercept_methods(call_sharded_layer)

    def _is_sharded(self, path: tuple[Any, ...]) -> bool:
        """Return whether `path` is in a sharded layer, for either the parameters or the optimizer state."""
        return any(jax.tree_util.DictKey(name) in path for name in self.layers)
