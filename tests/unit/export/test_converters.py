"""Jitted functions are matched by name, so a rename would silently lose their fast ONNX operators."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from onnx import helper

from lbpnet_jax.errors import UserError
from lbpnet_jax.export.graph_builder import SYMBOLIC_BATCH_SIZE, GraphBuilder
from lbpnet_jax.export.jaxpr_to_onnx import convert_jaxpr
from lbpnet_jax.export.onnx_export import build_onnx_model
from lbpnet_jax.face.silent_face import channel_prelu
from lbpnet_jax.models.dinov2 import NORM_EPSILON
from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.untrained_detectors import SMALL_DINOV2_OPTIONS, create_random_detector

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def dinov2_nodes():
    return build_onnx_model(
        create_random_detector(ModelSpec("dinov2", SMALL_DINOV2_OPTIONS), 28, 1)
    ).graph.node


def list_converted_operators(function):
    traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((SYMBOLIC_BATCH_SIZE, 4, 4, 3), np.float32))
    graph = GraphBuilder(["image"])
    convert_jaxpr(graph, traced.jaxpr, traced.consts, graph.float_inputs)
    return {node.op_type for node in graph.nodes}


def test_dinov2_uses_the_softmax_operator(dinov2_nodes):
    assert "Softmax" in {node.op_type for node in dinov2_nodes}


def test_dinov2_uses_layer_normalization_with_its_own_epsilon(dinov2_nodes):
    layer_norms = [node for node in dinov2_nodes if node.op_type == "LayerNormalization"]
    assert {helper.get_node_attr_value(node, "epsilon") for node in layer_norms} == {
        float(np.float32(NORM_EPSILON))
    }


def test_prelu_is_converted_without_a_select():
    operators = list_converted_operators(lambda x: channel_prelu(x, jnp.asarray(np.ones(3, np.float32))))
    assert operators == {"Cast", "Transpose", "Relu", "Mul", "Add"}


def test_same_name_with_another_signature_is_converted_by_primitives():
    @jax.jit
    def layer_norm(x):
        return jnp.tanh(x)

    assert list_converted_operators(layer_norm) == {"Cast", "Tanh"}


def test_unsupported_primitive_error_includes_its_name():
    with pytest.raises(UserError, match="uses JAX's sin"):
        list_converted_operators(jnp.sin)
