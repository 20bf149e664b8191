"""Preprocessing, which is the same in training and scoring: input checks, region detection and views."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

from PIL import Image

from lbpnet_jax.data import registry
from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.frame_correction import estimate_correction
from lbpnet_jax.data.records import Record
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.data.views import View, Views
from lbpnet_jax.errors import NEXT_STEPS, ReasonCode, Unassessable, UserError
from lbpnet_jax.stored_keys import WeightProvenance


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """The parameters that convert a frame to views. A detector file stores them as JSON.

    Attributes:
        size: The side of a view, in pixels.
        channels: 1 for grayscale, or 3 for RGB.
        crop: The key of the region detector in `registry.CROPS`.
        margin: The context on each side of a face, as a fraction of its width.
        resize: Whether to resize the region to `size`. False crops a window at the native resolution.
        max_side: The longest side among the training face crops, or 0 to disable the framing check.
        min_aspect: The lowest ratio of width to height among those crops.
        max_aspect: The highest such ratio.
        finder: YuNet's ONNX file in Base64, or "" to detect faces with OpenCV's cascade.
        cascade: That cascade's file in Base64, or "" to read it from scikit-image.
        needs_colour: Whether a grayscale or infrared frame is unassessed.
        print_limits: The limits of the fingerprint check. Empty disables it.
        face_check: The face crop check's eigenfaces in Base64, or "cascade". Empty disables it.
        corrects_frames: Whether bars are trimmed, a dim frame is brightened and a narrow one is padded.
        capture_limits: The limits of the capture quality check. Empty disables it.

    Raises:
        UserError: If `crop` is not registered, or `channels`, `size` or `margin` is out of range.
    """

    size: int
    channels: int = 1
    crop: str = "none"
    margin: float = 0.0
    resize: bool = True
    max_side: int = 0
    min_aspect: float = 1.0
    max_aspect: float = 1.0
    finder: str = dataclasses.field(default="", repr=False)
    cascade: str = dataclasses.field(default="", repr=False)
    needs_colour: bool = False
    print_limits: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)
    face_check: str = dataclasses.field(default="", repr=False)
    corrects_frames: bool = False
    capture_limits: dict[str, float] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.crop not in registry.CROPS:
            raise UserError(f"Unknown crop {self.crop!r}: expected one of {', '.join(registry.CROPS)}.")
        if self.channels not in (1, 3):
            raise UserError(f"data.channels must be 1 or 3, not {self.channels!r}.")
        if not (isinstance(self.size, int) and 1 <= self.size <= 4096):
            raise UserError(f"data.size must be an integer from 1 to 4096, not {self.size!r}.")
        if not 0 <= self.margin <= 10:
            raise UserError(f"data.margin must be from 0 to 10, not {self.margin!r}.")

    def embed_resources(self) -> "Preprocessing":
        """Return a copy that includes every data file that its stages read, for an export."""
        checks = [registry.get_shared_instance(spec.check_class) for spec in _list_enabled_checks(self)]
        embedded = self
        for stage in (get_region_detector(self), *checks):
            embedded = stage.embed_files(embedded)
        return embedded

    def disable_content_checks(self) -> "Preprocessing":
        """Return a copy with the content checks disabled, because benchmark protocols score every image."""
        if get_region_detector(self).requires_content_checks:
            return self
        defaults = Preprocessing(self.size)
        fields = [spec.enabled_by for spec in registry.INPUT_CHECKS.values() if spec.is_content_check]
        return dataclasses.replace(self, **{field: getattr(defaults, field) for field in fields})


class PreprocessingStage:
    """A stateless step of preprocessing, whose parameters are fields of `Preprocessing`."""

    def embed_files(self, preprocessing: Preprocessing) -> Preprocessing:
        """Return `preprocessing` with the data files that this stage would read from another package."""
        return preprocessing


class RegionDetector(PreprocessingStage):
    """The interface of an entry in `registry.CROPS`. This base class selects the whole frame.

    Attributes:
        requires_content_checks: Whether the input checks must also run in a benchmark protocol.
        supports_boxes: Whether it implements `select_region`.
        limit_codes: The reason codes of its size limits, which reject a whole clip rather than one frame.
    """

    requires_content_checks: ClassVar[bool] = False
    supports_boxes: ClassVar[bool] = False
    limit_codes: ClassVar[frozenset[ReasonCode]] = frozenset()

    def detect_regions(self, frame: Image.Image, preprocessing: Preprocessing) -> list[Region]:
        """Return at least one region, with the main region first.

        Raises:
            Unassessable: If the frame has no usable region.
        """
        return [Region(Box.from_bounds(0, 0, *frame.size), frame.size)]

    def select_region(self, frame: Image.Image, box: Box, preprocessing: Preprocessing) -> Region:
        """Return the region at the caller's `box`.

        Raises:
            Unassessable: If the frame has no usable region there.
        """
        raise NotImplementedError

    def check_clip_region_count(self, region_count: int) -> None:
        """Raise `Unassessable` if the regions in a clip's sampled frames exceed this detector's limit."""

    def compute_crop_box(self, frame: Image.Image, box: Box, preprocessing: Preprocessing) -> Box:
        """Return the part of `frame` that is resized to the view of the region at `box`."""
        return box

    def mask_background(self, frame: Image.Image, region: Region) -> Image.Image:
        """Return the oriented `frame` without the pixels that the region's views must exclude."""
        return frame

    def fetch_weights(
        self, preprocessing: Preprocessing, finder: str
    ) -> tuple[Preprocessing, list[WeightProvenance]]:
        """Download this detector's weights, if it has any.

        Args:
            preprocessing: The preprocessing that will store the weights.
            finder: The value of `config.data.finder`.

        Returns:
            The preprocessing with the weights, and the provenance of each file.
        """
        return preprocessing, []

    def is_ood_check_needed(self, preprocessing: Preprocessing) -> bool:
        """Return False if this detector already rejects out-of-distribution content."""
        return True


@dataclasses.dataclass
class CheckInput:
    """A frame, with the intermediate results that the input checks share.

    Attributes:
        frame: The decoded frame, after any correction.
        regions: The detected regions, which are empty before detection.
    """

    frame: Image.Image
    regions: Sequence[Region] = ()

    @functools.cached_property
    def gray(self) -> Image.Image:
        return convert_mode(self.frame, "L")


class InputCheck(PreprocessingStage):
    """The interface of an entry in `registry.INPUT_CHECKS`."""

    def fit(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        """Return `preprocessing` with this check's parameters, if it applies to the training `records`."""
        return preprocessing

    def check_frame(self, inputs: CheckInput, preprocessing: Preprocessing) -> None:
        """Raise `Unassessable` if the frame must not be scored."""
        raise NotImplementedError


def get_region_detector(preprocessing: Preprocessing) -> RegionDetector:
    detector: RegionDetector = registry.get_shared_instance(registry.CROPS[preprocessing.crop])
    return detector


def detect_regions(frame: Image.Image, preprocessing: Preprocessing, box: Box | None = None) -> list[Region]:
    """Correct the frame if that is enabled, and run the enabled input checks and the region detector.

    Args:
        frame: The decoded frame.
        preprocessing: The detector's preprocessing.
        box: The position of the one region to return, or None for all regions.

    Returns:
        At least one region, with the main region first.

    Raises:
        Unassessable: If the frame fails a check or has no usable region.
    """
    try:
        return _detect_checked_regions(frame, preprocessing, box)
    except Unassessable as error:
        # For backward compatibility, re-raise `error` unchanged if the detector has no `capture_limits`.
        if not preprocessing.capture_limits:
            raise
        raise Unassessable(error.code, f"{error}. {NEXT_STEPS[error.code]}", error.faces) from None


def extract_views(
    frame: Image.Image, region: Region, preprocessing: Preprocessing, names: Sequence[str]
) -> Views:
    """Extract the views of one region.

    Args:
        frame: The frame that `detect_regions` received.
        region: One of its regions.
        preprocessing: The detector's preprocessing.
        names: Keys of `registry.VIEWS`.

    Returns:
        The views, by name.

    Raises:
        Unassessable: If a window at the native resolution is blank.
    """
    frame = region.orient_frame(frame)
    extractors = {name: registry.resolve_entry(registry.VIEWS[name].extract) for name in names}
    return {name: extract(frame, region, preprocessing) for name, extract in extractors.items()}


def preprocess(image: Image.Image, spec: Preprocessing) -> View:
    """Convert an image to a network's input.

    Args:
        image: The decoded image, as `read_image` returns it.
        spec: The preprocessing to apply.

    Returns:
        The main region's "image" view: a uint8 array of shape (`spec.size`, `spec.size`, `spec.channels`).

    Raises:
        Unassessable: If the image fails an input check or has no usable region.
    """
    main_region = detect_regions(image, spec)[0]
    return extract_views(image, main_region, spec, ["image"])["image"]


def _detect_checked_regions(
    frame: Image.Image, preprocessing: Preprocessing, box: Box | None
) -> list[Region]:
    correction = estimate_correction(frame) if preprocessing.corrects_frames else None
    inputs = CheckInput(correction.apply(frame) if correction else frame)
    specs = _list_enabled_checks(preprocessing)
    _run_input_checks([spec for spec in specs if not spec.runs_after_detection], inputs, preprocessing)
    region_detector = get_region_detector(preprocessing)
    if box is None:
        regions = region_detector.detect_regions(inputs.frame, preprocessing)
    else:
        left, top = correction.origin if correction else (0, 0)
        regions = [region_detector.select_region(inputs.frame, box.translate(-left, -top), preprocessing)]
    regions = [region._replace(requested_box=box, correction=correction) for region in regions]
    inputs.regions = regions
    _run_input_checks([spec for spec in specs if spec.runs_after_detection], inputs, preprocessing)
    return regions


def _list_enabled_checks(preprocessing: Preprocessing) -> list[registry.CheckSpec]:
    specs = registry.INPUT_CHECKS.values()
    return [spec for spec in specs if not spec.enabled_by or getattr(preprocessing, spec.enabled_by)]


def _run_input_checks(
    specs: Sequence[registry.CheckSpec], inputs: CheckInput, preprocessing: Preprocessing
) -> None:
    for spec in specs:
        registry.get_shared_instance(spec.check_class).check_frame(inputs, preprocessing)
