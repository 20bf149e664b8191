import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.preprocessing import Preprocessing
from tests.helpers.drawings import draw_face
from tests.helpers.preprocessing import get_rejection_reason

pytestmark = pytest.mark.unit

CROPS = ["none", "face", "foreground"]


@pytest.mark.parametrize("crop", CROPS)
def test_blank_image_is_unassessed(crop):
    isolated_pixels = np.zeros((100, 100), np.uint8)
    isolated_pixels[::20, ::20] = 255
    dark_noise = np.random.default_rng(0).normal(12, 2, (100, 100)).astype(np.uint8)
    solid_color = np.full((64, 64, 3), (200, 30, 30), np.uint8)
    for pixels in (isolated_pixels, 255 - isolated_pixels, dark_noise, solid_color):
        assert get_rejection_reason(Image.fromarray(pixels), Preprocessing(66, crop=crop)) == "blank image"


@pytest.mark.parametrize("crop", CROPS)
def test_image_under_minimum_side_is_unassessed(crop):
    for size in ((1, 1), (31, 31), (500, 8)):
        reason = get_rejection_reason(draw_face(64).resize(size), Preprocessing(66, crop=crop))
        assert reason.startswith("too small")


@pytest.mark.parametrize("gain", [0.2, 3])
def test_underexposed_or_overexposed_face_passes_blank_check(gain):
    image = draw_face(64).point(lambda level: min(level * gain, 255))
    assert not get_rejection_reason(image, Preprocessing(66))
