"""The shipped ONNX graphs without weights. test_pretrained_face_loading.py checks their scores."""

import numpy as np
import onnx
import pytest

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.detector_io.onnx_cache import create_converted_backend
from lbpnet_jax.detector_io.stored_network import StoredNetwork
from lbpnet_jax.export import onnx_export
from lbpnet_jax.export.graph_templates import build_graph_template
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.system.onnx_models import read_placeholder_shapes
from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.integration

TEMPLATES = {
    name: (REPOSITORY_ROOT / "lbpnet_jax" / architecture.graph_template).read_bytes()
    for name, architecture in NETWORKS.items()
    if architecture.graph_template
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_template_matches_regeneration(name):
    is_current = TEMPLATES[name] == build_graph_template(name)
    assert is_current, "Run: python -m lbpnet_jax.export.graph_templates"


@pytest.mark.parametrize("name", TEMPLATES)
def test_template_contains_no_weights(name):
    initializers = onnx.load_from_string(TEMPLATES[name]).graph.initializer
    assert max(len(tensor.raw_data) for tensor in initializers) <= 32  # Shapes, scalars and pixel statistics.


def test_default_architecture_matches_the_model_spec():
    backend = JaxBackend(ModelSpec("silent_face"), {})
    assert StoredNetwork.from_params("silent_face", {}) == StoredNetwork.from_jax_backend(backend)


@pytest.mark.parametrize(
    ("mirror_average", "extra_shapes"),
    [(True, {}), (False, {"head:caution": (2,)})],
    ids=["option", "weights"],
)
def test_network_that_differs_from_its_template_is_converted(mirror_average, extra_shapes, monkeypatch):
    def raise_conversion_error(*_):
        raise NotImplementedError

    monkeypatch.setattr(onnx_export, "convert_network", raise_conversion_error)
    shapes = read_placeholder_shapes(TEMPLATES["silent_face"]) | extra_shapes
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    backend = JaxBackend(ModelSpec("silent_face", mirror_average=mirror_average), weights)
    network = StoredNetwork.from_jax_backend(backend)
    with pytest.raises(NotImplementedError):
        create_converted_backend(lambda: network, Preprocessing(80, 3), network.compute_hash())
