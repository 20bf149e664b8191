"""Procedurally generated faces and fingerprints, for demos and tests only."""

import hashlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.records import Dataset, Record

GrayscalePixels = Float[np.ndarray, "height width"]

# `Record.digest` hashes `_VERSION` instead of the pixels. Increment `_VERSION` whenever the images change.
_VERSION = 1
_FACE_SIZE = 64
_FINGERPRINT_SIZE = 256


class _Sensor(NamedTuple):
    ridge_period: float  # The distance between adjacent ridges, in pixels.
    contrast: int


class _Material(NamedTuple):
    ridge_thickening: float
    hole_fraction: float  # The area fraction of pores in a live finger, or of air bubbles in a spoof.


_SENSORS = {
    "2013_biometrika": _Sensor(10.0, 80),
    "2013_italdata": _Sensor(9.0, 95),
    "2011_sagem": _Sensor(8.5, 70),
    "2011_digital": _Sensor(9.5, 60),
}
_LIVE_SKIN = _Material(0.0, 0.05)
_SPOOF_MATERIALS = {
    "ecoflex": _Material(0.6, 0.10),
    "gelatin": _Material(0.3, 0.04),
    "latex": _Material(0.5, 0.08),
    "modasil": _Material(0.7, 0.06),
    "woodglue": _Material(0.4, 0.12),
}


def create_face_dataset() -> Dataset:
    """Return 384 schematic faces. Spoofs have less skin texture, plus halftone dots or scan lines."""
    records = []
    attack_types = enumerate(("", "", "print", "screen"))
    for subject_index, (clip_index, attack_type), frame_index in itertools.product(
        range(16), attack_types, range(6)
    ):
        subject = f"s{subject_index:02d}"
        clip = f"{subject}/{attack_type or 'live'}{clip_index}"
        render = partial(_render_face, subject, clip, attack_type)
        split = "train" if subject_index < 10 else "test"
        name = f"{clip}_{frame_index}"
        records.append(_create_record(name, render, split, attack_type, subject=subject, clip=clip))
    return Dataset("synthetic/faces", records, is_synthetic=True)


def create_fingerprint_dataset() -> Dataset:
    """Return 288 whorl patterns. Live images have pores, and spoofs have thicker ridges and air bubbles."""
    records = []
    materials = enumerate(("", "", "", *_SPOOF_MATERIALS))
    for sensor, subject_index, (capture_index, material) in itertools.product(_SENSORS, range(9), materials):
        subject = f"s{subject_index:02d}"
        finger = f"{sensor}/{subject}-R1"
        render = partial(_render_fingerprint, subject, sensor, material)
        split = "train" if subject_index < 5 else "test"
        name = f"{finger}_{material or 'live'}{capture_index}"
        records.append(
            _create_record(name, render, split, material, subject=subject, finger=finger, sensor=sensor)
        )
    return Dataset("synthetic/prints", records, is_synthetic=True)


def _create_record(
    name: str,
    render: Callable[[np.random.Generator], GrayscalePixels],
    split: str,
    attack_type: str,
    **metadata: Any,
) -> Record:
    def load_image() -> bytes:
        pixels = render(_create_rng(name)).clip(0, 255).astype(np.uint8)
        return serialize_image(Image.fromarray(pixels), "BMP")

    return Record(
        path=f"synthetic/{name}.bmp",
        live=not attack_type,
        split=split,
        attack_type=attack_type,
        digest=hashlib.sha256(f"{_VERSION}/{name}".encode()).hexdigest()[:32],
        load=load_image,
        **metadata,
    )


def _create_rng(seed_text: str) -> np.random.Generator:
    return np.random.default_rng(list(seed_text.encode()))


def _render_face(subject: str, clip: str, attack_type: str, rng: np.random.Generator) -> GrayscalePixels:
    face_radius, eye_x, mouth_y, skin_tone = _create_rng(subject).uniform((20, 8, 12, 120), (26, 12, 17, 180))
    illumination_slope, gain = _create_rng(clip).uniform((-0.5, 0.8), (0.5, 1.1))
    y, x = np.indices((_FACE_SIZE, _FACE_SIZE)) - rng.normal(_FACE_SIZE / 2, 1, (2, 1, 1))

    def render_ellipse(center_x: float, center_y: float, radius_x: float, radius_y: float) -> GrayscalePixels:
        squared_distance = ((x - center_x) / radius_x) ** 2 + ((y - center_y) / radius_y) ** 2
        return np.exp(-(squared_distance**2))

    eyes = render_ellipse(-eye_x, -7, 5, 3) + render_ellipse(eye_x, -7, 5, 3)
    mouth = render_ellipse(0, mouth_y, 9, 2.5)
    nose = render_ellipse(0, 4, 2, 6) / 3
    head = render_ellipse(0, 0, face_radius, 30)
    pixels = gain * (50 + (skin_tone - 50) * head - 60 * (eyes + mouth + nose)) + illumination_slope * x
    skin_texture = rng.normal(0, 6, pixels.shape)
    if not attack_type:
        return pixels + skin_texture
    artifact = np.sin(1.6 * y) * (2 * np.sin(1.6 * x) if attack_type == "print" else 1)
    return pixels + 0.5 * skin_texture + 4 * artifact


def _render_fingerprint(
    subject: str, sensor: str, material: str, rng: np.random.Generator
) -> GrayscalePixels:
    y_scale, warp_phase, warp_amplitude = _create_rng(subject).uniform((0.6, 0, 2), (1.0, 2 * np.pi, 9))
    ridge_period, contrast = _SENSORS[sensor]
    ridge_thickening, hole_fraction = _SPOOF_MATERIALS.get(material, _LIVE_SKIN)
    center = rng.normal(_FINGERPRINT_SIZE / 2, 5, (2, 1, 1))
    y, x = np.indices((_FINGERPRINT_SIZE, _FINGERPRINT_SIZE), np.float32) - center
    distance = np.hypot(x, y_scale * y) + warp_amplitude * np.sin(x / 40 + warp_phase) * np.cos(y / 50)
    ridges = np.sin(2 * np.pi * distance / ridge_period)
    # `hole_size` is in pixels. A spoof's air bubbles are larger than a live finger's pores.
    hole_size = 4 if material else 2
    hole_grid = rng.random((_FINGERPRINT_SIZE // hole_size,) * 2) < hole_fraction
    hole_mask = hole_grid.repeat(hole_size, 0).repeat(hole_size, 1)
    darkness = np.where(hole_mask, 0, 1 + np.tanh(2 * (ridges + ridge_thickening)))
    contact_mask = (8 * (1 - np.hypot(x / 105, y / 122))).clip(0, 1)
    signal = contrast * rng.uniform(0.8, 1.1) * darkness
    return 235 - contact_mask * (signal + rng.normal(0, 6, darkness.shape))
