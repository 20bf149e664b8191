import numpy as np
import pytest

from lbpnet_jax.ops.lrn import lrn
from tests.helpers.op_checks import assert_implementations_match, sample_normal

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("channel_count", "size", "alpha", "beta", "k"),
    [(50, 5, 1.0, 0.75, 1.0), (192, 5, 1e-2, 0.75, 1.0), (2, 3, 0.5, 0.6, 2.0)],
)
def test_lrn_matches_numpy(channel_count, size, alpha, beta, k):
    x = 3 * sample_normal(2, 3, 4, channel_count)
    values = np.asarray(x, np.float64)
    windows = [values[..., max(c - size // 2, 0) : c + size // 2 + 1] for c in range(channel_count)]
    square_sums = np.stack([(window**2).sum(axis=-1) for window in windows], axis=-1)
    expected = values / (k + alpha / size * square_sums) ** beta
    assert_implementations_match(expected, lambda x: lrn(x, size, alpha, beta, k), x)


def test_lrn_rejects_even_window_size():
    with pytest.raises(ValueError, match="size must be odd"):
        lrn(sample_normal(4), size=4)
