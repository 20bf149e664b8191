"""The peers compute the same networks as this package."""

import jax
import numpy as np
import pytest

from benchmarks.inputs import load_workload
from benchmarks.network_rows import CONFIG_NAMES
from benchmarks.peers.commands import create_peer
from benchmarks.peers.layer_specs import generate_lbp_bits
from benchmarks.tasks import WorkerSettings
from lbpnet_jax.config import load_config
from lbpnet_jax.ops.lbp import lbp
from lbpnet_jax.training.recipe import create_recipe

pytestmark = pytest.mark.unit


def test_peer_lbp_codes_match_lbp_operation():
    images = np.random.default_rng(0).integers(0, 5, (2, 8, 9, 1), np.uint8)
    codes = sum(value * mask for value, mask in generate_lbp_bits(images)) / 256
    np.testing.assert_array_equal(codes, lbp(images))


@pytest.mark.parametrize("config_name", [*CONFIG_NAMES, "silent_face"])
def test_pytorch_parameter_count_matches_jax(config_name):
    pytest.importorskip("torch")
    from benchmarks.peers.torch_backbones import FaceFusionModel

    workload = load_workload(config_name)
    if config_name == "silent_face":
        torch_model = FaceFusionModel(workload.options, workload.size)
    else:
        torch_model = create_peer(WorkerSettings("eager", workload, "cpu", "float32", False)).model
    # PyTorch stores DINOv2's position embeddings in a buffer, so they are excluded.
    shapes = create_recipe(load_config(config_name)).shapes | {"positions": None}
    expected = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    assert sum(parameter.numel() for parameter in torch_model.parameters()) == expected
