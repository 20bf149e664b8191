import numpy as np
import pytest
from sklearn.svm import SVC

from lbpnet_jax.baselines import svm
from lbpnet_jax.baselines.lbp_histograms import LbpVariant
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError

pytestmark = pytest.mark.unit

RECORDS = [Record(f"{index}.png", index % 2 == 0, subject=str(index // 8)) for index in range(48)]
LABELS = np.array([record.live for record in RECORDS])


def generate_features(seed, separation):
    """Return Gaussian features whose class means differ by `separation` in each dimension."""
    return np.random.default_rng(seed).normal(size=(len(RECORDS), 4)) + separation * LABELS[:, None]


@pytest.fixture(scope="module")
def tuned_settings():
    noise_variant, informative_variant = svm.LBP_VARIANTS[:2]
    features = {noise_variant: generate_features(0, 0), informative_variant: generate_features(1, 5)}
    return svm.tune_svm(features, RECORDS)


def test_tuning_selects_the_informative_variant(tuned_settings):
    assert tuned_settings.lbp_variant == svm.LBP_VARIANTS[1]
    assert tuned_settings.cross_validation_auc == 1


def test_tuned_svm_classifies_new_samples(tuned_settings):
    compute_margins = svm.fit_svm(generate_features(1, 5), RECORDS, tuned_settings)
    np.testing.assert_array_equal(compute_margins(generate_features(2, 5)) > 0, LABELS)


def test_cross_validation_folds_are_subject_disjoint():
    # Each (subject, class) pair is a random feature cluster, so the AUC reaches 1 only if a subject leaks
    # across folds.
    rng = np.random.default_rng(0)
    cluster_indices = [2 * int(record.subject) + record.live for record in RECORDS]
    features = rng.normal(size=(12, 20))[cluster_indices] + rng.normal(0, 0.01, (len(RECORDS), 20))
    assert svm.tune_svm({svm.LBP_VARIANTS[0]: features}, RECORDS).cross_validation_auc < 0.95


def test_tuning_requires_three_subjects():
    with pytest.raises(UserError, match="3 or more subjects"):
        svm.tune_svm({svm.LBP_VARIANTS[0]: generate_features(0, 5)[:16]}, RECORDS[:16])


def test_margins_match_a_standardized_scikit_learn_svm():
    features = generate_features(0, 1)
    expected = SVC(C=1, gamma=1 / 4).fit(features, LABELS).decision_function(features)
    actual = svm.fit_svm(features, RECORDS, svm.SvmSettings(threshold=0.25))(features)
    np.testing.assert_allclose(actual, (expected - 0.25) / expected.std())


def test_default_threshold_equalizes_training_errors():
    features = generate_features(0, 1)
    is_accepted = svm.fit_svm(features, RECORDS, svm.SvmSettings())(features) > 0
    assert np.sum(is_accepted & ~LABELS) == np.sum(~is_accepted & LABELS) > 0


def test_serialized_settings_keys_are_unchanged():
    settings = svm.SvmSettings(LbpVariant(True, False), "range", 10.0, 0.3, -0.5, 0.9)
    assert svm.serialize_settings(settings) == {
        "coding": {"ties": True, "interpolated": False},
        "scaling": "range",
        "penalty": 10.0,
        "width": 0.3,
        "threshold": -0.5,
        "held_out_auc": 0.9,
    }
