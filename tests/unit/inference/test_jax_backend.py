import jax
import numpy as np
import pytest
from scipy.special import expit

from lbpnet_jax.models.outputs import LIVE, SPOOF
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector, get_scores

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def detector():
    return create_tiny_detector(mirror_average=True)


@pytest.fixture(scope="module")
def images(detector):
    """Images for two full batches and one partial batch."""
    image_count = 2 * detector.backend.batch_size + 3
    return np.stack([generate_texture(seed, live=seed % 2) for seed in range(image_count)])


@pytest.fixture(scope="module")
def batched_scores(detector, images):
    return get_scores(detector.predict(images))


def test_partial_last_batch_is_not_recompiled(images, caplog):
    # `embedding=3` is unique to this test, so the jit cache has no entry for the model.
    detector = create_tiny_detector(embedding=3)
    with jax.log_compiles():
        detector.enroll_references(images)
    assert caplog.text.count("Compiling jit(apply_to_shard)") == 1


def test_score_is_independent_of_batching(detector, images, batched_scores):
    for index in (0, len(images) // 2, -1):
        assert detector.predict(images[index])[0].score == pytest.approx(batched_scores[index], abs=1e-6)


def test_flip_averaged_scores_are_flip_invariant(detector, images, batched_scores):
    assert get_scores(detector.predict(images[:, :, ::-1])) == pytest.approx(batched_scores, abs=1e-7)


def test_class_activation_maps_sum_to_the_logit_without_bias():
    detector = create_tiny_detector("shallow")
    image = generate_texture(0, live=True)
    activation_maps = detector.backend.compute_class_activation_maps(
        {"image": np.asarray(image)[None, :, :, None]}
    )
    bias = np.asarray(detector.backend.params["head"]["bias"])
    logit = sum(map(np.sum, activation_maps)) + bias[LIVE] - bias[SPOOF]
    assert expit(logit) == pytest.approx(detector.predict(image)[0].score, abs=1e-5)
