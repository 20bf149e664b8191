import hashlib
import json

import huggingface_hub
import jax
import numpy as np
import pytest
import safetensors.numpy

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.googlenet import GoogLeNet
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.models.pretrained.caffemodel import read_caffemodel
from lbpnet_jax.models.pretrained.loading import load_pretrained_params, read_backbone_options
from lbpnet_jax.models.pretrained.sources import WEIGHTS, WeightSource
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.caffe_reference import TINY_CAFFEMODEL, write_v1_caffemodel
from tests.helpers.hub_weights import create_dinov2_state_dict, create_resnet50_state_dict

pytestmark = pytest.mark.unit


def create_param_shapes(**kernel_shapes):
    return {
        name: {"kernel": np.zeros(shape), "bias": np.zeros(shape[-1])}
        for name, shape in kernel_shapes.items()
    }


def load_params(network, shapes, weights):
    return load_pretrained_params(ModelSpec(network), shapes, str(weights)).params


TINY_SHAPES = create_param_shapes(conv1=(3, 3, 2, 50), ip1=(600, 3), ip2=(3, 2))
STEM_SHAPES = create_param_shapes(conv1=(3, 3, 2, 4))
GOOGLENET_HIDDEN_LAYERS = ["stem", "loss1/conv", "loss1/fc", "loss2/conv", "loss2/fc"]
GOOGLENET_LAYERS = [*GOOGLENET_HIDDEN_LAYERS, *GoogLeNet().classifiers]


def test_every_layer_except_classifier_is_loaded():
    actual = load_params("lbpnet", TINY_SHAPES | create_param_shapes(ip2=(3, 25)), TINY_CAFFEMODEL)
    stored = read_caffemodel(TINY_CAFFEMODEL)
    np.testing.assert_equal(actual, {name: stored[name] for name in ("conv1", "ip1")})


def test_random_weights_load_no_layers():
    assert load_params("lbpnet", TINY_SHAPES, "random") == {}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("", "cannot be ''"),
        ("Random", "cannot be 'Random'"),
        ("imagenet", "no ImageNet weights"),
        ("weights/absent.caffemodel", "There is no file"),
        ("weights/absent.safetensors", "There is no file"),
        pytest.param(__file__, r"a \.caffemodel or \.safetensors file", id="unsupported_suffix"),
    ],
)
def test_invalid_weights_value_is_rejected(weights, message):
    with pytest.raises(UserError, match=message):
        load_params("lbpnet", TINY_SHAPES, weights)


@pytest.mark.parametrize(
    ("kernel_shapes", "message"),
    [({"conv2": (5, 5, 20, 50)}, "conv2 is missing"), ({"ip1": (600, 4)}, r"ip1 .* not \(600, 4\)")],
)
def test_mismatched_layer_is_rejected(kernel_shapes, message):
    with pytest.raises(UserError, match=message):
        load_params("lbpnet", TINY_SHAPES | create_param_shapes(**kernel_shapes), TINY_CAFFEMODEL)


def test_non_finite_weights_are_rejected(tmp_path):
    path = write_v1_caffemodel(tmp_path / "nan.caffemodel", {"fc": (np.full((2, 3), np.nan), np.ones(2))})
    with pytest.raises(UserError, match="not finite"):
        load_params("lbpnet", create_param_shapes(fc=(3, 2)), path)


@pytest.mark.parametrize("suffix", [".caffemodel", ".safetensors"])
@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Not found</html>", TINY_CAFFEMODEL.read_bytes()[:5000]],
    ids=["empty", "html", "truncated"],
)
def test_corrupt_file_error_includes_file_name(tmp_path, suffix, content):
    path = tmp_path / f"weights{suffix}"
    path.write_bytes(content)
    with pytest.raises(UserError, match=path.name):
        load_params("lbpnet", TINY_SHAPES, path)


def load_googlenet_layers(directory, stored_layers):
    blobs_by_layer = dict.fromkeys(stored_layers, (np.ones((2, 128)), np.ones(2)))
    path = write_v1_caffemodel(directory / "googlenet.caffemodel", blobs_by_layer)
    return list(
        load_params("googlenet", create_param_shapes(**dict.fromkeys(GOOGLENET_LAYERS, (128, 2))), path)
    )


def test_complete_auxiliary_heads_load_without_warning(tmp_path, caplog):
    assert load_googlenet_layers(tmp_path, GOOGLENET_LAYERS) == GOOGLENET_HIDDEN_LAYERS
    assert not caplog.text


def test_absent_auxiliary_heads_are_skipped_with_warning(tmp_path, caplog):
    assert load_googlenet_layers(tmp_path, ["stem", "loss3/classifier"]) == ["stem"]
    assert "loss1, which starts from random weights" in caplog.text
    assert "loss2, which starts from random weights" in caplog.text


def test_incomplete_auxiliary_head_is_rejected(tmp_path):
    with pytest.raises(UserError, match="loss1/fc is missing"):
        load_googlenet_layers(tmp_path, ["stem", "loss1/conv"])


@pytest.mark.real_data
def test_bvlc_googlenet_loads_without_auxiliary_heads(real_data):
    shapes = jax.eval_shape(GoogLeNet().init, jax.random.key(0), np.zeros((1, 224, 224, 3)))["params"]
    params = load_params("googlenet", shapes, real_data / "weights/bvlc_googlenet.caffemodel")
    assert set(shapes) - set(params) == {name for name in shapes if name.startswith("loss")}


def test_imagenet_weights_resolve_through_registry_entry(monkeypatch):
    sha256 = hashlib.sha256(TINY_CAFFEMODEL.read_bytes()).hexdigest()
    monkeypatch.setenv("LBPNET_WEIGHTS", str(TINY_CAFFEMODEL.parent))
    monkeypatch.setitem(WEIGHTS, "tiny", WeightSource(TINY_CAFFEMODEL.name, "", (f"sha256:{sha256}",), "MIT"))
    monkeypatch.setitem(NETWORKS, "lbpnet", NETWORKS["lbpnet"]._replace(imagenet_weights="tiny"))
    pretrained = load_pretrained_params(ModelSpec("lbpnet"), TINY_SHAPES, "imagenet")
    assert pretrained.params["conv1"]["kernel"].any()
    assert pretrained.files == [
        {"name": "tiny.caffemodel", "sha256": sha256, "address": "", "licence": "MIT"}
    ]


@pytest.fixture
def fake_hub(tmp_path, monkeypatch):
    """Serves one ResNet stem as timm/other, and as the pinned revision of timm/resnet50.a1_in1k."""
    path = tmp_path / "model.safetensors"
    tensors = {f"bn1.{name}": np.ones(4) for name in ("weight", "bias", "running_mean", "running_var")}
    safetensors.numpy.save_file(tensors | {"conv1.weight": np.ones((4, 2, 3, 3))}, path)
    paths = {
        ("timm/other", "main"): str(path),
        ("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"): str(path),
    }

    def get_file_path(repository, name, revision, cache_dir):
        return paths[repository, revision]

    monkeypatch.delenv("LBPNET_WEIGHTS", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", get_file_path)
    for function_name in ("try_to_load_from_cache", "get_hf_file_metadata"):
        monkeypatch.setattr(huggingface_hub, function_name, lambda *_, **__: None)


@pytest.mark.usefixtures("fake_hub")
def test_unpinned_repository_loads_from_main_branch():
    assert load_params("resnet", STEM_SHAPES, "timm/other")["conv1"]["kernel"].any()


@pytest.mark.usefixtures("fake_hub")
@pytest.mark.parametrize("weights", ["imagenet", "timm/resnet50.a1_in1k"])
def test_pinned_repository_is_verified_by_checksum(weights):
    with pytest.raises(UserError, match="expected checksum"):
        load_params("resnet", STEM_SHAPES, weights)


@pytest.mark.usefixtures("fake_hub")
def test_unknown_repository_error_explains_manual_download():
    with pytest.raises(UserError, match=r"huggingface\.co/timm/unknown.*DIR/timm/unknown/model\.safetensors"):
        load_params("resnet", STEM_SHAPES, "timm/unknown")


def compute_shapes_from_config(directory, network, options, hub_config):
    (directory / "config.json").write_text(json.dumps(hub_config))
    hub_options = read_backbone_options(ModelSpec(network), str(directory / "model.safetensors"))
    return ModelSpec(network, json.loads(json.dumps(hub_options)) | options).compute_param_shapes(28, 3)


@pytest.mark.parametrize(
    ("network", "extra_name"),
    [("dinov2", "embeddings.register_tokens"), ("resnet", "layer1.0.se.fc1.weight"), ("resnet", "layer2.4")],
)
def test_unused_tensors_are_rejected(tmp_path, network, extra_name):
    tensors = (create_dinov2_state_dict if network == "dinov2" else create_resnet50_state_dict)(
        np.random.default_rng(0)
    )
    extra_tensors = {extra_name: np.ones(1, np.float32)}
    if extra_name == "layer2.4":  # "layer2.4" is a whole residual block, so copy every tensor of "layer2.3".
        extra_tensors = {
            extra_name + name[8:]: tensors[name] for name in tensors if name.startswith("layer2.3")
        }
    safetensors.numpy.save_file(tensors | extra_tensors, tmp_path / "w.safetensors")
    model = ModelSpec(network, {"blocks": 1} if network == "dinov2" else {})
    with pytest.raises(UserError, match=extra_name):
        load_pretrained_params(model, model.compute_param_shapes(28, 3), str(tmp_path / "w.safetensors"))


def test_timm_config_selects_the_resnet_depth(tmp_path):
    shapes = compute_shapes_from_config(tmp_path, "resnet", {"stages": 4}, {"architecture": "resnet18"})
    assert shapes["head"]["kernel"].shape == (1024, 2)


def test_transformers_config_selects_the_dinov2_width(tmp_path):
    giant = {"hidden_size": 1536, "num_attention_heads": 24, "use_swiglu_ffn": True, "image_size": 518}
    shapes = compute_shapes_from_config(tmp_path, "dinov2", {"blocks": 1}, giant | {"model_type": "dinov2"})
    assert shapes["0.mlp.fc1"]["kernel"].shape == (1536, 8192)


@pytest.mark.parametrize(
    ("network", "hub_config"), [("resnet", {"architecture": "resnetaa50"}), ("dinov2", {"model_type": "vit"})]
)
def test_config_of_another_architecture_is_rejected(tmp_path, network, hub_config):
    with pytest.raises(UserError, match=next(iter(hub_config.values()))):
        compute_shapes_from_config(tmp_path, network, {}, hub_config)
