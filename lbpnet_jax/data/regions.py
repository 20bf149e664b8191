"""Regions: the parts of a frame that a detector scores, such as faces."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.pixels import convert_mode

MIN_SIDE = 32  # The minimum side of a frame or region, in pixels. A smaller input is unassessed.
BACKGROUND_LEVEL = 255  # The gray level that marks the background in the views of a segmented region.

Bounds = tuple[int, int, int, int]  # The left, top, right and bottom pixel coordinates of a rectangle.


class Box(NamedTuple):
    """A rectangle's center (`x`, `y`) and size, in pixels."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_bounds(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        return cls((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)

    @property
    def bounds(self) -> Bounds:
        """The left, top, right and bottom edges, rounded to pixels."""
        x, y, width, height = self
        return round(x - width / 2), round(y - height / 2), round(x + width / 2), round(y + height / 2)

    def translate(self, x_offset: float, y_offset: float) -> "Box":
        return self._replace(x=self.x + x_offset, y=self.y + y_offset)

    def compute_iou(self, other: "Box") -> float:
        """Return the ratio of the two boxes' intersection to their union."""
        overlap_width = min((self.width + other.width) / 2 - abs(self.x - other.x), self.width, other.width)
        overlap_height = min(
            (self.height + other.height) / 2 - abs(self.y - other.y), self.height, other.height
        )
        intersection = max(overlap_width, 0) * max(overlap_height, 0)
        return intersection / (self.width * self.height + other.width * other.height - intersection)


class FrameCorrection(NamedTuple):
    """The changes to a decoded frame that precede region detection.

    Attributes:
        content_bounds: The part of the frame inside its bars.
        white_level: The level of that part's highlights.
        gain: The factor by which its pixels are scaled.
        padding: The number of times that its left and right columns are repeated.
    """

    content_bounds: Bounds
    white_level: float = 255.0
    gain: float = 1.0
    padding: int = 0

    def apply(self, frame: Image.Image) -> Image.Image:
        """Return the corrected frame, which is `frame` itself if nothing changes."""
        if self.content_bounds != (0, 0, *frame.size):
            frame = frame.crop(self.content_bounds)
        if self.gain != 1:
            frame = frame.point(lambda level: min(round(level * self.gain), 255))
        if self.padding:
            columns = np.arange(-self.padding, frame.width + self.padding)
            frame = Image.fromarray(np.asarray(frame).take(columns, axis=1, mode="clip"))
        return frame

    @property
    def origin(self) -> tuple[int, int]:
        """The position of the corrected frame's top left corner in the decoded frame."""
        left, top, _, _ = self.content_bounds
        return left - self.padding, top


class Region(NamedTuple):
    """A detected region.

    Attributes:
        box: Its position in `orient_frame(frame)`. It may extend beyond the frame.
        frame_size: The width and height of `orient_frame(frame)`.
        faces: The number of faces in the frame, or None if face detection did not run.
        mirrored: Whether its views come from the horizontally flipped frame.
        segmentation: The region detector's foreground segmentation, if its views have a masked background.
        requested_box: The caller's box that selected it, in the decoded frame. It is reported in place of
            `box`.
        correction: The correction that preceded its detection, if any.
        confidence: The region detector's confidence, from 0 to 1, if it gives one.
        landmarks: The (x, y) points that it gives, if any. Only their relative positions are defined.
    """

    box: Box
    frame_size: tuple[int, int]
    faces: int | None = None
    mirrored: bool = False
    segmentation: Any = None
    requested_box: Box | None = None
    correction: FrameCorrection | None = None
    confidence: float | None = None
    landmarks: Sequence[Sequence[float]] | None = None

    @property
    def unmirrored_box(self) -> Box:
        """`box` in the corrected frame's coordinates, before the horizontal flip."""
        return self.box._replace(x=self.frame_size[0] - self.box.x) if self.mirrored else self.box

    def orient_frame(self, frame: Image.Image) -> Image.Image:
        """Return the decoded `frame` with the correction and the orientation that `box` refers to."""
        if self.correction:
            frame = self.correction.apply(frame)
        return ImageOps.mirror(frame) if self.mirrored else frame

    def compute_frame_bounds(self) -> tuple[int, int, int, int]:
        """Return the left, top, width and height of `box` in the decoded frame, clipped to its content."""
        correction = self.correction or FrameCorrection((0, 0, *self.frame_size))
        left, top, right, bottom = (
            self.requested_box or self.unmirrored_box.translate(*correction.origin)
        ).bounds
        min_x, min_y, max_x, max_y = correction.content_bounds
        left = max(left, min_x)
        top = max(top, min_y)
        right = min(right, max_x)
        bottom = min(bottom, max_y)
        return left, top, right - left, bottom - top


def is_left_half_brighter(frame: Image.Image) -> bool:
    """Return whether the left half of `frame` has a higher total gray level than the right half.

    Flipping such frames canonicalizes the horizontal orientation, so that scores are flip-invariant.
    """
    column_sums = np.asarray(convert_mode(frame, "L")).sum(axis=0, dtype=np.uint32)
    half_width = frame.width // 2
    return bool(column_sums[:half_width].sum() > column_sums[-half_width:].sum())
