"""Frame counting and indexing for animated GIF, PNG, WebP and AVIF images."""

import hashlib
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image, ImageSequence

from lbpnet_jax.data.codecs.decode_limits import DecodeBudget

_MIN_DURATION_MILLISECONDS = 10


class AnimationIndex(NamedTuple):
    """The arguments of `sample_frame_indices`.

    Attributes:
        durations: The display time of each frame, in milliseconds.
        is_distinct: Whether each frame differs from the earlier ones.
        content_digest: The SHA-256 hash of all pixels and durations.
    """

    durations: Float[np.ndarray, " frames"]
    is_distinct: Bool[np.ndarray, " frames"]
    content_digest: bytes


def count_frames(image: Image.Image) -> int:
    """Return the number of animation frames. Extra TIFF and JPEG pages are previews or depth maps."""
    return getattr(image, "n_frames", 1) if image.format in ("GIF", "PNG", "WEBP", "AVIF") else 1


def index_animation(image: Image.Image, budget: DecodeBudget) -> AnimationIndex:
    """Decode each frame once.

    The digest covers pixels and durations rather than the file, so an open PIL image has that of its file.

    Raises:
        Unassessable: The animation exceeds a limit of `budget`.
    """
    frame_count = count_frames(image)
    durations = []
    is_distinct = []
    frame_digests: set[bytes] = set()
    content_hash = hashlib.sha256()
    for frame in ImageSequence.Iterator(image):
        budget.check_deadline()
        budget.limits.check_animation_size(*frame.size, frame_count)
        frame.load()  # Pillow's WebP and AVIF plugins set `info["duration"]` only in `load()`.
        duration = float(max(frame.info.get("duration", 0), _MIN_DURATION_MILLISECONDS))
        frame_digest = hashlib.sha256(frame.tobytes()).digest()
        durations.append(duration)
        is_distinct.append(frame_digest not in frame_digests)
        frame_digests.add(frame_digest)
        content_hash.update(frame_digest + duration.hex().encode())
    return AnimationIndex(np.array(durations), np.array(is_distinct), content_hash.digest())
