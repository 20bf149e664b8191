"""Atomic replacement of a local directory."""

import pytest

from lbpnet_jax.system.staging import stage_directory

pytestmark = pytest.mark.unit


def publish_directory(target, file_name, error=None):
    with stage_directory(target, scratch_name=".staging", marker_name=file_name) as staging_path:
        staging_path.mkdir()
        (staging_path / file_name).touch()
        if error:
            raise error


def list_paths(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*"))


def test_existing_target_directory_is_replaced(tmp_path):
    publish_directory(tmp_path / "target", "old")
    publish_directory(tmp_path / "target", "new")
    assert list_paths(tmp_path) == ["target", "target/new"]


def test_interrupted_staging_preserves_target_directory(tmp_path):
    publish_directory(tmp_path / "target", "old")
    with pytest.raises(KeyboardInterrupt):
        publish_directory(tmp_path / "target", "new", KeyboardInterrupt())
    assert list_paths(tmp_path) == ["target", "target/old"]


def test_stale_scratch_directory_is_discarded(tmp_path):
    (tmp_path / ".staging/new/stale").mkdir(parents=True)
    publish_directory(tmp_path / "target", "new")
    assert list_paths(tmp_path) == ["target", "target/new"]
