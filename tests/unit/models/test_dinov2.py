import jax
import numpy as np
import pytest
import safetensors.numpy
from scipy.special import erf, softmax

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.dinov2 import create_bicubic_matrix
from lbpnet_jax.models.pretrained.loading import load_pretrained_params
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.hub_weights import create_dinov2_state_dict, normalize_rgb_image

pytestmark = pytest.mark.unit


def embed_patches_in_numpy(tensors, image):
    """Return the class token and the four patch tokens of a 28 x 28 image."""
    pixels = normalize_rgb_image(image)
    projection = "embeddings.patch_embeddings.projection"
    positions = tensors["embeddings.position_embeddings"][0]
    position_grid = positions[1:].reshape(37, 37, -1)
    resize_matrix = create_bicubic_matrix(2, 37)
    tokens = [tensors["embeddings.cls_token"][0, 0] + positions[0]]
    for row, column in np.ndindex(2, 2):
        patch = pixels[14 * row : 14 * (row + 1), 14 * column : 14 * (column + 1)]
        embedding = np.einsum("hwc,ochw->o", patch, tensors[f"{projection}.weight"])
        position = np.einsum("r,c,rco->o", resize_matrix[row], resize_matrix[column], position_grid)
        tokens.append(embedding + tensors[f"{projection}.bias"] + position)
    return np.array(tokens)


def compute_features_in_numpy(tensors, image):
    """Run one block with unfolded layer norms and LayerScale, and average the patch tokens."""

    def get_tensor(name):
        return tensors[f"encoder.layer.0.{name}"]

    def standardize_tokens(x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)

    def apply_layer_norm(name, x):
        return standardize_tokens(x) * get_tensor(f"{name}.weight") + get_tensor(f"{name}.bias")

    def apply_dense(name, x):
        return x @ get_tensor(f"{name}.weight").T + get_tensor(f"{name}.bias")

    def project_to_heads(name, x):
        return np.split(apply_dense(f"attention.attention.{name}", apply_layer_norm("norm1", x)), 6, axis=1)

    x = embed_patches_in_numpy(tensors, image)
    heads = zip(*(project_to_heads(name, x) for name in ("query", "key", "value")), strict=True)
    attended = np.hstack([softmax(query @ key.T / 8, axis=1) @ value for query, key, value in heads])
    x = x + apply_dense("attention.output.dense", attended) * get_tensor("layer_scale1.lambda1")
    hidden = apply_dense("mlp.fc1", apply_layer_norm("norm2", x))
    hidden = hidden * (1 + erf(hidden / np.sqrt(2))) / 2
    x = x + apply_dense("mlp.fc2", hidden) * get_tensor("layer_scale2.lambda1")
    return standardize_tokens(x)[1:].mean(0)


def test_folded_weights_match_unfolded_numpy_model(tmp_path):
    rng = np.random.default_rng(0)
    tensors = create_dinov2_state_dict(rng)
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file(tensors, path)
    model = ModelSpec("dinov2", {"blocks": 1})
    params = load_pretrained_params(model, model.compute_param_shapes(28, 3), str(path)).params
    images = rng.integers(0, 256, (2, 28, 28, 3), np.uint8)
    actual = jax.jit(model.compute_features)(params, {"image": images})
    expected = [compute_features_in_numpy(tensors, image) for image in images]
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_bicubic_matrix_matches_pytorch():
    # The expected values are from torch.nn.functional.interpolate with mode="bicubic".
    expected = [2.055556, 2.0, 6.277778]
    np.testing.assert_allclose(create_bicubic_matrix(3, 5) @ [1, 4, 2, 8, 5], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("block_count", "size", "message"), [(1, 30, "multiple of 14, not 30"), (0, 28, "at least 1, not 0")]
)
def test_invalid_configuration_is_rejected(block_count, size, message):
    with pytest.raises(UserError, match=message):
        ModelSpec("dinov2", {"blocks": block_count}).compute_param_shapes(size, 3)
