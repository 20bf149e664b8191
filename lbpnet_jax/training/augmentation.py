"""Data augmentation, which runs on the device inside the training step."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, Key, Num

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.network import Keys

SquareImage = Num[Array, "_size _size _channels"]

MAX_BLUR_SIGMA = 1.0  # The maximum standard deviation of the Gaussian blur, in pixels.
MAX_LOG_GAMMA = 0.25
MAX_LOG_GAIN = 0.35
MAX_NOISE_SIGMA = 0.015  # The maximum standard deviation of the noise, as a fraction of the intensity range.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """The random transformation of one training image.

    Attributes:
        crop_size: The side of a random crop, or 0 to keep the whole image.
        mirror: Whether half of the images are flipped horizontally.
        color_jitter: The maximum relative change of brightness, contrast and saturation.
        custom: A function from a key and an image of floats in [0, 255] to an image of the same shape.
    """

    crop_size: int = 0
    mirror: bool = False
    color_jitter: float = 0.0
    custom: Callable[[Key[Array, ""], Any], Any] | None = None

    @classmethod
    def from_config(cls, config: Any, crop_size: int) -> "Augmentation":
        """Create an `Augmentation` from the section `config.augment`."""
        return cls(crop_size, config.mirror, config.colour_jitter, config.custom)

    def __call__(self, key: Key[Array, ""], image: SquareImage) -> SquareImage:
        crop_key, flip_key = jax.random.split(key)
        if self.crop_size:
            image = _extract_random_crop(crop_key, image, self.crop_size)
        if self.mirror:
            image = jnp.where(jax.random.bernoulli(flip_key), image[:, ::-1], image)
        if self.color_jitter:
            image = _jitter_color(jax.random.fold_in(key, 2), image, self.color_jitter)
        if not self.custom:
            return image
        result = self.custom(jax.random.fold_in(key, 3), image.astype(jnp.float32))
        if jnp.shape(result) != image.shape:
            raise UserError(
                f"augment.custom must keep the image shape {image.shape}, but returned {jnp.shape(result)}."
            )
        return result


def augment_batch(
    images: Num[Array, "examples members size size channels"],
    seeds: Integer[Array, "examples 2"],
    augmentation: Augmentation,
) -> tuple[Num[Array, "batch side side channels"], Keys]:
    """Augment every member image.

    Args:
        images: The examples' images.
        seeds: The run's seed and the example's index, for each example.
        augmentation: The transformation of one image.

    Returns:
        The images, with the example and member axes merged, and an unused random key for each image.
    """

    def create_member_keys(example_seeds: Integer[Array, "2"]) -> Array:
        example_key = jax.random.fold_in(jax.random.key(example_seeds[0]), example_seeds[1])
        return jax.random.split(example_key, (images.shape[1], 2))

    keys = jax.vmap(create_member_keys)(seeds).reshape(-1, 2)
    return jax.vmap(augmentation)(keys[:, 0], jax.lax.collapse(images, 0, 2)), keys[:, 1]


def extract_distorted_patch(
    key: Key[Array, ""], image: SquareImage, live: Bool[Array, ""], side: int
) -> Float[Array, "side side channels"]:
    """Return a random crop of `side` pixels with photometric distortion. The label `live` is ignored."""
    crop_key, strength_key, noise_key = jax.random.split(key, 3)
    return apply_photometric_distortion(strength_key, noise_key, _extract_random_crop(crop_key, image, side))


def apply_photometric_distortion(
    strength_key: Key[Array, ""], noise_key: Key[Array, ""], image: SquareImage
) -> Float[Array, "side side channels"]:
    """Apply a random gamma and gain, and each of Gaussian blur and noise with probability 1/2."""
    blur, gamma, gain, noise = jax.random.uniform(strength_key, (4,), minval=-1)
    # `apply_gaussian_blur` requires a static sigma, but `blur` is a traced value.
    offsets = jnp.arange(len(image))[:, None] - jnp.arange(len(image))[None]
    blur_matrix = jax.nn.softmax(-0.5 * (offsets / jnp.maximum(MAX_BLUR_SIGMA * blur, 0.05)) ** 2)
    x = jnp.einsum("ij,jkc,lk->ilc", blur_matrix, image / 255, blur_matrix)
    x = x.clip(1e-4) ** jnp.exp(MAX_LOG_GAMMA * gamma) * jnp.exp(MAX_LOG_GAIN * gain)
    x = x + jnp.maximum(MAX_NOISE_SIGMA * noise, 0) * jax.random.normal(noise_key, x.shape)
    return 255 * x.clip(0, 1)


def _jitter_color(key: Key[Array, ""], image: SquareImage, strength: float) -> SquareImage:
    """Scale brightness, contrast and saturation by up to `strength`, and each channel by `strength / 4`."""
    factors = 1 + strength * jax.random.uniform(key, (3 + image.shape[2],), minval=-1)
    brightness, contrast, saturation = factors[:3]
    x = image * brightness * (0.75 + factors[None, None, 3:] / 4)
    x = x.mean() + contrast * (x - x.mean())
    gray = x.mean(axis=2, keepdims=True)
    return (gray + saturation * (x - gray)).clip(0, 255)


def _extract_random_crop(key: Key[Array, ""], image: SquareImage, side: int) -> SquareImage:
    top, left = jax.random.randint(key, (2,), 0, len(image) - side + 1)
    return jax.lax.dynamic_slice(image, (top, left, 0), (side, side, image.shape[2]))
