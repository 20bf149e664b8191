"""Decoding obeys the limits and the cancel event of the enclosing scope."""

import io
import struct
import threading

import av
import pytest
from PIL import Image

from lbpnet_jax.data.codecs.decode_limits import (
    DecodeLimits,
    DecodingCancelledError,
    decoding_scope,
    get_decode_limits,
)
from lbpnet_jax.data.images import read_image, sample_frames
from lbpnet_jax.errors import ReasonCode, Unassessable
from lbpnet_jax.system.streams import prefetch_map
from tests.helpers.clips import (
    create_noise_frames,
    encode_clip,
    encode_packets,
    encode_sparse_gif,
    mux_packets,
)

pytestmark = pytest.mark.unit

CLIP_FORMATS = ["mp4", "webm", "avi", "GIF", "PNG", "WEBP", "AVIF"]


def encode_growing_video(codec_name: str, container_format: str, final_size: tuple[int, int]) -> bytes:
    """Return a video with 14 frames at the header's size of 32 x 32, then two frames of `final_size`."""
    packets = encode_packets(create_noise_frames(14), codec_name)
    packets += encode_packets([Image.new("RGB", final_size)] * 2, codec_name)
    file = io.BytesIO()
    with av.open(file, "w", format=container_format) as container:
        pixel_format = "yuvj420p" if codec_name == "mjpeg" else "yuv420p"
        stream = container.add_stream(codec_name, 25, width=32, height=32, pix_fmt=pixel_format)
        mux_packets(container, stream, packets)
    return file.getvalue()


def assert_too_large_error(content: bytes, limits: DecodeLimits) -> None:
    with decoding_scope(limits), pytest.raises(Unassessable) as raised:
        list(sample_frames(content))
    assert raised.value.code is ReasonCode.TOO_LARGE


def test_decode_limit_scope_propagates_to_worker_threads():
    limits = DecodeLimits(max_frames=7)
    with decoding_scope(limits):
        assert list(prefetch_map(lambda _: get_decode_limits(), range(4), 2)) == [limits] * 4
    assert get_decode_limits() == DecodeLimits()


@pytest.mark.parametrize("clip_format", CLIP_FORMATS)
def test_total_pixels_are_limited(clip_format):
    max_pixels = 32 * 32 * 5
    limits = DecodeLimits(max_video_pixels=max_pixels, max_animation_pixels=max_pixels)
    assert_too_large_error(encode_clip(create_noise_frames(6), clip_format), limits)


@pytest.mark.parametrize("clip_format", ["mp4", "GIF"])
def test_timeout_is_reported_as_too_large(clip_format):
    assert_too_large_error(encode_clip(create_noise_frames(3), clip_format), DecodeLimits(timeout_seconds=0))


@pytest.mark.parametrize("clip_format", CLIP_FORMATS)
def test_cancellation_stops_before_the_next_frame(clip_format):
    cancel_event = threading.Event()
    with decoding_scope(DecodeLimits(), cancel_event):
        frames = sample_frames(encode_clip(create_noise_frames(6), clip_format))
        next(frames)
        cancel_event.set()
        with pytest.raises(DecodingCancelledError):
            next(frames)


@pytest.mark.parametrize(
    ("canvas_size", "pixel_offsets"),
    [((3840, 2160), [(index, 0) for index in range(1800)]), ((64, 64), [(0, 0), (8887, 8887), (1, 1)])],
    ids=["many frames", "growing canvas"],
)
def test_gif_is_rejected_before_pillow_opens_it(monkeypatch, canvas_size, pixel_offsets):
    monkeypatch.delattr(Image, "open")
    assert_too_large_error(encode_sparse_gif(canvas_size, pixel_offsets), DecodeLimits())


def test_webp_canvas_is_rejected_before_pillow_opens_it(monkeypatch):
    content = bytearray(encode_clip(create_noise_frames(2), "WEBP"))
    content[24:30] = (12_000).to_bytes(3, "little") * 2
    monkeypatch.delattr(Image, "open")
    assert_too_large_error(bytes(content), DecodeLimits())


def test_tiff_tile_size_is_limited():
    tags = {256: 32, 257: 32, 258: 8, 259: 8, 262: 1, 322: 32_000, 323: 32_000, 324: 8, 325: 8}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    assert_too_large_error(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4), DecodeLimits())


@pytest.mark.parametrize(
    ("codec_name", "container_format"), [("libx264", "avi"), ("libvpx", "webm"), ("mjpeg", "mov")]
)
@pytest.mark.parametrize(
    ("final_size", "limits"),
    [
        ((128, 128), DecodeLimits(max_frame_pixels=10_000)),
        ((1280, 1024), DecodeLimits(max_frame_pixels=10_000)),
        ((128, 128), DecodeLimits(max_video_pixels=32 * 32 * 16)),
    ],
    ids=["decoded frame", "frame that FFmpeg rejects", "total"],
)
def test_mid_stream_resolution_increase_is_limited(codec_name, container_format, final_size, limits):
    assert_too_large_error(encode_growing_video(codec_name, container_format, final_size), limits)


def test_animated_avif_is_limited_by_its_coded_size():
    content = bytearray(encode_clip([Image.new("L", (256, 256), level) for level in range(4)], "AVIF"))
    track_header_start = content.index(b"tkhd") - 4
    track_header_end = track_header_start + int.from_bytes(content[track_header_start:][:4])
    content[track_header_end - 8 : track_header_end] = struct.pack(">II", 32 << 16, 32 << 16)
    assert Image.open(io.BytesIO(content)).size == (32, 32)
    assert_too_large_error(bytes(content), DecodeLimits(max_animation_pixels=100_000))


def test_jpeg_scan_count_is_limited():
    file = io.BytesIO()
    create_noise_frames(1)[0].save(file, "JPEG", progressive=True)
    content = file.getvalue()
    last_scan = content[content.rindex(b"\xff\xda") : -2]
    assert_too_large_error(content[:-2] + last_scan * 200 + content[-2:], DecodeLimits())


def test_avif_decodes_above_half_of_pillow_pixel_limit(monkeypatch):
    file = io.BytesIO()
    Image.new("RGB", (64, 64)).save(file, "AVIF")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5000)
    assert read_image(file.getvalue()).size == (64, 64)
    assert Image.MAX_IMAGE_PIXELS == 5000
