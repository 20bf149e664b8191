"""The `boxes` and `channel_order` arguments of `Detector.predict`."""

import dataclasses
import math

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.face import yunet
from lbpnet_jax.inference.captures import convert_channel_order
from tests.helpers.stub_server import create_detector

pytestmark = pytest.mark.unit

BRIGHT_FACE = (20, 30, 40, 40)
DARK_FACE = (120, 30, 40, 40)
FRAME = np.zeros((100, 200), np.uint8)
FRAME[30:70, 20:60] = 200
FRAME[30:70, 120:160] = 60


def detect_squares(frame, _):
    """A stub for YuNet that returns the bounding box of each of the two gray levels."""
    masks = (frame.point([255 * (value == level) for value in range(256)]) for level in (200, 60))
    return [yunet.Detection(Box.from_bounds(*mask.getbbox())) for mask in masks if mask.getbbox()]


@pytest.fixture
def detector(monkeypatch):
    monkeypatch.setattr(yunet, "detect_faces", detect_squares)
    return dataclasses.replace(create_detector(), preprocessing=Preprocessing(16, crop="face", finder="stub"))


def test_box_selects_the_scored_face(detector):
    predictions = detector.predict([FRAME] * 3, boxes=[BRIGHT_FACE, DARK_FACE, None])
    assert [prediction.verdict for prediction in predictions] == ["live", "spoof", "spoof"]


def test_prediction_reports_the_input_box_and_the_detected_box_score(detector):
    exact, loose = detector.predict([FRAME] * 2, boxes=np.array([BRIGHT_FACE, (12, 20, 55, 61)]))
    assert loose.score == exact.score
    assert loose[4:8] == (12, 20, 55, 61)


def test_single_image_accepts_an_unnested_box(detector):
    assert detector.predict(FRAME, boxes=BRIGHT_FACE)[0].verdict == "live"


@pytest.mark.parametrize("is_flipped", [False, True])
def test_face_undetected_in_full_frame_is_detected_near_the_box(detector, monkeypatch, is_flipped):
    frame = FRAME[:, ::-1] if is_flipped else FRAME
    box = (140, 30, 40, 40) if is_flipped else BRIGHT_FACE
    expected = detector.predict(frame, boxes=[box])[0].score
    monkeypatch.setattr(
        yunet, "detect_faces", lambda image, _: detect_squares(image, _) if image.width < 200 else []
    )
    assert detector.predict(frame, boxes=[box])[0].score == expected


@pytest.mark.parametrize("box", [(70, 30, 40, 40), (5000, 5000, 40, 40)])
def test_box_without_a_face_is_unassessed(detector, box):
    assert detector.predict(FRAME, boxes=[box])[0].reason_code is ReasonCode.NO_FACE


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([], "boxes has only 0"),
        ([BRIGHT_FACE] * 2, "images has only 1"),
        ([(1, 2, 3)], "A box is"),
        ([(0.1, 0.3, 0.2, 0.4)], "A box is"),
        ([(math.nan, 0, 40, 40)], "A box is"),
        ([[BRIGHT_FACE]], "A box is"),
    ],
)
def test_invalid_boxes_raise_user_error(detector, boxes, message):
    with pytest.raises(UserError, match=message):
        detector.predict(FRAME, boxes=boxes)


def test_detector_without_face_detection_rejects_boxes():
    with pytest.raises(UserError, match="takes no boxes"):
        create_detector().predict(FRAME, boxes=[BRIGHT_FACE])


@pytest.mark.parametrize("channels", [[2, 1, 0], [2, 1, 0, 3]])
def test_bgr_array_score_matches_rgb_image_score(channels):
    detector = create_detector()
    rgb = np.random.default_rng(0).integers(0, (255, 100, 20, 255), (32, 32, 4), np.uint8)[
        ..., : len(channels)
    ]
    (expected,) = detector.predict(rgb)
    actual = detector.predict([rgb[..., channels], Image.fromarray(rgb)], channel_order="bgr")
    assert [prediction.score for prediction in actual] == [expected.score] * 2


def test_unknown_channel_order_raises_user_error():
    with pytest.raises(UserError, match="channel_order cannot be 'gbr'"):
        convert_channel_order([], "gbr")
