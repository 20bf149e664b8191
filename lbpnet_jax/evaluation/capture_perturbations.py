"""Perturbations that imitate faults of a camera capture. Each takes a frame and its main region's box."""

import functools
from collections.abc import Callable

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from lbpnet_jax.data.cropping import clamp_box
from lbpnet_jax.data.images import Perturbation
from lbpnet_jax.data.preprocessing import Preprocessing, get_region_detector
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import Unassessable

CapturePerturbation = Callable[[Image.Image, Box], Image.Image]


def scale_brightness(frame: Image.Image, _: Box, gain: float) -> Image.Image:
    return ImageEnhance.Brightness(frame).enhance(gain)


def swap_channels(frame: Image.Image, _: Box) -> Image.Image:
    return Image.merge(frame.mode, frame.split()[::-1])


def blur_frame(frame: Image.Image, _: Box, sigma: float) -> Image.Image:
    return frame.filter(ImageFilter.GaussianBlur(sigma))


def blur_background(frame: Image.Image, box: Box, relative_sigma: float) -> Image.Image:
    """Blur all but the head and the torso. `relative_sigma` is a fraction of the frame's longer side."""
    x, y, width, height = box
    mask = Image.new("L", frame.size)
    draw = ImageDraw.Draw(mask)
    draw.ellipse(Box(x, y, 1.5 * width, 1.5 * height).bounds, 255)
    draw.ellipse(Box(x, y + 2.8 * height, 3 * width, 4.4 * height).bounds, 255)
    blurred = blur_frame(frame, box, relative_sigma * max(frame.size))
    return Image.composite(frame, blurred, mask.filter(ImageFilter.BoxBlur(width / 40)))


def add_bars(frame: Image.Image, _: Box, aspect: float, color: str = "black") -> Image.Image:
    """Center the frame between two bars, which bring its ratio of width to height to `aspect`."""
    width = max(frame.width, round(frame.height * aspect))
    height = max(frame.height, round(frame.width / aspect))
    padded = Image.new(frame.mode, (width, height), color)
    padded.paste(frame, ((width - frame.width) // 2, (height - frame.height) // 2))
    return padded


def crop_to_region(frame: Image.Image, box: Box, scale: float) -> Image.Image:
    return frame.crop(clamp_box(box._replace(width=scale * box.width, height=scale * box.height), frame.size))


def crop_to_strip(frame: Image.Image, box: Box) -> Image.Image:
    """Return the full-height strip of 9:16 that is centered on the region."""
    return frame.crop(clamp_box(box._replace(width=frame.height * 9 / 16, height=frame.height), frame.size))


def zoom_frame(frame: Image.Image, _: Box, factor: float) -> Image.Image:
    center = Box(frame.width / 2, frame.height / 2, frame.width / factor, frame.height / factor)
    return frame.resize(frame.size, Image.Resampling.BILINEAR, center.bounds)


def rotate_frame(frame: Image.Image, _: Box, angle: float) -> Image.Image:
    return frame.rotate(angle, expand=True)


def squeeze_frame(frame: Image.Image, _: Box, factor: float) -> Image.Image:
    return frame.resize((max(round(factor * frame.width), 1), frame.height))


CAPTURE_PERTURBATIONS: dict[str, CapturePerturbation] = {
    "underexposed": functools.partial(scale_brightness, gain=0.25),
    "overexposed": functools.partial(scale_brightness, gain=2.5),
    "swapped_channels": swap_channels,
    "defocused": functools.partial(blur_frame, sigma=5),
    "blurred_background": functools.partial(blur_background, relative_sigma=0.02),
    "bars": lambda frame, box: add_bars(frame, box, 1 if frame.width != frame.height else 16 / 9),
    "strip": crop_to_strip,
    "strip_in_bars": lambda frame, box: add_bars(crop_to_strip(frame, box), box, 16 / 9),
    "tight_crop": functools.partial(crop_to_region, scale=1),
    "zoomed": functools.partial(zoom_frame, factor=2),
    "upside_down": functools.partial(rotate_frame, angle=180),
    "half_width": functools.partial(squeeze_frame, factor=0.5),
}


def create_capture_perturbations(preprocessing: Preprocessing) -> dict[str, Perturbation]:
    """Return `CAPTURE_PERTURBATIONS` as functions of a frame, if the detector takes camera frames."""
    region_detector = get_region_detector(preprocessing)
    if not region_detector.supports_boxes:
        return {}

    def perturb_frame(perturbation: CapturePerturbation, frame: Image.Image) -> Image.Image:
        try:
            box = region_detector.detect_regions(frame, preprocessing)[0].unmirrored_box
        except Unassessable:
            box = Box.from_bounds(0, 0, *frame.size)
        return perturbation(frame, box)

    return {
        name: functools.partial(perturb_frame, function) for name, function in CAPTURE_PERTURBATIONS.items()
    }
