"""Heat map figures of a verdict's attribution."""

import io

import numpy as np
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure
from PIL import Image
from scipy.ndimage import gaussian_filter

from lbpnet_jax.data.codecs.formats import HEATMAP_SOFTWARE_TAG
from lbpnet_jax.data.cropping import compute_crop_bounds
from lbpnet_jax.data.preprocessing import detect_regions
from lbpnet_jax.inference.attribution import GRID_SIZE, Attribution, compute_attribution
from lbpnet_jax.inference.captures import Capture
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.frames import iterate_frames
from lbpnet_jax.inference.verdicts import CapturePrediction, Prediction, References

# The color scale is fixed, so that heat maps of different captures are comparable.
COLOR_NORM = AsinhNorm(linear_width=4, vmin=-40, vmax=40)
COLORBAR_TICKS = (-40, -10, -3, 0, 3, 10, 40)
SMOOTHING_SIGMA = GRID_SIZE / 20


def draw_heatmap(
    detector: Detector,
    capture: Capture,
    result: CapturePrediction,
    references: References | None,
    dpi: int = 200,
) -> bytes:
    """Draw a capture's lowest-scoring region next to its attribution map.

    Args:
        detector: The detector that scored `capture`.
        capture: An image or a clip.
        result: The capture's predictions. It must have a score.
        references: The references that it was scored with.
        dpi: The figure's resolution.

    Returns:
        A PNG file. The map's mean value is the logit minus the threshold's logit.
    """
    prediction = result.overall
    frame = next(
        frame.image for frame in iterate_frames(capture) if frame.index == result.deciding_frame_index
    )
    bounds = (prediction.x, prediction.y, prediction.width, prediction.height)
    regions = detect_regions(frame, detector.preprocessing)
    region = next(region for region in regions if region.compute_frame_bounds() == bounds)
    attribution = compute_attribution(detector, frame, region, references)

    oriented_frame = region.orient_frame(frame)
    left, top, right, bottom = compute_crop_bounds(oriented_frame, region.box, detector.preprocessing)
    crop = Image.new("RGB", (right - left, bottom - top), "white")
    crop.paste(oriented_frame, (-left, -top))
    pixels = np.asarray(crop)
    if region.mirrored:
        pixels = np.fliplr(pixels)
        attribution = Attribution(*map(np.fliplr, attribution))

    buffer = io.BytesIO()
    figure = _create_figure(pixels, attribution, prediction)
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": HEATMAP_SOFTWARE_TAG})
    return buffer.getvalue()


def _create_figure(pixels: np.ndarray, attribution: Attribution, prediction: Prediction) -> Figure:
    smoothed_contributions = gaussian_filter(attribution.contributions, SMOOTHING_SIGMA)
    smoothed_foreground = gaussian_filter(attribution.foreground, SMOOTHING_SIGMA)
    density = smoothed_contributions / (smoothed_foreground + 1e-6) * attribution.foreground.sum()

    figure = Figure(figsize=(7, 3.2), layout="constrained")
    image_axes, overlay_axes = figure.subplots(1, 2)
    image_axes.imshow(pixels, interpolation="lanczos")
    image_axes.set_title(f"{prediction.verdict}, score {prediction.score:.3f}", fontsize=11)
    image_axes.set_axis_off()
    background = overlay_axes.imshow(
        pixels.mean(axis=2), cmap="gray", vmin=-60, vmax=255, interpolation="lanczos"
    )
    overlay = overlay_axes.imshow(
        density,
        "RdBu",
        COLOR_NORM,
        alpha=0.7 * attribution.foreground.clip(0, 1),
        extent=background.get_extent(),
        interpolation="bicubic",
    )
    overlay_axes.set_title(f"Attribution, total {attribution.contributions.sum():+.1f}", fontsize=11)
    overlay_axes.set_axis_off()
    label = "for spoof  ←  logit  →  for live"
    figure.colorbar(overlay, ticks=COLORBAR_TICKS, format="%d", label=label, shrink=0.9).minorticks_off()
    return figure
