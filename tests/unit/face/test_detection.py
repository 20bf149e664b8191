import pytest

from lbpnet_jax.data.preprocessing import Preprocessing, preprocess
from lbpnet_jax.face.detection import FaceDetector
from tests.helpers.drawings import draw_rings, draw_scene
from tests.helpers.preprocessing import get_rejection_reason

pytestmark = pytest.mark.unit


def crop_face_at_frame_corner(margin):
    return preprocess(draw_scene(faces=[(90, 90, 150)]), Preprocessing(64, crop="face", margin=margin))


def test_margin_of_one_half_divides_face_area_fraction_by_four():
    skin_fractions = {margin: (crop_face_at_frame_corner(margin) > 140).mean() for margin in (0, 0.5)}
    assert skin_fractions[0.5] == pytest.approx(skin_fractions[0] / 4, rel=0.2)


@pytest.mark.parametrize("margin", [0, 0.5, 10])
def test_crop_is_within_frame_bounds(margin):
    pixels = crop_face_at_frame_corner(margin)
    assert pixels.min() > 0  # Pillow fills the area outside an image with 0.
    assert pixels.max() > 140


@pytest.mark.parametrize("image", [draw_scene(faces=[]), draw_rings(), draw_scene().resize((4000, 32))])
def test_frame_without_face_is_unassessed(image):
    assert get_rejection_reason(image, Preprocessing(64, crop="face")) == "no face found"


@pytest.mark.parametrize(
    ("finder", "expected_model", "expected_files"),
    [("yunet", "stub", [{"name": "stub.onnx"}]), ("cascade", "", [])],
)
def test_weights_are_fetched_only_for_yunet(finder, expected_model, expected_files, monkeypatch):
    monkeypatch.setattr(
        "lbpnet_jax.face.yunet_weights.fetch_yunet_weights", lambda: ("stub", {"name": "stub.onnx"})
    )
    preprocessing, files = FaceDetector().fetch_weights(Preprocessing(64, crop="face"), finder)
    assert preprocessing.finder == expected_model
    assert files == expected_files
