"""Low-level image statistics, for detecting distribution shift from the training data."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode

# Maps each statistic's name to its 2nd and 98th percentiles. Detector files store the names as keys.
ImageStatistics = dict[str, list[float]]

# A statistic is shifted if its median is outside the percentile range by more than this factor.
_TOLERANCE_FACTOR = 1.15


def compute_image_statistics(images: Iterable[Image.Image]) -> ImageStatistics:
    """Return the range of size, brightness, contrast, sharpness and chroma over `images`."""
    return {
        name: np.quantile(values, (0.02, 0.98)).tolist()
        for name, values in _compute_per_image_statistics(images).items()
    }


def describe_distribution_shift(statistics: ImageStatistics, images: Iterable[Image.Image]) -> list[str]:
    """Return a phrase for each statistic whose median over `images` is outside its range in `statistics`."""
    if not statistics:
        return []
    phrases = []
    for name, values in _compute_per_image_statistics(images).items():
        low, high = statistics[name]
        median = float(np.median(values))
        if not low / _TOLERANCE_FACTOR - 1 <= median <= high * _TOLERANCE_FACTOR + 1:
            phrases.append(f"{name} {median:.0f}, against {low:.0f} to {high:.0f}")
    return phrases


def _compute_per_image_statistics(images: Iterable[Image.Image]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for image in images:
        for name, value in _compute_single_image_statistics(image).items():
            values[name].append(value)
    return values


def _compute_single_image_statistics(image: Image.Image) -> dict[str, float]:
    gray = np.asarray(convert_mode(image, "L"), np.float32)
    rgb = np.asarray(convert_mode(image, "RGB").resize((64, 64), Image.Resampling.NEAREST), float)
    return {
        "width": image.width,
        "height": image.height,
        "brightness": float(gray.mean()),
        "contrast": float(gray.std()),
        "fine detail": float(np.abs(np.diff(gray.ravel(), 2)).mean()) if gray.size > 2 else 0.0,
        "colourfulness": float(np.ptp(rgb, axis=2).mean()),
    }
