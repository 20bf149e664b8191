import numpy as np
import pytest
from scipy import ndimage

from lbpnet_jax.data.gaussian_blur import apply_gaussian_blur

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("sigma", [0.5, 4.0])
def test_gaussian_blur_matches_scipy(sigma):
    generator = np.random.default_rng(0)
    for _ in range(60):
        values = generator.random(generator.integers(4, 50, 2)).astype(np.float32)
        expected = ndimage.gaussian_filter(values, sigma)
        np.testing.assert_allclose(apply_gaussian_blur(values, sigma), expected, atol=1e-5)
