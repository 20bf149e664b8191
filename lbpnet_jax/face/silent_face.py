"""Minivision's Silent-Face: two MiniFASNets that classify a face as live, a print or a replay attack.

Layers keep Minivision's names, and each batch norm is folded into the preceding layer.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lbpnet_jax.data.registry import VIEWS
from lbpnet_jax.data.views import ViewBatch
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.models.backbone import Backbone
from lbpnet_jax.models.layers import Conv, Dense
from lbpnet_jax.models.linear_head import add_identity_head
from lbpnet_jax.models.network import Images, InputShapeError, require_image_shape
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec


class _Stage(NamedTuple):
    """A stride-2 block and the residual blocks that follow it."""

    downsample_name: str
    residual_name: str
    output_width: int


_STAGES = (
    _Stage("conv_23", "conv_3", 64),
    _Stage("conv_34", "conv_4", 128),
    _Stage("conv_45", "conv_5", 128),
)
# The hidden channel count of each block of each stage, after Minivision's channel pruning.
V2_HIDDEN_WIDTHS = ((103, 13, 13, 13, 13), (231, 231, 52, 26, 77, 26, 26), (308, 26, 26))
_V1_HIDDEN_WIDTHS = ((103, 13, 26, 13, 52), (231, 154, 52, 26, 52, 26, 26), (308, 26, 26))


class MiniFASNet(nn.Module):
    """A pruned MobileFaceNet for square RGB images from 0 to 255.

    Attributes:
        hidden_widths: The hidden channel count of each block of each stage.
        use_squeeze_excitation: Whether the last block of each stage has a squeeze-and-excitation gate.
        class_count: The number of logits. Of Minivision's three, index 1 is live.
    """

    hidden_widths: tuple[tuple[int, ...], ...]
    use_squeeze_excitation: bool
    class_count: int = 3

    @nn.compact
    def __call__(self, images: Images) -> Float[Array, "batch classes"]:
        x = self._apply_conv_prelu(jnp.asarray(images, jnp.float32), "conv1", 32, 3, stride=2)
        x = self._apply_conv_prelu(x, "conv2_dw", 32, 3, groups=32)
        for stage, hidden_widths in zip(_STAGES, self.hidden_widths, strict=True):
            x = self._apply_stage(x, stage, hidden_widths)
        x = self._apply_conv_prelu(x, "conv_6_sep", 512, 1)
        x = Conv(512, x.shape[1], groups=512, name="conv_6_dw")(x)
        return Dense(self.class_count, name="classes")(x)

    @nn.nowrap
    def _apply_stage(self, x: Array, stage: _Stage, hidden_widths: tuple[int, ...]) -> Array:
        downsample_width, *residual_widths = hidden_widths
        x = self._apply_bottleneck(x, stage.downsample_name, downsample_width, stage.output_width, stride=2)
        for index, hidden_width in enumerate(residual_widths):
            name = f"{stage.residual_name}.model.{index}"
            y = self._apply_bottleneck(x, name, hidden_width, stage.output_width, stride=1)
            if self.use_squeeze_excitation and index == len(residual_widths) - 1:
                y = self._apply_squeeze_excitation(y, f"{name}.se_module")
            x = x + y
        return x

    @nn.nowrap
    def _apply_bottleneck(
        self, x: Array, name: str, hidden_width: int, output_width: int, stride: int
    ) -> Array:
        x = self._apply_conv_prelu(x, f"{name}.conv", hidden_width, 1)
        x = self._apply_conv_prelu(x, f"{name}.conv_dw", hidden_width, 3, stride, groups=hidden_width)
        return Conv(output_width, 1, name=f"{name}.project")(x)

    @nn.nowrap
    def _apply_conv_prelu(
        self, x: Array, name: str, features: int, size: int, stride: int = 1, groups: int = 1
    ) -> Array:
        x = Conv(features, size, stride, size // 2, groups, name=name)(x)
        return _PReLU(name=f"{name}.prelu")(x)

    @nn.nowrap
    def _apply_squeeze_excitation(self, x: Array, name: str) -> Array:
        squeezed = Conv(x.shape[-1] // 4, 1, name=f"{name}.fc1")(x.mean(axis=(1, 2), keepdims=True))
        return x * nn.sigmoid(Conv(x.shape[-1], 1, name=f"{name}.fc2")(nn.relu(squeezed)))


class _PReLU(nn.Module):
    """PReLU with a slope for each channel. `flax.linen.PReLU` shares one slope across channels."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        slope = self.param("slope", nn.initializers.constant(0.25), x.shape[-1:])
        return channel_prelu(x, slope)


@jax.jit
def channel_prelu(x: Array, slope: Array) -> Array:
    """Apply PReLU to an NHWC array. ONNX export matches this function's name to emit one operator."""
    return jnp.where(x > 0, x, slope[None, None, None] * x)


def validate_views(views: Any, names: Sequence[str]) -> None:
    """Raise `InputShapeError` unless `views` maps each of `names` to a batch of its registered shape."""
    for name in names:
        shape = VIEWS[name].shape
        assert shape is not None
        if not isinstance(views, Mapping) or name not in views:
            raise InputShapeError(
                f"The network expects a dict with the views {', '.join(names)}. This {type(views).__name__} "
                f"has no view {name} of shape (batch, {', '.join(map(str, shape))})."
            )
        require_image_shape(f"The view {name}", views[name], shape)


def _compute_live_log_odds(logits: Float[Array, "batch 3"]) -> Float[Array, "batch 1"]:
    first_attack = logits[:, :1]
    live = logits[:, 1:2]
    second_attack = logits[:, 2:]
    # Compute live - logaddexp(first_attack, second_attack) with primitives that ONNX export supports.
    maximum = jnp.maximum(first_attack, second_attack)
    return live - maximum - jnp.log(jnp.exp(first_attack - maximum) + jnp.exp(second_attack - maximum))


class SilentFace(Backbone):
    """The network of the pretrained detector `silent_face`, whose only feature is its logit.

    Attributes:
        layers: The top-level layers that `compute_logit` creates.
        registry_name: This network's key in `NETWORKS`.
    """

    views: ClassVar[tuple[str, ...]] = ("near", "wide")
    layers: ClassVar[tuple[str, ...]] = ("near", "wide")
    registry_name: ClassVar[str] = "silent_face"

    @nn.compact
    def extract_features(self, images: Any) -> Float[Array, "batch 1"]:
        return self.compute_logit(images)

    @staticmethod
    def compute_logit(views: ViewBatch) -> Float[Array, "batch 1"]:
        """Return the mean of both MiniFASNets' log odds that each face is live.

        It creates `layers` in the calling module, so call it inside a compact method.
        """
        validate_views(views, SilentFace.views)
        near_logits = MiniFASNet(V2_HIDDEN_WIDTHS, use_squeeze_excitation=False, name="near")(views["near"])
        wide_logits = MiniFASNet(_V1_HIDDEN_WIDTHS, use_squeeze_excitation=True, name="wide")(views["wide"])
        return (_compute_live_log_odds(near_logits) + _compute_live_log_odds(wide_logits)) / 2

    @classmethod
    def create_backend(cls, params: Params) -> JaxBackend:
        """Return the pretrained detector's backend, given parameters that include `layers`."""
        layers = {name: params[name] for name in cls.layers}
        return JaxBackend(ModelSpec(cls.registry_name), add_identity_head(layers))
