import dataclasses

import numpy as np
import pytest

from lbpnet_jax.detector_io.onnx_cache import create_converted_backend
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.errors import UserError
from lbpnet_jax.export import onnx_export
from lbpnet_jax.inference.jax_backend import JaxBackend
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "lbpnet-jax/graphs"


def test_network_is_converted_once_per_network_id():
    detector = create_tiny_detector()
    converted_ids = []

    def load_source():
        converted_ids.append(network_id)
        return StoredNetwork.from_jax_backend(detector.backend)

    for network_id in ("first", "first", "second"):
        create_converted_backend(load_source, detector.preprocessing, network_id)
    assert converted_ids == ["first", "second"]


def test_incorrect_graph_is_rejected_before_caching(monkeypatch, cache_directory):
    detector = create_tiny_detector()
    backend = detector.backend
    incorrect_head = backend.params["head"] | {"bias": np.array([0, 1], np.float32)}
    incorrect_backend = JaxBackend(backend.model, backend.params | {"head": incorrect_head})
    incorrect_model = onnx_export.build_onnx_model(dataclasses.replace(detector, backend=incorrect_backend))
    monkeypatch.setattr(onnx_export, "build_onnx_model", lambda detector: incorrect_model)
    with pytest.raises(UserError, match="does not reproduce"):
        create_converted_backend(
            lambda: StoredNetwork.from_jax_backend(backend), detector.preprocessing, "id"
        )
    assert not list(cache_directory.glob("*"))
