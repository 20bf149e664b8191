"""The generic views, "image" and "equalized", and their crop geometry."""

import numpy as np
from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.input_checks import reject_blank_image
from lbpnet_jax.data.preprocessing import Preprocessing, get_region_detector
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.data.views import View

Bounds = tuple[int, int, int, int]  # The left, top, right and bottom pixel coordinates of a crop.


def extract_image_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    return _resize_image_to_view(_crop_region(frame, region, preprocessing), preprocessing.size)


def extract_equalized_view(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> View:
    equalized = ImageOps.equalize(_crop_region(frame, region, preprocessing))
    return _resize_image_to_view(equalized, preprocessing.size)


def compute_crop_bounds(frame: Image.Image, box: Box, preprocessing: Preprocessing) -> Bounds:
    """Locate the "image" view in its frame.

    Args:
        frame: The frame.
        box: The region's box.
        preprocessing: The detector's preprocessing.

    Returns:
        The view's left, top, right and bottom. They exceed the frame only if `resize` is False and the frame
        is smaller than `size`.
    """
    if preprocessing.resize:
        crop_box = get_region_detector(preprocessing).compute_crop_box(frame, box, preprocessing)
        return clamp_box(crop_box, frame.size)
    side = preprocessing.size
    left = _compute_window_start(box.x, side, frame.width)
    top = _compute_window_start(box.y, side, frame.height)
    return left, top, left + side, top + side


def clamp_box(box: Box, frame_size: tuple[int, int]) -> Bounds:
    """Return the bounds of `box`, translated into the frame. A box larger than the frame is clipped."""
    left, right = _clamp_interval(box.x, box.width, frame_size[0])
    top, bottom = _clamp_interval(box.y, box.height, frame_size[1])
    return left, top, right, bottom


def _clamp_interval(center: float, length: float, limit: int) -> tuple[int, int]:
    length = min(length, limit)
    start = min(max(center - length / 2, 0), limit - length)
    # Round each bound relative to the corresponding frame edge, so that the crop is flip-equivariant.
    return round(start), limit - round(limit - start - length)


def _compute_window_start(center: float, side: int, limit: int) -> int:
    if limit < side:  # The frame is smaller than the crop window, so center the frame with a negative offset.
        return (limit - side) // 2
    return int(min(max(center - side / 2, 0), limit - side))


def _crop_region(frame: Image.Image, region: Region, preprocessing: Preprocessing) -> Image.Image:
    frame = convert_mode(frame, "L" if preprocessing.channels == 1 else "RGB")
    frame = get_region_detector(preprocessing).mask_background(frame, region)
    if preprocessing.resize and preprocessing.crop == "none":
        return frame
    bounds = compute_crop_bounds(frame, region.box, preprocessing)
    if preprocessing.resize:
        return frame.crop(bounds)
    left, top, _, _ = bounds
    window = Image.new(frame.mode, (preprocessing.size, preprocessing.size), "white")
    window.paste(frame, (-left, -top))
    reject_blank_image(convert_mode(window, "L"))
    return window


def _resize_image_to_view(image: Image.Image, size: int) -> View:
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR)).reshape(size, size, -1)
