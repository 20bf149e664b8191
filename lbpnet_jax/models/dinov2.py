"""The first blocks of DINOv2 (Oquab et al., 2023), a self-supervised vision transformer.

The affine parameters of its layer norms, and its LayerScale factors, are folded into adjacent dense layers.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.backbone import Backbone
from lbpnet_jax.models.network import InputShapeError

PATCH_SIZE = 14
NORM_EPSILON = 1e-6

Tokens = Float[Array, "batch tokens width"]


class DINOv2(Backbone):
    """A truncated DINOv2, for square images whose side is a multiple of 14. The defaults are DINOv2-small's.

    Attributes:
        blocks: The number of transformer blocks that run. The last four supply the features.
        width: The embedding dimension.
        heads: The number of attention heads.
        hidden: The hidden dimension of each MLP.
        gated: Whether the MLPs use SwiGLU instead of GELU, as DINOv2-giant's do.
        trained_grid: The side of the patch grid on which the position embeddings were trained.
    """

    blocks: int = 8
    width: int = 384
    heads: int = 6
    hidden: int = 1536
    gated: bool = False
    trained_grid: int = 37

    # The OOD threshold on feature distance relative to the mean feature's norm. This ratio is below 0.6 for
    # faces from unseen cameras, and above 0.9 for noise and textures.
    reach: ClassVar[float] = 0.8

    @nn.nowrap
    def maps(self, x: Float[Array, "batch height width 3"]) -> list[Array]:
        """Return the patch tokens of the last four blocks."""
        return [tokens[:, 1:] for tokens in self.compute_block_tokens(x)[-4:]]

    @nn.nowrap
    def compute_block_tokens(self, x: Float[Array, "batch height width 3"]) -> list[Array]:
        """Run the transformer blocks. Call this inside a compact method.

        Args:
            x: Images with ImageNet normalization.

        Returns:
            Each block's layer-normalized output: the class token, then the patch tokens in row-major order.

        Raises:
            UserError: If the images are not squares whose side is a multiple of 14, or
                `blocks` is less than 1.
        """
        batch, size, width, _ = x.shape
        if size % PATCH_SIZE or size != width:
            raise InputShapeError(
                "DINOv2 expects images of shape (batch, size, size, 1 or 3), where size (data.size) is a "
                f"multiple of {PATCH_SIZE}, not {size} x {width} pixels."
            )
        if self.blocks < 1:
            raise UserError(f"model.options.blocks must be at least 1, not {self.blocks}.")
        grid_size = size // PATCH_SIZE
        patches = x.reshape(batch, grid_size, PATCH_SIZE, grid_size, -1).swapaxes(2, 3)
        x = self._apply_dense(patches.reshape(batch, grid_size**2, -1), "patches", self.width)
        x = PositionEmbedding(grid_size, self.trained_grid, name="positions")(x)
        block_outputs = []
        for block in range(self.blocks):
            x = x + self._apply_attention(_normalize_tokens(x), f"{block}.attention")
            x = x + self._apply_mlp(_normalize_tokens(x), f"{block}.mlp")
            block_outputs.append(_normalize_tokens(x))
        return block_outputs

    @nn.nowrap
    def _apply_attention(self, x: Tokens, name: str) -> Tokens:
        def project_to_heads(projection: str) -> Array:
            projected = self._apply_dense(x, f"{name}.{projection}", self.width)
            return projected.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

        query = project_to_heads("query")
        key = project_to_heads("key")
        value = project_to_heads("value")
        attention_weights = row_softmax(query @ key.swapaxes(2, 3) / (self.width / self.heads) ** 0.5)
        merged_heads = (attention_weights @ value).swapaxes(1, 2).reshape(x.shape)
        return self._apply_dense(merged_heads, f"{name}.output", self.width)

    @nn.nowrap
    def _apply_mlp(self, x: Tokens, name: str) -> Tokens:
        x = self._apply_dense(x, f"{name}.fc1", self.hidden * (2 if self.gated else 1))
        if self.gated:
            x = nn.silu(x[..., : self.hidden]) * x[..., self.hidden :]  # SwiGLU activation.
        else:
            x = x * (jax.lax.erf(x / 2**0.5) + 1) * 0.5  # Exact (erf) GELU activation.
        return self._apply_dense(x, f"{name}.fc2", self.width)

    @nn.nowrap
    def _apply_dense(self, x: Array, name: str, features: int) -> Array:
        return nn.Dense(features, dtype=self.dtype, name=name)(x)


class PositionEmbedding(nn.Module):
    """Adds interpolated position embeddings to the patch tokens, and prepends the class token.

    Attributes:
        grid_size: The side of the input's patch grid.
        trained_grid_size: The side of the stored embeddings' grid.
    """

    grid_size: int
    trained_grid_size: int

    @nn.compact
    def __call__(self, patches: Tokens) -> Float[Array, "batch tokens+1 width"]:
        batch, _, width = patches.shape
        embeddings = self.param("grid", nn.initializers.normal(0.02), (self.trained_grid_size**2, width))
        class_token = self.param("class_token", nn.initializers.normal(0.02), (1, 1, width))
        resize_matrix = create_bicubic_matrix(self.grid_size, self.trained_grid_size)
        patches = patches + (np.kron(resize_matrix, resize_matrix) @ embeddings)[None]
        return jnp.concatenate([jnp.broadcast_to(class_token, (batch, 1, width)), patches], axis=1)


@jax.jit
def row_softmax(x: Array) -> Array:
    """Apply softmax along the last axis. ONNX export matches this function's name to emit one operator."""
    return nn.softmax(x)


@jax.jit
def layer_norm(x: Tokens, scale: Float[Array, "width"]) -> Tokens:
    """Apply layer normalization with no bias. ONNX export matches this name to emit one operator."""
    centered = x - x.mean(axis=-1, keepdims=True)
    variance = jnp.square(centered).mean(axis=-1, keepdims=True)
    return centered * jax.lax.rsqrt(variance + NORM_EPSILON) * scale[None, None].astype(x.dtype)


def _normalize_tokens(x: Tokens) -> Tokens:
    return layer_norm(x, np.ones(x.shape[-1], np.float32))


def create_bicubic_matrix(output_size: int, input_size: int) -> Float[np.ndarray, "outputs inputs"]:
    """Return PyTorch's bicubic interpolation as a matrix.

    Its Keys kernel has a = -0.75; JAX uses a = -0.5.
    """
    centers = (np.arange(output_size)[:, None] + 0.5) * input_size / output_size - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    distances = np.abs(centers - taps)
    inner_weights = 1.25 * distances**3 - 2.25 * distances**2 + 1
    outer_weights = -0.75 * (distances**3 - 5 * distances**2 + 8 * distances - 4)
    weights = np.where(distances <= 1, inner_weights, outer_weights)
    one_hot_taps = np.eye(input_size)[taps.clip(0, input_size - 1)]
    return np.einsum("ot,oti->oi", weights, one_hot_taps).astype(np.float32)
