"""Valid containers with an unusual layout are read."""

import io
from fractions import Fraction

import av
import pytest
from PIL import Image

from lbpnet_jax.data.codecs.formats import is_media_file
from lbpnet_jax.data.images import read_image, sample_frames
from lbpnet_jax.errors import ReasonCode, Unassessable
from tests.helpers.clips import encode_clip, encode_packets, encode_tracks, mux_packets

pytestmark = pytest.mark.unit

FRAME = Image.new("RGB", (48, 32), "gray")
STILL = Image.new("RGB", (96, 64), "gray")


@pytest.mark.parametrize("box_type", [b"free", b"skip", b"wide", b"junk"])
def test_mov_without_a_file_type_box_is_read(box_type):
    content = encode_clip([FRAME] * 3, "mov").replace(b"ftyp", box_type, 1)
    assert read_image(content).size == FRAME.size


def test_text_is_not_detected_as_mov():
    assert not is_media_file(io.BytesIO(b"The free software license"))


@pytest.mark.parametrize("is_still_track_first", [False, True])
def test_both_tracks_of_a_motion_photo_are_sampled(is_still_track_first):
    tracks = [[FRAME] * 5, [STILL] * 2]
    frames = sample_frames(encode_tracks(tracks[::-1] if is_still_track_first else tracks))
    expected = list(enumerate([FRAME.size] * 5 + [STILL.size] * 2))
    assert [(frame.index, frame.image.size) for frame in frames] == expected


def test_container_with_two_long_video_tracks_is_ambiguous():
    with pytest.raises(Unassessable) as raised:
        read_image(encode_tracks([[FRAME] * 30, [FRAME] * 20]))
    assert raised.value.code is ReasonCode.AMBIGUOUS


@pytest.mark.parametrize("codec_name", ["subrip", "pcm_s16le"])
def test_matroska_stream_duration_may_exceed_video_duration(codec_name):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        video_stream = container.add_stream("mjpeg", 25, width=48, height=32, pix_fmt="yuvj420p")
        if codec_name == "subrip":
            other_stream = container.add_mux_stream(codec_name)
        else:
            other_stream = container.add_stream(codec_name, 8000, layout="mono")
        mux_packets(container, video_stream, encode_packets([FRAME] * 5, "mjpeg"))
        packet = av.Packet(b"text")
        packet.stream = other_stream
        packet.time_base = Fraction(1)
        packet.pts = 5
        packet.dts = 5
        packet.duration = 0 if codec_name == "pcm_s16le" else 2
        container.mux(packet)
    assert read_image(file.getvalue()).size == FRAME.size
