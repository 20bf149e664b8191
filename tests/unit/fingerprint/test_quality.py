import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.preprocessing_fit import fit_preprocessing
from lbpnet_jax.fingerprint import quality
from tests.helpers.drawings import draw_face, draw_fingerprint
from tests.helpers.preprocessing import create_live_records, encode_png, get_rejection_reason

pytestmark = pytest.mark.unit

DEFAULT_PREPROCESSING = Preprocessing(224, print_limits=dict(quality.DEFAULT_LIMITS))
FINGERPRINT = draw_fingerprint(0)


def erase_region(bounds):
    image = FINGERPRINT.copy()
    image.paste(235, bounds)
    return image


def draw_text_page():
    page = Image.new("L", (312, 372), 255)
    ImageDraw.Draw(page).multiline_text((2, 2), "Pack my box with five dozen liquor jugs, and again.\n" * 26)
    return page


def draw_inverted_fingerprint(seed):
    return ImageOps.invert(ImageOps.scale(draw_fingerprint(seed), 1.5))


def set_stated_dpi(image, dpi):
    return read_image(encode_png(image, dpi=(dpi, dpi)))


@pytest.fixture(scope="module")
def fitted_preprocessing():
    """The preprocessing fitted on complete fingerprints without dpi metadata."""
    return fit_preprocessing(Preprocessing(224), create_live_records(map(draw_fingerprint, range(3))))


@pytest.fixture(scope="module")
def inverted_preprocessing():
    """The preprocessing fitted on a 1000 dpi sensor with light ridges."""
    records = create_live_records(map(draw_inverted_fingerprint, range(3)), dpi=(1000, 1000))
    return fit_preprocessing(Preprocessing(224, crop="foreground"), records)


@pytest.mark.parametrize("seed", range(3))
def test_quality_check_accepts_any_position_or_rotation(seed):
    image = draw_fingerprint(seed)
    for variant in (image, ImageOps.expand(image, (200, 30, 10, 90), "white"), image.rotate(90, expand=True)):
        assert not get_rejection_reason(variant, DEFAULT_PREPROCESSING)


@pytest.mark.parametrize(
    ("create_image", "expected_prefix"),
    [
        (lambda: erase_region((0, 140, 312, 372)), "too little print"),
        (lambda: erase_region((0, 0, 160, 372)), "too little print"),
        (lambda: ImageOps.invert(FINGERPRINT), "other polarity"),
        (lambda: ImageOps.scale(FINGERPRINT, 2), "other resolution"),
        (lambda: ImageOps.scale(FINGERPRINT, 0.4), "other resolution"),
        (lambda: Image.effect_noise((312, 372), 60), "no print found"),
        (lambda: Image.fromarray((np.indices((372, 312)) // 6).sum(0) % 2 == 0), "no print found"),
        (draw_text_page, "no print found"),
        (lambda: draw_face(300), "no print found"),
    ],
)
def test_unassessable_image_yields_specific_reason_code(create_image, expected_prefix):
    reason = get_rejection_reason(read_image(create_image()), DEFAULT_PREPROCESSING)
    assert reason.startswith(expected_prefix)


@pytest.mark.parametrize("dpi", [1000, 72])
def test_fitted_limits_accept_the_training_sensor(inverted_preprocessing, dpi):
    assert not get_rejection_reason(set_stated_dpi(draw_inverted_fingerprint(7), dpi), inverted_preprocessing)


def test_fitted_limits_reject_another_resolution(inverted_preprocessing):
    reason = get_rejection_reason(set_stated_dpi(draw_inverted_fingerprint(7), 500), inverted_preprocessing)
    assert "states 500 dpi, and this detector is for 1000" in reason


def test_fitted_limits_reject_opposite_polarity(inverted_preprocessing):
    image = ImageOps.scale(draw_fingerprint(7), 1.5)
    assert "light on dark" in get_rejection_reason(image, inverted_preprocessing)


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGBA", "I;16"])
def test_stated_dpi_is_checked_against_inferred_resolution(fitted_preprocessing, mode):
    gray = draw_fingerprint(7)
    image = Image.fromarray(np.asarray(gray) * np.uint16(257)) if mode == "I;16" else gray.convert(mode)
    frames = [set_stated_dpi(image, dpi) for dpi in (96, 500, 1000)]
    for preprocessing in (DEFAULT_PREPROCESSING, fitted_preprocessing):
        reasons = [get_rejection_reason(frame, preprocessing)[:36] for frame in frames]
        assert reasons == ["", "", "other resolution: the file states 10"]


def test_quality_check_is_fitted_for_uncropped_fingerprints(fitted_preprocessing):
    assert get_rejection_reason(draw_text_page(), fitted_preprocessing).startswith("no print found")


def test_benchmark_protocol_disables_quality_check(fitted_preprocessing):
    assert not get_rejection_reason(draw_text_page(), fitted_preprocessing.disable_content_checks())
