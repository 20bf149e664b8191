"""Multi-scale face detection with the LBP cascade. The result is equivariant to a horizontal flip."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from lbpnet_jax.data.regions import Box
from lbpnet_jax.face.cascade import WINDOW_SIDE, detect_face_windows

PADDING = 3  # The padding at each image edge, in pixels, so that a face that fills the image is detectable.
SCALE_STEP = 1.12  # The scale factor between consecutive levels of the image pyramid.
MIN_FACE_FRACTION = 0.08  # The minimum face width, as a fraction of the image's longer side.
# The maximum length of the image's longer side, in pixels. Larger images are downscaled before detection.
MAX_SEARCH_SIDE = 640


def detect_largest_face(gray: Image.Image, packed_cascade: str = "", min_support: float = 1.0) -> Box | None:
    """Search an image pyramid from large faces to small ones, which cost more to detect.

    Args:
        gray: A grayscale image.
        packed_cascade: The value of `Preprocessing.cascade`.
        min_support: A factor on the number of overlapping windows that a face needs.

    Returns:
        The square box of the largest frontal face, or None if there is none.
    """
    longest_side = max(gray.size)
    downscaled = _create_pyramid_level(gray, gray.size, max(longest_side / MAX_SEARCH_SIDE, 1))
    min_side = max(WINDOW_SIDE, MIN_FACE_FRACTION * longest_side)
    windows = np.empty((0, 3))
    face = None
    side = min(gray.size) * SCALE_STEP
    while side >= (max(face.width / 1.5, min_side) if face else min_side):
        level = _create_pyramid_level(downscaled, gray.size, side / WINDOW_SIDE)
        centers = _detect_window_centers(np.asarray(level), packed_cascade) * np.divide(gray.size, level.size)
        windows = np.concatenate([windows, np.insert(centers, 2, side, axis=1)])
        face = _merge_windows(windows, longest_side, min_support)
        side /= SCALE_STEP
    return face._replace(x=face.x + gray.width / 2) if face else None


def _create_pyramid_level(image: Image.Image, original_size: tuple[int, int], factor: float) -> Image.Image:
    width, height = (max(round(length / factor), 1) for length in original_size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _detect_window_centers(
    pixels: UInt8[np.ndarray, "height width"], packed_cascade: str
) -> Float[np.ndarray, "windows 2"]:
    """Return the (x, y) of each positive window of the image and of its flip, with x = 0 at the center."""
    padded = np.pad(pixels, PADDING, mode="edge")
    origin = (padded.shape[1] / 2, PADDING)
    centers = detect_face_windows(padded, packed_cascade) + WINDOW_SIDE / 2 - origin
    flipped_centers = detect_face_windows(padded[:, ::-1], packed_cascade) + WINDOW_SIDE / 2 - origin
    centers = np.concatenate([centers, flipped_centers * (-1, 1)])
    flip_invariant_order = np.lexsort((np.abs(centers[:, 0]), centers[:, 1]))
    return centers[flip_invariant_order]


def _merge_windows(
    windows: Float[np.ndarray, "windows 3"], longest_side: int, min_support: float
) -> Box | None:
    """Return the mean of the best-supported cluster of (x, y, side), or None if it is under `min_support`.

    Small windows are more numerous and give more false positives, so a small face needs more neighbors.
    """
    sides = windows[:, 2]
    is_neighbor = np.abs(windows[:, None] - windows).max(axis=2) < 0.2 * sides[:, None]
    support = is_neighbor.sum(axis=1) / (3 + 0.8 * longest_side / sides)
    if support.max(initial=0) < min_support:
        return None
    x, y, side = windows[is_neighbor[support.argmax()]].mean(axis=0)
    return Box(x, y, side, side)
