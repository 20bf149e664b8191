import pytest
from PIL import ImageOps

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.preprocessing_fit import fit_preprocessing
from lbpnet_jax.face.color_check import ColorCheck, has_color
from tests.helpers.drawings import draw_portrait
from tests.helpers.preprocessing import create_live_records

pytestmark = pytest.mark.unit

COLOR_FRAME = draw_portrait()
GRAY_FRAME = COLOR_FRAME.convert("L")


def test_rgb_frame_has_color():
    assert has_color(COLOR_FRAME)


def test_tinted_grayscale_has_no_color():
    assert not has_color(ImageOps.colorize(GRAY_FRAME, "black", "violet"))


@pytest.mark.parametrize(("color_count", "expected"), [(1, False), (2, True)])
def test_color_is_required_if_most_training_images_are_color(color_count, expected):
    records = create_live_records([COLOR_FRAME] * color_count + [GRAY_FRAME])
    assert ColorCheck().fit(Preprocessing(64), records).needs_colour == expected


def test_color_check_is_not_fitted_by_default():
    records = create_live_records([COLOR_FRAME])
    assert not fit_preprocessing(Preprocessing(64, 3, "face"), records).needs_colour
