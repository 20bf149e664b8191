"""Fingerprint augmentation: partial contact, rescaling and photometric distortion."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key

from lbpnet_jax.data.regions import BACKGROUND_LEVEL
from lbpnet_jax.training.augmentation import SquareImage, apply_photometric_distortion

MAX_LOG_SCALE = 0.35
RESCALE_PROBABILITY = 0.3
OCCLUSION_PROBABILITY = 0.5


def extract_distorted_fingerprint(
    key: Key[Array, ""], image: SquareImage, live: Bool[Array, ""], side: int
) -> Float[Array, "side side channels"]:
    """Return a distorted crop around the foreground, whose background stays at level 255.

    Args:
        key: The random key.
        image: A grayscale view in which the level 255 marks the background.
        live: The label. Only spoofs are rescaled, so that a spoof cannot pass by its size. Live images are
            not, because their ridge width is evidence of liveness.
        side: The side of the crop.
    """
    shift_key, strength_key, noise_key, geometry_key = jax.random.split(key, 4)
    rescale_draw, occlusion_draw, scale_draw, angle_draw, offset_draw = jax.random.uniform(geometry_key, (5,))
    mask = jnp.asarray(image < BACKGROUND_LEVEL, jnp.float32)
    area = jnp.maximum(mask.sum(), 1)
    mean_level = (mask * image).sum() / area
    image_and_mask = jnp.concatenate([jnp.where(image < BACKGROUND_LEVEL, image, mean_level), mask], axis=2)

    is_rescaled = ~live & (rescale_draw < RESCALE_PROBABILITY)
    scale = jnp.where(is_rescaled, jnp.exp(MAX_LOG_SCALE * (2 * scale_draw - 1)), 1.0)
    coordinates = jnp.arange(len(image)) + 0.5
    centroid = jnp.stack([coordinates @ mask.sum(axis=(1, 2)), coordinates @ mask.sum(axis=(0, 2))]) / area
    jitter = jax.random.uniform(shift_key, (2,), minval=-1) * side / 6
    translation = jnp.round(side / 2 - scale * centroid + jitter)
    crop = jax.image.scale_and_translate(
        image_and_mask, (side, side, 2), (0, 1), jnp.full(2, scale), translation, "cubic"
    )

    # Simulate partial finger contact by erasing a random half-plane of the foreground.
    y, x = jnp.indices((side, side)) / side - 0.5
    angle = 2 * jnp.pi * angle_draw
    in_half_plane = y * jnp.sin(angle) + x * jnp.cos(angle) > 0.3 * offset_draw - 0.1
    is_occluded = in_half_plane & (occlusion_draw < OCCLUSION_PROBABILITY)
    is_foreground = (crop[..., 1] > 0.5) & ~is_occluded
    distorted = apply_photometric_distortion(strength_key, noise_key, crop[..., :1])
    return jnp.where(is_foreground[..., None], distorted.clip(max=BACKGROUND_LEVEL - 1), BACKGROUND_LEVEL)
