"""Training with a user's own network, optimizer and augmentation."""

from typing import ClassVar
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import lbpnet_jax
from lbpnet_jax.config import load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.models.layers import Dense
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.models.network import Network
from tests.helpers.small_runs import DROPOUT_OVERRIDES, TinyNetwork, create_small_config, read_test_scores

pytestmark = pytest.mark.integration


class ConvBlock(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(8, (3, 3), kernel_dilation=2)(x))
        return nn.Dropout(0.1, deterministic=not train)(nn.gelu(x))


class BatchNormModule(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        gain = self.param("gain", nn.initializers.ones, ())
        return gain * nn.Dense(1)(ConvBlock()(x, train).mean(axis=(1, 2)))


class SpectralNormModule(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=True)(nn.Conv(4, (8, 8), strides=8)(x))
        x = nn.MultiHeadAttention(2)(nn.elu(x).reshape(len(x), -1, 4)).mean(axis=1)
        x += jax.random.normal(self.make_rng("noise"), x.shape) if train else 0
        return nn.SpectralNorm(nn.Dense(2))(nn.gelu(x, approximate=False), update_stats=train)


class NestedNetwork(Network):
    """A network with a nested module and a pixel-wise auxiliary head."""

    classifiers: ClassVar = {"head": 1.0, "pixels": 0.5}

    @nn.compact
    def __call__(self, images, keys=None):
        (features,) = TinyNetwork(outputs=4, name="inner")(images, keys)
        return Dense(self.outputs, name="head")(features), nn.Dense(self.outputs, name="pixels")(images / 255)


@pytest.fixture(scope="module", autouse=True)
def custom_networks():
    architectures = {
        "batch_norm": Architecture("Batch norm", lambda **options: BatchNormModule()),
        "spectral_norm": Architecture("Spectral norm", lambda **options: SpectralNormModule()),
        "nested": Architecture("Nested", lambda **options: NestedNetwork()),
    }
    with mock.patch.dict(NETWORKS, architectures):
        yield


@pytest.fixture(scope="module")
def batch_norm_run(captures, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("batch_norm")
    changes = {"model.network": "batch_norm", "optimizer.name": "adamw", "optimizer.learning_rate": 0.05}
    lbpnet_jax.train(create_small_config(captures, changes | {"train.equalized_copies": False}), workdir)
    return workdir


@pytest.fixture(scope="module")
def spectral_norm_detector(captures, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("spectral_norm")
    config = create_small_config(captures, {"model.network": "spectral_norm", "train.steps": 20})
    config.optimizer.custom = optax.chain(
        optax.MultiSteps(optax.adamw(1e-3, weight_decay=0.5), 2).gradient_transformation(),
        optax.contrib.reduce_on_plateau(),
    )
    lbpnet_jax.train(config, workdir)
    return lbpnet_jax.load(workdir / "detector.safetensors")


def create_custom_config(captures, optimizer):
    changes = {"optimizer.frozen": "conv", "train.steps": 3, "seed": 1}
    config = create_small_config(captures, DROPOUT_OVERRIDES | changes)
    config.optimizer.custom = optimizer
    config.augment.custom = lambda key, image: image + jax.random.normal(key, image.shape)
    return config


def create_zeroing_optimizer():
    return optax.stateless(lambda _, params: jax.tree.map(lambda leaf: -leaf, params))


@pytest.fixture(scope="module")
def adagrad_run(captures, tmp_path_factory):
    """An Adagrad run whose updates are negligible only if the large initial accumulator is used."""
    workdir = tmp_path_factory.mktemp("adagrad")
    lbpnet_jax.train(
        create_custom_config(captures, optax.adagrad(1.0, initial_accumulator_value=1e30)), workdir
    )
    return workdir


def test_batch_statistics_are_recomputed_after_training(batch_norm_run):
    """Without recomputation, a short run's moving averages would give every image the same verdict."""
    assert all(
        (score >= 0.5) == ("/live/" in path) for path, score in read_test_scores(batch_norm_run).items()
    )


def test_exported_flax_module_requires_no_registration(batch_norm_run, captures, tmp_path, monkeypatch):
    expected = read_test_scores(batch_norm_run)
    (tmp_path / "a.onnx").write_bytes(
        export_onnx(lbpnet_jax.load(batch_norm_run / "detector.safetensors"))[0]
    )
    monkeypatch.delitem(NETWORKS, "batch_norm")
    predictions = lbpnet_jax.load(tmp_path / "a.onnx").predict(captures.parent / path for path in expected)
    assert [prediction.score for prediction in predictions] == pytest.approx(
        list(expected.values()), abs=1e-4
    )


def test_unregistered_network_error_suggests_the_code_flag(batch_norm_run, monkeypatch):
    monkeypatch.delitem(NETWORKS, "batch_norm")
    with pytest.raises(UserError, match="--code=FILE"):
        lbpnet_jax.load(batch_norm_run / "detector.safetensors")


def test_frozen_batch_statistics_are_unchanged(spectral_norm_detector):
    stats = spectral_norm_detector.backend.params["module"]["batch_stats"]["BatchNorm_0"]
    assert {name: set(values) for name, values in stats.items()} == {"mean": {0}, "var": {1}}


def test_module_state_persists_across_training_steps(spectral_norm_detector):
    variables = spectral_norm_detector.backend.params["module"]
    expected = np.linalg.norm(variables["params"]["Dense_0"]["kernel"], 2)
    assert variables["batch_stats"]["SpectralNorm_0"]["Dense_0/kernel/sigma"] == pytest.approx(
        expected, rel=0.02
    )


def test_attention_module_exports_to_onnx(spectral_norm_detector):
    assert export_onnx(spectral_norm_detector)[1] < 1e-4


def test_nested_network_with_a_pixel_wise_head_reloads(captures, tmp_path):
    config = create_small_config(captures, {"model.network": "nested", "optimizer.learning_rate": 0.001})
    assert lbpnet_jax.train(config, tmp_path)["test"]["eer"] < 0.1
    detector = lbpnet_jax.load(tmp_path / "detector.safetensors")
    (prediction,) = detector.predict(captures.parent / "test/live/4-0.png")
    assert prediction.score == pytest.approx(read_test_scores(tmp_path)["test/live/4-0.png"], abs=1e-5)


@pytest.mark.parametrize(("layer", "tolerance"), [("conv", 0), ("head", 1e-6)], ids=["frozen", "trained"])
def test_custom_optimizer_starts_from_its_initial_state(layer, tolerance, adagrad_run):
    backend = lbpnet_jax.load(adagrad_run / "detector.safetensors").backend
    expected = backend.model.init_params(1, 34, 1)[layer]["kernel"]
    np.testing.assert_allclose(backend.params[layer]["kernel"], expected, rtol=0, atol=tolerance)


def test_stored_config_with_code_fields_is_rejected(adagrad_run):
    with pytest.raises(UserError, match=r"augment\.custom"):
        load_config(adagrad_run / "config.json")


def test_changed_custom_optimizer_is_rejected(adagrad_run, captures):
    with pytest.raises(UserError, match=r"optimizer\.custom was"):
        lbpnet_jax.train(create_custom_config(captures, create_zeroing_optimizer()), adagrad_run)


def test_chance_level_run_emits_warning(captures, tmp_path):
    metrics = lbpnet_jax.train(create_custom_config(captures, create_zeroing_optimizer()), tmp_path)
    assert any("ended at chance" in warning for warning in metrics["warnings"])
