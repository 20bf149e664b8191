"""The cache of networks that `load` converts to ONNX on a CPU."""

import numpy as np
import pytest

import lbpnet_jax
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.detector_io import detector_file
from lbpnet_jax.export import onnx_export
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.models.linear_head import HEAD, create_linear_head
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.drawings import draw_portrait

pytestmark = pytest.mark.integration

FRAME = draw_portrait()
MODEL = ModelSpec("dinov2", {"blocks": 1})


@pytest.fixture(scope="module")
def params():
    return MODEL.init_params(0, 28, 3)


@pytest.fixture
def detector_path(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return tmp_path / "detector.safetensors"


def write_detector_with_head(path, params, first_weight):
    """Return the score that the detector gives `FRAME` in JAX."""
    weights = np.zeros(len(params[HEAD]["kernel"]))
    weights[0] = first_weight
    backend = JaxBackend(MODEL, params | {HEAD: create_linear_head(weights, 0.0)})
    detector = Detector(backend, Preprocessing(28, 3))
    detector_file.write_detector(detector, path)
    return detector.predict(FRAME)[0].score


def test_changed_weights_invalidate_cached_graph(detector_path, params):
    expected_scores = []
    actual_scores = []
    for first_weight in (1, -1):
        expected_scores.append(write_detector_with_head(detector_path, params, first_weight))
        actual_scores.append(lbpnet_jax.load(detector_path).predict(FRAME)[0].score)
    assert abs(expected_scores[0] - expected_scores[1]) > 1e-3
    assert actual_scores == pytest.approx(expected_scores, abs=1e-5)


def test_truncated_graph_is_rebuilt_once(detector_path, params, tmp_path, monkeypatch):
    expected_score = write_detector_with_head(detector_path, params, 1)
    lbpnet_jax.load(detector_path)
    (graph_path,) = (path for path in tmp_path.glob("lbpnet-jax/graphs/*") if path.stat().st_size)
    graph_path.write_bytes(graph_path.read_bytes()[:-9])
    lbpnet_jax.load(detector_path)
    monkeypatch.setattr(onnx_export, "convert_network", lambda *_: pytest.fail("The graph was not cached."))
    assert lbpnet_jax.load(detector_path).predict(FRAME)[0].score == pytest.approx(expected_score, abs=1e-5)
