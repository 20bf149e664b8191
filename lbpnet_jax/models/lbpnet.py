"""LBPnet and n-LBPnet (de Souza et al., 2017): Caffe's LeNet on local binary patterns."""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbpnet_jax.models.layers import Conv, Dense
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from lbpnet_jax.ops.lbp import LBPConvention, lbp
from lbpnet_jax.ops.lrn import lrn
from lbpnet_jax.ops.pooling import max_pool


class LBPNet(Network):
    """The paper's network, for 66 x 66 grayscale images. As in LeNet, its convolutions have no activation.

    Attributes:
        normalize: Whether ReLU and local response normalization follow conv2, which makes it n-LBPnet.
        convention: The LBP operator's convention.
    """

    normalize: bool = False
    convention: LBPConvention = LBPConvention()

    classifiers: ClassVar[dict[str, float]] = {"ip2": 1.0}
    cpu_chunk: ClassVar[int] = 128  # A large microbatch amortizes reading layer ip1's 17 MB of weights.
    wide_layers: ClassVar[tuple[str, ...]] = ("ip1",)

    @nn.compact
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        return (self.classify_feature_maps(self.compute_feature_maps(images)),)

    @nn.nowrap
    def compute_feature_maps(self, images: Images) -> Float[Array, "batch rows columns 50"]:
        """Run the layers from LBP to the second pooling. Call this inside a compact method."""
        self.validate_images(images)
        x = lbp(images, self.convention)  # The feature map is 64 x 64.
        x = Conv(20, 5, dtype=self.dtype, name="conv1")(x)
        x = max_pool(x, 2, stride=2)  # The feature map is 30 x 30.
        x = Conv(50, 5, dtype=self.dtype, name="conv2")(x)
        if self.normalize:
            x = lrn(nn.relu(x))
        return max_pool(x, 2, stride=2)  # The feature map is 13 x 13.

    @nn.nowrap
    def classify_feature_maps(
        self, x: Float[Array, "batch rows columns 50"]
    ) -> Float[Array, "batch outputs"]:
        """Run the two fully connected layers. Call this inside a compact method."""
        x = nn.relu(Dense(500, dtype=self.dtype, name="ip1")(x))
        return Dense(self.outputs, dtype=self.dtype, name="ip2")(x).astype(jnp.float32)


class PixelwiseLBPNet(LBPNet):
    """LBPnet with an auxiliary head that classifies each position of its last feature map."""

    classifiers: ClassVar[dict[str, float]] = {"ip2": 0.5, "pixels": 0.5}

    @nn.compact
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        feature_maps = self.compute_feature_maps(images)
        pixel_logits = Conv(self.outputs, 1, dtype=self.dtype, name="pixels")(feature_maps)
        return self.classify_feature_maps(feature_maps), pixel_logits.astype(jnp.float32)


def create_lbpnet(**convention: Any) -> LBPNet:
    """Return LBPnet, given fields of `LBPConvention`."""
    return LBPNet(convention=LBPConvention(**convention))


def create_nlbpnet(**convention: Any) -> LBPNet:
    """Return n-LBPnet, given fields of `LBPConvention`."""
    return LBPNet(convention=LBPConvention(**convention), normalize=True)


def create_pixelwise_nlbpnet(**convention: Any) -> PixelwiseLBPNet:
    """Return n-LBPnet with a pixel-wise head, given fields of `LBPConvention`."""
    return PixelwiseLBPNet(convention=LBPConvention(**convention), normalize=True)
