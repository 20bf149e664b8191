"""The networks of trained face detectors: DINOv2's features, followed by a pretrained detector's logit."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbpnet_jax.face.ensemble import FaceEnsemble
from lbpnet_jax.face.silent_face import SilentFace
from lbpnet_jax.models.backbone import normalize_imagenet
from lbpnet_jax.models.dinov2 import PATCH_SIZE, DINOv2
from lbpnet_jax.models.spec import ModelSpec

PRETRAINED_LOGIT_INDEX = -1  # The index of the pretrained logit in the feature vector.

PatchTokens = Float[Array, "batch grid grid width"]


class FaceFusionModel(DINOv2):
    """Concatenates two vectors from each of up to four of the last alternate blocks, and a pretrained logit.

    The class token describes the scene, such as a hand or a bezel. The mean of the central patch tokens
    describes the skin.

    Attributes:
        pretrained_network: The network that computes that logit.
    """

    blocks: int = 12

    pretrained_network: ClassVar[type[SilentFace]] = SilentFace
    views: ClassVar[tuple[str, ...]] = ("image", *SilentFace.views)
    cpu_chunk: ClassVar[int] = 2

    @nn.compact
    def extract_features(self, images: Any) -> Float[Array, "batch features"]:
        """Append the pretrained logit to DINOv2's features, or 0 if `images` is an array (fine-tuning)."""
        has_all_views = isinstance(images, Mapping)
        image = images.get("image") if has_all_views else images
        self.validate_images(image)
        grid_size = image.shape[1] // PATCH_SIZE
        features = []
        for tokens in self.compute_block_tokens(normalize_imagenet(image))[::-2][:4]:
            patch_tokens = tokens[:, 1:].reshape(len(tokens), grid_size, grid_size, -1)
            features.append(tokens[:, 0])
            features.append(self.pool_patch_tokens(patch_tokens))
        logit = self.pretrained_network.compute_logit(images) if has_all_views else jnp.zeros((len(image), 1))
        return jnp.concatenate([*features, logit], axis=1)

    @nn.nowrap
    def pool_patch_tokens(self, tokens: PatchTokens) -> Float[Array, "batch width"]:
        grid_size = tokens.shape[1]
        center = slice(grid_size // 4, grid_size - grid_size // 4)
        return tokens[:, center, center].mean(axis=(1, 2))


class EnsembleFusionModel(FaceFusionModel):
    """`FaceFusionModel` with the logit of the pretrained `face` detector, in place of Silent-Face's alone.

    It stops at block 10 and averages all patch tokens. Features of the last block, and of the central patches
    alone, raise the error on unseen cameras.
    """

    blocks: int = 10

    pretrained_network: ClassVar[type[SilentFace]] = FaceEnsemble
    views: ClassVar[tuple[str, ...]] = ("image", *FaceEnsemble.views)

    @nn.nowrap
    def pool_patch_tokens(self, tokens: PatchTokens) -> Float[Array, "batch width"]:
        return tokens.mean(axis=(1, 2))


def get_pretrained_network(model: ModelSpec) -> type[SilentFace]:
    """Return the network that computes the last feature of `model`, which must be a `FaceFusionModel`."""
    network = model.create_network()
    assert isinstance(network, FaceFusionModel)
    return network.pretrained_network
