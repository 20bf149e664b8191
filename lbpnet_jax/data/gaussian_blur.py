"""Gaussian blur as two matrix products, in NumPy."""

import functools
from typing import Literal

import numpy as np
from jaxtyping import Float

Boundary = Literal["reflect", "renormalize"]


def apply_gaussian_blur(
    values: Float[np.ndarray, "height width"], sigma: float, boundary: Boundary = "reflect"
) -> Float[np.ndarray, "height width"]:
    """Blur a 2-D array.

    Args:
        values: The array to blur.
        sigma: The kernel's standard deviation, in pixels.
        boundary: "reflect" matches `scipy.ndimage.gaussian_filter`, with float32 weights truncated at 4
            `sigma`. "renormalize" uses untruncated float64 weights, scaled to sum to 1 inside the array.

    Returns:
        An array of the same shape.
    """
    height, width = values.shape
    row_matrix = _create_blur_matrix(height, sigma, boundary)
    column_matrix = _create_blur_matrix(width, sigma, boundary)
    return row_matrix @ values @ column_matrix.T


@functools.lru_cache(maxsize=24)  # The quality checks of one frame use 14 matrices.
def _create_blur_matrix(length: int, sigma: float, boundary: Boundary) -> Float[np.ndarray, "_side _side"]:
    indices = np.arange(length)
    if boundary == "renormalize":
        weights = _evaluate_gaussian(indices[:, None] - indices, sigma)
        return weights / weights.sum(axis=1, keepdims=True)
    radius = int(4 * sigma + 0.5)
    kernel = _evaluate_gaussian(np.arange(-radius, radius + 1), sigma)
    source_indices = np.pad(indices, radius, "symmetric")
    matrix = np.zeros((length, length))
    for offset, weight in enumerate(kernel / kernel.sum()):
        matrix[indices, source_indices[offset : offset + length]] += weight
    return matrix.astype(np.float32)


def _evaluate_gaussian(offsets: np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * (offsets / sigma) ** 2)
