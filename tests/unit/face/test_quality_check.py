"""The capture quality check on synthetic frames, with a stub for YuNet."""

import dataclasses

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lbpnet_jax.data.preprocessing import Preprocessing, detect_regions
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import NEXT_STEPS, ReasonCode, Unassessable
from lbpnet_jax.evaluation.capture_perturbations import CAPTURE_PERTURBATIONS
from lbpnet_jax.face import yunet
from lbpnet_jax.face.quality_check import DEFAULT_LIMITS, QualityCheck, describe_omitted_limits
from tests.helpers.drawings import draw_portrait
from tests.helpers.faces import LANDMARK_OFFSETS
from tests.helpers.preprocessing import create_live_records

pytestmark = pytest.mark.unit

UNCHECKED = Preprocessing(16, 3, "face", finder="stub", needs_colour=True, corrects_frames=True)
CHECKED = dataclasses.replace(UNCHECKED, capture_limits=dict(DEFAULT_LIMITS))
FACE = Box(160, 120, 80, 100)
FRAME = draw_portrait((320, 240), [(160, 120, 100)])
for left in (10, 50, 245, 285):  # Draw 20-pixel-wide bright rectangles in the background.
    ImageDraw.Draw(FRAME).rectangle((left, 20, left + 20, 150), (230, 225, 220))


@pytest.fixture(autouse=True)
def face_size(monkeypatch):
    """The stub detects a face of this mutable size at the center of any frame."""
    size = [FACE.width, FACE.height]

    def detect_centered_face(frame, _):
        box = Box(frame.width / 2, frame.height / 2, *size)
        return [yunet.Detection(box, 0.9, (LANDMARK_OFFSETS * size).tolist())]

    monkeypatch.setattr(yunet, "detect_faces", detect_centered_face)
    monkeypatch.setattr(yunet, "compute_face_confidence", lambda *_: 0.9)
    return size


def get_reason_code(frame, preprocessing=CHECKED):
    try:
        detect_regions(frame, preprocessing)
    except Unassessable as error:
        return error.code
    return ReasonCode.NONE


def perturb_frame(name):
    return CAPTURE_PERTURBATIONS[name](FRAME, FACE)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("underexposed", "too_dark"),
        ("swapped_channels", "swapped_channels"),
        ("defocused", "blurred"),
        ("blurred_background", "blurred_background"),
        ("tight_crop", "tight_crop"),
        ("bars", ""),
        ("strip", ""),
        ("strip_in_bars", ""),
    ],
)
def test_perturbation_yields_expected_reason_code(name, expected):
    assert get_reason_code(perturb_frame(name)) == expected


@pytest.mark.parametrize("highlight_width", [40, 240])
def test_dark_frame_with_a_highlight_is_rejected_as_too_dark(highlight_width):
    frame = perturb_frame("underexposed")
    frame.paste("white", (0, 0, highlight_width, 30))
    assert get_reason_code(frame) is ReasonCode.TOO_DARK


def test_saturated_frame_is_overexposed():
    assert get_reason_code(FRAME.point(lambda level: 3 * level)) is ReasonCode.OVEREXPOSED


def test_narrow_face_is_rejected_as_distorted(face_size):
    face_size[0] /= 2
    assert get_reason_code(perturb_frame("half_width")) is ReasonCode.DISTORTED


def test_face_with_higher_confidence_when_rotated_is_not_upright(monkeypatch):
    confidences = iter([0.8, 0.6, 0.93, 0.6])
    monkeypatch.setattr(yunet, "compute_face_confidence", lambda *_: next(confidences))
    assert get_reason_code(FRAME) is ReasonCode.NOT_UPRIGHT


def test_dark_face_in_a_well_exposed_scene_is_assessed():
    frame = FRAME.copy()
    frame.paste(FRAME.crop(FACE.bounds).point(lambda level: level // 5), FACE.bounds)
    assert get_reason_code(frame) is ReasonCode.NONE


def test_uniform_background_is_not_classified_as_blurred():
    backdrop = (
        Image.linear_gradient("L").rotate(30).crop((70, 70, 180, 180)).point(lambda level: 200 + level // 8)
    )
    frame = backdrop.resize(FRAME.size).convert("RGB")
    bounds = FACE._replace(width=100).bounds
    frame.paste(FRAME.crop(bounds), bounds)
    assert get_reason_code(frame) is ReasonCode.NONE


def test_dark_skin_on_a_neutral_background_passes_color_check():
    pixels = np.random.default_rng(0).integers(225, 245, (240, 320, 1), np.uint8).repeat(3, axis=2)
    pixels[70:170, 120:200] = np.random.default_rng(1).normal((70, 45, 35), 3, (100, 80, 3))
    assert get_reason_code(Image.fromarray(pixels), UNCHECKED) is ReasonCode.NONE


def test_reason_ends_with_the_remediation_message():
    with pytest.raises(Unassessable) as raised:
        detect_regions(perturb_frame("defocused"), CHECKED)
    assert str(raised.value) == f"the face is blurred. {NEXT_STEPS[ReasonCode.BLURRED]}"


def test_detector_without_limits_assesses_a_blurred_face():
    assert get_reason_code(perturb_frame("defocused"), UNCHECKED) is ReasonCode.NONE


def test_fit_omits_only_the_limit_that_training_images_violate():
    fitted = QualityCheck().fit(UNCHECKED, create_live_records([FRAME, perturb_frame("underexposed")]))
    assert DEFAULT_LIMITS.keys() - fitted.capture_limits.keys() == {"min_white_level"}
    (warning,) = describe_omitted_limits(fitted)
    assert "limits min_white_level, because" in warning


@pytest.mark.parametrize("preprocessing", [CHECKED, UNCHECKED])
def test_no_warning_with_all_limits_or_with_quality_check_disabled(preprocessing):
    assert describe_omitted_limits(preprocessing) == []
