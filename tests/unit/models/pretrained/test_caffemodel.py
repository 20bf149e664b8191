import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lbpnet_jax.models.layers import Conv, Dense
from lbpnet_jax.models.pretrained.caffemodel import read_caffemodel
from tests.helpers.caffe_reference import (
    CAFFE_VECTORS,
    TINY_CAFFEMODEL,
    compute_relative_error,
    write_v1_caffemodel,
)

pytestmark = pytest.mark.unit


def test_converted_params_reproduce_caffe_logits():
    params = read_caffemodel(TINY_CAFFEMODEL)
    x = jnp.asarray(CAFFE_VECTORS["tiny:data"].transpose(0, 2, 3, 1))
    with jax.default_matmul_precision("float32"):
        x = Conv(50, 3, groups=2).apply({"params": params["conv1"]}, x)
        x = jax.nn.relu(Dense(3).apply({"params": params["ip1"]}, x))
        logits = Dense(2).apply({"params": params["ip2"]}, x)
    assert compute_relative_error(logits, CAFFE_VECTORS["tiny:logits"]) < 1e-5


def test_v1_format_yields_same_params_as_current_format(tmp_path):
    params = read_caffemodel(TINY_CAFFEMODEL)
    conv = params["conv1"]
    dense = params["ip1"]
    blobs_by_layer = {
        "conv1": (conv["kernel"].transpose(3, 2, 0, 1), conv["bias"]),
        "relu": (),
        "ip1": (dense["kernel"].reshape(3, 4, 50, 3).transpose(3, 2, 0, 1).reshape(3, 600), dense["bias"]),
    }
    actual = read_caffemodel(write_v1_caffemodel(tmp_path / "v1.caffemodel", blobs_by_layer))
    np.testing.assert_equal(actual, {"conv1": conv, "ip1": dense})
