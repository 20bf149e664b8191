"""The network of the `fingerprint` detector: a truncated ResNet with foreground pooling."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbpnet_jax.data.regions import BACKGROUND_LEVEL
from lbpnet_jax.models.backbone import WeightedMap, average_features, normalize_imagenet
from lbpnet_jax.models.linear_head import HEAD
from lbpnet_jax.models.network import Images, InputShapeError
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.resnet import ResNet

AREA_INDEX = -1  # The index of the foreground area feature in the feature vector.
AREA_UNIT = 10_000  # The foreground area feature is the foreground's pixel count divided by this constant.
# The head's optional parameters for the small-area penalty. Detector files store these keys.
TYPICAL_AREA_KEY = "full_area"
AREA_PENALTY_KEY = "caution"


class ForegroundResNet(ResNet):
    """A ResNet with masked average pooling. Its features are each channel's foreground mean, and the area.

    It takes grayscale views in which the level 255 marks the background, as `data.crop=ridges` produces.
    """

    @property
    def familiar_features(self) -> int:  # type: ignore[override]
        """The channel count of the stem and stage 1, which are most sensitive to sensor and resolution."""
        return 64 + (256 if self.bottleneck else 64)

    @nn.nowrap
    def compute_weighted_maps(self, images: Images) -> list[WeightedMap]:
        _, size, width, channels = images.shape
        if size % 8 or size != width or channels != 1:
            raise InputShapeError(
                "model.network=ridges expects images of shape (batch, size, size, 1), with data.channels=1 "
                f"and a size (data.size) that is a multiple of 8, not {images.shape}."
            )
        pixels = jnp.asarray(images, jnp.float32)
        mask = jnp.where(pixels > BACKGROUND_LEVEL - 0.5, jnp.zeros_like(pixels), jnp.ones_like(pixels))
        # Fill the background with the foreground's mean level, so that the outline creates no edge response.
        mean_level = (_compute_pooling_weights(mask, 1) * pixels).sum(axis=(1, 2), keepdims=True)
        weighted_maps = [
            feature_map * _compute_pooling_weights(mask, size // feature_map.shape[1])
            for feature_map in self.maps(normalize_imagenet(mask * pixels + (1 - mask) * mean_level))
        ]
        return [*weighted_maps, mask / AREA_UNIT]

    @nn.nowrap
    def apply_head(
        self, params: Params, tta_features: Sequence[Float[Any, "batch features"]]
    ) -> Float[Any, "batch outputs"]:
        """Apply the linear head, and subtract a penalty for a foreground area below the typical area."""
        logits = super().apply_head(params, tta_features)
        head = params[HEAD]
        if TYPICAL_AREA_KEY not in head:
            return logits
        area = average_features(tta_features)[:, AREA_INDEX:]
        missing_fraction = (1 - area / head[TYPICAL_AREA_KEY][None]).clip(min=0)
        return logits - missing_fraction * head[AREA_PENALTY_KEY][None]


def _compute_pooling_weights(
    mask: Float[Array, "batch size size 1"], stride: int
) -> Float[Array, "batch side side 1"]:
    """Return the foreground's distribution over the positions of a feature map with this `stride`."""
    side = mask.shape[1] // stride
    coverage = mask.reshape(len(mask), side, stride, side, stride).sum(axis=(2, 4))[..., None] + 1e-6
    return coverage / coverage.sum(axis=(1, 2), keepdims=True)
