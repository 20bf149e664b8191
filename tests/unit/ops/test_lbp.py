import jax
import numpy as np
import pytest

from lbpnet_jax.ops.lbp import LBPConvention, lbp

pytestmark = pytest.mark.unit

IMAGES = np.random.default_rng(0).integers(0, 6, (2, 6, 7, 3), np.uint8)


def compute_reference_lbp(images):
    batch, height, width, channels = images.shape
    codes = np.zeros((batch, height - 2, width - 2, channels))
    for index, row, column, channel in np.ndindex(codes.shape):
        window = images[index, row : row + 3, column : column + 3, channel].ravel()
        bits = window[[0, 1, 2, 5, 8, 7, 6, 3]] > window[4]
        codes[index, row, column, channel] = np.packbits(bits)[0] / 256
    return codes


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 0b10011001),  # The neighbors in bit order are 9 5 1 7 8 5 2 6, and the center is 5.
        ({"ties": True}, 0b11011101),
        ({"start": 3}, 0b11001100),
        ({"clockwise": False}, 0b11001100),  # The neighbors in bit order are 9 6 2 5 8 7 1 5.
        ({"start": 1, "clockwise": False}, 0b01100110),
        ({"centred": True}, 0b10011001 - 127.5),
    ],
)
def test_convention_determines_lbp_code(options, expected):
    image = np.uint8([[9, 5, 1], [6, 5, 7], [2, 5, 8]])[..., None]
    assert lbp(image, LBPConvention(scale=1, **options)).item() == expected


def test_circular_lbp_interpolates_diagonal_neighbors():
    image = np.uint8([[6, 0, 5], [0, 5, 5], [5, 5, 5]])[..., None]
    assert lbp(image, LBPConvention(scale=1)).item() == 0b10000000
    assert lbp(image, LBPConvention(scale=1, circular=True)).item() == 0


def test_circular_lbp_has_exact_ties_in_constant_region():
    assert lbp(np.full((3, 3, 1), 77), LBPConvention(scale=1, circular=True, ties=True)).item() == 255


def test_lbp_matches_numpy():
    np.testing.assert_array_equal(jax.jit(lbp)(IMAGES), compute_reference_lbp(IMAGES))


def test_lbp_is_invariant_to_monotonic_intensity_transform():
    np.testing.assert_array_equal(jax.jit(jax.vmap(lbp))(10 * IMAGES**2), compute_reference_lbp(IMAGES))
