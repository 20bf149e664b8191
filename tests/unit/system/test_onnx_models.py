"""The onnx package's parser and NumPy's matrix product are the references."""

import gc

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from lbpnet_jax.system.onnx_models import insert_weights, read_placeholder_shapes, split_weights
from lbpnet_jax.system.onnx_sessions import Session

pytestmark = pytest.mark.unit

GENERATOR = np.random.default_rng(0)
WEIGHTS = {
    "first": GENERATOR.random((33, 17), np.float32),
    "bias": GENERATOR.random(17, np.float32),
    "second": GENERATOR.random((17, 31), np.float32),
}
INPUTS = GENERATOR.random((2, 33), np.float32)
EXPECTED = (INPUTS @ WEIGHTS["first"] + WEIGHTS["bias"]) @ WEIGHTS["second"]


def create_model():
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["product"]),
        helper.make_node("Add", ["product", "bias"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "Two layers",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, INPUTS.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, EXPECTED.shape)],
        [numpy_helper.from_array(array, name) for name, array in WEIGHTS.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_split_model_produces_identical_outputs():
    session = Session(split_weights(create_model().SerializeToString()), 1).get_native_session()
    gc.collect()  # Only the native session now references the external data.
    np.testing.assert_allclose(session.run(None, {"x": INPUTS})[0], EXPECTED, rtol=1e-5)


def test_only_large_initializers_become_external():
    model = onnx.load_from_string(split_weights(create_model().SerializeToString()).content)
    assert [tensor.name for tensor in model.graph.initializer if tensor.raw_data] == ["bias"]


def test_template_with_inserted_weights_produces_identical_outputs():
    template = create_model()
    for tensor in template.graph.initializer:
        tensor.ClearField("raw_data")
    assert read_placeholder_shapes(template.SerializeToString())["second"] == (17, 31)
    column_major_weights = {name: np.asfortranarray(array) for name, array in WEIGHTS.items()}
    session = Session(insert_weights(template.SerializeToString(), column_major_weights), 1)
    np.testing.assert_allclose(session.run(None, {"x": INPUTS})[0], EXPECTED, rtol=1e-5)


@pytest.mark.parametrize(
    "content",
    [b"", create_model().SerializeToString()[:-100], b"\x0b", b"\x80" * 20, b"\x3a"],
    ids=["empty", "truncated", "group", "long varint", "no length"],
)
def test_invalid_model_is_rejected(content):
    with pytest.raises(DecodeError):
        split_weights(content)
