"""Base class of networks that are a pretrained feature extractor and a linear head."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lbpnet_jax.models.layers import xavier_init
from lbpnet_jax.models.linear_head import HEAD
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from lbpnet_jax.models.params import Params

WeightedMap = Float[Array, "_batch ... _channels"]

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32).reshape(1, 1, 1, 3)
_IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32).reshape(1, 1, 1, 3)


class Backbone(Network):
    """A feature extractor with global average pooling and a linear head. Subclasses implement `maps`.

    Attributes:
        reach: Enables a Euclidean out-of-distribution check if positive. It is the radius around the mean
            training feature, as a fraction of that mean's norm.
        familiar_features: Enables a Mahalanobis out-of-distribution check if positive. It is the number of
            leading features that the check uses.
    """

    classifiers: ClassVar[dict[str, float]] = {HEAD: 1.0}
    reach: ClassVar[float] = 0.0
    familiar_features: ClassVar[int] = 0

    def maps(
        self, x: Float[Array, "batch height width 3"]
    ) -> list[Float[Array, "batch *positions channels"]]:
        """Return the feature maps to pool.

        Args:
            x: Images with ImageNet normalization, in NHWC order.

        Returns:
            Feature maps with a leading batch axis and a trailing channel axis. Each is averaged over its
            other axes.
        """
        raise NotImplementedError

    @nn.nowrap
    def compute_weighted_maps(self, images: Images) -> list[WeightedMap]:
        """Return the feature maps times their pooling weights. Override this method to change the pooling."""
        return [
            feature_map.astype(jnp.float32) / math.prod(feature_map.shape[1:-1])
            for feature_map in self.maps(normalize_imagenet(images))
        ]

    @nn.compact
    def extract_feature_maps(self, images: Images) -> list[WeightedMap]:
        self.validate_images(images)
        return self.compute_weighted_maps(images)

    @nn.compact
    def extract_features(self, images: Images) -> Float[Array, "batch features"]:
        self.validate_images(images)
        pooled = [
            weighted_map.sum(axis=tuple(range(1, weighted_map.ndim - 1)))
            for weighted_map in self.compute_weighted_maps(images)
        ]
        return jnp.concatenate(pooled, axis=1)

    @nn.compact
    def __call__(self, images: Any, keys: Keys | None = None) -> Heads:
        return (nn.Dense(self.outputs, kernel_init=xavier_init, name=HEAD)(self.extract_features(images)),)

    @nn.nowrap
    def apply_head(
        self, params: Params, tta_features: Sequence[Float[Any, "batch features"]]
    ) -> Float[Any, "batch outputs"]:
        """Apply the head to the mean features of the test-time augmentations (JAX or NumPy arrays)."""
        return average_features(tta_features) @ params[HEAD]["kernel"] + params[HEAD]["bias"][None]


def average_features(tta_features: Sequence[Float[Any, "batch features"]]) -> Float[Any, "batch features"]:
    return sum(tta_features[1:], tta_features[0]) / len(tta_features)


def normalize_imagenet(images: Images) -> Float[Array, "batch height width 3"]:
    """Standardize with ImageNet's RGB mean and deviation. Grayscale is broadcast to three channels."""
    return (jnp.asarray(images, jnp.float32) - _IMAGENET_MEAN) / _IMAGENET_STD
