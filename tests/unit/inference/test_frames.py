"""The limits that `preprocess_capture` applies to a whole capture."""

import pytest

from lbpnet_jax.data import regions
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.face import yunet
from lbpnet_jax.inference.frames import preprocess_capture
from lbpnet_jax.inference.verdicts import Rejection, check_unassessed_duration
from tests.helpers.clips import create_noise_frames, encode_clip

pytestmark = pytest.mark.unit

NO_FACE = Rejection(ReasonCode.NO_FACE, "no face found")


@pytest.mark.parametrize(("frame_count", "face_count"), [(1, 33), (2, 33), (16, 9)])
def test_face_count_is_limited(monkeypatch, frame_count, face_count):
    face = yunet.Detection(Box(16, 16, regions.MIN_SIDE, 32))
    monkeypatch.setattr(yunet, "detect_faces", lambda *_: [face] * face_count)
    content = encode_clip(create_noise_frames(frame_count), "avi")
    with pytest.raises(Unassessable) as raised:
        preprocess_capture(content, Preprocessing(32, crop="face", finder="stub"), [])
    assert raised.value.code is ReasonCode.TOO_MANY_FACES


def test_short_unassessed_frame_does_not_reject_clip():
    check_unassessed_duration([(NO_FACE, 0.02)], sample_count=17)


def test_long_unassessed_frame_rejects_clip():
    with pytest.raises(Unassessable) as raised:
        check_unassessed_duration([(NO_FACE, 0.9)], sample_count=17)
    assert raised.value.code is ReasonCode.TOO_FEW_FRAMES
