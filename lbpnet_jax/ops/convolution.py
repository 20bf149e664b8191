"""Two-dimensional convolution."""

from jax import lax

from lbpnet_jax.ops.cpu import convolution as cpu
from lbpnet_jax.ops.platform import override_on_cpu
from lbpnet_jax.ops.shapes import FeatureMaps, Kernel


@override_on_cpu(cpu.convolve)
def convolve(
    x: FeatureMaps, kernel: Kernel, stride: int = 1, padding: int = 0, groups: int = 1
) -> FeatureMaps:
    """Cross-correlate `x` with `kernel`, as a convolutional layer does.

    Args:
        x: The input, in NHWC order.
        kernel: A square kernel, in HWIO order.
        stride: The stride along both spatial axes.
        padding: The width of the zero padding on every side.
        groups: The number of channel groups that are convolved separately.

    Returns:
        The output, in NHWC order and in the dtype of `x`.
    """
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )
