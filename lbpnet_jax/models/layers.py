"""Flax layers with Caffe's defaults: no padding and the "xavier" initializer."""

import zlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer
from jaxtyping import Array, Float

from lbpnet_jax.models.network import Images, Keys
from lbpnet_jax.ops.convolution import convolve
from lbpnet_jax.ops.dropout import apply_dropout

# Caffe's "xavier" filler is uniform with variance 1 / fan_in, which is JAX's `lecun_uniform`.
xavier_init = nn.initializers.lecun_uniform()

_IMAGENET_MEAN_BGR = np.array([104, 117, 123], np.float32).reshape(1, 1, 1, 3)


class Conv(nn.Module):
    """A convolutional layer with a square kernel and a bias. On a CPU it is faster than `flax.linen.Conv`.

    Attributes:
        features: The number of output channels.
        size: The side of the kernel.
        stride: The stride along both spatial axes.
        padding: The width of the zero padding on every side.
        groups: The number of channel groups that are convolved separately.
        kernel_init: The initializer of the kernel.
        bias_init: The initializer of the bias.
        dtype: The computation dtype. Parameters are float32.
    """

    features: int
    size: int
    stride: int = 1
    padding: int = 0
    groups: int = 1
    kernel_init: Initializer = xavier_init
    bias_init: Initializer = nn.initializers.zeros
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"]
    ) -> Float[Array, "batch rows columns features"]:
        kernel_shape = (self.size, self.size, x.shape[-1] // self.groups, self.features)
        kernel = self.param("kernel", self.kernel_init, kernel_shape)
        x = x.astype(self.dtype)
        y = convolve(x, jnp.asarray(kernel, self.dtype), self.stride, self.padding, self.groups)
        return _add_bias(y, self.param("bias", self.bias_init, (self.features,)))


class Dense(nn.Module):
    """A fully connected layer that first flattens each example, in NHWC order.

    Attributes:
        features: The number of outputs.
        kernel_init: The initializer of the kernel.
        bias_init: The initializer of the bias.
        dtype: The computation dtype. Parameters are float32.
    """

    features: int
    kernel_init: Initializer = xavier_init
    bias_init: Initializer = nn.initializers.zeros
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "batch *inputs"]) -> Float[Array, "batch features"]:
        x = jax.lax.collapse(x, 1)
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        y = x.astype(self.dtype) @ jnp.asarray(kernel, self.dtype)
        return _add_bias(y, self.param("bias", self.bias_init, (self.features,)))


class Dropout(nn.Module):
    """Dropout with a random key for each example. It is the identity when `keys` is None.

    The module's path is folded into the keys, so layers that receive the same keys draw different masks.

    Attributes:
        rate: The probability that a value is set to zero.
    """

    rate: float

    def __call__(self, x: Float[Array, "batch *rest"], keys: Keys | None) -> Float[Array, "batch *rest"]:
        if keys is None:
            return x
        path_hash = np.uint32(zlib.crc32("/".join(self.path).encode()))
        layer_keys = jax.vmap(lambda key: jax.random.fold_in(key, path_hash))(keys)
        return apply_dropout(x, self.rate, layer_keys)


def normalize_caffe_imagenet(images: Images) -> Float[Array, "batch height width 3"]:
    """Convert RGB to BGR and subtract the ImageNet mean, for BVLC's models. Grayscale is broadcast."""
    pixels = jnp.asarray(images, jnp.float32)
    if images.shape[-1] == 3:
        pixels = jnp.concatenate([pixels[..., 2:], pixels[..., 1:2], pixels[..., :1]], axis=-1)
    return pixels - _IMAGENET_MEAN_BGR


def _add_bias(y: Array, bias: Array | np.ndarray) -> Array:
    return y + jnp.expand_dims(bias.astype(y.dtype), range(y.ndim - 1))
