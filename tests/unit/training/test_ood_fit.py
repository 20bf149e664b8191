import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.training.ood_fit import fit_mahalanobis_detector

pytestmark = pytest.mark.unit


def sample_features(count, seed):
    """Sample three features: 0 and 1 are strongly correlated, and 2 is beyond `feature_count`."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(count, 1, 1))
    return shared + rng.normal(0, 0.1, (count, 1, 3))


@pytest.fixture(scope="module", params=[20, 1], ids=["many_subjects", "one_subject"])
def ood_detector(request):
    records = [Record(str(n), live=n % 2 == 0, subject=str(n // 2 % request.param)) for n in range(400)]
    return fit_mahalanobis_detector(sample_features(400, seed=0), records, feature_count=2)


def test_new_in_distribution_features_are_accepted(ood_detector):
    assert ood_detector.is_out_of_distribution(sample_features(1000, seed=1)).mean() < 0.01


def test_outlier_along_low_variance_direction_is_rejected(ood_detector):
    # Both feature vectors have the same Euclidean distance from the mean.
    features = np.array([[[1.0, 1.0, 0.0]], [[1.0, -1.0, 0.0]]])
    assert ood_detector.is_out_of_distribution(features).tolist() == [False, True]


def test_features_beyond_feature_count_are_ignored(ood_detector):
    assert not ood_detector.is_out_of_distribution(np.array([[[0.0, 0.0, 1000.0]]])).any()
