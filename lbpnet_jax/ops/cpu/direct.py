"""Direct and pointwise convolution, with backward passes that are optimized for a CPU."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from lbpnet_jax.ops.cpu.memory import materialize_array
from lbpnet_jax.ops.cpu.windows import overlap_add, pad_feature_maps
from lbpnet_jax.ops.shapes import FeatureMaps, Kernel


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def convolve_direct(x: FeatureMaps, kernel: Kernel, stride: int, padding: int) -> FeatureMaps:
    """Apply XLA's convolution with an im2col VJP, because XLA's convolution gradient is slow on a CPU."""
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _compute_direct_gradients(
    stride: int, padding: int, residuals: tuple[FeatureMaps, Kernel], cotangent: FeatureMaps
) -> tuple[FeatureMaps, Kernel]:
    x, kernel = residuals
    kernel_height, kernel_width, _, features = kernel.shape
    x = pad_feature_maps(x, ((padding, padding),) * 2)
    cotangent = materialize_array(cotangent)
    patches = _extract_patches(x, kernel_height, kernel_width, stride)
    kernel_gradient = patches.reshape(kernel.size // features, -1) @ cotangent.reshape(-1, features)
    window_gradients = materialize_array(jnp.tensordot(cotangent, kernel, (3, 3)))
    padded_gradient = overlap_add(window_gradients, stride, x.shape)
    input_gradient = pad_feature_maps(padded_gradient, ((-padding, -padding),) * 2)
    return input_gradient, kernel_gradient.reshape(kernel.shape)


def _extract_patches(
    x: FeatureMaps, kernel_height: int, kernel_width: int, stride: int
) -> Float[Array, "taps channels *outputs"]:
    """Compute im2col: for each kernel tap, the input pixels that it multiplies."""
    batch, height, width, channels = x.shape
    rows = (height - kernel_height) // stride + 1
    columns = (width - kernel_width) // stride + 1
    # A polyphase decomposition converts each strided slice to a copy of contiguous rows.
    x = pad_feature_maps(x, ((0, -height % stride), (0, -width % stride)))
    blocks = materialize_array(x).reshape(batch, x.shape[1] // stride, stride, -1, stride, channels)
    phases = materialize_array(blocks.transpose(2, 4, 5, 0, 1, 3))

    def slice_tap_inputs(i: Array, j: Array) -> Array:
        start = (i % stride, j % stride, 0, 0, i // stride, j // stride)
        return lax.dynamic_slice(phases, start, (1, 1, channels, batch, rows, columns))[0, 0]

    tap_rows, tap_columns = jnp.divmod(jnp.arange(kernel_height * kernel_width), kernel_width)
    return materialize_array(jax.vmap(slice_tap_inputs)(tap_rows, tap_columns))


convolve_direct.defvjp(
    lambda x, kernel, stride, padding: (convolve_direct(x, kernel, stride, padding), (x, kernel)),
    _compute_direct_gradients,
)


@jax.custom_vjp
def convolve_pointwise(
    x: Float[Array, "pixels channels"], weights: Float[Array, "channels features"]
) -> Float[Array, "pixels features"]:
    """Apply a 1 x 1 convolution to flattened pixels."""
    return x @ weights


def _compute_pointwise_gradients(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, weights = residuals
    cotangent = materialize_array(cotangent)
    # XLA's fast matmul kernels reject a transposed left operand, so transpose the smaller array in memory.
    if x.shape[1] <= cotangent.shape[1]:
        weight_gradient = materialize_array(x.T) @ cotangent
    else:
        weight_gradient = materialize_array(materialize_array(cotangent.T) @ x).T
    return cotangent @ weights.T, weight_gradient


convolve_pointwise.defvjp(lambda x, weights: (x @ weights, (x, weights)), _compute_pointwise_gradients)
