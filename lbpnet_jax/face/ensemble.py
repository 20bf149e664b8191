"""The network of the pretrained `face` detector: a fusion of three publishers' networks.

    logit = silent_face + weights @ relu([facenox, mn3]) + bias

facenox's and mn3's logits are rectified, so they add only evidence of liveness. Both were trained on
CelebA-Spoof, whose live images are web photos, and both reject many live webcam frames.
"""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbpnet_jax.data.views import ViewBatch
from lbpnet_jax.face.mobilenet import MobileNetV3
from lbpnet_jax.face.silent_face import V2_HIDDEN_WIDTHS, MiniFASNet, SilentFace, validate_views


class FaceEnsemble(SilentFace):
    """Silent-Face, facenox's MiniFASNet and Open Model Zoo's MobileNetV3. Its feature is the fused logit."""

    views: ClassVar[tuple[str, ...]] = (*SilentFace.views, "portrait", "box")
    layers: ClassVar[tuple[str, ...]] = (*SilentFace.layers, "facenox", "mn3", "fusion")
    registry_name: ClassVar[str] = "face_ensemble"

    @staticmethod
    def compute_logit(views: ViewBatch) -> Float[Array, "batch 1"]:
        validate_views(views, FaceEnsemble.views)
        facenox = MiniFASNet(V2_HIDDEN_WIDTHS, use_squeeze_excitation=True, class_count=2, name="facenox")
        class_logits = (facenox(views["portrait"]), MobileNetV3(name="mn3")(views["box"]))
        log_odds = jnp.concatenate([logits[:, :1] - logits[:, 1:] for logits in class_logits], axis=1)
        return SilentFace.compute_logit(views) + nn.Dense(1, name="fusion")(nn.relu(log_odds))
