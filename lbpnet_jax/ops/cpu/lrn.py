"""Local response normalization on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from lbpnet_jax.ops.cpu.memory import materialize_array

Pixels = Float[Array, "pixels channels"]


def normalize_channels(
    x: Float[Array, "*batch channels"], size: int, coefficient: float, beta: float, k: float
) -> Float[Array, "*batch channels"]:
    """Compute `ops.lrn.lrn` with a custom VJP. `coefficient` is alpha / size."""

    def compute_scale(base: Pixels) -> Pixels:
        inverse_root = lax.rsqrt(base)  # For beta = 0.75, `rsqrt` and `sqrt` are faster than `pow`.
        return inverse_root * jnp.sqrt(inverse_root) if beta == 0.75 else base**-beta

    def run_forward_pass(x: Pixels) -> tuple[Pixels, tuple[Pixels, Pixels]]:
        neighbors = _list_channel_neighbors(x, size)
        center = neighbors[size // 2]
        base = k + coefficient * functools.reduce(jnp.add, map(jnp.square, neighbors))
        return materialize_array(center * compute_scale(base)), (center, base)

    def run_backward_pass(residuals: tuple[Pixels, Pixels], cotangent: Pixels) -> tuple[Pixels]:
        x, base = residuals
        direct_term = materialize_array(cotangent * compute_scale(base))
        cross_term = 2 * beta * coefficient * x * sum(_list_channel_neighbors(direct_term * x / base, size))
        return (materialize_array(direct_term - cross_term),)

    normalize_pixels = jax.custom_vjp(lambda x: run_forward_pass(x)[0])
    normalize_pixels.defvjp(run_forward_pass, run_backward_pass)
    return normalize_pixels(x.reshape(-1, x.shape[-1])).reshape(x.shape)


def _list_channel_neighbors(x: Pixels, size: int) -> list[Pixels]:
    """Return `x` shifted along its channel axis by each offset in the window, with zero fill."""
    channel_count = x.shape[1]
    padding_rows = math.ceil(size / channel_count)
    # XLA vectorizes a masked slice of the flattened array, but not a slice of the channel axis.
    flattened = materialize_array(jnp.pad(x, [(padding_rows, padding_rows), (0, 0)])).ravel()

    def shift_channels(offset: int) -> Pixels:
        start = padding_rows * channel_count + offset
        source_channels = jnp.arange(channel_count)[None] + offset
        is_in_range = (source_channels >= 0) & (source_channels < channel_count)
        return jnp.where(is_in_range, flattened[start : start + x.size].reshape(x.shape), 0)

    return [shift_channels(offset) for offset in range(-(size // 2), size // 2 + 1)]
