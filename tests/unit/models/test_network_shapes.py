"""The parameter counts and head shapes of the papers' networks, and the `Heads` annotation."""

import functools

import flax.linen as nn
import jax
import numpy as np
import pytest
from jaxtyping import TypeCheckError, jaxtyped

from lbpnet_jax.models.caffenet import CaffeNet
from lbpnet_jax.models.googlenet import GoogLeNet
from lbpnet_jax.models.layers import Conv, Dense
from lbpnet_jax.models.lbpnet import LBPNet
from lbpnet_jax.models.network import Heads, Images, Keys, Network
from tests.helpers import type_checks

pytestmark = pytest.mark.unit

LBPNET_INPUT = (66, 66, 1)
CAFFENET_INPUT = (227, 227, 3)
GOOGLENET_INPUT = (224, 224, 3)


class SpatialHeadNetwork(Network):
    @nn.compact
    @jaxtyped(typechecker=type_checks.check_types)
    def __call__(self, images: Images, keys: Keys | None = None) -> Heads:
        return Dense(self.outputs)(images), Conv(self.outputs, 1)(images), Conv(self.outputs, 3)(images)


@functools.cache
def compute_variable_shapes(network, image_shape):
    return jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, *image_shape), np.uint8))


@pytest.mark.parametrize(
    ("network", "image_shape", "expected"),
    [
        (LBPNet(), LBPNET_INPUT, 4_252_072),
        (LBPNet(normalize=True), LBPNET_INPUT, 4_252_072),
        (CaffeNet(outputs=1000), CAFFENET_INPUT, 60_965_224),
        (CaffeNet(), CAFFENET_INPUT, 56_876_418),
        (CaffeNet(outputs=25), CAFFENET_INPUT, 56_970_649),
        (GoogLeNet(outputs=1000, auxiliary=False), GOOGLENET_INPUT, 6_998_552),
        (GoogLeNet(outputs=1000), GOOGLENET_INPUT, 13_378_280),
        (GoogLeNet(auxiliary=False), GOOGLENET_INPUT, 5_975_602),
        (GoogLeNet(), GOOGLENET_INPUT, 10_309_430),
    ],
)
def test_parameter_count_matches_reference(network, image_shape, expected):
    shapes = compute_variable_shapes(network, image_shape)
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == expected


@pytest.mark.parametrize(("is_training", "head_count"), [(False, 1), (True, 3)])
def test_googlenet_auxiliary_heads_run_only_in_training(is_training, head_count):
    variables = compute_variable_shapes(GoogLeNet(), GOOGLENET_INPUT)
    keys = jax.random.split(jax.random.key(0), 2) if is_training else None
    heads = jax.eval_shape(GoogLeNet().apply, variables, np.zeros((2, *GOOGLENET_INPUT), np.uint8), keys)
    assert [head.shape for head in heads] == [(2, 2)] * head_count


def test_heads_annotation_accepts_spatial_auxiliary_heads():
    images = np.zeros((4, 5, 6, 3), np.float32)
    heads, _ = jax.eval_shape(SpatialHeadNetwork().init_with_output, jax.random.key(0), images)
    assert [head.shape for head in heads] == [(4, 2), (4, 5, 6, 2), (4, 3, 4, 2)]


def test_heads_annotation_rejects_wrong_batch_size():
    @jaxtyped(typechecker=type_checks.check_types)
    def drop_first_example(images: Images) -> Heads:
        return (images[1:],)

    with pytest.raises(TypeCheckError):
        jax.eval_shape(drop_first_example, np.zeros((4, 5, 6, 2), np.float32))
