"""Spatial attribution of a verdict, by class activation maps or by occlusion."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter

from lbpnet_jax.data.cropping import compute_crop_bounds
from lbpnet_jax.data.preprocessing import extract_views
from lbpnet_jax.data.regions import BACKGROUND_LEVEL, Region
from lbpnet_jax.data.views import Views, stack_views
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import References, compute_logits

GRID_SIZE = 64  # The side length of an attribution map, in cells.
OCCLUSION_GRID_SIZE = 8  # Each occluded patch covers 2 x 2 cells of this grid, so adjacent patches overlap.

GridMap = Float[np.ndarray, "grid grid"]


class Attribution(NamedTuple):
    """Maps of `GRID_SIZE` x `GRID_SIZE` cells over a region's main view.

    Attributes:
        contributions: Each cell's contribution. Their sum is the logit minus the threshold's logit.
        foreground: The fraction of each cell that the network sees, from 0 to 1.
    """

    contributions: GridMap
    foreground: GridMap


def compute_attribution(
    detector: Detector, frame: Image.Image, region: Region, references: References | None
) -> Attribution:
    """Attribute a region's logit to locations in it.

    Args:
        detector: The detector to explain.
        frame: The decoded frame.
        region: One of the frame's regions.
        references: The result of `detector.enroll_references`.

    Returns:
        Maps in the region's canonical orientation, which is mirrored if `region.mirrored` is set.
    """
    preprocessing = detector.preprocessing
    view_names = detector.backend.view_names
    frame = region.orient_frame(frame)
    region = region._replace(mirrored=False, correction=None)
    views = extract_views(frame, region, preprocessing, list({*view_names, "image"}))
    (logit,) = _compute_view_logits(detector, [views], references)
    activation_maps = detector.backend.compute_class_activation_maps(stack_views([views], view_names))
    if activation_maps is None:
        contributions = _compute_occlusion_map(detector, frame, region, references, logit)
    else:
        contributions = np.sum([_resize_map_preserving_sum(values) for values in activation_maps], axis=0)

    foreground = np.ones((GRID_SIZE, GRID_SIZE))
    if region.segmentation:
        is_foreground = views["image"][..., 0] < BACKGROUND_LEVEL
        foreground = (
            _resize_map_preserving_sum(is_foreground.astype(float)) * (GRID_SIZE / preprocessing.size) ** 2
        )
    threshold = min(max(detector.threshold, 1e-300), 1 - 1e-16)
    # `residual` includes non-spatial terms such as the head's bias, so distribute `residual` uniformly over
    # the foreground.
    residual = logit - math.log(threshold / (1 - threshold)) - np.sum(contributions)
    return Attribution(contributions + residual * foreground / foreground.sum(), foreground)


def _compute_occlusion_map(
    detector: Detector, frame: Image.Image, region: Region, references: References | None, logit: float
) -> GridMap:
    """Return the decrease of `logit` when each patch is blurred. LBP layers have no usable gradient."""
    left, top, right, bottom = compute_crop_bounds(frame, region.box, detector.preprocessing)
    x_edges = np.linspace(left, right, OCCLUSION_GRID_SIZE + 1).round().astype(int).tolist()
    y_edges = np.linspace(top, bottom, OCCLUSION_GRID_SIZE + 1).round().astype(int).tolist()
    # Occlude by blurring, because a constant fill would add edges to the image.
    blurred = frame.filter(ImageFilter.GaussianBlur((right - left) / 32))
    corners = list(itertools.product(range(OCCLUSION_GRID_SIZE - 1), repeat=2))

    def occlude_patch(row: int, column: int) -> Views:
        patch_bounds = (x_edges[column], y_edges[row], x_edges[column + 2], y_edges[row + 2])
        occluded = frame.copy()
        occluded.paste(blurred.crop(patch_bounds), patch_bounds)
        return extract_views(occluded, region, detector.preprocessing, detector.backend.view_names)

    occluded_views = [occlude_patch(row, column) for row, column in corners]
    occluded_logits = _compute_view_logits(detector, occluded_views, references)
    totals = np.zeros((OCCLUSION_GRID_SIZE, OCCLUSION_GRID_SIZE))
    patch_counts = np.zeros_like(totals)
    for (row, column), occluded_logit in zip(corners, occluded_logits, strict=True):
        totals[row : row + 2, column : column + 2] += (logit - occluded_logit) / 4
        patch_counts[row : row + 2, column : column + 2] += 1
    return _resize_map_preserving_sum(totals / patch_counts)


def _compute_view_logits(
    detector: Detector, views: list[Views], references: References | None
) -> list[float]:
    (outputs,) = detector.backend.run([stack_views(views, detector.backend.view_names)])
    return compute_logits(outputs.values, references).tolist()


def _resize_map_preserving_sum(values: Float[np.ndarray, "rows columns"]) -> GridMap:
    image = Image.fromarray(values.astype(np.float32))
    resized = image.resize((GRID_SIZE, GRID_SIZE), Image.Resampling.BILINEAR)
    return np.asarray(resized, float) * values.size / GRID_SIZE**2
