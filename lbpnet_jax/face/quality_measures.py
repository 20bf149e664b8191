"""Measures of a face capture's quality. None depends on the skin's lightness or the frame's resolution."""

import functools
import math

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.cropping import clamp_box
from lbpnet_jax.data.gaussian_blur import apply_gaussian_blur
from lbpnet_jax.data.regions import Box, FrameCorrection, Region
from lbpnet_jax.face import yunet

SATURATED_LEVEL = 250
# The intensity percentile for `scene_level`, which excludes highlights that cover under 15% of the frame.
SCENE_PERCENTILE = 85
# The scale factor of the face box for sampling skin pixels, which excludes most hair and background pixels.
SKIN_SCALE = 0.7
SHARPNESS_SCALE = 0.8
SHARPNESS_WIDTHS = (32, 64, 96)  # The widths, in pixels, at which the face's sharpness is measured.
QUANTIZATION_VARIANCE = 1 / 12  # The variance of 8-bit quantization noise, in squared gray levels.
BACKGROUND_SIDE = 256  # The longer side, in pixels, of the thumbnail used to compute `background_sharpness`.
MIN_BACKGROUND_PIXEL_COUNT = 500
# The minimum low-frequency background contrast, in gray levels. Blur is not measurable in a background with
# lower contrast.
MIN_BACKGROUND_CONTRAST = 1.5
# `rotation_gain` skips its detection passes at a confidence of at least `UPRIGHT_CONFIDENCE`, which is an
# upper bound on YuNet's measured confidence for faces rotated by 180 degrees.
UPRIGHT_CONFIDENCE = 0.92
ROTATION_CROP_SIDE = 64
# The factor that converts `eye_distance / mouth_distance`, typically 1, to the face box's aspect ratio.
LANDMARK_ASPECT_SCALE = 0.85

Pixels = UInt8[np.ndarray, "_pixels 3"]


class FaceCapture:
    """A face in its frame. Each measure is computed on first use.

    Args:
        frame: The corrected frame, before any horizontal flip.
        region: The face.
        finder: The value of `Preprocessing.finder`.
    """

    def __init__(self, frame: Image.Image, region: Region, finder: str) -> None:
        self._frame = frame
        self._region = region
        self._finder = finder
        self._box = region.unmirrored_box
        self._correction = region.correction or FrameCorrection((0, 0, *frame.size))

    @property
    def white_level(self) -> float:
        """The level of the frame's highlights before correction, from 0 to 255."""
        return self._correction.white_level

    @property
    def scene_level(self) -> float:
        """The corrected frame's level without its highlights, from 0 to 255."""
        return float(np.percentile(self._frame_pixels.max(axis=1), SCENE_PERCENTILE))

    @property
    def saturation(self) -> float:
        """The fraction of pixels with a saturated channel, in the face or in the frame, whichever is lower.

        A white backdrop saturates only the frame, and a lamp on the face only the face.
        """
        if self._correction.gain > 1:
            return 0.0
        return min(_compute_saturated_fraction(pixels) for pixels in (self._skin_pixels, self._frame_pixels))

    @property
    def face_saturation(self) -> float:
        """The fraction of the face's pixels with a saturated channel."""
        return 0.0 if self._correction.gain > 1 else _compute_saturated_fraction(self._skin_pixels)

    @property
    def skin_redness(self) -> float:
        """The skin's log ratio of red to blue. Skin of any tone reflects more red, so it is usually positive.

        Blue light tints the whole frame, so a negative ratio of the frame is subtracted.
        """
        frame_redness = _compute_redness(self._frame_pixels)
        return _compute_redness(self._skin_pixels) - min(frame_redness, 0) / 2

    @property
    def context_scale(self) -> float:
        """The ratio of the frame's side to the face's, as the square root of the ratio of their areas."""
        width = self._frame.width - 2 * self._correction.padding
        return math.sqrt(width * self._frame.height / (self._box.width * self._box.height))

    @property
    def top_margin(self) -> float:
        """The distance from the face to the top of the frame, as a fraction of the face's height."""
        return self._box.y / self._box.height - 0.5

    @property
    def side_margin(self) -> float:
        """The distance from the face to the nearer side of the frame, as a fraction of the face's width."""
        center_distance = min(self._box.x, self._frame.width - self._box.x) - self._correction.padding
        return center_distance / self._box.width - 0.5

    @property
    def rotation_gain(self) -> float:
        """The largest increase in YuNet's confidence when the face is rotated by a multiple of 90 degrees."""
        if self._region.confidence is None or self._region.confidence >= UPRIGHT_CONFIDENCE:
            return -1.0
        side = 1.5 * max(self._box.width, self._box.height)
        crop = self._frame.crop(self._box._replace(width=side, height=side).bounds)
        crop = crop.resize((ROTATION_CROP_SIDE, ROTATION_CROP_SIDE), Image.Resampling.BOX)
        upright, *rotated = (
            yunet.compute_face_confidence(crop.rotate(angle), self._finder) for angle in (0, 90, 180, 270)
        )
        return max(rotated) - upright

    @property
    def aspect_ratio(self) -> float:
        """The face's ratio of width to height, from its box or its landmarks, whichever is higher.

        A turned head lowers only the second, and a resized image both. It is 1 without landmarks.
        """
        if self._region.landmarks is None:
            return 1.0
        first_eye, second_eye, _, first_corner, second_corner = np.array(self._region.landmarks)
        eye_distance = math.dist(first_eye, second_eye)
        mouth_distance = math.dist(first_eye + second_eye, first_corner + second_corner) / 2
        landmark_aspect = LANDMARK_ASPECT_SCALE * eye_distance / max(mouth_distance, 1)
        return max(self._box.width / self._box.height, landmark_aspect)

    @property
    def sharpness(self) -> float:
        """The ratio of the face's fine contrast to its coarser contrast, at the scale where it is lowest."""
        min_width, *max_widths = SHARPNESS_WIDTHS
        native_width = max(round(SHARPNESS_SCALE * self._box.width), min_width)
        widths = {min(native_width, max_width) for max_width in max_widths}
        return min(map(self._compute_sharpness, widths))

    @property
    def background_sharpness(self) -> float:
        """The ratio of the background's fine contrast to its coarse contrast, or 1 if it has no structure."""
        scale = min(BACKGROUND_SIDE / max(self._frame.size), 1)
        size = (max(round(self._frame.width * scale), 1), max(round(self._frame.height * scale), 1))
        pixels = np.asarray(self._grayscale_frame.resize(size, Image.Resampling.BOX), np.float32)
        head = Box(*(scale * value for value in self._box))
        mask = _create_background_mask(pixels.shape, head, round(scale * self._correction.padding))
        if mask.sum() < MIN_BACKGROUND_PIXEL_COUNT:
            return 1.0
        coarse = np.abs(apply_gaussian_blur(pixels, 3) - apply_gaussian_blur(pixels, 6))[mask]
        typical_contrast, peak_contrast = np.percentile(coarse, (90, 99))
        if typical_contrast < MIN_BACKGROUND_CONTRAST:
            return 1.0
        fine = np.abs(pixels - apply_gaussian_blur(pixels, 1))[mask]
        return float(np.percentile(fine, 99) / peak_contrast)

    @functools.cached_property
    def _grayscale_frame(self) -> Image.Image:
        return convert_mode(self._frame, "L")

    @functools.cached_property
    def _frame_pixels(self) -> Pixels:
        return _list_pixels(self._frame.resize((64, 64), Image.Resampling.NEAREST))

    @functools.cached_property
    def _skin_pixels(self) -> Pixels:
        return _list_pixels(
            self._frame.resize((32, 32), Image.Resampling.NEAREST, self._get_bounds(SKIN_SCALE))
        )

    def _get_bounds(self, scale: float) -> tuple[int, int, int, int]:
        """Return the bounds of the scaled face box, translated into the frame."""
        box = self._box._replace(width=scale * self._box.width, height=scale * self._box.height)
        return clamp_box(box, self._frame.size)

    def _compute_sharpness(self, width: int) -> float:
        size = (width, round(1.3 * width))
        patch = self._grayscale_frame.resize(
            size, Image.Resampling.BILINEAR, self._get_bounds(SHARPNESS_SCALE)
        )
        pixels = np.asarray(patch, np.float32)
        smoothed = apply_gaussian_blur(pixels, 1)
        interior = np.s_[3:-3, 3:-3]
        fine_variance = max(float((pixels - smoothed)[interior].var()) - QUANTIZATION_VARIANCE, 0)
        coarse_variance = (smoothed - apply_gaussian_blur(pixels, 2.5))[interior].var()
        return math.sqrt(fine_variance / (coarse_variance + 1e-6))


def _list_pixels(image: Image.Image) -> Pixels:
    return np.asarray(convert_mode(image, "RGB")).reshape(-1, 3)


def _compute_saturated_fraction(pixels: Pixels) -> float:
    return float((pixels.max(axis=1) >= SATURATED_LEVEL).mean())


def _compute_redness(pixels: Pixels) -> float:
    red, _, blue = pixels.mean(axis=0) + 1
    return math.log(red / blue)


def _create_background_mask(shape: tuple[int, ...], head: Box, padding: int) -> np.ndarray:
    """Select the pixels above the head and beside it, but not the shoulders or the frame's border."""
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    horizontal_offsets = np.abs(columns - head.x) / head.width
    vertical_offsets = (rows - head.y) / head.height
    mask = ((horizontal_offsets > 0.95) & (vertical_offsets < 0.5)) | (vertical_offsets < -0.95)
    mask &= (rows >= 3) & (rows < shape[0] - 3)
    return mask & (columns >= padding + 3) & (columns < shape[1] - padding - 3)
