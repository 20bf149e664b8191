import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from lbpnet_jax.baselines.lbp_histograms import (
    LbpVariant,
    compute_uniform_codes,
    extract_multi_scale_features,
    extract_single_scale_features,
)

pytestmark = pytest.mark.unit

IMAGE = np.random.default_rng(0).integers(0, 128, (64, 64), np.uint8)
VARIANT = LbpVariant(ties=True, interpolated=True)
NEIGHBORHOODS = [(8, 1), (8, 2), (16, 2)]


def test_multi_scale_features_are_eleven_normalized_histograms():
    features = extract_multi_scale_features(IMAGE, VARIANT)
    assert features.shape == (833,)
    assert np.add.reduceat(features, 59 * np.arange(11)) == pytest.approx(np.ones(11))


@pytest.mark.parametrize("extract_features", [extract_single_scale_features, extract_multi_scale_features])
def test_features_are_invariant_to_brightness_offset(extract_features):
    np.testing.assert_array_equal(extract_features(IMAGE + 100, VARIANT), extract_features(IMAGE, VARIANT))


@pytest.mark.parametrize(("ties", "expected_bin"), [(False, 0), (True, 57)])
def test_tie_convention_selects_the_bin_of_a_constant_image(ties, expected_bin):
    features = extract_single_scale_features(np.full((64, 64), 77, np.uint8), LbpVariant(ties, True))
    np.testing.assert_array_equal(features, np.eye(59)[expected_bin])


@pytest.mark.filterwarnings("ignore:Applying")
@pytest.mark.parametrize(("neighbor_count", "radius"), NEIGHBORHOODS)
def test_codes_map_one_to_one_onto_scikit_image_codes(neighbor_count, radius):
    image = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    actual = compute_uniform_codes(image, neighbor_count, radius, LbpVariant(True, True)).ravel()
    expected = local_binary_pattern(image, neighbor_count, radius, "nri_uniform")
    expected = expected[radius:-radius, radius:-radius].ravel()
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual)) == len(set(expected))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(("neighbor_count", "radius"), NEIGHBORHOODS)
def test_constant_image_codes_match_the_tie_convention(neighbor_count, radius, ties):
    codes = compute_uniform_codes(
        np.full((40, 40), 77, np.uint8), neighbor_count, radius, LbpVariant(ties, True)
    )
    assert set(codes.ravel()) == {neighbor_count * (neighbor_count - 1) + 1 if ties else 0}
