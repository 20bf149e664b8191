import pytest

from tests.helpers.trees import write_nuaa


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """An empty TFDS_DATA_DIR for each test."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    return tmp_path / "tfds"


@pytest.fixture
def nuaa_source(tmp_path):
    """An extracted archive of nuaa/normalized, with 24 images."""
    return write_nuaa(tmp_path / "downloads/deep/NormalizedFace")
