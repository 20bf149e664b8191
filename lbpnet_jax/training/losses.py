"""Per-example losses. An example has one member image, or several for a Siamese network."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from lbpnet_jax.models.outputs import LIVE, SPOOF
from lbpnet_jax.models.siamese import MARGIN

Labels = Bool[Array | np.ndarray, "batch members"]
Loss = Callable[[Float[Array, "batch members outputs"], Labels], Float[Array, "batch"]]


def compute_head_loss(
    loss: Loss, outputs: Float[Array, "images *positions outputs"], live: Labels
) -> Float[Array, "batch"]:
    """Apply `loss` to one head. A head with spatial axes gets the mean of a loss for each position.

    Args:
        loss: A per-example loss.
        outputs: The head's outputs, with one row for each member of each example.
        live: The members' labels, which apply to every position.

    Returns:
        The loss of each example.
    """
    if outputs.ndim == 2:
        return loss(outputs.reshape(*live.shape, -1), live)
    outputs = outputs.reshape(*live.shape, -1, outputs.shape[-1])
    return jax.vmap(loss, in_axes=(2, None))(outputs, live).mean(axis=0)


def cross_entropy_loss(logits: Float[Array, "batch members 2"], live: Labels) -> Float[Array, "batch"]:
    """Return the softmax cross-entropy of (spoof, live) logits, averaged over each example's members."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.where(live, LIVE, SPOOF)).mean(axis=1)


def contrastive_loss(
    first: Float[Array | np.ndarray, "*#pairs features"],
    second: Float[Array | np.ndarray, "*pairs features"],
    is_similar: Bool[Array | np.ndarray, "*pairs"],
) -> Float[Array, "*pairs"]:
    """Compute the contrastive loss (Hadsell, Chopra and LeCun, 2006), as Caffe defines it.

    With the Euclidean distance d between the embeddings and the margin m = 1:

        loss = d^2 / 2                for a similar pair
        loss = max(m - d, 0)^2 / 2    otherwise

    Args:
        first: The first embedding of each pair.
        second: The second embedding of each pair.
        is_similar: Whether each pair has the same class.

    Returns:
        The loss of each pair.

    Examples:
        >>> first = np.zeros((2, 1))
        >>> second = np.full((2, 1), 0.25)
        >>> contrastive_loss(first, second, np.array([True, False])).tolist()
        [0.03125, 0.28125]
    """
    squared_distance = jnp.square(first - second).sum(axis=-1)
    distance = jnp.sqrt(jnp.maximum(squared_distance, 1e-12))  # The gradient of sqrt is infinite at 0.
    return jnp.where(is_similar, squared_distance, jnp.square(jnp.maximum(MARGIN - distance, 0))) / 2


def reference_contrastive_loss(
    embeddings: Float[Array | np.ndarray, "batch members features"], live: Labels
) -> Float[Array, "batch"]:
    """Return the mean contrastive loss between the first member, a live reference, and the others."""
    return contrastive_loss(embeddings[:, :1], embeddings[:, 1:], live[:, 1:]).mean(axis=1)
