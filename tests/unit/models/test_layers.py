import numpy as np
import pytest

from lbpnet_jax.models.layers import normalize_caffe_imagenet

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("pixel", "expected"), [([200, 100, 0], [-104, -17, 77]), ([117], [13, 0, -6])], ids=["rgb", "grayscale"]
)
def test_caffe_normalization_returns_mean_subtracted_bgr(pixel, expected):
    assert normalize_caffe_imagenet(np.uint8([[[pixel]]])).ravel().tolist() == expected
