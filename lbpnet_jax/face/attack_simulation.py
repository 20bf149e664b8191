"""Simulation of print and replay attacks from a live frame.

Each public function takes an RGB frame, the face's box and a generator, and returns a frame of the same size.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from lbpnet_jax.data.regions import Box

Pixels = Float[np.ndarray, "height width 3"]  # RGB intensities in [0, 1].
Simulator = Callable[[Image.Image, Box, Generator], Image.Image]


def simulate_print_attack(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    """Overlay a printed photo of the face, with a light border at probability 1/2."""
    photo = _apply_print_artifacts(_crop_face_with_margin(frame, face, rng), rng)
    border_fraction = rng.uniform(0.02, 0.1) if rng.random() < 0.5 else 0.0
    photo = _add_border(photo, border_fraction, gray_level=rng.uniform(170, 255))
    return _composite_attack_instrument(photo, frame, face, rng)


def simulate_replay_attack(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    """Overlay a display that shows the face, with a dark bezel."""
    display = _apply_display_artifacts(_crop_face_with_margin(frame, face, rng), rng)
    border_fraction = rng.uniform(0.02, 0.15)
    display = _add_border(display, border_fraction, gray_level=rng.uniform(0, 50))
    return _composite_attack_instrument(display, frame, face, rng)


def simulate_full_frame_attack(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    """Simulate a display (probability 0.7) or a printed photo whose edges are outside the frame."""
    apply_artifacts = _apply_display_artifacts if rng.random() < 0.7 else _apply_print_artifacts
    return apply_artifacts(_zoom_frame(frame, face, rng), rng)


def simulate_relighting(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    """Vary a live frame's zoom and lighting, so that neither correlates with the label."""
    pixels = _convert_image_to_array(_zoom_frame(frame, face, rng))
    gamma = np.exp(rng.uniform(-0.2, 0.2))
    channel_gains = np.exp(rng.uniform(-0.25, 0.2) + rng.normal(0, 0.04, 3))
    return _convert_array_to_image(pixels**gamma * channel_gains)


ATTACKS: dict[str, Simulator] = {
    "simulated print": simulate_print_attack,
    "simulated replay": simulate_replay_attack,
    "simulated full frame": simulate_full_frame_attack,
}
"""The simulators, by attack type."""


def _apply_print_artifacts(image: Image.Image, rng: Generator) -> Image.Image:
    """Blur, desaturate, compress the dynamic range, and add a color cast and glare."""
    pixels = _apply_blur_and_saturation_jitter(image, rng, saturation_range=(0.45, 1.1))
    black_level = rng.uniform(0.03, 0.25)
    white_level = rng.uniform(0.65, 1.05)
    gamma = np.exp(rng.uniform(-0.3, 0.4))
    pixels = black_level + (white_level - black_level) * pixels**gamma
    pixels = pixels * np.exp(rng.normal(0, 0.06, 3))
    return _convert_array_to_image(_add_glare(pixels, rng.uniform(0, 0.2), rng))


def _apply_display_artifacts(image: Image.Image, rng: Generator) -> Image.Image:
    """Blur, overexpose, and add a blue cast, a moire pattern and reflections."""
    pixels = _apply_blur_and_saturation_jitter(image, rng, saturation_range=(0.6, 1.4))
    log_color_cast = rng.normal(0, 0.05, 3) + rng.uniform(0, 0.15) * np.array([-1, 0, 1])
    gamma = np.exp(rng.uniform(-0.1, 0.6))
    channel_gains = np.exp(rng.uniform(0, 0.55) + log_color_cast)
    pixels = pixels**gamma * channel_gains
    if rng.random() < 0.6:
        pixels *= 1 + rng.uniform(0.01, 0.08) * _generate_moire_pattern(image.size, rng)
    pixels = pixels + rng.uniform(0, 0.12)
    return _convert_array_to_image(_add_glare(pixels, rng.uniform(0, 0.35), rng))


def _apply_blur_and_saturation_jitter(
    image: Image.Image, rng: Generator, saturation_range: tuple[float, float]
) -> Pixels:
    """Apply a random blur, and scale the saturation by a random factor in `saturation_range`."""
    blurred = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 1.5)))
    pixels = _convert_image_to_array(blurred)
    saturation = rng.uniform(*saturation_range)
    gray = pixels.mean(axis=2, keepdims=True)
    return (gray + saturation * (pixels - gray)).clip(0, 1)


def _generate_moire_pattern(size: tuple[int, int], rng: Generator) -> Pixels:
    """Return a curved sinusoidal grating in [-1, 1], with a random phase for each channel."""
    x = np.arange(size[0])[None]
    y = np.arange(size[1])[:, None]
    angle = rng.uniform(0, np.pi)
    period = np.exp(rng.uniform(1, 3))
    curvature = rng.normal(0, 0.2)
    distances = x * np.cos(angle) + y * np.sin(angle) + curvature * x * y / max(size)
    phases = (2 * np.pi * distances / period).astype(np.float32)
    return np.sin(phases[..., None] + rng.normal(0, 0.7, 3))


def _add_glare(pixels: Pixels, strength: float, rng: Generator) -> Pixels:
    height, width, _ = pixels.shape
    coarse_glare = Image.fromarray(rng.random((4, 4), np.float32) ** 4)
    glare = np.asarray(coarse_glare.resize((width, height), Image.Resampling.BICUBIC))
    return pixels + strength * glare[..., None]


def _crop_face_with_margin(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    half_width = rng.uniform(0.8, 1.8) * face.width
    half_height = rng.uniform(0.8, 1.6) * face.height
    left = max(face.x - half_width, 0)
    top = max(face.y - half_height, 0)
    right = min(face.x + half_width, frame.width)
    bottom = min(face.y + half_height, frame.height)
    return frame.crop((left, top, right, bottom))


def _zoom_frame(frame: Image.Image, face: Box, rng: Generator) -> Image.Image:
    """Magnify the frame, with the face's center as the fixed point."""
    crop_fraction = rng.uniform(0.8, 1)
    left, top = (1 - crop_fraction) * np.clip((face.x, face.y), 0, frame.size)
    right = min(left + crop_fraction * frame.width, frame.width)
    bottom = min(top + crop_fraction * frame.height, frame.height)
    return frame.resize(frame.size, Image.Resampling.BICUBIC, (left, top, right, bottom))


def _add_border(image: Image.Image, width_fraction: float, gray_level: float) -> Image.Image:
    border = round(width_fraction * image.width)
    size = (image.width + 2 * border, image.height + 2 * border)
    bordered = Image.new("RGB", size, (round(gray_level),) * 3)
    bordered.paste(image, (border, border))
    return bordered


def _composite_attack_instrument(
    instrument: Image.Image, frame: Image.Image, face: Box, rng: Generator
) -> Image.Image:
    """Composite the attack instrument over the face, with a random perspective and optional fingers."""
    scale = rng.uniform(0.75, 1.15)
    angle = rng.normal(0, 0.08)
    perspective = rng.normal(0, 0.1, 2) / instrument.width
    cosine = np.cos(angle) / scale
    sine = np.sin(angle) / scale
    warp = np.array([[cosine, -sine, 0], [sine, cosine, 0], [*perspective, 1]])
    # `Image.transform` requires the inverse homography, from frame coordinates to instrument coordinates.
    to_instrument_center = _create_translation(instrument.width / 2, instrument.height / 2)
    homography = to_instrument_center @ warp @ _create_translation(-face.x, -face.y)
    coefficients = (homography / homography[2, 2]).ravel()[:8].tolist()
    layer = instrument.convert("RGBA").transform(
        frame.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC
    )
    if rng.random() < 0.6:
        _draw_fingers(layer, frame, face, scale * instrument.width, rng)
    alpha = layer.getchannel("A").filter(ImageFilter.GaussianBlur(1))
    return Image.composite(layer.convert("RGB"), frame, alpha)


def _draw_fingers(
    layer: Image.Image, frame: Image.Image, face: Box, instrument_width: float, rng: Generator
) -> None:
    """Draw 1 to 4 fingers on a side edge of the instrument, in the mean color of the face's center."""
    center_x, center_y = np.clip((face.x, face.y), 4, np.subtract(frame.size, 4)).tolist()
    skin_bounds = (center_x - 4, center_y - 4, center_x + 4, center_y + 4)
    skin_color = frame.resize((1, 1), Image.Resampling.BOX, skin_bounds).getpixel((0, 0))
    x = face.x + rng.choice([-1, 1]) * instrument_width / 2
    y = face.y + rng.normal(0, face.height / 3)
    half_length = face.width / 4
    thickness = face.width / 7
    for finger_index in range(rng.integers(1, 5)):
        top = y + finger_index * 1.1 * thickness
        bounds = (x - half_length, top, x + half_length, top + thickness)
        ImageDraw.Draw(layer).rounded_rectangle(bounds, thickness, skin_color)


def _create_translation(x: float, y: float) -> Float[np.ndarray, "3 3"]:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _convert_image_to_array(image: Image.Image) -> Pixels:
    return np.asarray(image, np.float32) / 255


def _convert_array_to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray((255 * pixels.clip(0, 1)).round().astype(np.uint8))
