import numpy as np
import pytest
from PIL import Image, ImageOps

from lbpnet_jax.data.preprocessing import Preprocessing, detect_regions, extract_views, preprocess
from tests.helpers.drawings import draw_rings, draw_scene
from tests.helpers.preprocessing import get_rejection_reason

pytestmark = pytest.mark.unit


def test_equalized_view_has_uniform_histogram():
    image = Image.fromarray(np.random.default_rng(0).normal(100, 15, (64, 64)).astype(np.uint8))
    preprocessing = Preprocessing(64)
    views = extract_views(image, detect_regions(image, preprocessing)[0], preprocessing, ["equalized"])
    np.testing.assert_allclose(np.percentile(views["equalized"], [25, 50, 75]), [64, 128, 192], atol=12)


@pytest.mark.parametrize(
    ("crop", "image"), [("face", draw_scene()), ("foreground", draw_rings(center=(120, 200)))]
)
def test_crop_is_flip_equivariant(crop, image):
    preprocessing = Preprocessing(64, crop=crop, margin=0.2)
    expected = preprocess(image, preprocessing)[:, ::-1]
    np.testing.assert_array_equal(preprocess(ImageOps.mirror(image), preprocessing), expected)


def test_crop_window_preserves_native_resolution():
    image = draw_rings()
    window = preprocess(image, Preprocessing(128, resize=False))[..., 0]
    np.testing.assert_array_equal(window, np.asarray(image)[122:250, 92:220])


def test_crop_window_pads_smaller_image_with_white():
    image = draw_rings()
    window = preprocess(image, Preprocessing(400, resize=False))[..., 0]
    np.testing.assert_array_equal(window, np.pad(image, ((14, 14), (44, 44)), constant_values=255))


@pytest.mark.parametrize(("crop", "expected_reason"), [("none", "blank image"), ("foreground", "")])
def test_crop_window_is_blank_unless_centered_on_foreground(crop, expected_reason):
    image = draw_rings((800, 750), center=(100, 130))
    assert get_rejection_reason(image, Preprocessing(128, crop=crop, resize=False)) == expected_reason
