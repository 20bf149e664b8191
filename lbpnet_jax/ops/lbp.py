"""Local binary patterns (Ojala et al., 2002), with eight neighbors at radius one."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

# The (row, column) offsets of the eight neighbors, clockwise from the top left.
_NEIGHBOR_OFFSETS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
# The bilinear interpolation weights of a diagonal neighbor on the unit circle, for the diagonal pixel and for
# each of the two horizontally or vertically adjacent pixels.
_CORNER_WEIGHT = 0.5
_EDGE_WEIGHT = math.sqrt(0.5) - 0.5


@dataclasses.dataclass(frozen=True)
class LBPConvention:
    """The choices that the definition of LBP leaves unspecified. The fields are LBPnet's `model.options`.

    They affect LBPnet's results, because its first convolution treats the codes as numbers.

    Attributes:
        ties: Whether a neighbor equal to the center sets its bit, so that the comparison is >= instead of >.
        start: The neighbor of the most significant bit, counted clockwise: 0 is the top left, 1 the top.
        clockwise: Whether the remaining bits follow in clockwise order.
        circular: Whether diagonal neighbors are interpolated on the unit circle, instead of corner pixels.
        scale: The factor applied to the codes, which range from 0 to 255.
        centred: Whether 127.5 is subtracted from the codes before scaling.
    """

    ties: bool = False
    start: int = 0
    clockwise: bool = True
    circular: bool = False
    scale: float = 1 / 256
    centred: bool = False


def lbp(
    images: Num[Array | np.ndarray, "*batch height width channels"],
    convention: LBPConvention = LBPConvention(),
) -> Float[Array, "*batch height-2 width-2 channels"]:
    """Compute the local binary pattern of each interior pixel, in each channel.

    For a center value c with neighbors n_0 to n_7, where [.] is 1 if its condition holds and 0 otherwise:

        lbp = scale * sum_p 2 ** (7 - p) * [n_p > c]

    Args:
        images: Pixels, with channels last and any number of batch axes.
        convention: The neighbor order, the comparison and the scaling.

    Returns:
        The float32 codes, without the one-pixel border. They are piecewise constant, so their derivative
        with respect to `images` is 0.

    Raises:
        ValueError: If `images` has no channel axis, or is smaller than 3 x 3.

    Examples:
        Clockwise from the top left, the neighbors of this center 5 are 9, 5, 1, 7, 8, 5, 2 and 6.

        >>> image = np.array([[9, 5, 1], [6, 5, 7], [2, 5, 8]])[..., None]
        >>> bin(int(lbp(image, LBPConvention(scale=1)).item()))
        '0b10011001'
        >>> bin(int(lbp(image, LBPConvention(scale=1, ties=True)).item()))
        '0b11011101'
    """
    pixels = jnp.asarray(images, jnp.float32)
    if pixels.ndim < 3 or min(pixels.shape[-3:-1]) < 3:
        raise ValueError(
            "lbp expects images of shape (..., height, width, channels), at least 3 x 3, "
            f"not {pixels.shape}. For grayscale, add an axis with images[..., None]."
        )
    height, width = pixels.shape[-3:-1]

    def shift_pixels(row: int, column: int) -> Array:
        return pixels[..., 1 + row : height - 1 + row, 1 + column : width - 1 + column, :]

    def subtract_center(row: int, column: int) -> Array:
        return shift_pixels(row, column) - shift_pixels(0, 0)

    direction = 1 if convention.clockwise else -1
    codes = jnp.zeros_like(shift_pixels(0, 0))
    for bit_index in range(8):
        row, column = _NEIGHBOR_OFFSETS[(convention.start + direction * bit_index) % 8]
        difference = subtract_center(row, column)
        if convention.circular and row and column:
            # Interpolating differences instead of pixels gives exactly 0 in a constant region.
            corner_term = _CORNER_WEIGHT * difference
            edge_term = _EDGE_WEIGHT * (subtract_center(row, 0) + subtract_center(0, column))
            difference = corner_term + edge_term
        bit = difference >= 0 if convention.ties else difference > 0
        codes = 2 * codes + bit.astype(jnp.float32)
    if convention.centred:
        codes = codes - 127.5
    return codes * convention.scale
