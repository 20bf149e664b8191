import pytest

from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("network", "accuracy"), [("siamese", 93.1), ("caffenet", 96.5), ("googlenet", 96.6)]
)
def test_fingerprint_hter_matches_the_reported_accuracy(network, accuracy):
    assert 100 - 100 * REFERENCE_RESULTS[network].rates["hter"] == pytest.approx(accuracy, abs=0.051)


@pytest.mark.parametrize("method", ["lbpnet", "nlbpnet", "mlbp_svm"])
def test_face_accuracy_matches_the_error_rates_at_nuaa_class_sizes(method):
    rates = REFERENCE_RESULTS[method].rates
    implied_accuracy = 1 - (5761 * rates["far"] + 3362 * rates["frr"]) / 9123
    assert implied_accuracy == pytest.approx(rates["accuracy"], abs=0.001)
