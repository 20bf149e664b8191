"""Linear probes, their feature cache, and the out-of-distribution check of a trained backbone."""

import collections
from unittest import mock

import jax
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import lbpnet_jax
from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.inference import frames
from lbpnet_jax.inference.jax_backend import ShardedFunction
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.training import checkpoints, ridge_regression
from lbpnet_jax.training.feature_cache import FeatureCache
from tests.helpers.interruption import interrupt_at_step
from tests.helpers.small_runs import (
    PROBE_OVERRIDES,
    ShallowBackbone,
    create_small_config,
    read_csv_rows,
    read_test_scores,
)

pytestmark = pytest.mark.integration

IMAGE_COUNT = 63  # 36 training images, which the run samples for over 8 epochs, and 27 test images.
VIEW_SHAPES = {"image": (8, 8, 1)}
VIEW_BATCH = {"image": np.random.default_rng(0).integers(0, 256, (3, 8, 8, 1), np.uint8)}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def forward_counts(monkeypatch):
    """The number of backbone passes for each distinct view."""
    counts = collections.Counter()
    call_function = ShardedFunction.__call__

    def count_views(self, batch, size):
        counts.update(view.tobytes() for view in batch["image"])
        return call_function(self, batch, size)

    monkeypatch.setattr(ShardedFunction, "__call__", count_views)
    return counts


@pytest.fixture
def backbone():
    model = ModelSpec("shallow")
    return model, jax.device_get(model.init_params(0, 8, 1))


def train_probe(captures, workdir, changes=None):
    return lbpnet_jax.train(create_small_config(captures, PROBE_OVERRIDES | (changes or {})), workdir)


def test_probe_training_has_no_redundant_computation(captures, tmp_path, monkeypatch, forward_counts):
    extract_views = mock.Mock(wraps=frames.extract_views)
    solve_ridge = mock.Mock(wraps=ridge_regression.solve_ridge)
    monkeypatch.setattr(frames, "extract_views", extract_views)
    monkeypatch.setattr(ridge_regression, "solve_ridge", solve_ridge)
    train_probe(captures, tmp_path / "run")
    assert extract_views.call_count == IMAGE_COUNT
    assert solve_ridge.call_count == 1
    # The backbone runs once on each image, and once on its horizontal flip.
    assert list(forward_counts.values()) == [1] * 2 * IMAGE_COUNT


def test_cached_scores_match_the_saved_detector(captures, tmp_path):
    train_probe(captures, tmp_path / "run")
    rows = read_csv_rows(tmp_path / "run/scores-dev.csv") + read_csv_rows(tmp_path / "run/scores-eval.csv")
    detector = lbpnet_jax.load(tmp_path / "run/detector.safetensors")
    predictions = detector.predict(captures.parent / row["test_label"] for row in rows)
    expected = [float(row["score"]) for row in rows]
    assert [prediction.score for prediction in predictions] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("overrides", "expected_miss_count"),
    [
        pytest.param({"optimizer.weight_decay": 1.0}, 0, id="ridge_penalty"),
        pytest.param({"data.size": 33}, 2 * IMAGE_COUNT, id="views"),
        # The seed determines the backbone's random weights.
        pytest.param({"seed": 1}, 2 * IMAGE_COUNT, id="weights"),
    ],
)
def test_cache_misses_only_if_backbone_inputs_change(
    captures, tmp_path, forward_counts, overrides, expected_miss_count
):
    train_probe(captures, tmp_path / "first")
    forward_counts.clear()
    train_probe(captures, tmp_path / "second", overrides)
    assert forward_counts.total() == expected_miss_count


def test_cached_features_equal_computed_features(backbone):
    model, params = backbone
    actual = FeatureCache(model, params, VIEW_SHAPES).get_features(VIEW_BATCH)
    np.testing.assert_allclose(actual, model.compute_features(params, VIEW_BATCH), rtol=1e-5)


def test_only_corrupt_cache_entries_are_recomputed(backbone, cache_directory, forward_counts):
    model, params = backbone
    expected = FeatureCache(model, params, VIEW_SHAPES).get_features(VIEW_BATCH)
    truncated_path, reversed_path, _ = cache_directory.glob("*/features/*/*")
    truncated_path.write_bytes(b"")
    reversed_path.write_bytes(reversed_path.read_bytes()[::-1])
    # The feature cache key excludes the head's parameters, so changing them causes no cache miss.
    params |= {"head": jax.tree.map(np.ones_like, params["head"])}
    np.testing.assert_array_equal(FeatureCache(model, params, VIEW_SHAPES).get_features(VIEW_BATCH), expected)
    assert sorted(forward_counts.values()) == [1, 2, 2]


def test_changed_network_code_invalidates_the_cache(backbone, monkeypatch):
    model, params = backbone
    original = FeatureCache(model, params, VIEW_SHAPES).get_features(VIEW_BATCH)
    compute_maps = ShallowBackbone.maps
    monkeypatch.setattr(ShallowBackbone, "maps", lambda self, x: [2 * y for y in compute_maps(self, x)])
    jax.clear_caches()
    doubled = FeatureCache(model, params, VIEW_SHAPES).get_features(VIEW_BATCH)
    jax.clear_caches()
    np.testing.assert_allclose(doubled, 2 * original, rtol=1e-5)


def test_unwritable_cache_only_logs_one_warning(cache_directory, captures, tmp_path, caplog):
    cache_directory.write_text("a file in place of the directory")
    assert train_probe(captures, tmp_path / "run")["test"]["eer"] < 0.1
    assert [record.levelname for record in caplog.records if record.module == "feature_cache"] == ["WARNING"]


def test_resume_without_the_cache_is_bit_identical(captures, tmp_path, monkeypatch):
    config = create_small_config(
        captures, PROBE_OVERRIDES | {"augment.distorted_patch": 20, "train.steps": 8}
    )
    lbpnet_jax.train(config, tmp_path / "uninterrupted")
    interrupt_at_step(3, monkeypatch, config, tmp_path / "resumed")
    assert checkpoints.list_checkpoint_steps(tmp_path / "resumed/checkpoints") == [3]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty_cache"))
    lbpnet_jax.train(config, tmp_path / "resumed")
    assert read_test_scores(tmp_path / "resumed") == read_test_scores(tmp_path / "uninterrupted")


@pytest.mark.parametrize("optimizer", ["ridge", "sgd"])
def test_out_of_distribution_input_is_rejected_by_every_backend(optimizer, captures, tmp_path):
    metrics = train_probe(
        captures, tmp_path / "run", {"optimizer.name": optimizer, "optimizer.weight_decay": 0.05}
    )
    assert metrics["test"]["unassessed"] == 0
    detector = lbpnet_jax.load(tmp_path / "run/detector.safetensors")
    onnx_path = tmp_path / "detector.onnx"
    onnx_path.write_bytes(export_onnx(detector)[0])

    stripes = np.tile(np.uint8([255, 255, 255, 200]).repeat(9)[:34], (34, 1))
    images = np.stack([Image.open(captures.parent / "test/live/4-0.png"), stripes])
    for loaded in (detector, lbpnet_jax.load(onnx_path)):
        codes = [prediction.reason_code for prediction in loaded.predict(list(images))]
        assert codes == [ReasonCode.NONE, ReasonCode.OUT_OF_DISTRIBUTION]
    (scores,) = onnxruntime.InferenceSession(onnx_path).run(None, {"image": images[..., None]})
    assert scores[0] > scores[1] == 0
