"""Winograd convolution (Lavin and Gray, 2016) as three matrix products, which JAX can differentiate.

For a tile of 4 x 4 outputs, a 3 x 3 kernel takes 36 multiplications instead of 144, and a 5 x 5 kernel takes
64 instead of 400.
"""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from lbpnet_jax.ops.cpu.memory import materialize_array
from lbpnet_jax.ops.cpu.windows import extract_windows, pad_feature_maps
from lbpnet_jax.ops.shapes import FeatureMaps

TILE_SIZE = 4
# The finite Toom-Cook interpolation points for each kernel size, chosen to minimize the rounding error.
INTERPOLATION_POINTS = {3: (0, 1, -1, 2, -1 / 2), 5: (0, 1, -1, 2, -2, 1 / 2, -1 / 2)}

# The maximum counts of transformed input tiles and of transformed kernel weights that fit in the CPU cache.
_MAX_CACHED_TILE_COUNT = 256
_MAX_CACHED_WEIGHT_COUNT = 2**19
# If the input has more elements than this threshold, the backward pass recomputes the transformed tiles to
# save memory.
_REMAT_THRESHOLD = 750_000


class _Transforms(NamedTuple):
    """The matrices B^T, G and A^T of Lavin and Gray, applied to both spatial axes of a flattened tile."""

    input: np.ndarray
    kernel: np.ndarray
    output: np.ndarray


def convolve_winograd(
    x: FeatureMaps, kernel: Float[Array, "size size channels features"], padding: int
) -> FeatureMaps:
    """Cross-correlate `x` with a 3 x 3 or 5 x 5 `kernel` at stride 1, with `padding` zeros on every side."""
    size, _, channels, features = kernel.shape
    transforms = _create_winograd_transforms(size)
    point_count = len(transforms.input)
    height = x.shape[1] + 2 * padding - size + 1
    width = x.shape[2] + 2 * padding - size + 1
    rows = math.ceil(height / TILE_SIZE)
    columns = math.ceil(width / TILE_SIZE)
    bottom_padding = padding + rows * TILE_SIZE - height
    right_padding = padding + columns * TILE_SIZE - width
    weights = (transforms.kernel @ kernel.reshape(size * size, -1)).reshape(point_count, channels, features)

    def convolve_chunk(chunk: FeatureMaps) -> FeatureMaps:
        chunk = pad_feature_maps(chunk, ((padding, bottom_padding), (padding, right_padding)))
        tiles = extract_windows(chunk, TILE_SIZE + size - 1, TILE_SIZE)
        tiles = materialize_array(tiles.transpose(3, 4, 0, 1, 2, 5))
        inputs = (transforms.input @ tiles.reshape(point_count, -1)).reshape(point_count, -1, channels)
        outputs = transforms.output @ (inputs @ weights).reshape(point_count, -1)
        outputs = materialize_array(outputs.reshape(TILE_SIZE, TILE_SIZE, -1, rows, columns, features))
        outputs = outputs.transpose(2, 3, 0, 4, 1, 5)
        return outputs.reshape(-1, rows * TILE_SIZE, columns * TILE_SIZE, features)[:, :height, :width]

    convolve = jax.checkpoint(convolve_chunk) if x.size > _REMAT_THRESHOLD else convolve_chunk
    # Transformed tiles are several times larger than `x`, so process the batch in chunks that fit the cache.
    max_chunk_size = max(_MAX_CACHED_TILE_COUNT // (rows * columns), 1)
    chunk_size = max(divisor for divisor in range(1, max_chunk_size + 1) if len(x) % divisor == 0)
    if len(x) < 4 * chunk_size or weights.size > _MAX_CACHED_WEIGHT_COUNT:
        return convolve(x)
    chunks = materialize_array(x).reshape(-1, chunk_size, *x.shape[1:])
    return lax.collapse(lax.map(convolve, chunks), 0, 2)


@functools.cache
def _create_winograd_transforms(kernel_size: int) -> _Transforms:
    """Derive the transforms by transposing Toom-Cook polynomial multiplication into a correlation."""

    def create_vandermonde_matrix(term_count: int) -> np.ndarray:
        finite_rows = np.vander(INTERPOLATION_POINTS[kernel_size], term_count, increasing=True)
        infinity_row = np.eye(term_count)[-1]
        return np.vstack([finite_rows, infinity_row])

    def expand_transform_to_2d(matrix: np.ndarray) -> np.ndarray:
        return np.kron(matrix, matrix).astype(np.float32)

    return _Transforms(
        input=expand_transform_to_2d(np.linalg.inv(create_vandermonde_matrix(TILE_SIZE + kernel_size - 1)).T),
        kernel=expand_transform_to_2d(create_vandermonde_matrix(kernel_size)),
        output=expand_transform_to_2d(create_vandermonde_matrix(TILE_SIZE).T),
    )
