import dataclasses

import numpy as np
import pytest

from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.inference import session as session_module
from lbpnet_jax.inference.verdicts import ClipRule
from tests.helpers.clips import create_noise_frames, encode_clip
from tests.helpers.stub_server import create_detector

pytestmark = pytest.mark.unit

TEXTURE = np.random.default_rng(0).integers(0, 20, (32, 32), np.uint8)
# The stub's logit is mean pixel value / 64 - 2: about 1.3 for "L", -0.3 for "w" and -1.7 for "S".
FRAMES = {"L": TEXTURE + 200, "w": TEXTURE + 100, "S": TEXTURE + 10, "-": None}


@pytest.fixture
def detector():
    return dataclasses.replace(create_detector(), clip_rule=ClipRule(1 / 8, max_logit_gap=1.0))


def get_verdicts(session, pattern):
    """Return the first letter of the verdict after each frame."""
    return "".join(session.update(FRAMES[code]).verdict[0] for code in pattern)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        pytest.param("L" * 9, "u" * 7 + "ll", id="live_needs_half_a_window"),
        pytest.param("L" + "w" * 10 + "L" + "w" * 10, "u" + "s" * 21, id="single_live_frames"),
        pytest.param("L" * 16 + "www", "u" * 7 + "l" * 11 + "s", id="two_weak_frames_are_outliers"),
        pytest.param("L" * 8 + "S" + "L" * 16, "u" * 7 + "l" + "s" * 16 + "l", id="strong_spoof_frame"),
        pytest.param("L" * 8 + "-L", "u" * 7 + "lul", id="dropped_frame"),
        pytest.param("-" * 20 + "L" * 8, "u" * 27 + "l", id="person_arrives"),
        pytest.param("L-" * 16, "u" * 32, id="half_of_the_frames_unassessed"),
    ],
)
def test_session_verdict_depends_on_recent_frames(detector, pattern, expected):
    assert get_verdicts(detector.create_session(), pattern) == expected


def test_full_window_score_matches_clip_score(detector):
    frames = [frame.convert("L") for frame in create_noise_frames(16)]
    session = detector.create_session()
    detector_scores = [session.update(frame).score for frame in frames]
    assert detector_scores[-1] == pytest.approx(detector.predict(encode_clip(frames, "PNG"))[0].score)


def test_first_frame_has_a_box_but_no_score(detector):
    prediction = detector.create_session().update(FRAMES["L"])
    assert (prediction.score, prediction.reason_code) == (None, ReasonCode.TOO_FEW_FRAMES)
    assert (prediction.width, prediction.frames) == (32, 1)


def test_reset_discards_recent_frames(detector):
    session = detector.create_session(window_size=4)
    assert get_verdicts(session, "LL") == "ul"
    session.reset()
    assert get_verdicts(session, "L") == "u"


def test_timeout_discards_recent_frames(detector, monkeypatch):
    session = detector.create_session(window_size=4, timeout_seconds=100)
    assert get_verdicts(session, "LL") == "ul"
    later_time = session_module.time.monotonic() + 101
    monkeypatch.setattr(session_module.time, "monotonic", lambda: later_time)
    assert get_verdicts(session, "L") == "u"


@pytest.mark.parametrize("frame", [[], [TEXTURE, TEXTURE], encode_clip(create_noise_frames(2), "PNG")])
def test_update_requires_one_still_image(detector, frame):
    with pytest.raises(UserError, match="one still image"):
        detector.create_session().update(frame)


@pytest.mark.parametrize("arguments", [{"window_size": 1}, {"timeout_seconds": 0}, {"channel_order": "gbr"}])
def test_invalid_session_argument_is_reported(detector, arguments):
    with pytest.raises(UserError, match=next(iter(arguments))):
        detector.create_session(**arguments)
