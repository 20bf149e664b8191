import numpy as np
import pytest

from lbpnet_jax.face.cascade_search import detect_largest_face
from tests.helpers.drawings import draw_scene

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(("x", "y", "side"), [(400, 200, 150), (60, 400, 90), (300, 240, 420)])
@pytest.mark.parametrize("zoom", [0.5, 1, 4])
def test_face_is_detected_at_any_position_or_scale(x, y, side, zoom):
    image = draw_scene(faces=[(x, y, side)]).resize((int(640 * zoom), int(480 * zoom)))
    box = detect_largest_face(image)
    np.testing.assert_allclose(np.divide(box, zoom), (x, y, side, side), atol=0.2 * side)


def test_largest_detected_face_is_selected():
    box = detect_largest_face(draw_scene(faces=[(120, 200, 110), (450, 250, 240)]))
    assert box.x == pytest.approx(450, abs=20)
