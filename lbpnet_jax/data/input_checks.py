"""The input checks that apply to every modality."""

import bisect
import itertools

import numpy as np
from PIL import Image

from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing
from lbpnet_jax.data.regions import MIN_SIDE
from lbpnet_jax.errors import ReasonCode, Unassessable

# The minimum difference between the 1st and 99th percentile gray levels. Percentiles exclude outlier pixels.
MIN_GRAY_RANGE = 12
# If a uniform image's median gray level is below `MAX_BLACK_LEVEL`, the reason code is TOO_DARK instead of
# BLANK.
MAX_BLACK_LEVEL = 16


class SizeCheck(InputCheck):
    """Rejects a frame whose shorter side is under `MIN_SIDE`."""

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        width, height = inputs.frame.size
        if min(width, height) < MIN_SIDE:
            reason = f"too small: {width}x{height}, under {MIN_SIDE} pixels a side"
            raise Unassessable(ReasonCode.TOO_SMALL, reason)


class BlankCheck(InputCheck):
    """Rejects a frame of nearly uniform brightness."""

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        reject_blank_image(inputs.gray)


def reject_blank_image(gray: Image.Image) -> None:
    """Raise `Unassessable` if the gray levels span less than `MIN_GRAY_RANGE`."""
    cumulative_counts = list(itertools.accumulate(gray.histogram()))
    pixel_count = cumulative_counts[-1]
    low_level = bisect.bisect_left(cumulative_counts, 0.01 * pixel_count)
    high_level = bisect.bisect_left(cumulative_counts, 0.99 * pixel_count)
    if high_level - low_level < MIN_GRAY_RANGE:
        is_black = np.median(np.asarray(gray)) < MAX_BLACK_LEVEL
        raise Unassessable(ReasonCode.TOO_DARK if is_black else ReasonCode.BLANK, "blank image")
