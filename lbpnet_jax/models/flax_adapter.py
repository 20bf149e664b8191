"""Adapts any Flax module to the `Network` interface."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from lbpnet_jax.models.params import Params

# The name of the adapter's only parameter, which contains every variable collection of the wrapped module.
MODULE = "module"
# The name of the variable collection that stores the module's state after a forward pass in training mode.
UPDATED_STATE = "updated_state"

_BATCH_STATS = "batch_stats"
# The value of each conventional mode argument during training.
_TRAINING_ARGUMENTS = {"train": True, "training": True, "is_training": True, "deterministic": False}


class FlaxAdapter(Network):
    """Wraps a module that maps pixels in [0, 1] to a live logit, (spoof, live) logits or an embedding.

    The module may return a tuple, whose further arrays are auxiliary heads for `config.train.loss`.
    """

    create_module: Callable[[], nn.Module] = nn.Module

    classifiers: ClassVar[dict[str, float]] = {"output": 1.0}
    cpu_chunk: ClassVar[int] = 32

    @nn.compact
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        module = self.create_module().clone(parent=None)
        x = jnp.asarray(images, jnp.float32) / 255
        eval_arguments = _get_mode_arguments(module, training=False)
        variables = self.param(MODULE, lambda key: module.init(key, x[:1], **eval_arguments))
        if keys is None:
            outputs: Any = module.apply(variables, x, **eval_arguments)
        else:
            outputs, state = _run_training_forward_pass(module, variables, x, keys[0])
            if self.is_mutable_collection(UPDATED_STATE):
                self.put_variable(UPDATED_STATE, MODULE, state)

        module_name = type(module).__name__
        auxiliary_heads = []
        if isinstance(outputs, tuple | list):
            outputs, *auxiliary_heads = outputs
        if not isinstance(outputs, jax.Array):
            raise UserError(
                f"{module_name} must return an array or a tuple of arrays, not a {type(outputs).__name__}."
            )
        outputs = outputs.reshape(len(x), -1).astype(jnp.float32)
        if outputs.shape[1] == 1 and self.outputs == 2:
            outputs = jnp.concatenate([0 * outputs, outputs], axis=1)
        if outputs.shape[1] != self.outputs:
            raise UserError(
                f"{module_name} returns {outputs.shape[1]} outputs per image, not {self.outputs}."
            )
        return (outputs, *auxiliary_heads)

    @nn.nowrap
    def recompute_batch_stats(self, params: Params, batches: Iterable[Images]) -> Params:
        """Replace batch norm's running averages, which lag in a short run, with averages over `batches`."""
        module = self.create_module().clone(parent=None)
        variables = params[MODULE]
        if _BATCH_STATS not in variables:
            return params
        batch_stats = map(jax.jit(functools.partial(_compute_batch_stats, module, variables)), batches)
        mean_stats = _map_batch_stats(lambda _, *values: sum(values) / len(values), variables, *batch_stats)
        return {MODULE: variables | {_BATCH_STATS: jax.device_get(mean_stats)}}


def list_state_collections(params: Params) -> list[str]:
    """Return the adapted module's variable collections that gradients must not update."""
    variables = params.get(MODULE, {})
    return [name for name in variables if name != "params"] if "params" in variables else []


def _compute_batch_stats(module: nn.Module, variables: Any, images: Images) -> Any:
    """Recover one batch's statistics from new = momentum * old + (1 - momentum) * batch, at old = 0 and 1."""

    def update_stats(initial_value: float) -> Any:
        initial_stats = _map_batch_stats(lambda old: jnp.full_like(old, initial_value), variables)
        initial_variables = variables | {_BATCH_STATS: initial_stats}
        _, state = _run_training_forward_pass(module, initial_variables, images / 255, jax.random.key(0))
        return state[_BATCH_STATS]

    def recover_batch_statistic(old: Any, from_zero: Any, from_one: Any) -> Any:
        # `momentum` is 1 for a layer that does not update its running averages.
        momentum = from_one - from_zero
        return jnp.where(momentum < 1, from_zero / (1 - from_one + from_zero), old)

    return _map_batch_stats(recover_batch_statistic, variables, update_stats(0), update_stats(1))


def _map_batch_stats(function: Callable[..., Any], variables: Any, *trees: Any) -> Any:
    def map_leaf(path: Any, old: Any, *others: Any) -> Any:
        return function(old, *others) if path[-1].key in ("mean", "var") else old

    return jax.tree.map_with_path(map_leaf, variables[_BATCH_STATS], *trees)


def _run_training_forward_pass(module: nn.Module, variables: Any, x: Any, key: Any) -> Any:
    # Flax derives any missing random stream, such as "dropout", from the "params" stream.
    return module.apply(
        variables,
        x,
        rngs={"params": key},
        mutable=list_state_collections({MODULE: variables}),
        **_get_mode_arguments(module, training=True),
    )


def _get_mode_arguments(module: nn.Module, *, training: bool) -> dict[str, Any]:
    parameters = inspect.signature(module.__call__).parameters
    return {name: value == training for name, value in _TRAINING_ARGUMENTS.items() if name in parameters}
