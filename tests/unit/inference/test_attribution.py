import dataclasses

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, logit

from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.inference.attribution import compute_attribution
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit

FULL_REGION = Region(Box(17, 17, 34, 34), (34, 34))


def test_attribution_peaks_at_the_only_textured_patch():
    pixels = np.full((34, 34), 128, np.uint8)
    pixels[2:8, 26:32] = generate_texture(0, True, size=6)
    attribution = compute_attribution(create_tiny_detector(), Image.fromarray(pixels), FULL_REGION, None)
    uniform_residual = np.median(attribution.contributions)
    magnitudes = np.abs(attribution.contributions - uniform_residual)
    assert magnitudes[:12, 52:].min() > 100 * magnitudes[36:, :28].max()


@pytest.mark.parametrize("threshold", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("network", ["tiny", "shallow", "lbpnet"])
def test_contributions_sum_to_the_logit_margin(network, threshold):
    detector = create_tiny_detector(network, mirror_average=network == "shallow")
    detector = dataclasses.replace(detector, threshold=threshold)
    for image in (generate_texture(0, True), generate_texture(1, False)):
        (prediction,) = detector.predict(image)
        total = compute_attribution(detector, image, FULL_REGION, None).contributions.sum()
        assert (total >= 0) == (prediction.verdict == "live")
        assert expit(total + logit(threshold)) == pytest.approx(prediction.score, abs=1e-4)
