"""Detection of copies and re-encodings among the captures that an int8 export is verified on."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.inference.captures import Capture
from lbpnet_jax.inference.frames import iterate_frames

THUMBNAIL_SIZE = 16
# The maximum difference, in gray levels, between the thumbnails of two encodings of the same image.
MAX_PIXEL_DIFFERENCE = 2

Signature = Int[np.ndarray, "pixels"]


def compute_thumbnail_signature(capture: Capture) -> Signature:
    """Return gray thumbnails of the first and the last frame. Raises Unassessable."""
    size = (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    thumbnails = [
        convert_mode(frame.image, "L").resize(size, Image.Resampling.BOX) for frame in iterate_frames(capture)
    ]
    return np.array([thumbnails[0], thumbnails[-1]], np.int16).ravel()


def find_original_indices(signatures: Sequence[Signature]) -> list[int]:
    """Return for each signature the index of its first duplicate, which may be its own index."""
    matrix = np.array(signatures)
    original_indices: list[int] = []
    for index, signature in enumerate(signatures):
        candidates = np.arange(index)
        # Compare every 37th column first, which eliminates most candidates before the full comparison.
        for columns in (slice(None, None, 37), slice(None)):
            differences = np.abs(matrix[candidates, columns] - signature[columns])
            candidates = candidates[differences.max(axis=1) <= MAX_PIXEL_DIFFERENCE]
        originals = (int(other) for other in candidates if original_indices[other] == other)
        original_indices.append(next(originals, index))
    return original_indices
