"""The reader of ONNX exports. The invalid inputs represent the failure classes found by fuzzing."""

import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.inference import onnx_file
from tests.helpers.parser_inputs import create_onnx_model, serialize_model_with_checksum

pytestmark = pytest.mark.unit


def assert_export_is_rejected(content):
    with pytest.raises(UserError, match=r"\Abad\.onnx [^\n]+\Z"):
        onnx_file.parse_onnx_detector(content, "bad.onnx")


@pytest.mark.parametrize(
    "overrides",
    [
        {"architecture": None},
        {"architecture": "[]"},
        {"architecture": "[" * 200_000},
        {"preprocessing": "{"},
        {"preprocessing": '{"size": 2, "unknown": 1}'},
        {"preprocessing": '{"size": 2, "margin": null}'},
        {"threshold": "high"},
        {"trained_on": None},
        {"arrays": "A"},
        {"arrays": "AAAA"},
    ],
)
def test_invalid_metadata_with_valid_checksum_is_rejected(overrides):
    assert_export_is_rejected(serialize_model_with_checksum(create_onnx_model(), **overrides))


@pytest.mark.parametrize("field", ["node", "input", "initializer", "value_info"])
def test_incomplete_graph_with_valid_checksum_is_rejected(field):
    model = create_onnx_model()
    model.graph.ClearField(field)
    assert_export_is_rejected(serialize_model_with_checksum(model))


def test_metadata_key_with_invalid_utf8_is_rejected():
    assert_export_is_rejected(
        serialize_model_with_checksum(create_onnx_model()).replace(b"looks", b"\xffooks")
    )


def test_invalid_graph_prints_nothing_to_stdout(capsys):
    model = create_onnx_model()
    model.ParseFromString(model.SerializeToString().replace(b"MatMul", b"\xffatMul"))
    assert_export_is_rejected(serialize_model_with_checksum(model))
    assert capsys.readouterr().out == ""
