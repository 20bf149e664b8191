"""YuNet's input layout, box decoding, NMS and multi-scale passes, with a stub for the network."""

from unittest import mock

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.regions import Box
from lbpnet_jax.face import yunet
from lbpnet_jax.system.onnx_sessions import Session
from tests.helpers.faces import LANDMARK_OFFSETS, StubYuNetSession

pytestmark = pytest.mark.unit

FRAME = Image.new("RGB", (256, 200), (10, 20, 30))


@pytest.fixture
def session(monkeypatch):
    stub = StubYuNetSession([])
    monkeypatch.setattr(yunet, "_get_session", lambda *_: mock.Mock(Session, run=stub.run))
    return stub


def test_input_is_bgr_padded_to_the_largest_stride(session):
    yunet.detect_faces(FRAME, "")
    expected = np.zeros((1, 3, 288, 320), np.float32)
    expected[0, :, 32:232, 32:288] = np.reshape([30, 20, 10], (3, 1, 1))
    np.testing.assert_array_equal(session.inputs[0], expected, strict=True)


@pytest.mark.parametrize("stride", [8, 16, 32])
@pytest.mark.parametrize("zoom", [1, 3])
def test_box_is_decoded_to_frame_coordinates(session, stride, zoom):
    session.candidates = [(stride, 0.9, 101, 75, 60, 80)]
    (face,) = yunet.detect_faces(FRAME.resize((256 * zoom, 200 * zoom)), "")
    np.testing.assert_allclose(face.box, np.multiply([101, 75, 60, 80], zoom), rtol=1e-5)
    np.testing.assert_allclose(face.landmarks, (LANDMARK_OFFSETS * (60, 80) + (101, 75)) * zoom, rtol=1e-5)
    assert face.confidence == pytest.approx(0.9)


@pytest.mark.parametrize(("confidence", "expected_count"), [(0.59, 0), (0.61, 1)])
def test_low_confidence_candidate_is_dropped(session, confidence, expected_count):
    session.candidates = [(8, confidence, 60, 50, 60, 60)]
    assert len(yunet.detect_faces(FRAME, "")) == expected_count


# Two 60-pixel squares have an IoU of 0.30 at an offset of 32.3 pixels.
@pytest.mark.parametrize(("offset", "expected_xs"), [(0, [100]), (32, [132]), (33, [100, 133])])
def test_nms_retains_highest_confidence_overlapping_box(session, offset, expected_xs):
    session.candidates = [(8, 0.7, 100, 75, 60, 60), (16, 0.9, 100 + offset, 75, 60, 60)]
    assert sorted(face.box.x for face in yunet.detect_faces(FRAME, "")) == pytest.approx(expected_xs)


def test_boxes_are_sorted_by_decreasing_width(session):
    session.candidates = [(8, 0.9, 40, 75, 40, 40), (8, 0.7, 180, 75, 90, 90)]
    assert [face.box.width for face in yunet.detect_faces(FRAME, "")] == pytest.approx([90, 40])


def test_empty_result_triggers_fallback_scales(session):
    assert yunet.detect_faces(FRAME.resize((1024, 800)), "") == []
    assert [inputs.shape[3] - 64 for inputs in session.inputs] == [256, 128, 512]


def test_large_frame_triggers_second_pass_for_smaller_faces(monkeypatch):
    faces = [yunet.Detection(Box(600, 500, 130, 160)), yunet.Detection(Box(1300, 500, 70, 90))]

    def detect_resolvable_faces(frame, encoded_model, side, autocontrast):
        return [face for face in faces if face.box.width * side / frame.width >= 15]

    monkeypatch.setattr(yunet, "_detect_faces_at_scale", detect_resolvable_faces)
    assert yunet.detect_faces(Image.new("RGB", (1920, 1080)), "") == faces
