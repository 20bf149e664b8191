import pytest

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.evaluation.robustness import PERTURBATIONS
from lbpnet_jax.face import cascade_search
from lbpnet_jax.face.framing import FramingCheck
from tests.helpers.drawings import draw_face, draw_rings, draw_scene
from tests.helpers.preprocessing import create_live_records, get_rejection_reason

pytestmark = pytest.mark.unit

TRAINING_CROPS = {
    "thumbnails": [draw_face(64)] * 3,
    "detected": [draw_face(side) for side in (110, 160, 250)],
    "heads": [draw_scene((256, 256), [(128, 128, 180)])] * 3,
}


@pytest.fixture(scope="module", params=TRAINING_CROPS)
def training_crops(request):
    return TRAINING_CROPS[request.param]


@pytest.fixture(scope="module")
def preprocessing(training_crops):
    return FramingCheck().fit(Preprocessing(66), create_live_records(training_crops))


def test_uncropped_photo_is_unassessed(preprocessing):
    photos = [
        draw_scene(),
        draw_scene().resize((160, 120)),
        draw_scene(faces=[]),
        draw_scene((480, 640), [(240, 200, 180)]),
        draw_scene((512, 512), [(200, 200, 150)]),
    ]
    for photo in photos:
        assert get_rejection_reason(photo, preprocessing).startswith("whole photo")


def test_crop_of_different_size_passes_framing_check(preprocessing):
    crops = [
        draw_face(40),
        draw_face(600),
        draw_face(400).crop((40, 0, 360, 400)),
        draw_face(500).crop((70, 70, 430, 430)),
        *(sample[-1] for sample in TRAINING_CROPS.values()),
    ]
    for crop in crops:
        assert not get_rejection_reason(crop, preprocessing)


def test_crop_of_training_size_skips_detection(training_crops, preprocessing, monkeypatch):
    monkeypatch.delattr(cascade_search, "detect_largest_face")
    for perturb in PERTURBATIONS.values():
        assert not get_rejection_reason(perturb(training_crops[-1]), preprocessing)


@pytest.mark.parametrize(
    ("unfitted", "images"),
    [
        pytest.param(Preprocessing(256), [draw_rings(), draw_rings((256, 256))], id="fingerprints"),
        pytest.param(Preprocessing(66), [draw_scene()], id="photos"),
        pytest.param(Preprocessing(66, crop="face"), [draw_face(64)], id="face_detector"),
        pytest.param(Preprocessing(66), [], id="empty"),
    ],
)
def test_framing_check_is_disabled_unless_trained_on_face_crops(unfitted, images):
    assert FramingCheck().fit(unfitted, create_live_records(images)) == unfitted


def test_disabled_framing_check_accepts_wide_image():
    assert not get_rejection_reason(draw_rings((640, 480)), Preprocessing(256))
