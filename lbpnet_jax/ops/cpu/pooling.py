"""Max pooling on a CPU."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from lbpnet_jax.ops.cpu.memory import materialize_array
from lbpnet_jax.ops.cpu.windows import overlap_add, pad_feature_maps, slice_window_offsets
from lbpnet_jax.ops.shapes import FeatureMaps, PadWidths


def compute_window_maxima(x: FeatureMaps, size: int, stride: int, pad_widths: PadWidths) -> FeatureMaps:
    """Compute max pooling with a custom VJP that saves each window's argmax instead of recomputing it."""
    x = pad_feature_maps(x, pad_widths, -jnp.inf)
    padded_shape = x.shape

    def slice_inputs(x: FeatureMaps) -> list[FeatureMaps]:
        if size > stride:  # Without a barrier, XLA would recompute `x` for each overlapping window.
            x = materialize_array(x)
        return slice_window_offsets(x, size, stride)

    @jax.custom_vjp
    def compute_maxima(x: FeatureMaps) -> FeatureMaps:
        return materialize_array(functools.reduce(lax.max, slice_inputs(x)))

    def run_forward_pass(x: FeatureMaps) -> tuple[FeatureMaps, Array]:
        slices = slice_inputs(x)
        maxima = materialize_array(functools.reduce(lax.max, slices))
        argmax = jnp.zeros(maxima.shape, jnp.int32)
        for index in reversed(range(len(slices))):
            argmax = jnp.where(slices[index] == maxima, index, argmax)
        return maxima, materialize_array(argmax)

    def run_backward_pass(argmax: Array, cotangent: FeatureMaps) -> tuple[FeatureMaps]:
        indices = jnp.arange(size * size).reshape(size, size, 1)
        is_argmax = argmax[..., None, None, :] == indices
        window_gradients = jnp.where(is_argmax, materialize_array(cotangent)[..., None, None, :], 0)
        return (overlap_add(window_gradients, stride, padded_shape),)

    compute_maxima.defvjp(run_forward_pass, run_backward_pass)
    return compute_maxima(x)
