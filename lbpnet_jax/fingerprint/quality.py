"""The input check that rejects unusable fingerprints and non-fingerprint images."""

import dataclasses
import math
import operator
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.images import get_stated_dpi
from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing
from lbpnet_jax.data.preprocessing_fit import read_sample_images
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.fingerprint.detection import NO_FINGERPRINT_REASON
from lbpnet_jax.fingerprint.ridge_pattern import RidgePattern
from lbpnet_jax.fingerprint.segmentation import segment_foreground

Limits = Mapping[str, float]

# The default quality limits for a flat impression at 500 dpi. Detector files store the keys of
# `DEFAULT_LIMITS`.
DEFAULT_LIMITS: Limits = {
    "min_area": 24_000,  # The minimum foreground area, in pixels.
    "min_breadth": 0.55,  # The minimum `Segmentation.aspect_ratio`.
    "min_period": 4.5,
    "max_period": 14.0,
    "min_purity": 0.19,
    "max_purity": 0.9,
    "max_straightness": 0.8,
    "polarity": 1,  # 1 for dark ridges on a light background, and -1 for the inverse.
    "dpi": 500,  # The sensor's resolution, or 0 if unknown.
}
PERIOD_RANGE_AT_500_DPI = (7.0, 11.5)  # The range of a sensor's median ridge period, in pixels.
# The relative tolerance on the stated resolution. Nominal 500 dpi sensors have up to 569 dpi.
DPI_TOLERANCE = 0.15
# The tolerance, in gray levels, for background contrast of the wrong sign, which vignetting can cause.
POLARITY_MARGIN = 25
SAMPLE_SIZE = 200
DETECTION_SAMPLE_SIZE = 12


class FingerprintCheck(InputCheck):
    """Checks the resolution, ridge pattern, area and polarity, if the training images are fingerprints."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        if not _is_fingerprint_data(preprocessing, records):
            return preprocessing
        limits = fit_quality_limits(list(read_sample_images(records, SAMPLE_SIZE)))
        return dataclasses.replace(preprocessing, print_limits=limits)

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        limits = preprocessing.print_limits
        dpi = get_stated_dpi(inputs.frame)
        if dpi and limits["dpi"] and not math.isclose(dpi, limits["dpi"], rel_tol=DPI_TOLERANCE):
            raise Unassessable(
                ReasonCode.WRONG_RESOLUTION,
                f"other resolution: the file states {dpi} dpi, and this detector is for {limits['dpi']:.0f}; "
                "capture at that resolution, or correct the file's tag",
            )
        segmentation = inputs.regions[0].segmentation or segment_foreground(inputs.gray)
        if segmentation is None or not _is_ridge_pattern(segmentation.pattern, limits):
            raise Unassessable(ReasonCode.NO_FINGERPRINT, NO_FINGERPRINT_REASON)
        period = segmentation.pattern.period
        if not limits["min_period"] <= period <= limits["max_period"]:
            dpi_clause = f" at the stated {dpi} dpi" if dpi else ""
            raise Unassessable(
                ReasonCode.WRONG_RESOLUTION,
                f"other resolution, or no print: the ridge period is {period:.1f} pixels{dpi_clause}, "
                f"not {limits['min_period']:.1f} to {limits['max_period']:.1f}; "
                "do not resize the sensor's image",
            )
        if segmentation.area < limits["min_area"] or segmentation.aspect_ratio < limits["min_breadth"]:
            raise Unassessable(
                ReasonCode.PARTIAL_FINGERPRINT,
                "too little print: press the whole finger flat on the middle of the sensor",
            )
        if limits["polarity"] * segmentation.background_contrast < -POLARITY_MARGIN:
            expected = "dark on light" if limits["polarity"] > 0 else "light on dark"
            raise Unassessable(
                ReasonCode.WRONG_POLARITY,
                f"other polarity: this detector takes ridges that are {expected}; do not invert the image",
            )


def fit_quality_limits(frames: Sequence[Image.Image]) -> dict[str, float]:
    """Compute limits that are slightly wider than the range of the training `frames`.

    Returns:
        The value of `Preprocessing.print_limits`. It is empty unless most frames have a foreground.
    """
    results = (segment_foreground(convert_mode(frame, "L")) for frame in frames)
    segmentations = [result for result in results if result is not None]
    if len(segmentations) <= len(frames) / 2:
        return {}

    def compute_quantile(attribute: str, fraction: float) -> float:
        values = list(map(operator.attrgetter(attribute), segmentations))
        return float(np.quantile(values, fraction))

    median_period = compute_quantile("pattern.period", 0.5)
    dpi_values = {get_stated_dpi(frame) for frame in frames} - {0}
    if not dpi_values and PERIOD_RANGE_AT_500_DPI[0] <= median_period <= PERIOD_RANGE_AT_500_DPI[1]:
        dpi_values = {500}
    return {
        "min_area": min(0.37 * compute_quantile("area", 0.5), compute_quantile("area", 0.05)),
        "min_breadth": min(DEFAULT_LIMITS["min_breadth"], 0.85 * compute_quantile("aspect_ratio", 0.02)),
        "min_period": min(0.9 * compute_quantile("pattern.period", 0.02), 0.75 * median_period),
        "max_period": max(1.1 * compute_quantile("pattern.period", 0.98), 1.3 * median_period),
        "min_purity": min(DEFAULT_LIMITS["min_purity"], 0.8 * compute_quantile("pattern.purity", 0.02)),
        "max_purity": max(DEFAULT_LIMITS["max_purity"], 1.05 * compute_quantile("pattern.purity", 0.98)),
        "max_straightness": max(
            DEFAULT_LIMITS["max_straightness"], 1.1 * compute_quantile("pattern.straightness", 0.98)
        ),
        "polarity": -1 if compute_quantile("background_contrast", 0.5) < -POLARITY_MARGIN else 1,
        "dpi": dpi_values.pop() if len(dpi_values) == 1 else 0,
    }


def _is_fingerprint_data(preprocessing: Preprocessing, records: Sequence[Record]) -> bool:
    if preprocessing.max_side:  # `FramingCheck` has classified the training images as face crops.
        return False
    if preprocessing.crop != "none":
        return preprocessing.crop in ("ridges", "foreground")
    is_fingerprint = [_is_fingerprint(frame) for frame in read_sample_images(records, DETECTION_SAMPLE_SIZE)]
    return sum(is_fingerprint) >= 2 / 3 * len(is_fingerprint)


def _is_fingerprint(frame: Image.Image) -> bool:
    segmentation = segment_foreground(convert_mode(frame, "L")) if min(frame.size) > 100 else None
    if segmentation is None or not _is_ridge_pattern(segmentation.pattern, DEFAULT_LIMITS):
        return False
    return DEFAULT_LIMITS["min_period"] < segmentation.pattern.period < DEFAULT_LIMITS["max_period"]


def _is_ridge_pattern(pattern: RidgePattern, limits: Limits) -> bool:
    """Test the purity and straightness limits, which exclude noise, text, synthetic lines and grids."""
    has_valid_purity = limits["min_purity"] <= pattern.purity <= limits["max_purity"]
    return has_valid_purity and pattern.straightness <= limits["max_straightness"]
