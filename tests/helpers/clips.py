"""Videos and animated images of generated frames."""

import io
import struct
from fractions import Fraction
from typing import Any

import av
import numpy as np
from PIL import Image

CODECS = {"mp4": "libx264", "mov": "mpeg4", "webm": "libvpx", "avi": "mjpeg"}


def create_noise_frames(frame_count: int, seed: int = 0) -> list[Image.Image]:
    pixels = np.random.default_rng(seed).integers(256, size=(frame_count, 32, 32), dtype=np.uint8)
    return [Image.fromarray(frame) for frame in pixels]


def encode_clip(
    frames, clip_format="mp4", *, rotation=0, mirror=False, trimmed_count=0, last_duration=1, x264_options=""
):
    """Return a clip at 25 frames per second.

    Args:
        frames: The PIL images.
        clip_format: A key of CODECS, or one of Pillow's animated formats.
        rotation: The display matrix's counterclockwise rotation in degrees.
        mirror: Whether the display matrix flips horizontally.
        trimmed_count: The number of leading frames that an edit list discards.
        last_duration: The display time of the last frame, in frames.
        x264_options: The encoder's `x264-params`.
    """
    file = io.BytesIO()
    if clip_format not in CODECS:
        frames[0].save(file, clip_format, save_all=True, append_images=frames[1:], duration=40, lossless=True)
        return file.getvalue()
    with av.open(file, "w", format=clip_format) as container:
        stream = container.add_stream(CODECS[clip_format], 25)
        encoder = stream.codec_context
        encoder.width = frames[0].width
        encoder.height = frames[0].height
        encoder.pix_fmt = "yuvj420p" if clip_format == "avi" else "yuv420p"
        encoder.bit_rate = 10**7
        encoder.gop_size = 12
        encoder.options = {"x264-params": x264_options} if x264_options else {}
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        packets = []
        for timestamp, image in enumerate(frames, -trimmed_count):
            frame = av.VideoFrame.from_ndarray(np.asarray(image.convert("RGB")))
            frame.pts = timestamp
            packets += stream.encode(frame)
        packets += stream.encode()
        packets[-1].duration = last_duration
        container.mux(packets)
    return file.getvalue()


def encode_tagged_video(signal: np.ndarray, tags: dict[str, int]) -> bytes:
    """Return a one-frame 10-bit MP4 of a 64 x 64 RGB `signal` in [0, 1], with PyAV's color `tags`."""
    frame = av.VideoFrame.from_ndarray(np.round(signal * 65535).astype(np.uint16), format="rgb48le")
    frame = frame.reformat(
        format="yuv420p10le", dst_colorspace=tags["colorspace"], dst_color_range=tags["color_range"]
    )
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 25, {"crf": "4"}, width=64, height=64, pix_fmt="yuv420p10le")
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        container.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


def encode_sparse_gif(canvas_size: tuple[int, int], pixel_offsets: list[tuple[int, int]]) -> bytes:
    """Return a GIF with one single-pixel frame at each of `pixel_offsets`."""
    content = b"GIF89a" + struct.pack("<HHBBB", *canvas_size, 0x80, 0, 0) + bytes([0, 0, 0, 255, 128, 64])
    for offset in pixel_offsets:
        content += b"," + struct.pack("<HHHHB", *offset, 1, 1, 0) + b"\x02\x02\x4c\x01\x00"
    return content + b";"


def encode_packets(images: list[Image.Image], codec_name: str) -> list[av.Packet]:
    """Return a self-contained stream whose parameter sets are in its packets."""
    encoder = av.CodecContext.create(codec_name, "w")
    encoder.width = images[0].width
    encoder.height = images[0].height
    encoder.pix_fmt = "yuvj420p" if codec_name == "mjpeg" else "yuv420p"
    encoder.time_base = Fraction(1, 25)
    encoder.options = {"preset": "ultrafast"} if codec_name == "libx264" else {}
    packets = []
    for image in images:
        packets += encoder.encode(av.VideoFrame.from_image(image.convert("RGB")))
    return packets + encoder.encode()


def mux_packets(container: Any, stream: Any, packets: list[av.Packet]) -> None:
    """Write `packets` to `stream` at 25 frames per second."""
    for index, packet in enumerate(packets):
        packet.stream = stream
        packet.time_base = Fraction(1, 25)
        packet.pts = index
        packet.dts = index
        packet.duration = 1
        container.mux(packet)


def encode_tracks(tracks: list[list[Image.Image]], container_format: str = "mp4") -> bytes:
    """Return a Motion JPEG clip with one video stream for each list of images."""
    file = io.BytesIO()
    with av.open(file, "w", format=container_format) as container:
        streams = [
            container.add_stream(
                "mjpeg", 25, width=images[0].width, height=images[0].height, pix_fmt="yuvj420p"
            )
            for images in tracks
        ]
        for stream, images in zip(streams, tracks, strict=True):
            mux_packets(container, stream, encode_packets(images, "mjpeg"))
    return file.getvalue()
