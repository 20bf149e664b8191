"""A preview image of the scored frame, on which the demo page draws the bounding box.

A browser's own rendering can differ from the server's in orientation and timing, and omits many formats.
"""

import base64
import io
from typing import NamedTuple

from PIL import Image

from lbpnet_jax.data.images import read_image, sample_frames
from lbpnet_jax.errors import Unassessable

_MAX_SIDE = 960
_JPEG_QUALITY = 85


class Preview(NamedTuple):
    """An upright frame.

    Attributes:
        image: A JPEG data URI of at most 960 pixels a side.
        width: The frame's width before downscaling, in the pixels of the prediction's box.
        height: Its height.
        frame_index: Its index in the clip. None for a still image or an unassessed clip.
    """

    image: str
    width: int
    height: int
    frame_index: int | None


def create_preview(content: bytes, frame_index: int | None) -> Preview | None:
    """Decode a capture again, and return one frame, or None if the capture cannot be decoded.

    Args:
        content: The encoded image or clip.
        frame_index: The index of a scored frame, or None for a still image or a clip's middle frame.
    """
    try:
        frame = read_image(content) if frame_index is None else _read_sampled_frame(content, frame_index)
    except Unassessable:
        return None
    width, height = frame.size
    frame.thumbnail((_MAX_SIDE, _MAX_SIDE))
    file = io.BytesIO()
    frame.save(file, "JPEG", quality=_JPEG_QUALITY)
    data_uri = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Preview(data_uri, width, height, frame_index)


def _read_sampled_frame(content: bytes, frame_index: int) -> Image.Image:
    return next(frame.image for frame in sample_frames(content) if frame.index == frame_index)
