"""Controls which intermediate arrays XLA writes to memory on a CPU."""

import jax
from jaxtyping import Array


def materialize_array(x: Array) -> Array:
    """Force XLA to write `x` to memory, because XLA does not vectorize a loop that is fused across `x`."""
    # Merging the leading axes prevents XLA from deferring a transpose by changing the layout of `x`.
    return jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1])).reshape(x.shape)
