"""The first stages of a ResNet (He et al., 2016), with each batch norm folded into its convolution."""

from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array, Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.backbone import Backbone
from lbpnet_jax.models.layers import Conv
from lbpnet_jax.ops.pooling import max_pool


class ResNet(Backbone):
    """A truncated ResNet for images of any size, with timm's layer names. The defaults are ResNet-50's.

    Attributes:
        stages: The number of stages that run.
        depths: The number of residual blocks in each stage of the full network.
        bottleneck: Whether the blocks are bottleneck blocks, instead of basic blocks.
    """

    stages: int = 2
    depths: tuple[int, ...] = (3, 4, 6, 3)
    bottleneck: bool = True

    cpu_chunk: ClassVar[int] = 1

    @nn.nowrap
    def maps(self, x: Float[Array, "batch height width 3"]) -> list[Array]:
        """Return the output of the stem's convolution, and of each stage.

        Raises:
            UserError: If `stages` is not between 1 and `len(depths)`.
        """
        if not 1 <= self.stages <= len(self.depths):
            raise UserError(f"model.options.stages must be from 1 to {len(self.depths)}, not {self.stages}.")
        x = nn.relu(self._apply_conv(x, "conv1", 64, 7, stride=2))
        feature_maps = [x]
        x = max_pool(x, 3, stride=2, padding=1, ceil=False)
        for stage, depth in enumerate(self.depths[: self.stages]):
            for block in range(depth):
                stride = 2 if stage > 0 and block == 0 else 1
                x = self._apply_residual_block(x, f"layer{stage + 1}.{block}", 64 * 2**stage, stride)
            feature_maps.append(x)
        return feature_maps

    @nn.nowrap
    def _apply_residual_block(self, x: Array, name: str, width: int, stride: int) -> Array:
        if self.bottleneck:
            y = nn.relu(self._apply_conv(x, f"{name}.conv1", width, 1))
            y = nn.relu(self._apply_conv(y, f"{name}.conv2", width, 3, stride))
            y = self._apply_conv(y, f"{name}.conv3", 4 * width, 1)
        else:
            y = nn.relu(self._apply_conv(x, f"{name}.conv1", width, 3, stride))
            y = self._apply_conv(y, f"{name}.conv2", width, 3)
        if x.shape != y.shape:
            x = self._apply_conv(x, f"{name}.downsample.0", y.shape[3], 1, stride)
        return nn.relu(y + x)

    @nn.nowrap
    def _apply_conv(self, x: Array, name: str, features: int, size: int, stride: int = 1) -> Array:
        return Conv(features, size, stride, size // 2, dtype=self.dtype, name=name)(x)
