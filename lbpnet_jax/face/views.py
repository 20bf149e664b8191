"""The input views of the pretrained face networks, each cropped as its publisher does."""

import numpy as np
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.cropping import clamp_box
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.data.views import View
from lbpnet_jax.face.detection import compute_square_box

VIEW_SIDE = 80
# The ratio of each view's side length to the face box's side length.
NEAR_SCALE = 2.7
WIDE_SCALE = 4.0
LARGE_VIEW_SIDE = 128
PORTRAIT_SCALE = 1.5  # The ratio of the "portrait" view's side to the face box's longer side.


def extract_near_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    return _extract_scaled_view(frame, region, NEAR_SCALE, preprocessing)


def extract_wide_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    return _extract_scaled_view(frame, region, WIDE_SCALE, preprocessing)


def extract_portrait_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    """Return facenox's view: a square around the head, padded by reflection where it exceeds the frame."""
    box = region.box
    side = int(PORTRAIT_SCALE * max(box.width, box.height))
    left = int(box.x - side / 2)
    top = int(box.y - side / 2)
    inner = (max(left, 0), max(top, 0), min(left + side, frame.width), min(top + side, frame.height))
    padding = ((inner[1] - top, top + side - inner[3]), (inner[0] - left, left + side - inner[2]), (0, 0))
    pixels = np.pad(np.asarray(convert_mode(frame.crop(inner), "RGB")), padding, mode="reflect")
    resampling = Image.Resampling.BOX if side > LARGE_VIEW_SIDE else Image.Resampling.LANCZOS
    return np.asarray(Image.fromarray(pixels).resize((LARGE_VIEW_SIDE, LARGE_VIEW_SIDE), resampling))


def extract_box_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    """Return mn3's view: the face box, stretched to a square."""
    return _resample_box(frame, region.box, LARGE_VIEW_SIDE)


def _extract_scaled_view(
    frame: Image.Image, region: Region, scale: float, preprocessing: Preprocessing
) -> View:
    return _resample_box(frame, compute_square_box(frame, region.box, scale, preprocessing), VIEW_SIDE)


def _resample_box(frame: Image.Image, box: Box, side: int) -> View:
    """Resample without antialiasing, as OpenCV's `resize` did for these networks' training images."""
    bounds = clamp_box(box, frame.size)
    view = convert_mode(frame, "RGB").transform(
        (side, side), Image.Transform.EXTENT, bounds, Image.Resampling.BILINEAR
    )
    return np.asarray(view)
