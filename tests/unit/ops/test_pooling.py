import contextlib
import math

import jax
import numpy as np
import pytest

from lbpnet_jax.ops.platform import tuned_definitions
from lbpnet_jax.ops.pooling import average_pool, max_pool
from tests.helpers.op_checks import assert_implementations_match, sample_normal

pytestmark = pytest.mark.unit


def compute_reference_pooling(x, size, stride, padding, ceil, reduce):
    """Pool as Caffe does. `reduce` takes a window clipped to `x`, and its area clipped to the padded `x`."""
    x = np.asarray(x)

    def list_window_spans(length):
        count = (math.ceil if ceil else math.floor)((length + 2 * padding - size) / stride) + 1
        starts = [index * stride - padding for index in range(count)]
        return [
            (slice(max(start, 0), start + size), min(start + size, length + padding) - start)
            for start in starts
            if start < length
        ]

    pooled = [
        [reduce(x[:, rows, columns], height * width) for columns, width in list_window_spans(x.shape[2])]
        for rows, height in list_window_spans(x.shape[1])
    ]
    return np.array(pooled).transpose(2, 0, 1, 3)


@pytest.mark.parametrize(
    ("size", "stride", "padding", "ceil"),
    [(2, 2, 0, True), (2, 2, 0, False), (3, 2, 0, True), (3, 2, 1, False), (3, 1, 1, True), (2, 2, 1, True)],
)
def test_max_pool_matches_numpy(size, stride, padding, ceil):
    # Rounding `x` creates tied maxima. Subtracting 2 makes maxima negative, so padding with 0 instead of -inf
    # would fail the test.
    x = np.round(sample_normal(2, 8, 11, 5)) - 2
    expected = compute_reference_pooling(
        x, size, stride, padding, ceil, lambda window, _: window.max(axis=(1, 2))
    )
    assert_implementations_match(expected, lambda x: max_pool(x, size, stride, padding, ceil), x)


@pytest.mark.parametrize("context", [contextlib.nullcontext, tuned_definitions])
def test_max_pool_routes_gradient_to_first_tied_maximum(context):
    x = np.float32([[0, 7], [7, 7]]).reshape(1, 2, 2, 1)
    with context():
        gradient = jax.jit(jax.grad(lambda x: max_pool(x, 2, 2).sum()))(x)
    assert gradient.ravel().tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("size", "stride", "padding", "ceil"), [(5, 3, 0, True), (3, 2, 1, True), (7, 1, 0, False)]
)
def test_average_pool_matches_numpy(size, stride, padding, ceil):
    x = sample_normal(2, 8, 10, 3)
    expected = compute_reference_pooling(
        x, size, stride, padding, ceil, lambda window, area: window.sum((1, 2)) / area
    )
    assert_implementations_match(expected, lambda x: average_pool(x, size, stride, padding, ceil), x)
