"""Dropout with a random key for each example, so that masks do not depend on sharding or microbatching."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key


def apply_dropout(
    x: Float[Array, "batch *rest"], rate: float, keys: Key[Array, "batch"]
) -> Float[Array, "batch *rest"]:
    """Apply inverted dropout.

    Args:
        x: A batch of activations.
        rate: The probability that a value is set to zero.
        keys: A random key for each example.

    Returns:
        `x` with the dropped values set to zero and the others scaled by 1 / (1 - rate).
    """
    keep_mask = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape[1:]))(keys)
    return jnp.where(keep_mask, x / (1 - rate), 0)
