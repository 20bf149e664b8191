"""Compares this package's backbone features with those of transformers and timm.

    pip install torch transformers timm
    python tests/manual/hub/check.py facebook/dinov2-small timm/resnet18.a1_in1k microsoft/resnet-50 \
        random-giant

random-giant is a small DINOv2 with random weights and SwiGLU MLPs, like those of DINOv2-giant.
"""

import sys
import tempfile
from typing import NamedTuple

import jax
import numpy as np
import torch
import transformers

from lbpnet_jax.models.backbone import normalize_imagenet
from lbpnet_jax.models.pretrained.loading import load_pretrained_params, read_backbone_options
from lbpnet_jax.models.spec import ModelSpec

IMAGE_SIZE = 112


class FeaturePair(NamedTuple):
    actual: np.ndarray
    expected: np.ndarray


def compute_jax_features(network, options, weights, images):
    model = ModelSpec(network, read_backbone_options(ModelSpec(network), weights) | options)
    params = load_pretrained_params(model, model.compute_param_shapes(IMAGE_SIZE, 3), weights).params
    return np.asarray(jax.jit(model.compute_features)(params, {"image": images}))


def save_random_swiglu_model(directory):
    config = transformers.Dinov2Config(
        use_swiglu_ffn=True, hidden_size=96, num_attention_heads=4, num_hidden_layers=5, image_size=70
    )
    model = transformers.Dinov2Model(config)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(directory)


def pool_feature_maps(feature_maps):
    return torch.cat([feature_map.mean((2, 3)) for feature_map in feature_maps], 1).numpy()


def compute_feature_pair(name, images, directory):
    x = torch.tensor(np.asarray(normalize_imagenet(images))).permute(0, 3, 1, 2)
    if name.startswith("timm/"):
        import timm

        model = timm.create_model(f"hf-hub:{name}", pretrained=True, features_only=True).eval()
        return FeaturePair(
            compute_jax_features("resnet", {"stages": 4}, name, images), pool_feature_maps(model(x))
        )
    weights = name
    if name == "random-giant":
        save_random_swiglu_model(directory)
        name = directory
        weights = f"{directory}/model.safetensors"
    model = transformers.AutoModel.from_pretrained(name).eval()
    states = model(x, output_hidden_states=True).hidden_states
    if model.config.model_type == "resnet":
        # Skip the stem's 64 features, because transformers returns the stem's output only after max pooling.
        actual = compute_jax_features("resnet", {"stages": 4}, weights, images)[:, 64:]
        return FeaturePair(actual, pool_feature_maps(states[1:]))
    normalized = [torch.nn.functional.layer_norm(state, state.shape[-1:], eps=1e-6) for state in states[-4:]]
    expected = torch.cat([tokens[:, 1:].mean(1) for tokens in normalized], 1).numpy()
    return FeaturePair(compute_jax_features("dinov2", {"blocks": len(states) - 1}, weights, images), expected)


def main():
    images = np.random.default_rng(0).integers(0, 256, (2, IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
    for name in sys.argv[1:]:
        with torch.no_grad(), tempfile.TemporaryDirectory() as directory:
            actual, expected = compute_feature_pair(name, images, directory)
        relative_error = np.abs(actual - expected).max() / np.abs(expected).max()
        print(f"{name}: {actual.shape[1]} features, with a maximum relative error of {relative_error:.0e}")
        assert relative_error < 1e-4


if __name__ == "__main__":
    main()
