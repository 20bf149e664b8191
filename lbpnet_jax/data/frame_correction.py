"""Estimation of the frame correction for letterbox bars, underexposure and a low aspect ratio."""

import numpy as np
from PIL import Image

from lbpnet_jax.data.bars import find_content_bounds
from lbpnet_jax.data.regions import FrameCorrection

WHITE_PERCENTILE = 99.5
SAMPLE_SIDE = 64  # The side length, in pixels, of the thumbnail from which `white_level` is computed.
# If `white_level` is below `MIN_UNCORRECTED_WHITE_LEVEL`, pixel values are multiplied by
# `TARGET_WHITE_LEVEL / white_level`, clamped to `MAX_GAIN`.
MIN_UNCORRECTED_WHITE_LEVEL = 200
TARGET_WHITE_LEVEL = 250
MAX_GAIN = 4.0
# A frame whose aspect ratio (width / height) is below `MIN_ASPECT` is padded horizontally. Otherwise the
# frame width would clip the square views, and the face scale would exceed the training scale.
MIN_ASPECT = 2 / 3


def estimate_correction(frame: Image.Image) -> FrameCorrection:
    """Return the crop, gain and padding for `frame`, which are a no-op if no correction is required."""
    bounds = find_content_bounds(frame)
    left, top, right, bottom = bounds
    sample = frame.resize((SAMPLE_SIDE, SAMPLE_SIDE), Image.Resampling.NEAREST, bounds)
    channels = np.atleast_3d(np.asarray(sample))
    # Estimate the exposure as the `WHITE_PERCENTILE` percentile of the per-pixel channel maximum, which is
    # independent of skin tone.
    white_level = float(np.percentile(channels.max(axis=2), WHITE_PERCENTILE))
    gain = 1.0
    if white_level < MIN_UNCORRECTED_WHITE_LEVEL:
        gain = min(TARGET_WHITE_LEVEL / max(white_level, 1), MAX_GAIN)
    width = right - left
    # Clamp `padded_width` to `2 * width`, to bound memory usage for extreme aspect ratios.
    padded_width = min(MIN_ASPECT * (bottom - top), 2 * width)
    return FrameCorrection(bounds, white_level, gain, padding=max(int((padded_width - width) / 2), 0))
