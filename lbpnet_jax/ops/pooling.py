"""Pooling over square windows, with Caffe's output sizes."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from lbpnet_jax.ops.cpu import pooling as cpu
from lbpnet_jax.ops.platform import override_on_cpu
from lbpnet_jax.ops.shapes import FeatureMaps, PadWidths


def max_pool(x: FeatureMaps, size: int, stride: int, padding: int = 0, ceil: bool = True) -> FeatureMaps:
    """Take the maximum of each window. In a tie, the first value in row-major order gets the gradient.

    Args:
        x: The input, in NHWC order.
        size: The side of a window.
        stride: The stride along both spatial axes.
        padding: The width of the -inf padding on every side.
        ceil: Whether the output size is rounded up, as in Caffe, which keeps partial windows at the bottom
            and right edges.

    Returns:
        The maxima, in NHWC order.
    """
    return _compute_window_maxima(x, size, stride, _compute_pad_widths(x, size, stride, padding, ceil))


def average_pool(x: FeatureMaps, size: int, stride: int, padding: int = 0, ceil: bool = True) -> FeatureMaps:
    """Take the mean of each window.

    Args:
        x: The input, in NHWC order.
        size: The side of a window.
        stride: The stride along both spatial axes.
        padding: The width of the zero padding on every side. As in Caffe, it counts toward the divisor.
        ceil: Whether the output size is rounded up. A partial window is divided by its clipped area.

    Returns:
        The means, in NHWC order and in the dtype of `x`.
    """
    pad_widths = _compute_pad_widths(x, size, stride, padding, ceil)
    sums = _reduce_windows(x.astype(jnp.float32), 0.0, lax.add, size, stride, pad_widths)

    def compute_window_lengths(axis: int) -> np.ndarray:
        starts = stride * np.arange(sums.shape[axis])
        return np.minimum(size, x.shape[axis] + 2 * padding - starts)

    areas = np.outer(compute_window_lengths(1), compute_window_lengths(2)).astype(np.float32)
    return (sums / areas[None, :, :, None]).astype(x.dtype)


@override_on_cpu(cpu.compute_window_maxima)
def _compute_window_maxima(x: FeatureMaps, size: int, stride: int, pad_widths: PadWidths) -> FeatureMaps:
    return _reduce_windows(x, -np.inf, lax.max, size, stride, pad_widths)


def _compute_pad_widths(x: FeatureMaps, size: int, stride: int, padding: int, ceil: bool) -> PadWidths:
    def compute_end_padding(length: int) -> int:
        ceil_padding = -(length + 2 * padding - size) % stride if ceil else 0
        is_last_window_empty = padding + ceil_padding >= size
        return padding if is_last_window_empty else padding + ceil_padding

    return tuple((padding, compute_end_padding(length)) for length in x.shape[1:3])


def _reduce_windows(
    x: FeatureMaps, identity: float, reducer: Callable, size: int, stride: int, pad_widths: PadWidths
) -> FeatureMaps:
    padding = ((0, 0), *pad_widths, (0, 0))
    return lax.reduce_window(x, identity, reducer, (1, size, size, 1), (1, stride, stride, 1), padding)
