"""Convolution on a CPU. Selects the fastest algorithm for the input and kernel shapes."""

import functools
import itertools
import math

import jax.numpy as jnp

from lbpnet_jax.ops.cpu.direct import convolve_direct, convolve_pointwise
from lbpnet_jax.ops.cpu.memory import materialize_array
from lbpnet_jax.ops.cpu.windows import pad_feature_maps, slice_window_offsets
from lbpnet_jax.ops.cpu.winograd import INTERPOLATION_POINTS, TILE_SIZE, convolve_winograd
from lbpnet_jax.ops.shapes import FeatureMaps, Kernel

# The minimum input channel count that amortizes the Winograd transform of each input tile.
_MIN_WINOGRAD_CHANNEL_COUNT = 16
_MIN_WINOGRAD_TILE_COUNT = 24  # The minimum tile count that amortizes the Winograd transform of the kernel.


def convolve(
    x: FeatureMaps, kernel: Kernel, stride: int = 1, padding: int = 0, groups: int = 1
) -> FeatureMaps:
    """Compute `ops.convolution.convolve`, with the same arguments."""
    if 1 < groups == x.shape[-1] == kernel.shape[-1]:
        return _convolve_depthwise(x, kernel, stride, padding)
    input_groups = jnp.split(x.astype(jnp.float32), groups, axis=-1)
    kernel_groups = jnp.split(kernel.astype(jnp.float32), groups, axis=-1)
    outputs = [
        _convolve_group(group_input, group_kernel, stride, padding)
        for group_input, group_kernel in zip(input_groups, kernel_groups, strict=True)
    ]
    return jnp.concatenate(outputs, axis=-1).astype(x.dtype)


def _convolve_depthwise(x: FeatureMaps, kernel: Kernel, stride: int, padding: int) -> FeatureMaps:
    """Sum shifted elementwise products, which is 30 times faster than XLA's depthwise convolution."""
    size = len(kernel)
    x = materialize_array(pad_feature_maps(x, ((padding, padding),) * 2))
    offsets = itertools.product(range(size), repeat=2)
    slices = slice_window_offsets(x, size, stride)
    products = (pixels * kernel[None, None, i, j] for (i, j), pixels in zip(offsets, slices, strict=True))
    return materialize_array(functools.reduce(jnp.add, products))


def _convolve_group(x: FeatureMaps, kernel: Kernel, stride: int, padding: int) -> FeatureMaps:
    size, _, channels, features = kernel.shape
    if size == 1:
        x = pad_feature_maps(x, ((padding, padding),) * 2)[:, ::stride, ::stride]
        return convolve_pointwise(x.reshape(-1, channels), kernel[0, 0]).reshape(*x.shape[:3], features)
    tile_count = math.prod(x.shape[:3]) // (stride * TILE_SIZE) ** 2
    use_winograd = (
        math.ceil(size / stride) in INTERPOLATION_POINTS
        and channels * stride**2 >= _MIN_WINOGRAD_CHANNEL_COUNT
        and tile_count >= _MIN_WINOGRAD_TILE_COUNT
    )
    if not use_winograd:
        return convolve_direct(x, kernel, stride, padding)
    if stride == 1:
        return convolve_winograd(x, kernel, padding)
    return _convolve_strided_winograd(x, kernel, stride, padding)


def _convolve_strided_winograd(x: FeatureMaps, kernel: Kernel, stride: int, padding: int) -> FeatureMaps:
    """Apply space-to-depth to `x` and `kernel`, which gives an equivalent convolution with stride 1."""

    def apply_space_to_depth(maps: FeatureMaps, rows: int, columns: int, start_padding: int) -> FeatureMaps:
        bottom_padding = rows * stride - start_padding - maps.shape[1]
        right_padding = columns * stride - start_padding - maps.shape[2]
        maps = pad_feature_maps(maps, ((start_padding, bottom_padding), (start_padding, right_padding)))
        blocks = materialize_array(maps.reshape(len(maps), rows, stride, columns, -1))
        return materialize_array(blocks.transpose(0, 1, 3, 2, 4)).reshape(len(maps), rows, columns, -1)

    size = len(kernel)
    packed_size = math.ceil(size / stride)
    rows = (x.shape[1] + 2 * padding - size) // stride + packed_size
    columns = (x.shape[2] + 2 * padding - size) // stride + packed_size
    filters = apply_space_to_depth(kernel.transpose(3, 0, 1, 2), packed_size, packed_size, 0)
    packed_kernel = filters.transpose(1, 2, 3, 0)
    return convolve_winograd(apply_space_to_depth(x, rows, columns, padding), packed_kernel, 0)
