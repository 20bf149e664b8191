"""Losses of the form `loss(outputs, batch)`, for `config.train.loss`, and the batch that they receive."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.outputs import LIVE, SPOOF
from lbpnet_jax.training.data_parallel import AXIS_NAME
from lbpnet_jax.training.input_pipeline import Batch


class LossBatch(NamedTuple):
    """The per-example data of one training step, passed to a loss function as `batch`.

    Every array but `step` has a leading axis of `train.batch_size`. For a Siamese network, a second axis
    indexes each example's images, of which the first is the live reference.

    Attributes:
        images: The network's input: float32 pixels from 0 to 255, after augmentation.
        live: True for a live image.
        subject: An integer for each subject of the training split, from 1 in sorted order. 0 is unknown.
        session: The same for capture sessions.
        sensor: The same for sensors.
        source: The same for data sources, which are the domains of cross-dataset training.
        attack_type: The same for attack types. It is 0 for a live image.
        step: The number of completed steps, as a scalar.
    """

    images: Any = None
    live: Any = None
    subject: Any = None
    session: Any = None
    sensor: Any = None
    source: Any = None
    attack_type: Any = None
    step: Any = None


class CustomLoss(NamedTuple):
    """Applies `config.train.loss` to the global batch, so that it may compare examples with each other.

    Attributes:
        function: Maps a tuple of heads and a `LossBatch` to a scalar, or to a loss for each example.
        batch_size: The number of examples over all devices, without padding.
    """

    function: Callable[[tuple[Array, ...], LossBatch], Any]
    batch_size: int

    def compute_device_loss_term(
        self, heads: Sequence[Array], images: Array, batch: Batch
    ) -> Float[Array, ""]:
        """Return this device's term of the loss, whose sum over devices has the loss's value and gradient.

        Args:
            heads: The network's outputs on this device, with a row for each member of each example.
            images: The network's input, with the same rows.
            batch: This device's whole batch.

        Raises:
            UserError: If `function` returns another shape or type.
        """
        example_count, member_count = batch.live.shape
        is_padding = jax.lax.all_gather(batch.weight, AXIS_NAME, tiled=True) == 0
        example_indices = jnp.argsort(is_padding, stable=True)[: self.batch_size]

        def gather_examples(array: Array) -> Array:
            examples = jax.lax.all_gather(array, AXIS_NAME, tiled=True)[example_indices]
            return examples[:, 0] if member_count == 1 else examples

        def gather_rows(rows: Array) -> Array:
            return gather_examples(rows.reshape(example_count, member_count, *rows.shape[1:]))

        loss_batch = LossBatch(
            images=gather_rows(images).astype(jnp.float32),
            live=gather_examples(batch.live),
            step=(batch.seeds[0, 1] // self.batch_size).astype(jnp.int32),
            **jax.tree.map(gather_examples, batch.group_ids or {}),
        )
        losses = self.function(tuple(map(gather_rows, heads)), loss_batch)
        self._validate_losses(losses)
        return losses.astype(jnp.float32).mean() / jax.lax.axis_size(AXIS_NAME)

    def _validate_losses(self, losses: Any) -> None:
        if not isinstance(losses, jax.Array):
            actual = f"a {type(losses).__name__}"
        elif losses.shape not in ((), (self.batch_size,)) or not jnp.issubdtype(losses.dtype, jnp.floating):
            actual = f"{losses.dtype} of shape {losses.shape}"
        else:
            return
        raise UserError(
            f"train.loss must return a float array of shape () or ({self.batch_size},), not {actual}."
        )


def focal_loss(
    outputs: Sequence[Any], batch: LossBatch, gamma: ArrayLike = 2.0, alpha: ArrayLike | None = None
) -> Float[Array, "batch"]:
    """Compute the focal loss (Lin et al., 2017) of the main head, which down-weights easy examples.

    With p the probability that the network assigns to an example's true class:

        loss = -weight * (1 - p) ** gamma * log(p)

    Args:
        outputs: The network's heads. The first holds (spoof, live) logits.
        batch: The examples, of which only `live` is used.
        gamma: The focusing exponent. With 0, the loss is the cross-entropy.
        alpha: The weight of live examples, with 1 - alpha for attacks. With None, every weight is 1.

    Returns:
        The loss of each example.

    Examples:
        >>> losses = focal_loss((jnp.zeros((1, 2)),), LossBatch(live=jnp.array([True])))
        >>> round(losses.item() / jnp.log(2).item(), 4)
        0.25
    """
    return optax.sigmoid_focal_loss(_compute_live_log_odds(outputs[0]), batch.live, alpha=alpha, gamma=gamma)


def pixelwise_loss(
    outputs: Sequence[Any], batch: LossBatch, pixel_weight: ArrayLike = 0.5
) -> Float[Array, "batch"]:
    """Compute the loss of pixel-wise binary supervision (George and Marcel, 2019).

    Each position of a map gets the image's label. With BCE the binary cross-entropy:

        loss = (1 - pixel_weight) * BCE(main head) + pixel_weight * mean_positions BCE(map)

    Args:
        outputs: The main head, and then a map of shape (batch, height, width, 1) of live logits, or
            (batch, height, width, 2) of (spoof, live) logits.
        batch: The examples, of which only `live` is used.
        pixel_weight: The weight of the map's loss.

    Returns:
        The loss of each example.

    Raises:
        UserError: If `outputs` has no such map.
    """
    if len(outputs) < 2 or outputs[1].ndim != 4:
        raise UserError(
            "pixelwise_loss needs a second head of shape (batch, height, width, 1 or 2), as "
            f"model.network=nlbpnet_pixelwise has. The heads have shapes {[head.shape for head in outputs]}."
        )
    labels = jnp.asarray(batch.live, float)
    image_losses = optax.sigmoid_binary_cross_entropy(_compute_live_log_odds(outputs[0]), labels)
    pixel_losses = optax.sigmoid_binary_cross_entropy(
        _compute_live_log_odds(outputs[1]), labels[:, None, None]
    )
    return (1 - pixel_weight) * image_losses + pixel_weight * pixel_losses.mean(axis=(1, 2))


def _compute_live_log_odds(logits: Float[Any, "*positions _logits"]) -> Float[Any, "*positions"]:
    if logits.shape[-1] not in (1, 2):
        raise UserError(f"The loss needs 1 or 2 logits on a head's last axis, not shape {logits.shape}.")
    return logits[..., 0] if logits.shape[-1] == 1 else logits[..., LIVE] - logits[..., SPOOF]
