"""Decoding of evenly spaced frames from videos and animations."""

import io
import tracemalloc

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from lbpnet_jax.data.codecs.decode_limits import DecodeLimits, decoding_scope
from lbpnet_jax.data.images import read_evenly_spaced_frames, read_image
from lbpnet_jax.errors import Unassessable
from tests.helpers.clips import CODECS, create_noise_frames, encode_clip
from tests.helpers.encoded_images import compute_decoding_error, encode_image

pytestmark = pytest.mark.unit


def create_ramp_frames(frame_count, size=(48, 32)):
    """Return uniform frames whose gray level encodes their index."""
    return [Image.new("L", size, 20 + 2 * index % 200) for index in range(frame_count)]


def assert_ramp_frames(content, expected_indices, trimmed_count=0):
    frames = list(read_evenly_spaced_frames(content))
    assert [frame.index for frame in frames] == list(expected_indices)
    expected_levels = [20 + 2 * (trimmed_count + index) for index in expected_indices]
    assert [np.mean(frame.image) for frame in frames] == pytest.approx(expected_levels, abs=1.6)


def measure_peak_memory(path):
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_evenly_spaced_frames(path)) == 16
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("clip_format", [*CODECS, "GIF", "PNG", "WEBP"])
@pytest.mark.parametrize(("frame_count", "expected_indices"), [(3, range(3)), (96, range(3, 96, 6))])
def test_frames_are_evenly_spaced(clip_format, frame_count, expected_indices):
    assert_ramp_frames(encode_clip(create_ramp_frames(frame_count), clip_format), expected_indices)


@pytest.mark.parametrize("frame_count", [16, 48, 80])
@pytest.mark.parametrize("trimmed_count", [0, 7])
@pytest.mark.parametrize("gop_options", ["open-gop=1:bframes=3:b-adapt=0", "intra-refresh=1"])
def test_frames_with_references_across_key_frames_are_decoded(frame_count, trimmed_count, gop_options):
    content = encode_clip(
        create_ramp_frames(trimmed_count + frame_count),
        trimmed_count=trimmed_count,
        x264_options=f"keyint=10:min-keyint=10:scenecut=0:{gop_options}",
    )
    assert_ramp_frames(content, range(frame_count // 32, frame_count, frame_count // 16), trimmed_count)


def test_long_duration_first_frame_is_selected():
    first, *later_frames = create_ramp_frames(100)
    content = encode_image(
        first, "GIF", save_all=True, append_images=later_frames, duration=[1000] + [20] * 99
    )
    assert next(read_evenly_spaced_frames(content)).index == 0


def test_long_last_frame_is_weighted_by_duration():
    frames = read_evenly_spaced_frames(encode_clip(create_ramp_frames(40), "mov", last_duration=121))
    assert [frame.index for frame in frames] == [5, 15, 25, 35, 39]


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize("mirror", [False, True])
def test_display_matrix_is_applied(rotation, mirror):
    expected = np.add.outer(4 * np.arange(32), 2 * np.arange(48)).astype(np.uint8)
    upright = Image.fromarray(expected)
    stored = (ImageOps.mirror(upright) if mirror else upright).rotate(-rotation, expand=True)
    content = encode_clip([stored] * 3, rotation=rotation, mirror=mirror)
    assert compute_decoding_error(content, expected).mean() < 3


@pytest.mark.parametrize("clip_format", ["webm", "avi"])
def test_truncated_video_is_unreadable(clip_format):
    content = encode_clip(create_noise_frames(40), clip_format)
    with av.open(io.BytesIO(content)) as container:
        packet_offset = list(container.demux())[24].pos
    with pytest.raises(Unassessable, match="video is truncated"):
        read_image(content[:packet_offset])


@pytest.mark.parametrize("clip_format", [*CODECS, "GIF"])
def test_corrupt_clip_raises_only_unassessable(clip_format):
    content = encode_clip(create_ramp_frames(20), clip_format)
    rng = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(25):
        length = rng.choice([rng.integers(len(content)), len(content)])
        corrupted = np.frombuffer(content, np.uint8)[:length].copy()
        corrupted[rng.integers(length, size=9)] = rng.integers(256, size=9)
        try:
            assert list(read_evenly_spaced_frames(corrupted.tobytes()))
        except Unassessable:
            rejected_count += 1
    assert rejected_count > 0


def test_playlist_is_unsupported(tmp_path):
    (tmp_path / "clip.avi").write_bytes(encode_clip(create_ramp_frames(3), "avi"))
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile clip.avi\n")
    with pytest.raises(Unassessable, match="not a supported"):
        read_image(tmp_path / "playlist.mp4")


@pytest.mark.parametrize("clip_format", ["mp4", "webm", "GIF"])
@pytest.mark.parametrize("limits", [DecodeLimits(max_frames=19), DecodeLimits(max_frame_pixels=1000)])
def test_clip_exceeding_decode_limit_is_rejected(clip_format, limits):
    content = encode_clip(create_ramp_frames(20), clip_format)
    with decoding_scope(limits), pytest.raises(Unassessable, match="too large"):
        read_image(content)


def test_peak_memory_is_independent_of_frame_count(tmp_path):
    path = tmp_path / "clip"
    peak_bytes = {}
    for frame_count in (100, 1000):
        path.write_bytes(encode_clip(create_ramp_frames(frame_count, (160, 120)), "mov"))
        peak_bytes[frame_count] = measure_peak_memory(path)
    frame_bytes = 160 * 120 * 3
    assert peak_bytes[1000] < peak_bytes[100] + frame_bytes
