"""Sliding-window extraction and its transpose, overlap-add, written so that XLA vectorizes them on a CPU."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from lbpnet_jax.ops.cpu.memory import materialize_array
from lbpnet_jax.ops.shapes import FeatureMaps, PadWidths

Windows = Float[Array, "batch rows columns window_height window_width channels"]


def pad_feature_maps(x: FeatureMaps, pad_widths: PadWidths, value: float = 0) -> FeatureMaps:
    """Pad the spatial axes of `x` with `value`. A negative entry of `pad_widths` crops."""
    if not any(itertools.chain(*pad_widths)):
        return x
    (top, bottom), (left, right) = pad_widths
    return lax.pad(x, jnp.array(value, x.dtype), [(0, 0, 0), (top, bottom, 0), (left, right, 0), (0, 0, 0)])


def slice_window_offsets(x: FeatureMaps, size: int, stride: int) -> list[FeatureMaps]:
    """Return one strided slice of `x` for each (row, column) offset in a window, in row-major order."""
    height = x.shape[1] - size + 1
    width = x.shape[2] - size + 1
    offsets = itertools.product(range(size), repeat=2)
    return [x[:, i : i + height : stride, j : j + width : stride] for i, j in offsets]


def extract_windows(x: FeatureMaps, size: int, stride: int) -> Windows:
    """Return every complete `size` x `size` window. The VJP is `overlap_add`, not JAX's slower scatter."""
    input_shape = x.shape

    @jax.custom_vjp
    def gather_windows(x: FeatureMaps) -> Windows:
        return _slice_windows(materialize_array(x), size, stride)

    gather_windows.defvjp(
        lambda x: (gather_windows(x), None),
        lambda _, cotangent: (overlap_add(cotangent, stride, input_shape),),
    )
    return gather_windows(x)


def _slice_windows(x: FeatureMaps, size: int, stride: int) -> Windows:
    _, height, width, channels = x.shape

    def slice_window(image: Array, top: Array, left: Array) -> Array:
        return lax.dynamic_slice(image, (top, left, 0), (size, size, channels), allow_negative_indices=False)

    tops = stride * jnp.arange((height - size) // stride + 1)
    lefts = stride * jnp.arange((width - size) // stride + 1)
    slice_row = jax.vmap(slice_window, (None, None, 0))
    slice_image = jax.vmap(slice_row, (None, 0, None))
    return jax.vmap(slice_image, (0, None, None))(x, tops, lefts)


def overlap_add(windows: Windows, stride: int, shape: tuple[int, ...]) -> FeatureMaps:
    """Sum windows into feature maps at their original offsets.

    Args:
        windows: The windows, in the layout of `extract_windows`.
        stride: The distance between adjacent windows, in pixels.
        shape: The NHWC shape of the result.

    Returns:
        The sums, with 0 at pixels that no window covers.
    """
    batch, rows, columns, window_height, window_width, channels = windows.shape
    # Each window is divided into blocks of stride x stride pixels.
    block_rows = math.ceil(window_height / stride)
    block_columns = math.ceil(window_width / stride)
    windows = windows.transpose(0, 1, 3, 2, 4, 5)

    def shift_block(i: int, j: int) -> Array:
        block = windows[:, :, i * stride : (i + 1) * stride, :, j * stride : (j + 1) * stride]
        row_padding = [(i, block_rows - 1 - i), (0, stride - block.shape[2])]
        column_padding = [(j, block_columns - 1 - j), (0, stride - block.shape[4])]
        return jnp.pad(block, [(0, 0), *row_padding, *column_padding, (0, 0)])

    blocks = (shift_block(i, j) for i in range(block_rows) for j in range(block_columns))
    total = materialize_array(functools.reduce(jnp.add, blocks))
    height = (rows + block_rows - 1) * stride
    width = (columns + block_columns - 1) * stride
    maps = total.reshape(batch, height, width, channels)
    return pad_feature_maps(maps, ((0, shape[1] - height), (0, shape[2] - width)))
