"""The gradient step: augmentation, forward pass, loss, gradients and optimizer update."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.flax_adapter import UPDATED_STATE
from lbpnet_jax.models.network import Network
from lbpnet_jax.models.params import Params
from lbpnet_jax.ops.barrier import apply_optimization_barrier
from lbpnet_jax.ops.platform import get_tuning, tuned_definitions
from lbpnet_jax.training import data_parallel
from lbpnet_jax.training.augmentation import Augmentation, augment_batch
from lbpnet_jax.training.custom_loss import CustomLoss
from lbpnet_jax.training.input_pipeline import Batch
from lbpnet_jax.training.losses import Loss, compute_head_loss
from lbpnet_jax.training.tensor_parallel import ColumnSharding


class Precision(NamedTuple):
    """The networks' computation dtype, and JAX's name for the precision of matrix products."""

    dtype: Any
    matmul_precision: str


PRECISIONS = {
    "float32": Precision(jnp.float32, "highest"),
    "tensorfloat32": Precision(jnp.float32, "tensorfloat32"),
    "bfloat16": Precision(jnp.bfloat16, "default"),
}


class TrainState(NamedTuple):
    """The parameters and the optax state. Checkpoints store both."""

    params: Params
    opt_state: Any


TrainStep = Callable[[TrainState, Batch], tuple[TrainState, Float[Array, ""]]]
ParallelTrainSteps = Callable[[TrainState, Batch], tuple[TrainState, Float[Array, "devices steps"]]]


def create_train_step(
    network: Network,
    augmentation: Augmentation,
    loss: Loss | CustomLoss,
    optimizer: optax.GradientTransformationExtraArgs,
    freeze_mask: Params,
    sharding: ColumnSharding,
) -> TrainStep:
    """Create the pure function that takes one gradient step on one device of a pmap.

    Args:
        network: The Flax module.
        augmentation: The random transformation of each image.
        loss: A per-example loss, which is applied to every head, or a loss of the whole batch.
        optimizer: The optax optimizer. Its update receives the loss as `value`.
        freeze_mask: True for each parameter that is not trained.
        sharding: The layers whose columns are sharded across devices.

    Returns:
        A function from (state, this device's batch) to (new state, the global batch's mean loss).
    """

    def compute_loss(params: Params, batch: Batch) -> tuple[Float[Array, ""], Params]:
        """Return the contributions of `batch` to the mean loss and to the module's next state."""
        # Apply stop_gradient to frozen parameters to skip their backward pass.
        params = jax.tree.map(
            lambda leaf, is_frozen: jax.lax.stop_gradient(leaf) if is_frozen else leaf, params, freeze_mask
        )
        images, keys = augment_batch(batch.images, batch.seeds, augmentation)
        with sharding.intercept_sharded_layers():
            heads, collections = network.apply({"params": params}, images, keys, mutable=[UPDATED_STATE])
        module_state = optax.tree.scale(batch.weight.sum(), collections.get(UPDATED_STATE, {}))
        if isinstance(loss, CustomLoss):
            _validate_custom_heads(network, heads, len(images))
            return loss.compute_device_loss_term(heads, images, batch), module_state
        _validate_heads(network, heads, len(images))
        example_losses = sum(
            head_weight * compute_head_loss(loss, outputs, batch.live)
            for outputs, head_weight in zip(heads, network.classifiers.values(), strict=True)
        )
        return jnp.sum(example_losses * batch.weight), module_state

    def train_step(state: TrainState, batch: Batch) -> tuple[TrainState, Float[Array, ""]]:
        member_count = jnp.shape(batch.live)[1]
        max_microbatch_size = max(get_tuning().get_microbatch_size(network.cpu_chunk) // member_count, 1)
        # Disable microbatching for a `CustomLoss`, which may not decompose into a sum over microbatches.
        if isinstance(loss, CustomLoss):
            max_microbatch_size = len(batch.live)
        compute_gradients = functools.partial(jax.value_and_grad(compute_loss, has_aux=True), state.params)
        local_results, local_gradients = _sum_microbatches(compute_gradients, batch, max_microbatch_size)
        mean_loss, module_state = data_parallel.all_reduce_tree(local_results)
        gradients = sharding.sum_gradients(local_gradients)

        updates, opt_state = apply_optimization_barrier(
            optimizer.update(gradients, state.opt_state, state.params, value=mean_loss)
        )
        params = optax.apply_updates(state.params, updates)
        params |= {name: params[name] | module_state[name] for name in module_state}
        return apply_optimization_barrier(TrainState(params, opt_state)), mean_loss

    return train_step


def parallelize_train_step(train_step: TrainStep, precision: str) -> ParallelTrainSteps:
    """Return a pmapped scan of `train_step`, for batches with leading axes (devices, steps, examples)."""

    def scan_steps(state: TrainState, batches: Batch) -> tuple[TrainState, Float[Array, "steps"]]:
        with tuned_definitions(), jax.default_matmul_precision(PRECISIONS[precision].matmul_precision):
            return jax.lax.scan(train_step, apply_optimization_barrier(state), batches)

    return data_parallel.pmap_function(scan_steps)


def _sum_microbatches(function: Callable[[Batch], Any], batch: Batch, max_size: int) -> Any:
    """Sum `function` over microbatches of at most `max_size` examples, padded with zero weights."""
    example_count = len(batch.live)
    if example_count <= max_size:
        return function(batch)
    size = min(range(max_size, max_size // 2, -1), key=lambda size: -example_count % size)
    padded_count = example_count + -example_count % size
    # optax.microbatch reshapes in column-major order. Permute `indices` so that each microbatch is
    # contiguous.
    indices = np.arange(padded_count).reshape(-1, size).ravel(order="F")
    padded = jax.tree.map(lambda leaf: leaf[indices % example_count], batch)
    padded = padded._replace(weight=padded.weight * (indices < example_count))
    return optax.microbatch(function, argnums=0, microbatch_size=size)(padded)


def _validate_heads(network: Network, heads: Any, image_count: int) -> None:
    name = type(network).__name__
    if not isinstance(heads, tuple | list) or len(heads) != len(network.classifiers):
        raise UserError(
            f"{name} must return a tuple with one array for each of its classifiers: "
            f"{', '.join(network.classifiers)}. To use other outputs, set train.loss."
        )
    for index, (classifier, outputs) in enumerate(zip(network.classifiers, heads, strict=True)):
        # The main head (index 0) must have no spatial axes.
        spatial_shape = outputs.shape[1:-1] if index else ()
        if outputs.shape != (image_count, *spatial_shape, network.outputs):
            expected = f"(batch, {'[height, width,] ' if index else ''}{network.outputs})"
            raise UserError(
                f"Head {classifier} of {name} has shape {outputs.shape} for {image_count} images: "
                f"expected {expected}. To use another auxiliary output, set train.loss."
            )


def _validate_custom_heads(network: Network, heads: Any, image_count: int) -> None:
    is_valid = (
        isinstance(heads, tuple | list)
        and all(isinstance(head, jax.Array) and head.shape[:1] == (image_count,) for head in heads)
        and heads[0].shape[1:] == (network.outputs,)
    )
    if not is_valid:
        raise UserError(
            f"{type(network).__name__} must return a tuple of arrays with a leading batch axis, the first of "
            f"shape (batch, {network.outputs}). For {image_count} images, it returns "
            f"{jax.tree.map(jnp.shape, heads)}."
        )
