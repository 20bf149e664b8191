"""Decoding of selected video frames, in memory that is independent of the video's length."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lbpnet_jax.data.codecs.color_conversion import ColorEncoding, convert_pixels_to_srgb
from lbpnet_jax.data.codecs.decode_limits import DecodeBudget
from lbpnet_jax.data.codecs.formats import SeekableFile
from lbpnet_jax.data.codecs.video_decoder import BoundedDecoder, open_container, read_packets
from lbpnet_jax.data.codecs.video_index import VideoIndex, get_video_streams
from lbpnet_jax.errors import ReasonCode, Unassessable

_INTRA_PICTURE_TYPE = 1  # The value of FFmpeg's AV_PICTURE_TYPE_I, which marks an intra-coded frame.


class _PacketRange(NamedTuple):
    start: int  # The index of the key frame packet at which decoding starts.
    stop: int
    requested_indices: set[int]  # The display-order indices of the frames to return from this packet range.


def read_video_frames(
    file: SeekableFile, track: VideoIndex, frame_indices: list[int], budget: DecodeBudget, convert_hdr: bool
) -> Iterator[tuple[int, Image.Image]]:
    """Decode the requested frames, each from the nearest preceding key frame.

    Args:
        file: The video.
        track: The result of `index_video` for `file`.
        frame_indices: The frames to decode, in display order.
        budget: The limits on time and decoded pixels.
        convert_hdr: Whether to convert HDR and BT.2020 pixels to sRGB.

    Yields:
        Each frame's index and upright RGB image. A neighboring frame replaces one that fails to decode.

    Raises:
        Unassessable: The video is damaged or exceeds a limit.
    """
    ranges = _plan_packet_ranges(track, frame_indices)
    seek_targets = {packet_range.start for packet_range in ranges} - {0}
    if not _are_packets_intra_coded(file, track, budget, seek_targets):
        ranges = _plan_packet_ranges(track._replace(key_packet_indices=[0]), frame_indices)
    packet_count = sum(packet_range.stop - packet_range.start for packet_range in ranges)
    budget.limits.check_video_size(*track.frame_size, packet_count)
    with open_container(file, budget.limits) as container:
        stream = get_video_streams(container)[track.track_index]
        decoder = BoundedDecoder(stream, budget, packet_count)
        packets = read_packets(container, budget, stream)
        position = 0
        for start, stop, requested_indices in ranges:
            range_packets = itertools.islice(packets, start - position, stop - position)
            position = stop
            frames = decoder.decode_packets(range_packets, track.frame_indices[start:stop].tolist())
            for frame in _select_requested_frames(frames, requested_indices, is_first_range=start == 0):
                yield frame.pts, _convert_frame_to_image(frame, stream.sample_aspect_ratio, convert_hdr)


def _plan_packet_ranges(track: VideoIndex, frame_indices: list[int]) -> list[_PacketRange]:
    """Return the disjoint packet ranges that must be decoded for `frame_indices`."""
    ranges: list[_PacketRange] = []
    for packet_index in np.flatnonzero(np.isin(track.frame_indices, frame_indices)).tolist():
        frame_index = int(track.frame_indices[packet_index])
        gop_index = bisect.bisect(track.key_packet_indices, packet_index) - 1
        key_frame_index = track.frame_indices[track.key_packet_indices[gop_index]]
        # A leading frame of an open group of pictures (GOP) references the previous GOP, so start decoding at
        # the previous key frame.
        if key_frame_index > frame_index:
            gop_index = max(gop_index - 1, 0)
        start = track.key_packet_indices[gop_index]
        requested_indices = {frame_index}
        while ranges and start < ranges[-1].stop:
            overlapping_range = ranges.pop()
            start = min(start, overlapping_range.start)
            requested_indices |= overlapping_range.requested_indices
        ranges.append(_PacketRange(start, packet_index + 1, requested_indices))
    return ranges


def _are_packets_intra_coded(
    file: SeekableFile, track: VideoIndex, budget: DecodeBudget, packet_indices: set[int]
) -> bool:
    """Return whether every packet in `packet_indices` decodes independently to an intra-coded frame.

    The key frame flag is insufficient, because intra refresh also sets it on inter-coded packets.
    """
    # PyAV can raise ValueError when an inter-coded packet is decoded without its reference frames.
    with open_container(file, budget.limits) as container, contextlib.suppress(ValueError):
        stream = get_video_streams(container)[track.track_index]
        decoder = BoundedDecoder(stream, budget, len(packet_indices))
        packet_count = max(packet_indices, default=-1) + 1
        packets = itertools.islice(read_packets(container, budget, stream), packet_count)
        return all(
            [frame.pict_type for frame in decoder.decode_packets([packet], [0])] == [_INTRA_PICTURE_TYPE]
            for index, packet in enumerate(packets)
            if index in packet_indices
        )
    return False


def _select_requested_frames(
    frames: Iterator[Any], requested_indices: set[int], is_first_range: bool
) -> Iterator[Any]:
    """Yield the frames in `requested_indices`. The next frame, or else the last, replaces a missing one."""
    pending_indices = set(requested_indices)
    fallback_frame = None
    for frame in frames:
        if frame.pts is None or frame.pts < 0:
            continue
        fallback_frame = frame
        if pending_indices and frame.pts >= min(pending_indices):
            pending_indices.remove(frame.pts if frame.pts in pending_indices else min(pending_indices))
            fallback_frame = None
            yield frame
    if pending_indices and fallback_frame:
        yield fallback_frame
    # Skip this check if `is_first_range`, because a valid stream can start without a key frame.
    elif pending_indices == requested_indices and not is_first_range:
        raise Unassessable(ReasonCode.UNREADABLE, "unreadable: part of the video is damaged")


def _convert_frame_to_image(frame: Any, pixel_aspect_ratio: Any, convert_hdr: bool) -> Image.Image:
    """Return a PyAV frame as an upright RGB image with square pixels."""
    encoding = ColorEncoding(frame.color_primaries, frame.color_trc)
    if convert_hdr and encoding.needs_conversion:
        image = Image.fromarray(convert_pixels_to_srgb(frame.to_ndarray(format="rgb48le"), encoding))
    else:
        image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    if pixel_aspect_ratio and pixel_aspect_ratio != 1 and 1 / 2 <= pixel_aspect_ratio <= 2:
        width = round(image.width * pixel_aspect_ratio)
        image = image.resize((width, image.height), Image.Resampling.BICUBIC)
    display_matrix = frame.side_data.get("DISPLAYMATRIX")
    if display_matrix:
        linear_part = np.frombuffer(display_matrix, np.int32).reshape(3, 3)[:2, :2]
        # A negative determinant means that the display matrix includes a reflection, which `frame.rotation`
        # omits.
        if np.linalg.det(linear_part) < 0:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
