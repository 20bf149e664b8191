"""The interface that the trainer and the detector require of a network."""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key, Num

from lbpnet_jax.errors import UserError

# Grayscale or RGB images with intensities in [0, 255].
Images = Num[Array | np.ndarray, "batch height width channels"]
Keys = Key[Array, "batch"]
Heads = tuple[Float[Array, "batch ... outputs"], ...]
# The (height, width, channels) of an image. None accepts any height or width, and 1 or 3 channels.
ImageShape = tuple[int | None, int | None, int | None]


class InputShapeError(UserError, ValueError):
    """A network received an input of the wrong shape. The message names the expected shape."""


class Network(nn.Module):
    """Base class of networks with named heads.

    No image may affect another's output, so that a batch can be split across devices and microbatches.

    Attributes:
        outputs: The size of each head's last axis: 2 logits (spoof, live), or a Siamese embedding's size.
        dtype: The computation dtype. Parameters are always float32.
        image_shape: The (height, width, channels) that `validate_images` accepts.
        classifiers: The name of each head's last layer, and the weight of that head's loss. These layers
            are initialized randomly when pretrained weights are loaded.
        cpu_chunk: The microbatch size on a CPU device, chosen so that activations stay in its cache.
        wide_layers: Large top-level `Dense` layers whose columns are sharded across CPU devices in training.
        views: The views that the network takes. With any but "image", `images` is a dict of them.
    """

    outputs: int = 2
    dtype: Any = jnp.float32
    image_shape: ImageShape = dataclasses.field(default=(None, None, None), kw_only=True)

    classifiers: ClassVar[dict[str, float]] = {"head": 1.0}
    cpu_chunk: ClassVar[int] = 8
    wide_layers: ClassVar[tuple[str, ...]] = ()
    views: ClassVar[tuple[str, ...]] = ("image",)

    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        """Run the forward pass.

        Args:
            images: Pixels from 0 to 255, in NHWC order.
            keys: A random key for each image in training, which enables dropout. None in scoring.

        Returns:
            A float32 array for each entry of `classifiers`. The first is the main head, of shape
            (batch, outputs). The others are auxiliary heads, which only training uses. One of shape
            (batch, height, width, outputs) gets the mean of a loss for each pixel.
        """
        raise NotImplementedError

    @nn.nowrap
    def validate_images(self, images: Any) -> None:
        """Raise `InputShapeError` unless `images` is an NHWC batch of `image_shape`."""
        require_image_shape(type(self).__name__, images, self.image_shape)


def require_image_shape(consumer: str, images: Any, image_shape: ImageShape) -> None:
    """Raise `InputShapeError` unless `images` is an NHWC batch of `image_shape`.

    Args:
        consumer: The subject of the error message, such as the network's class name.
        images: The value to check.
        image_shape: The expected shape of one image.
    """
    height, width, channels = image_shape
    shape = getattr(images, "shape", None)
    if (
        shape is not None
        and len(shape) == 4
        and height in (None, shape[1])
        and width in (None, shape[2])
        and shape[3] in ((channels,) if channels else (1, 3))
    ):
        return
    expected = f"(batch, {height or 'height'}, {width or 'width'}, {channels or '1 or 3'})"
    actual = f"a {type(images).__name__}" if shape is None else str(tuple(shape))
    raise InputShapeError(f"{consumer} expects images of shape {expected}, not {actual}.")
