"""The region detectors of `data.crop=foreground` and `data.crop=ridges`."""

from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.pixels import convert_mode
from lbpnet_jax.data.preprocessing import Preprocessing, RegionDetector
from lbpnet_jax.data.regions import BACKGROUND_LEVEL, Box, Region, is_left_half_brighter
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.fingerprint.segmentation import find_foreground_box, segment_foreground

NO_FINGERPRINT_REASON = "no print found: place one finger flat on the sensor"


class ForegroundBoxDetector(RegionDetector):
    """Selects the foreground's bounding box, and keeps the background inside it."""

    def detect_regions(self, frame: Image.Image, preprocessing: Preprocessing) -> list[Region]:
        box = find_foreground_box(convert_mode(frame, "L"))
        if box is None:
            raise Unassessable(ReasonCode.NO_FINGERPRINT, "no print found")
        return [Region(box, frame.size)]


class ForegroundMaskDetector(RegionDetector):
    """Segments the foreground, and sets the background of its views to level 255."""

    requires_content_checks = True

    def detect_regions(self, frame: Image.Image, preprocessing: Preprocessing) -> list[Region]:
        gray = convert_mode(frame, "L")
        mirrored = is_left_half_brighter(gray)
        segmentation = segment_foreground(ImageOps.mirror(gray) if mirrored else gray)
        if segmentation is None:
            raise Unassessable(ReasonCode.NO_FINGERPRINT, NO_FINGERPRINT_REASON)
        bounds = segmentation.create_mask(frame.size).getbbox() or (0, 0, *frame.size)
        return [Region(Box.from_bounds(*bounds), frame.size, mirrored=mirrored, segmentation=segmentation)]

    def mask_background(self, frame: Image.Image, region: Region) -> Image.Image:
        """Set the background to `BACKGROUND_LEVEL`, and clip the foreground to the levels below it."""
        foreground = frame.point(lambda level: min(level, BACKGROUND_LEVEL - 1))
        background = Image.new(frame.mode, frame.size, "white")
        return Image.composite(foreground, background, region.segmentation.create_mask(frame.size))
