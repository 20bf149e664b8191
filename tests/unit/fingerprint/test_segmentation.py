import math

import numpy as np
import pytest
from PIL import ImageDraw, ImageOps

from lbpnet_jax.data.preprocessing import Preprocessing, preprocess
from lbpnet_jax.fingerprint.segmentation import find_foreground_box, segment_foreground
from tests.helpers.drawings import draw_fingerprint, draw_rings, draw_scene
from tests.helpers.preprocessing import get_rejection_reason

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("period", [6, 9, 13])
def test_segmentation_recovers_drawn_geometry(period):
    segmentation = segment_foreground(draw_fingerprint(0, period=period))
    assert segmentation.pattern.period == pytest.approx(period, rel=0.08)
    assert segmentation.area == pytest.approx(math.pi * 110 * 140, rel=0.15)


@pytest.mark.parametrize("is_inverted", [False, True])
def test_foreground_box_ignores_isolated_spot(is_inverted):
    image = draw_rings((800, 750), center=(550, 200))
    ImageDraw.Draw(image).ellipse((50, 700, 54, 704), 0)
    box = find_foreground_box(ImageOps.invert(image) if is_inverted else image)
    np.testing.assert_allclose(box, (550, 200, 180, 240), atol=12)


def test_frame_without_foreground_is_unassessed():
    reason = get_rejection_reason(draw_scene(faces=[]), Preprocessing(64, crop="foreground"))
    assert reason == "no print found"


def test_masked_view_reserves_level_255_for_background():
    saturated = draw_fingerprint(0).point(lambda level: min(2 * level, 255))
    view = preprocess(saturated, Preprocessing(320, crop="ridges", resize=False))
    assert view[110:210, 110:210].max() == 254
    assert view[:40, :40].min() == 255
