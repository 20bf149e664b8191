"""Opening an export, whose file is memory-mapped."""

import mmap

import pytest

from lbpnet_jax.detector_io.loading import load
from lbpnet_jax.errors import UserError
from tests.helpers.parser_inputs import create_onnx_model, serialize_model_with_checksum

pytestmark = pytest.mark.unit


def test_empty_export_is_rejected(tmp_path):
    (tmp_path / "empty.onnx").touch()
    with pytest.raises(UserError, match=r"empty\.onnx has no detector metadata"):
        load(tmp_path / "empty.onnx")


def test_detector_does_not_retain_file_mapping(tmp_path, monkeypatch):
    """A retained mapping would crash the process when the file is overwritten."""
    mappings = []
    create_mapping = mmap.mmap

    def record_mapping(*args, **kwargs):
        mappings.append(create_mapping(*args, **kwargs))
        return mappings[-1]

    monkeypatch.setattr(mmap, "mmap", record_mapping)
    (tmp_path / "detector.onnx").write_bytes(serialize_model_with_checksum(create_onnx_model()))
    detector = load(tmp_path / "detector.onnx")
    (mapping,) = mappings
    mapping.close()  # `close()` raises BufferError if a view of `mapping` exists.
    assert detector.backend.view_names == ("image",)
