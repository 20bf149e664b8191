"""Fingerprint segmentation by local contrast: a mask, and a cheaper bounding box.

The two methods use different filters. Stored detectors' scores depend on each method's exact result.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image, ImageChops, ImageFilter

from lbpnet_jax.data.gaussian_blur import apply_gaussian_blur
from lbpnet_jax.data.regions import MIN_SIDE, Box
from lbpnet_jax.fingerprint import morphology
from lbpnet_jax.fingerprint.ridge_pattern import RidgePattern, compute_ridge_statistics

MIN_CONTRAST = 3.0  # The minimum foreground contrast at the ridges' spatial frequencies, in gray levels.
CELL_SIDE = 8  # The side length of a mask cell, in pixels.
MAX_IMAGE_SIDE = 2048  # The maximum side length of a single-finger sensor's image, in pixels.
BOX_BLUR_RADIUS = 5  # The blur radius in pixels, about half a ridge period at 500 dpi.

CellMask = Bool[np.ndarray, "rows columns"]


class Segmentation(NamedTuple):
    """A segmented foreground.

    Attributes:
        cell_mask: Whether each square of `CELL_SIDE` pixels is foreground.
        pattern: The spectral statistics of the foreground.
        background_contrast: The surrounding gray level minus the foreground's, or 0 with no background.
    """

    cell_mask: CellMask
    pattern: RidgePattern
    background_contrast: float

    @property
    def area(self) -> float:
        """The foreground's area, in pixels."""
        return float(self.cell_mask.sum()) * CELL_SIDE**2

    @property
    def aspect_ratio(self) -> float:
        """The foreground's shorter extent divided by its longer extent.

        A partial impression has a low ratio.
        """
        extents = [int(self.cell_mask.any(axis=axis).sum()) for axis in (0, 1)]
        return min(extents) / max(extents)

    def create_mask(self, size: tuple[int, int]) -> Image.Image:
        """Return a binary image of `size` that is white on the foreground."""
        return Image.fromarray(self.cell_mask).resize(size, Image.Resampling.NEAREST)


def segment_foreground(gray: Image.Image) -> Segmentation | None:
    """Segment the largest connected area of band-pass contrast, which need not be a fingerprint.

    Returns:
        None if there is no such area, or if the image's longer side exceeds `MAX_IMAGE_SIDE`.
    """
    if max(gray.size) > MAX_IMAGE_SIDE:
        return None
    pixels = np.asarray(gray, np.float32)
    band_pass = apply_gaussian_blur(pixels, 1) - apply_gaussian_blur(pixels, 4)
    contrast = np.sqrt(apply_gaussian_blur(_compute_cell_means(band_pass**2), 0.5))
    brightness = _compute_cell_means(pixels)
    # The filters spread an edge's response into adjacent uniform cells, so also test each cell's variance.
    is_uniform = _compute_cell_means(pixels**2) - brightness**2 < MIN_CONTRAST**2
    is_textured = ~is_uniform & (contrast >= max(MIN_CONTRAST, 0.35 * np.percentile(contrast, 95)))
    # Opening removes thin lines, such as the sensor's edge. Erosion removes the partly covered border cells.
    cell_mask = morphology.apply_binary_opening(is_textured, 4)
    cell_mask = morphology.find_largest_component(cell_mask)
    cell_mask = morphology.apply_binary_erosion(cell_mask)
    if not cell_mask.any():
        return None
    pattern = compute_ridge_statistics(pixels, cell_mask)
    return Segmentation(cell_mask, pattern, _compute_background_contrast(brightness, cell_mask))


def find_foreground_box(gray: Image.Image) -> Box | None:
    """Return the bounding box of the high-contrast pixels of either polarity, or None if too few exist."""
    high_pass = ImageChops.difference(gray, gray.filter(ImageFilter.BoxBlur(BOX_BLUR_RADIUS)))
    contrast = np.asarray(high_pass.filter(ImageFilter.BoxBlur(2 * BOX_BLUR_RADIUS)))
    mask = contrast >= max(MIN_CONTRAST, contrast.max() / 4)
    if np.count_nonzero(mask) < MIN_SIDE**2:
        return None
    left, right = _compute_trimmed_range(mask.sum(axis=0))
    top, bottom = _compute_trimmed_range(mask.sum(axis=1))
    return Box.from_bounds(left, top, right, bottom)


def _compute_cell_means(values: Float[np.ndarray, "height width"]) -> Float[np.ndarray, "rows columns"]:
    size = (values.shape[1] // CELL_SIDE, values.shape[0] // CELL_SIDE)
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BOX))


def _compute_background_contrast(brightness: Float[np.ndarray, "rows columns"], cell_mask: CellMask) -> float:
    ring = morphology.apply_binary_dilation(cell_mask, 4) & ~morphology.apply_binary_dilation(cell_mask, 2)
    if ring.sum() <= cell_mask.sum() / 12:
        return 0.0
    return float(np.median(brightness[ring]) - np.median(brightness[cell_mask]))


def _compute_trimmed_range(counts: np.ndarray) -> tuple[int, int]:
    """Return the index range that excludes 1% of the total count at each end."""
    trimmed_count = counts.sum() / 100
    leading = int(np.searchsorted(counts.cumsum(), trimmed_count))
    trailing = int(np.searchsorted(counts[::-1].cumsum(), trimmed_count))
    return leading, len(counts) - trailing
