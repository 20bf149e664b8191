"""BVLC's reference CaffeNet: AlexNet (Krizhevsky et al., 2012), with pooling before normalization."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.initializers import normal, ones

from lbpnet_jax.models.layers import Conv, Dense, Dropout, normalize_caffe_imagenet
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from lbpnet_jax.ops.lrn import lrn
from lbpnet_jax.ops.pooling import max_pool


class CaffeNet(Network):
    """CaffeNet for 227 x 227 images, with Caffe's layer names and initializers.

    Attributes:
        dropout: Whether dropout follows fc6 and fc7 in training.
    """

    dropout: bool = True

    classifiers: ClassVar[dict[str, float]] = {"fc8": 1.0}
    cpu_chunk: ClassVar[int] = 32  # A large microbatch amortizes reading the dense layers' 218 MB of weights.
    wide_layers: ClassVar[tuple[str, ...]] = ("fc6", "fc7")

    @nn.compact
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        self.validate_images(images)
        conv = functools.partial(Conv, kernel_init=normal(0.01), dtype=self.dtype)
        x = normalize_caffe_imagenet(images)
        x = nn.relu(conv(96, 11, stride=4, name="conv1")(x))
        x = lrn(max_pool(x, 3, stride=2), alpha=1e-4)  # The feature map is 27 x 27.
        x = nn.relu(conv(256, 5, padding=2, groups=2, bias_init=ones, name="conv2")(x))
        x = lrn(max_pool(x, 3, stride=2), alpha=1e-4)  # The feature map is 13 x 13.
        x = nn.relu(conv(384, 3, padding=1, name="conv3")(x))
        x = nn.relu(conv(384, 3, padding=1, groups=2, bias_init=ones, name="conv4")(x))
        x = nn.relu(conv(256, 3, padding=1, groups=2, bias_init=ones, name="conv5")(x))
        x = max_pool(x, 3, stride=2)  # The feature map is 6 x 6.
        for layer_number in (6, 7):
            x = nn.relu(Dense(4096, normal(0.005), ones, self.dtype, name=f"fc{layer_number}")(x))
            x = Dropout(0.5, name=f"drop{layer_number}")(x, keys if self.dropout else None)
        logits = Dense(self.outputs, normal(0.01), dtype=self.dtype, name="fc8")(x)
        return (logits.astype(jnp.float32),)
