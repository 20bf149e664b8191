"""A slim install has no SciPy, so the package implements these operations in NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from lbpnet_jax.fingerprint import morphology

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def masks():
    generator = np.random.default_rng(0)
    noise_images = [generator.random(generator.integers(4, 50, 2)) for _ in range(60)]
    return [ndimage.gaussian_filter(noise, generator.uniform(0, 2)) > 0.48 for noise in noise_images]


def test_binary_opening_matches_scipy(masks):
    for mask in masks:
        expected = ndimage.binary_opening(mask, np.ones((4, 4)))
        np.testing.assert_array_equal(morphology.apply_binary_opening(mask, 4), expected)


def test_binary_erosion_matches_scipy(masks):
    for mask in masks:
        expected = ndimage.binary_erosion(mask, np.ones((3, 3)))
        np.testing.assert_array_equal(morphology.apply_binary_erosion(mask), expected)


def test_binary_dilation_matches_scipy(masks):
    for mask in masks:
        expected = ndimage.binary_dilation(mask, iterations=3)
        np.testing.assert_array_equal(morphology.apply_binary_dilation(mask, 3), expected)


def test_largest_component_matches_scipy(masks):
    for mask in filter(np.any, masks):
        labels, _ = ndimage.label(mask)
        largest_label = 1 + np.bincount(labels.ravel())[1:].argmax()
        expected = ndimage.binary_fill_holes(labels == largest_label)
        np.testing.assert_array_equal(morphology.find_largest_component(mask), expected)
