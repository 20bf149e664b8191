"""The registries through which generic code reaches a modality's preprocessing and pretrained detectors.

An entry is an object or its "module:name" path. Paths are imported on first use, and none imports JAX.
"""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

Entry = Callable[..., Any] | str


class ViewSpec(NamedTuple):
    """A registered view.

    Attributes:
        extract: A function of (frame, region, preprocessing) that returns a uint8 array.
        shape: The array's shape, or None for the preprocessing's `size` and `channels`.
    """

    extract: Entry
    shape: tuple[int, int, int] | None = None


class CheckSpec(NamedTuple):
    """A registered input check.

    Attributes:
        check_class: An `InputCheck` subclass.
        enabled_by: The `Preprocessing` field whose nonempty value enables it, or "" if it always runs.
        runs_after_detection: Whether it runs after region detection, rather than before it.
        is_fitted_by_default: Whether `fit_preprocessing` fits it. Otherwise only a recipe does.
        is_content_check: Whether `Preprocessing.disable_content_checks` resets its `enabled_by` field.
    """

    check_class: Entry
    enabled_by: str = ""
    runs_after_detection: bool = False
    is_fitted_by_default: bool = True
    is_content_check: bool = False


CROPS: dict[str, Entry] = {
    "none": "lbpnet_jax.data.preprocessing:RegionDetector",
    "face": "lbpnet_jax.face.detection:FaceDetector",
    "foreground": "lbpnet_jax.fingerprint.detection:ForegroundBoxDetector",
    "ridges": "lbpnet_jax.fingerprint.detection:ForegroundMaskDetector",
}
"""The `RegionDetector` classes, by `config.data.crop`."""

INPUT_CHECKS: dict[str, CheckSpec] = {
    "size": CheckSpec("lbpnet_jax.data.input_checks:SizeCheck"),
    "blank": CheckSpec("lbpnet_jax.data.input_checks:BlankCheck"),
    "framing": CheckSpec("lbpnet_jax.face.framing:FramingCheck", "max_side"),
    "quality": CheckSpec(
        "lbpnet_jax.face.quality_check:QualityCheck",
        "capture_limits",
        runs_after_detection=True,
        is_fitted_by_default=False,
        is_content_check=True,
    ),
    "color": CheckSpec(
        "lbpnet_jax.face.color_check:ColorCheck",
        "needs_colour",
        runs_after_detection=True,
        is_fitted_by_default=False,
    ),
    "face": CheckSpec(
        "lbpnet_jax.face.crop_check:FaceCropCheck",
        "face_check",
        runs_after_detection=True,
        is_content_check=True,
    ),
    "fingerprint": CheckSpec(
        "lbpnet_jax.fingerprint.quality:FingerprintCheck",
        "print_limits",
        runs_after_detection=True,
        is_content_check=True,
    ),
}
"""The input checks, in the order in which they are fitted and run. The first failure gives the reason."""

VIEWS: dict[str, ViewSpec] = {
    "image": ViewSpec("lbpnet_jax.data.cropping:extract_image_view"),
    "equalized": ViewSpec("lbpnet_jax.data.cropping:extract_equalized_view"),
    "near": ViewSpec("lbpnet_jax.face.views:extract_near_view", (80, 80, 3)),
    "wide": ViewSpec("lbpnet_jax.face.views:extract_wide_view", (80, 80, 3)),
    "portrait": ViewSpec("lbpnet_jax.face.views:extract_portrait_view", (128, 128, 3)),
    "box": ViewSpec("lbpnet_jax.face.views:extract_box_view", (128, 128, 3)),
}
"""The views, by the names that a network's `views` attribute lists."""

PRETRAINED_DETECTORS: dict[str, Entry] = {
    "face": "lbpnet_jax.face.pretrained:load_face_detector",
    "silent_face": "lbpnet_jax.face.pretrained:load_silent_face_detector",
}
"""Functions of `use_onnx` that return a `Detector`, by the name that `load` takes in place of a file."""


@functools.cache
def resolve_entry(entry: Entry) -> Callable[..., Any]:
    """Return the function or class that an entry names."""
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


@functools.cache
def get_shared_instance(entry: Entry) -> Any:
    """Return the shared instance of the stateless class that an entry names."""
    return resolve_entry(entry)()
