import numpy as np
import pytest

from lbpnet_jax.inference.ood import OodDetector

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(("deviation", "expected_radius"), [(0.0, 2.5), (2.0, 5.0)])
def test_ood_radius_is_the_maximum_of_its_two_lower_bounds(deviation, expected_radius):
    features = np.array([[3 - deviation, 4], [3 + deviation, 4]])
    assert OodDetector.fit_euclidean_detector(features, 0.5).radius.tolist() == [expected_radius]


def test_farthest_augmentation_determines_rejection():
    ood_detector = OodDetector(np.zeros(2), np.array([5.0]))
    features = np.array([[[0.0, 0.0], [3.0, 4.0]], [[0.0, 0.0], [3.0, 4.1]]])
    assert ood_detector.is_out_of_distribution(features).tolist() == [False, True]


def test_whitening_yields_the_mahalanobis_distance():
    ood_detector = OodDetector(np.ones(2), np.ones(1), whitening=np.diag([0.5, 4.0]))
    assert ood_detector.compute_distances(np.array([[[7.0, 2.0]]])).tolist() == [5.0]
