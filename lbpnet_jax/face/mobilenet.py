"""Open Model Zoo's anti-spoof-mn3: MobileNetV3-Large (Howard et al., 2019) with a binary head.

Layers have Flax's automatic names, which number them in graph order. Each batch norm that follows a
convolution is folded into it.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lbpnet_jax.models.layers import Conv, Dense
from lbpnet_jax.models.network import Images

# The RGB statistics of the training images.
_MEAN = np.array([151.2405, 119.5950, 107.8395], np.float32).reshape(1, 1, 1, 3)
_STD = np.array([63.0105, 56.4570, 55.0035], np.float32).reshape(1, 1, 1, 3)


class _Block(NamedTuple):
    """An inverted residual block. A `squeeze_width` of 0 omits the squeeze-and-excitation gate."""

    kernel_size: int
    hidden_width: int
    output_width: int
    squeeze_width: int
    use_hard_swish: bool
    stride: int


_BLOCKS = (
    _Block(3, 16, 16, 0, False, 1),
    _Block(3, 64, 24, 0, False, 2),
    _Block(3, 72, 24, 0, False, 1),
    _Block(5, 72, 40, 24, False, 2),
    _Block(5, 120, 40, 32, False, 1),
    _Block(5, 120, 40, 32, False, 1),
    _Block(3, 240, 80, 0, True, 2),
    _Block(3, 200, 80, 0, True, 1),
    _Block(3, 184, 80, 0, True, 1),
    _Block(3, 184, 80, 0, True, 1),
    _Block(3, 480, 112, 120, True, 1),
    _Block(3, 672, 112, 168, True, 1),
    _Block(5, 672, 160, 168, True, 2),
    _Block(5, 960, 160, 240, True, 1),
    _Block(5, 960, 160, 240, True, 1),
)


class MobileNetV3(nn.Module):
    """A classifier of 128 x 128 RGB images from 0 to 255. Index 0 of its two logits is live."""

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "batch 2"]:
        x = (jnp.asarray(images, jnp.float32) - _MEAN) / _STD
        x = _apply_hard_swish(Conv(16, 3, stride=2, padding=1)(x))
        for block in _BLOCKS:
            y = self._apply_block(x, block)
            x = x + y if x.shape == y.shape else y
        x = _apply_hard_swish(Conv(1280, 1)(x)).mean(axis=(1, 2), keepdims=True)
        scale = self.param("scale", nn.initializers.ones, (1, 1, 1, x.shape[-1]))
        shift = self.param("shift", nn.initializers.zeros, (1, 1, 1, x.shape[-1]))
        return Dense(2)(_apply_hard_swish(x * scale + shift))

    @nn.nowrap
    def _apply_block(self, x: Array, block: _Block) -> Array:
        activation = _apply_hard_swish if block.use_hard_swish else nn.relu
        width = block.hidden_width
        if width != x.shape[-1]:
            x = activation(Conv(width, 1)(x))
        x = Conv(width, block.kernel_size, block.stride, block.kernel_size // 2, groups=width)(x)
        if block.squeeze_width:
            squeezed = nn.relu(Dense(block.squeeze_width)(x.mean(axis=(1, 2))))
            x = x * nn.hard_sigmoid(Dense(width)(squeezed))[:, None, None]
        return Conv(block.output_width, 1)(activation(x))


def _apply_hard_swish(x: Array) -> Array:
    return x * nn.hard_sigmoid(x)
