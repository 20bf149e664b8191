"""Local response normalization across channels."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from lbpnet_jax.ops.cpu import lrn as cpu
from lbpnet_jax.ops.platform import override_on_cpu


def lrn(
    x: Float[Array, "*batch channels"], size: int = 5, alpha: float = 1.0, beta: float = 0.75, k: float = 1.0
) -> Float[Array, "*batch channels"]:
    """Apply local response normalization, with Caffe's arguments and defaults.

    With j ranging over the `size` channels centered on channel c:

        y_c = x_c * (k + alpha / size * sum_j x_j ** 2) ** -beta

    The defaults give Eq. 5 of de Souza et al. (2017), whose coefficient 0.2 is alpha / size.

    Args:
        x: Activations, with channels last. The channel axis is padded with zeros.
        size: The number of channels in a window.
        alpha: The coefficient of the window's mean square.
        beta: The exponent.
        k: The additive constant.

    Returns:
        An array with the shape and dtype of `x`, computed in float32.

    Raises:
        ValueError: If `size` is even.

    Examples:
        The sums of squares are 1 + 4, 1 + 4 + 4 and 4 + 4, so the divisors are 6, 10 and 9.

        >>> y = lrn(jnp.array([1.0, 2.0, 2.0]), size=3, alpha=3.0, beta=1.0)
        >>> [round(value, 3) for value in y.tolist()]
        [0.167, 0.2, 0.222]
    """
    if size % 2 == 0:
        raise ValueError(f"size must be odd, so that the window has a center channel, not {size}.")
    return _normalize_channels(x.astype(jnp.float32), size, alpha / size, beta, k).astype(x.dtype)


@override_on_cpu(cpu.normalize_channels)
def _normalize_channels(
    x: Float[Array, "*batch channels"], size: int, coefficient: float, beta: float, k: float
) -> Float[Array, "*batch channels"]:
    squares = jnp.pad(x * x, [(0, 0)] * (x.ndim - 1) + [(size // 2, size // 2)])
    square_sums = sum(lax.slice_in_dim(squares, j, j + x.shape[-1], axis=-1) for j in range(size))
    return x * (k + coefficient * square_sums) ** -beta
