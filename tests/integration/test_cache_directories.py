"""The cache directories: their size limits, the `cache` command, and a user without a home directory."""

import hashlib
import os
import pwd

import jax
import numpy as np
import pytest

from lbpnet_jax import runtime
from lbpnet_jax.data.datasets import prepared
from lbpnet_jax.errors import UserError
from lbpnet_jax.models.pretrained import downloads
from lbpnet_jax.models.pretrained.sources import WeightSource
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.system import caches
from lbpnet_jax.training.feature_cache import FeatureCache
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.integration

KEY = "0" * 32


@pytest.fixture(params=["undefined", "unwritable"])
def unusable_home_directory(request, monkeypatch, tmp_path):
    for name in ("HOME", "XDG_CACHE_HOME", "TFDS_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    if request.param == "unwritable":
        (tmp_path / "file").touch()
        monkeypatch.setenv("HOME", str(tmp_path / "file/home"))
    yield
    caches.remove_temporary_directories()


def compute_features(image_count):
    model = ModelSpec("shallow")
    cache = FeatureCache(model, jax.device_get(model.init_params(0, 8, 1)), {"image": (8, 8, 1)})
    images = np.stack([generate_texture(seed, live=True, size=8) for seed in range(image_count)])
    return cache.get_features({"image": images[..., None]})


def test_features_are_computed_without_home_directory(unusable_home_directory):
    assert len(compute_features(2)) == 2


def test_compilation_cache_is_skipped_without_home_directory(unusable_home_directory, monkeypatch):
    monkeypatch.setattr(type(jax.config), "values", {"jax_compilation_cache_dir": None})
    monkeypatch.setattr(jax.config, "update", lambda *_: pytest.fail("The cache was enabled."))
    runtime._enable_compilation_cache()


def test_required_directories_are_temporary_without_home_directory(unusable_home_directory):
    directories = [
        caches.get_writable_cache_directory("weights"),
        prepared._get_data_directory("nuaa", may_build=True),
    ]
    assert all(directory.is_dir() for directory in directories)
    caches.remove_temporary_directories()
    assert not any(directory.exists() for directory in directories)


def test_hub_cache_is_temporary_without_home_directory(unusable_home_directory, monkeypatch):
    monkeypatch.setenv("HF_XET_CACHE", "")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", os.environ.get("HOME", "~") + "/hub")
    assert downloads._select_hub_cache().name == "hub downloads"


def test_weights_are_read_from_a_read_only_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = caches.get_writable_cache_directory("weights") / "weights.bin"
    path.touch()
    monkeypatch.setattr(caches, "create_writable_directory", lambda directory: False)
    checksums = (f"sha256:{hashlib.sha256().hexdigest()}",)
    assert downloads.fetch_weights(WeightSource(path.name, "", checksums, "")).path == path


def test_cache_command_runs_without_home_directory(unusable_home_directory, lbpnet):
    assert "Deleted 0.0 MB" in lbpnet("cache", "--clear")


@pytest.mark.parametrize(("megabytes", "expected_count"), [("0", 0), ("0.01", 2), ("", 5)])
def test_feature_cache_respects_its_size_limit(megabytes, expected_count, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LBPNET_FEATURE_CACHE_MB", megabytes)
    compute_features(5)
    assert len(list(tmp_path.glob("lbpnet-jax/features/*/*"))) == expected_count


@pytest.mark.parametrize("megabytes", ["-1", "4GB", "nan"])
def test_invalid_cache_size_limit_is_rejected(megabytes, monkeypatch):
    monkeypatch.setenv("LBPNET_FEATURE_CACHE_MB", megabytes)
    with pytest.raises(UserError, match="LBPNET_FEATURE_CACHE_MB"):
        compute_features(1)


def test_cache_command_prints_directory_sizes(lbpnet, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    directory = caches.get_writable_cache_directory("features")
    (directory / KEY).write_bytes(bytes(300_000))
    assert f"0.3 MB  {directory}" in lbpnet("cache")


def test_cache_clear_deletes_only_package_entries(lbpnet, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    package_names = [f"features/{KEY}/{KEY}", f"graphs/{KEY}", f"compiled/jit_step-{KEY}{KEY}-cache"]
    unrelated_names = ["features/notes.txt", "weights/mine.pth", "../other/file"]
    paths = {name: tmp_path / "lbpnet-jax" / name for name in package_names + unrelated_names}
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "lbpnet-jax/graphs" / ("1" * 32)).symlink_to(tmp_path / "other")
    lbpnet("cache", "--clear")
    assert [name for name, path in paths.items() if path.exists()] == unrelated_names
