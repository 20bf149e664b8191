"""The frame order, durations and key frames of a video, from its packets alone."""

import array
import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt

from lbpnet_jax.data.codecs.decode_limits import DecodeBudget
from lbpnet_jax.data.codecs.formats import SeekableFile
from lbpnet_jax.data.codecs.video_decoder import open_container, read_packets
from lbpnet_jax.errors import ReasonCode, Unassessable

_MAX_STILL_TRACK_FRAMES = 16
# A packet whose size is below this fraction of the maximum packet size is classified as a repeated frame.
_REPEAT_SIZE_RATIO = 0.01


class VideoIndex(NamedTuple):
    """The index of one video track. Packets are in decoding order, and frames in display order.

    Attributes:
        durations: The display time of each frame, in the stream's time base.
        frame_indices: The index of each packet's frame, or -1 if an edit list discards it.
        key_packet_indices: The packets at which decoding can start. It always includes 0.
        is_distinct: Whether each frame differs from the earlier ones, as estimated from the packets.
        frame_size: The width and height in the header.
        track_index: The track's index in the result of `get_video_streams`.
        track_count: The number of video tracks.
    """

    durations: Float[np.ndarray, " frames"]
    frame_indices: Int[np.ndarray, " packets"]
    key_packet_indices: list[int]
    is_distinct: Bool[np.ndarray, " frames"]
    frame_size: tuple[int, int]
    track_index: int
    track_count: int


def index_video(file: SeekableFile, budget: DecodeBudget, track_index: int = 0) -> VideoIndex:
    """Demux a video without decoding it.

    Args:
        file: The video.
        budget: The limits on time, frame count and frame size.
        track_index: 0 for the main track, or 1 for a motion photo's still track.

    Returns:
        The track's index.

    Raises:
        Unassessable: The video is empty, truncated or ambiguous, or exceeds a limit.
    """
    key_packet_indices = [0]
    timestamps = array.array("d")
    packet_durations = array.array("d")
    packet_sizes = array.array("I")
    packet_checksums = array.array("I")
    end_time_by_stream: dict[int, float] = {}
    with open_container(file, budget.limits) as container:
        video_streams = get_video_streams(container)
        stream = video_streams[track_index]
        frame_size = (stream.codec_context.width, stream.codec_context.height)
        budget.limits.check_video_size(*frame_size, frame_count=1)
        budget.limits.check_frame_count(stream.frames)
        for packet in read_packets(container, budget):
            packet_index = len(timestamps)
            timestamp = next((time for time in (packet.pts, packet.dts) if time is not None), packet_index)
            duration = packet.duration or 0
            previous_end_time = end_time_by_stream.get(packet.stream_index, 0)
            end_time_by_stream[packet.stream_index] = max(timestamp + duration, previous_end_time)
            if packet.stream_index != stream.index:
                continue
            budget.limits.check_frame_count(packet_index + 1)
            if packet.is_keyframe and packet_index > 0:
                key_packet_indices.append(packet_index)
            timestamps.append(math.nan if packet.is_discard else timestamp)
            packet_durations.append(duration)
            packet_sizes.append(packet.size)
            packet_checksums.append(zlib.crc32(packet))

        frame_count = np.isfinite(timestamps).sum()
        if not frame_count:
            raise Unassessable(ReasonCode.UNREADABLE, "unreadable: the video has no frames")
        display_order = np.argsort(timestamps, kind="stable")[:frame_count]
        last_packet_index = display_order[-1]
        intervals = np.diff(np.take(timestamps, display_order))
        last_duration = packet_durations[last_packet_index] or (np.median(intervals) if intervals.size else 1)
        end_time_by_stream[stream.index] = timestamps[last_packet_index] + last_duration
        _reject_truncated_video(container, stream, end_time_by_stream)

    frame_indices = np.full(len(timestamps), -1)
    frame_indices[display_order] = np.arange(frame_count)
    return VideoIndex(
        durations=np.append(intervals, last_duration),
        frame_indices=frame_indices,
        key_packet_indices=key_packet_indices,
        is_distinct=_estimate_distinct_frames(
            np.take(packet_sizes, display_order), np.take(packet_checksums, display_order)
        ),
        frame_size=frame_size,
        track_index=track_index,
        track_count=len(video_streams),
    )


def get_video_streams(container: Any) -> list[Any]:
    """Return the main video stream, followed by a motion photo's short track of stills if there is one.

    Raises:
        Unassessable: The container has no video stream, or several that are not a motion photo's.
    """
    streams = [
        stream
        for stream in container.streams.video
        if not stream.disposition & stream.disposition.attached_pic
    ]
    if not streams:
        raise Unassessable(ReasonCode.UNREADABLE, "unreadable: the file has no video")
    streams.sort(key=lambda stream: -stream.frames)
    has_still_track = len(streams) == 2 and 0 < streams[1].frames <= _MAX_STILL_TRACK_FRAMES
    if len(streams) > 1 and not (has_still_track and streams[1].frames < streams[0].frames):
        raise Unassessable(ReasonCode.AMBIGUOUS, f"ambiguous: the file has {len(streams)} videos; save one")
    return streams


def _estimate_distinct_frames(
    packet_sizes: UInt[np.ndarray, " frames"], packet_checksums: UInt[np.ndarray, " frames"]
) -> Bool[np.ndarray, " frames"]:
    """Return a mask of the non-repeated frames. A repeated frame has a duplicate or nearly empty packet."""
    _, first_indices = np.unique(packet_checksums, return_index=True)
    is_first_occurrence = np.zeros(len(packet_sizes), bool)
    is_first_occurrence[first_indices] = True
    return is_first_occurrence & (packet_sizes >= _REPEAT_SIZE_RATIO * packet_sizes.max())


def _reject_truncated_video(container: Any, stream: Any, end_time_by_stream: dict[int, float]) -> None:
    """Reject a video that ends before its stated duration, because the missing frames may be an attack."""
    # Matroska stores no per-stream duration. The container duration, if present, is that of the longest
    # stream.
    if container.format.name.startswith("matroska"):
        stated_seconds = (container.duration or 0) / 1e6
        actual_seconds = max(
            end_time * container.streams[index].time_base for index, end_time in end_time_by_stream.items()
        )
    else:  # For a truncated AVI, FFmpeg reduces the duration but not the frame count.
        stated_duration = stream.frames if container.format.name == "avi" else stream.duration or 0
        stated_seconds = stated_duration * stream.time_base
        actual_seconds = end_time_by_stream[stream.index] * stream.time_base
    if stated_seconds - actual_seconds > max(stated_seconds / 20, 0.2):
        raise Unassessable(
            ReasonCode.UNREADABLE,
            f"unreadable: the video is truncated at {float(actual_seconds):.1f} of "
            f"{float(stated_seconds):.1f} seconds",
        )
