"""BVLC's GoogLeNet (Szegedy et al., 2015)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from lbpnet_jax.models.layers import Conv, Dense, Dropout, normalize_caffe_imagenet
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from lbpnet_jax.ops.lrn import lrn
from lbpnet_jax.ops.pooling import average_pool, max_pool


class _InceptionWidths(NamedTuple):
    """The output channel count of each convolution in an Inception block."""

    conv_1x1: int
    reduce_3x3: int
    conv_3x3: int
    reduce_5x5: int
    conv_5x5: int
    pool_projection: int


_INCEPTION_BLOCKS = {
    "3a": _InceptionWidths(64, 96, 128, 16, 32, 32),
    "3b": _InceptionWidths(128, 128, 192, 32, 96, 64),
    "4a": _InceptionWidths(192, 96, 208, 16, 48, 64),
    "4b": _InceptionWidths(160, 112, 224, 24, 64, 64),
    "4c": _InceptionWidths(128, 128, 256, 24, 64, 64),
    "4d": _InceptionWidths(112, 144, 288, 32, 64, 64),
    "4e": _InceptionWidths(256, 160, 320, 32, 128, 128),
    "5a": _InceptionWidths(256, 160, 320, 32, 128, 128),
    "5b": _InceptionWidths(384, 192, 384, 48, 128, 128),
}
_BLOCKS_BEFORE_POOLING = ("3b", "4e")
_AUXILIARY_HEAD_BY_BLOCK = {"4a": "loss1", "4d": "loss2"}
_BIAS_INIT = nn.initializers.constant(0.2)


class GoogLeNet(Network):
    """GoogLeNet for 224 x 224 images, with Caffe's layer names and initializers.

    Attributes:
        auxiliary: Whether the network has its two auxiliary heads, which run only in training.
        dropout: Whether dropout precedes each classifier in training.
    """

    auxiliary: bool = True
    dropout: bool = True

    @property
    def classifiers(self) -> dict[str, float]:  # type: ignore[override]
        auxiliary_heads = _AUXILIARY_HEAD_BY_BLOCK.values() if self.auxiliary else ()
        return {"loss3/classifier": 1.0} | {f"{head}/classifier": 0.3 for head in auxiliary_heads}

    @nn.compact
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        self.validate_images(images)
        use_auxiliary_heads = self.auxiliary and (keys is not None or self.is_initializing())
        dropout_keys = keys if self.dropout else None

        x = self._apply_conv_relu(normalize_caffe_imagenet(images), "conv1/7x7_s2", 64, 7, stride=2)
        x = lrn(max_pool(x, 3, stride=2), alpha=1e-4)  # The feature map is 56 x 56.
        x = self._apply_conv_relu(x, "conv2/3x3_reduce", 64, 1)
        x = self._apply_conv_relu(x, "conv2/3x3", 192, 3)
        x = max_pool(lrn(x, alpha=1e-4), 3, stride=2)  # The feature map is 28 x 28.
        auxiliary_logits = []
        for block, widths in _INCEPTION_BLOCKS.items():
            x = self._apply_inception_block(x, f"inception_{block}", widths)
            if use_auxiliary_heads and block in _AUXILIARY_HEAD_BY_BLOCK:
                head = _AUXILIARY_HEAD_BY_BLOCK[block]
                auxiliary_logits.append(self._apply_auxiliary_head(x, head, dropout_keys))
            if block in _BLOCKS_BEFORE_POOLING:
                x = max_pool(x, 3, stride=2)  # The feature map is 14 x 14, then 7 x 7.
        logits = self._apply_classifier(average_pool(x, 7, stride=1), "loss3", 0.4, dropout_keys)
        return logits, *auxiliary_logits

    @nn.nowrap
    def _apply_conv_relu(self, x: Array, name: str, features: int, size: int, stride: int = 1) -> Array:
        conv = Conv(features, size, stride, size // 2, bias_init=_BIAS_INIT, dtype=self.dtype, name=name)
        return nn.relu(conv(x))

    @nn.nowrap
    def _apply_inception_block(self, x: Array, name: str, widths: _InceptionWidths) -> Array:
        branch_1x1 = self._apply_conv_relu(x, f"{name}/1x1", widths.conv_1x1, 1)
        branch_3x3 = self._apply_conv_relu(x, f"{name}/3x3_reduce", widths.reduce_3x3, 1)
        branch_3x3 = self._apply_conv_relu(branch_3x3, f"{name}/3x3", widths.conv_3x3, 3)
        branch_5x5 = self._apply_conv_relu(x, f"{name}/5x5_reduce", widths.reduce_5x5, 1)
        branch_5x5 = self._apply_conv_relu(branch_5x5, f"{name}/5x5", widths.conv_5x5, 5)
        branch_pool = max_pool(x, 3, stride=1, padding=1)
        branch_pool = self._apply_conv_relu(branch_pool, f"{name}/pool_proj", widths.pool_projection, 1)
        return jnp.concatenate([branch_1x1, branch_3x3, branch_5x5, branch_pool], axis=-1)

    @nn.nowrap
    def _apply_auxiliary_head(self, x: Array, name: str, keys: Keys | None) -> Array:
        x = self._apply_conv_relu(average_pool(x, 5, stride=3), f"{name}/conv", 128, 1)
        x = nn.relu(Dense(1024, bias_init=_BIAS_INIT, dtype=self.dtype, name=f"{name}/fc")(x))
        return self._apply_classifier(x, name, 0.7, keys)

    @nn.nowrap
    def _apply_classifier(self, x: Array, name: str, dropout_rate: float, keys: Keys | None) -> Array:
        x = Dropout(dropout_rate, name=f"{name}/drop")(x, keys)
        return Dense(self.outputs, dtype=self.dtype, name=f"{name}/classifier")(x).astype(jnp.float32)
