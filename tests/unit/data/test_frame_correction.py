import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from lbpnet_jax.data.bars import find_content_bounds
from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.frame_correction import estimate_correction
from lbpnet_jax.data.preprocessing import Preprocessing, detect_regions, preprocess
from tests.helpers.drawings import draw_portrait

pytestmark = pytest.mark.unit

FRAME = draw_portrait((120, 90), [(60, 45, 50)])


def apply_frame_correction(frame):
    return estimate_correction(frame).apply(frame)


def test_frame_without_bars_is_unchanged():
    assert apply_frame_correction(FRAME) is FRAME


@pytest.mark.parametrize("color", ["black", "white", (0, 177, 64)])
@pytest.mark.parametrize("border", [(21, 0, 22, 0), (0, 15, 0, 15), (0, 0, 0, 30), (9, 5, 3, 11)])
def test_bars_are_trimmed_exactly(color, border):
    assert apply_frame_correction(ImageOps.expand(FRAME, border, color)).tobytes() == FRAME.tobytes()


def test_nested_bars_are_trimmed():
    padded = ImageOps.expand(ImageOps.expand(FRAME, (10, 0), "white"), (20, 20), "black")
    assert find_content_bounds(padded) == (30, 20, 150, 110)


@pytest.mark.parametrize("quality", [50, 90])
def test_bars_are_trimmed_after_jpeg_compression(quality):
    content = serialize_image(ImageOps.expand(FRAME, (37, 0), "black"), "JPEG", quality=quality)
    assert find_content_bounds(Image.open(io.BytesIO(content))) == (37, 0, 157, 90)


def test_content_of_the_bar_color_is_not_trimmed():
    frame = FRAME.copy()
    frame.paste("white", (80, 0, 120, 90))
    frame.paste("black", (100, 40, 110, 50))
    assert find_content_bounds(ImageOps.expand(frame, (25, 0), "white")) == (25, 0, 145, 90)


def test_bezel_with_sensor_noise_is_not_trimmed():
    pixels = ImageOps.expand(FRAME, 20, (12, 12, 12)) + np.random.default_rng(0).normal(0, 1.5, (130, 160, 1))
    assert find_content_bounds(Image.fromarray(pixels.clip(0, 255).astype(np.uint8))) == (0, 0, 160, 130)


def test_rotated_bezel_is_not_trimmed():
    tilted = ImageOps.expand(FRAME.resize((480, 360)), 40, "black").rotate(1.5, Image.Resampling.BILINEAR)
    assert find_content_bounds(tilted) == (0, 0, *tilted.size)


def test_uniform_background_is_not_trimmed():
    rows, columns = np.ogrid[:300, :300]
    silhouette = Image.fromarray(np.where(np.hypot(rows - 150, columns - 150) < 70, 90, 255).astype(np.uint8))
    assert find_content_bounds(silhouette) == (0, 0, 300, 300)


def test_dark_frames_of_one_scene_are_corrected_consistently():
    first, second = (
        apply_frame_correction(FRAME.point(lambda level, gain=gain: level * gain)) for gain in (0.4, 0.6)
    )
    np.testing.assert_allclose(np.asarray(first, float), second, atol=5)


def test_narrow_frame_is_padded_with_its_edge_columns():
    strip = FRAME.crop((35, 0, 85, 90))
    np.testing.assert_array_equal(
        apply_frame_correction(strip), np.pad(strip, ((0, 0), (5, 5), (0, 0)), "edge")
    )


def test_region_is_reported_in_the_decoded_frame():
    padded = ImageOps.expand(FRAME.crop((35, 0, 85, 90)), (40, 10), "black")
    (region,) = detect_regions(padded, Preprocessing(16, corrects_frames=True))
    assert region.compute_frame_bounds() == (40, 10, 50, 90)


@pytest.mark.parametrize("corrects_frames", [False, True])
def test_views_ignore_bars_only_if_correction_is_enabled(corrects_frames):
    preprocessing = Preprocessing(16, corrects_frames=corrects_frames)
    views = [preprocess(frame, preprocessing) for frame in (FRAME, ImageOps.expand(FRAME, (20, 0)))]
    assert np.array_equal(*views) == corrects_frames
