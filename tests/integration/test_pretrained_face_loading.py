"""Loading a pretrained detector, with a stub for YuNet and random Silent-Face weights."""

from pathlib import Path

import pytest

import lbpnet_jax
from lbpnet_jax.face import pretrained
from tests.helpers.drawings import draw_portrait
from tests.helpers.faces import stub_face_networks

pytestmark = pytest.mark.integration

# The face is horizontally centered, so its bounding box is flip-invariant.
FRAME = draw_portrait((256, 200), [(128, 90, 80)])


@pytest.fixture(scope="module")
def face_detector():
    with stub_face_networks([(8, 0.9, 128, 90, 60, 80), (16, 0.8, 132, 92, 60, 80)]):
        yield lbpnet_jax.load("silent_face")


def test_prediction_reports_the_detected_face(face_detector):
    (prediction,) = face_detector.predict(FRAME)
    assert prediction.faces == 1
    assert prediction[4:8] == (98, 50, 60, 80)


def test_onnx_backend_matches_jax_backend(face_detector):
    expected_score = pretrained.load_silent_face_detector(use_onnx=False).predict(FRAME)[0].score
    assert face_detector.predict(FRAME)[0].score == pytest.approx(expected_score, abs=1e-5)


def test_detector_lists_its_three_weight_files(face_detector):
    names = [file["name"] for file in face_detector.weight_files]
    assert names == ["stub YuNet", "random weights", "random weights"]


def test_grayscale_frame_is_unassessed(face_detector):
    (prediction,) = face_detector.predict(FRAME.convert("L"))
    assert prediction.reason_code is lbpnet_jax.ReasonCode.NO_COLOR


def test_file_named_face_shadows_pretrained_detector(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("face").symlink_to(finished_run / "detector.safetensors")
    assert lbpnet_jax.load("face").backend.title == "n-LBPnet"
