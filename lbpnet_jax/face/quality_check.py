"""The input check that rejects face captures whose quality would make a verdict unreliable."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lbpnet_jax.data.preprocessing import CheckInput, InputCheck, Preprocessing, detect_regions
from lbpnet_jax.data.preprocessing_fit import read_sample_images
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.face.quality_measures import FaceCapture

SAMPLE_SIZE = 32
# A quality limit is disabled if its rejection rate on live training images exceeds
# `MAX_TRAINING_REJECTION_RATE`.
MAX_TRAINING_REJECTION_RATE = 0.2


class QualityLimit(NamedTuple):
    """A limit on one property of `FaceCapture`.

    Attributes:
        measure: The property's name.
        default: The limit's value in a new detector.
        code: The reason code of a capture that violates it.
        cause: The start of that capture's reason.
    """

    measure: str
    default: float
    code: ReasonCode
    cause: str


# Maps each key of `Preprocessing.capture_limits`, as stored in detector files, to its `QualityLimit`. The
# prefix "min_" denotes a lower bound and "max_" an upper bound. The first violated limit determines the
# reason code.
LIMITS = {
    "min_white_level": QualityLimit("white_level", 66, ReasonCode.TOO_DARK, "too dark"),
    "min_scene_level": QualityLimit(
        "scene_level", 66, ReasonCode.TOO_DARK, "too dark apart from a highlight"
    ),
    "max_saturation": QualityLimit("saturation", 0.33, ReasonCode.OVEREXPOSED, "overexposed"),
    "max_face_saturation": QualityLimit("face_saturation", 0.8, ReasonCode.OVEREXPOSED, "overexposed"),
    "max_rotation_gain": QualityLimit(
        "rotation_gain", 0.03, ReasonCode.NOT_UPRIGHT, "the face is not upright"
    ),
    "min_context_scale": QualityLimit(
        "context_scale", 1.09, ReasonCode.TIGHT_CROP, "the face fills the frame"
    ),
    "min_top_margin": QualityLimit("top_margin", 0.015, ReasonCode.TIGHT_CROP, "the head is cut off"),
    "min_side_margin": QualityLimit("side_margin", -0.015, ReasonCode.TIGHT_CROP, "the face is cut off"),
    "min_skin_redness": QualityLimit("skin_redness", -0.19, ReasonCode.SWAPPED_CHANNELS, "the skin is blue"),
    "min_sharpness": QualityLimit("sharpness", 0.36, ReasonCode.BLURRED, "the face is blurred"),
    "min_aspect": QualityLimit("aspect_ratio", 0.66, ReasonCode.DISTORTED, "the face is too narrow"),
    "min_background_sharpness": QualityLimit(
        "background_sharpness", 0.17, ReasonCode.BLURRED_BACKGROUND, "the background is blurred"
    ),
}
DEFAULT_LIMITS: Mapping[str, float] = {key: limit.default for key, limit in LIMITS.items()}


class QualityCheck(InputCheck):
    """Applies `Preprocessing.capture_limits` to the main face."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        """Enable each default limit that the live `records` meet. `preprocessing` must have its finder."""
        violation_counts: Counter[str] = Counter()
        image_count = 0
        for image in read_sample_images([record for record in records if record.live], SAMPLE_SIZE):
            try:
                region = detect_regions(image, preprocessing)[0]
            except Unassessable:
                continue
            frame = region._replace(mirrored=False).orient_frame(image)
            capture = FaceCapture(frame, region, preprocessing.finder)
            violation_counts.update(find_violations(capture, DEFAULT_LIMITS))
            image_count += 1
        max_count = MAX_TRAINING_REJECTION_RATE * image_count
        limits = {key: value for key, value in DEFAULT_LIMITS.items() if violation_counts[key] <= max_count}
        return dataclasses.replace(preprocessing, capture_limits=limits)

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        capture = FaceCapture(inputs.frame, inputs.regions[0], preprocessing.finder)
        key = next(find_violations(capture, preprocessing.capture_limits), None)
        if key:
            raise Unassessable(LIMITS[key].code, LIMITS[key].cause, inputs.regions[0].faces)


def describe_omitted_limits(preprocessing: Preprocessing) -> list[str]:
    """Return a warning if `QualityCheck.fit` enabled only some of the limits in `preprocessing`."""
    omitted_keys = [key for key in LIMITS if key not in preprocessing.capture_limits]
    if not (preprocessing.capture_limits and omitted_keys):
        return []
    return [
        f"This detector omits the quality limits {', '.join(omitted_keys)}, because over "
        f"{MAX_TRAINING_REJECTION_RATE:.0%} of the sampled live training images violate them. "
        "It scores captures with those faults, which can change its verdicts."
    ]


def find_violations(capture: FaceCapture, limits: Mapping[str, float]) -> Iterator[str]:
    """Lazily yield the keys of the `limits` that `capture` violates, in the order of `LIMITS`."""
    for key, limit in LIMITS.items():
        if key in limits:
            value = getattr(capture, limit.measure)
            if value < limits[key] if key.startswith("min_") else value > limits[key]:
                yield key
