import jax
import numpy as np
import pytest
import safetensors.numpy

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.pretrained.loading import load_pretrained_params
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.hub_weights import create_resnet50_state_dict, normalize_rgb_image

pytestmark = pytest.mark.unit


def extract_windows(x, size, stride, fill_value=0):
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=fill_value)
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def compute_features_in_numpy(tensors, image):
    """Run ResNet-50 as PyTorch does, in CHW order with unfolded batch norms, and pool each stage."""

    def apply_conv_norm(x, conv_name, norm_name, stride=1):
        kernel = tensors[f"{conv_name}.weight"]
        y = np.einsum("chwij,ocij->hwo", extract_windows(x, kernel.shape[-1], stride), kernel, optimize=True)
        y = (y - tensors[f"{norm_name}.running_mean"]) / np.sqrt(tensors[f"{norm_name}.running_var"] + 1e-5)
        return (y * tensors[f"{norm_name}.weight"] + tensors[f"{norm_name}.bias"]).transpose(2, 0, 1)

    x = apply_conv_norm(normalize_rgb_image(image).transpose(2, 0, 1), "conv1", "bn1", 2).clip(0)
    pooled = [x.mean((1, 2))]
    x = extract_windows(x, 3, 2, -np.inf).max((3, 4))
    for stage, depth, stride in (("layer1", 3, 1), ("layer2", 4, 2)):
        for block in range(depth):
            name = f"{stage}.{block}"
            y = apply_conv_norm(x, f"{name}.conv1", f"{name}.bn1").clip(0)
            y = apply_conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride if block == 0 else 1).clip(0)
            y = apply_conv_norm(y, f"{name}.conv3", f"{name}.bn3")
            if block == 0:
                x = apply_conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = (x + y).clip(0)
        pooled.append(x.mean((1, 2)))
    return np.concatenate(pooled)


def test_folded_weights_match_unfolded_numpy_model(tmp_path):
    rng = np.random.default_rng(0)
    tensors = create_resnet50_state_dict(rng)
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file(tensors, path)
    model = ModelSpec("resnet")
    params = load_pretrained_params(model, model.compute_param_shapes(38, 3), str(path)).params
    images = rng.integers(0, 256, (2, 38, 38, 3), np.uint8)
    actual = jax.jit(model.compute_features)(params, {"image": images})
    expected = [compute_features_in_numpy(tensors, image) for image in images]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("stage_count", [0, 5])
def test_out_of_range_stage_count_is_rejected(stage_count):
    with pytest.raises(UserError, match=f"stages must be from 1 to 4, not {stage_count}"):
        ModelSpec("resnet", {"stages": stage_count}).compute_param_shapes(32, 3)
