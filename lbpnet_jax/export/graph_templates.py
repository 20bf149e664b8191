"""Generates the graph templates: ONNX graphs without weights, which run pretrained networks without JAX.

After changing such a network or the exporter, regenerate them in the checkout:

    python -m lbpnet_jax.export.graph_templates
"""

from pathlib import Path

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.export.onnx_export import build_onnx_model
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.inference.onnx_file import extract_network
from lbpnet_jax.models.model import NETWORKS
from lbpnet_jax.models.spec import ModelSpec

# `size` and `channels` are placeholders, because every network with a graph template has fixed input shapes.
_PREPROCESSING = Preprocessing(size=1, channels=3)


def build_graph_template(name: str) -> bytes:
    """Return the graph of the registered network `name` with default options, for `insert_weights`."""
    model = ModelSpec(name)
    shapes = model.compute_param_shapes(_PREPROCESSING.size, _PREPROCESSING.channels)
    onnx_model = build_onnx_model(Detector(JaxBackend(model, shapes), _PREPROCESSING), omit_weights=True)
    return extract_network(onnx_model.SerializeToString()).content


def write_graph_templates(package_directory: Path) -> None:
    for name, architecture in NETWORKS.items():
        if architecture.graph_template:
            (package_directory / architecture.graph_template).write_bytes(build_graph_template(name))


if __name__ == "__main__":
    write_graph_templates(Path(__file__).parents[1])
