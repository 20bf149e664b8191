import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from scipy.signal import correlate

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.layers import Conv
from lbpnet_jax.models.pretrained.hub_layouts import read_safetensors

pytestmark = pytest.mark.unit

NORM_BY_CONV = {
    "conv1": "bn1",
    "layer1.0.conv2": "layer1.0.bn2",
    "layer2.0.downsample.0": "layer2.0.downsample.1",
}
TRANSFORMERS_NAME_BY_CONV = {
    "conv1": "resnet.embedder.embedder",
    "layer1.0.conv2": "resnet.encoder.stages.0.layers.0.layer.1",
    "layer2.0.downsample.0": "resnet.encoder.stages.1.layers.0.shortcut",
}
NORM_PARAMETERS = ("weight", "bias", "running_mean", "running_var")


@pytest.fixture
def timm_tensors():
    rng = np.random.default_rng(0)
    tensors = {}
    for conv_name, norm_name in NORM_BY_CONV.items():
        tensors[f"{conv_name}.weight"] = rng.standard_normal((4, 2, 3, 3), np.float32)
        tensors |= {f"{norm_name}.{name}": rng.random(4, np.float32) / 100 for name in NORM_PARAMETERS}
    return tensors


def convert_tensors(tensors, directory):
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    return read_safetensors(directory / "model.safetensors")


@pytest.mark.parametrize(("conv_name", "norm_name"), NORM_BY_CONV.items())
def test_folded_layer_equals_convolution_then_batch_norm(timm_tensors, tmp_path, conv_name, norm_name):
    x = np.random.default_rng(1).standard_normal((2, 5, 6), np.float32)
    scale, shift, mean, variance = (timm_tensors[f"{norm_name}.{name}"] for name in NORM_PARAMETERS)
    y = np.stack([correlate(x, kernel, "valid")[0] for kernel in timm_tensors[f"{conv_name}.weight"]], -1)
    expected = (y - mean) / np.sqrt(variance + 1e-5) * scale + shift
    params = convert_tensors(timm_tensors, tmp_path)[conv_name]
    with jax.default_matmul_precision("float32"):
        actual = Conv(4, 3).apply({"params": params}, jnp.asarray(x.transpose(1, 2, 0)[None]))
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_transformers_layout_yields_same_params_as_timm(timm_tensors, tmp_path):
    tensors = {}
    for conv_name, prefix in TRANSFORMERS_NAME_BY_CONV.items():
        tensors[f"{prefix}.convolution.weight"] = timm_tensors[f"{conv_name}.weight"]
        for name in NORM_PARAMETERS:
            tensors[f"{prefix}.normalization.{name}"] = timm_tensors[f"{NORM_BY_CONV[conv_name]}.{name}"]
    np.testing.assert_equal(convert_tensors(tensors, tmp_path), convert_tensors(timm_tensors, tmp_path))


def test_unexpected_tensor_is_rejected(timm_tensors, tmp_path):
    with pytest.raises(UserError, match=r"unexpected tensors: layer1\.0\.se\.fc1\.weight"):
        convert_tensors(timm_tensors | {"layer1.0.se.fc1.weight": np.ones(4, np.float32)}, tmp_path)
