"""FFmpeg's demuxers and decoders, configured with the decoding limits."""

import errno
from collections.abc import Iterable, Iterator
from typing import Any

from lbpnet_jax.data.codecs.decode_limits import DecodeBudget, DecodeLimits, create_too_large_error
from lbpnet_jax.data.codecs.extras import require_extra
from lbpnet_jax.data.codecs.formats import SeekableFile, detect_video_container
from lbpnet_jax.system.threads import get_thread_count

# A margin added to FFmpeg's `max_pixels` option, which FFmpeg compares with the padded frame size.
_ALIGNMENT_PIXELS = 2**20


def open_container(file: SeekableFile, limits: DecodeLimits) -> Any:
    """Return the PyAV container of a file that `detect_video_container` recognizes."""
    require_extra("video", "Video")
    import av

    return av.open(file, "r", format=detect_video_container(file), options=_get_decoder_options(limits))


def read_packets(container: Any, budget: DecodeBudget, *streams: Any) -> Iterator[Any]:
    """Yield the non-empty packets of `streams`, or of every stream if none is given."""
    for packet in container.demux(*streams):
        budget.check_deadline()
        if packet.size:
            yield packet


def check_avif_frames(file: SeekableFile, frame_count: int, budget: DecodeBudget) -> None:
    """Decode an animated AVIF to check the coded size of its frames.

    Pillow scales each frame to the size in the header, so it never reports the coded size.

    Raises:
        Unassessable: The animation exceeds a limit of `budget`.
    """
    require_extra("video", "Animated AVIF")
    import av

    file.seek(0)
    with av.open(file, "r", format="mov", options=_get_decoder_options(budget.limits)) as container:
        decoders = {
            stream.index: BoundedDecoder(stream, budget, packet_count=1) for stream in container.streams.video
        }
        for packet in container.demux(*container.streams.video):
            budget.check_deadline()
            for frame in decoders[packet.stream.index].decode_packet(packet):  # type: ignore[union-attr]
                budget.limits.check_animation_size(frame.width, frame.height, frame_count)


class BoundedDecoder:
    """A stream's decoder that checks the limits against each decoded frame, whose size may change.

    Each frame's size is multiplied by `packet_count`, the number of packets that the caller will decode.
    A stream that grows is therefore refused at its first large frame, before the work is done.
    """

    def __init__(self, stream: Any, budget: DecodeBudget, packet_count: int) -> None:
        self._codec = stream.codec_context
        self._codec.options = _get_decoder_options(budget.limits)
        self._codec.thread_type = "AUTO"
        # FFmpeg limits its automatic thread count to 16.
        self._codec.thread_count = min(get_thread_count(), 16)
        self._limits = budget.limits
        self._packet_count = packet_count
        self._frame_count = 0

    def decode_packets(self, packets: Iterable[Any], frame_indices: list[int]) -> Iterator[Any]:
        """Decode consecutive `packets` from a key frame, setting each frame's `pts` from `frame_indices`."""
        if self._codec.is_open:
            self._codec.flush_buffers()
        for packet, frame_index in zip(packets, frame_indices, strict=True):
            packet.pts = frame_index
            yield from self.decode_packet(packet)
        yield from self.decode_packet(None)

    def decode_packet(self, packet: Any) -> list[Any]:
        """Return the frames that `packet` completes. None or an empty packet drains the decoder."""
        import av

        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            if self._is_size_error(error.errno):
                max_megapixels = self._limits.max_clip_frame_pixels / 10**6
                raise create_too_large_error(f"{max_megapixels:g} megapixels in a frame") from error
            raise
        self._frame_count += len(frames)
        for frame in frames:
            self._limits.check_video_size(
                frame.width, frame.height, max(self._frame_count, self._packet_count)
            )
        return frames

    def _is_size_error(self, error_number: int | None) -> bool:
        """Return whether a frame exceeded `max_pixels`, which each decoder reports differently."""
        frame_pixels = self._codec.width * self._codec.height
        # The VP8, VP9 and Motion JPEG decoders return EINVAL and reset the frame size to 0.
        if error_number == errno.EINVAL and frame_pixels == 0:
            return True
        # The AV1, HEVC and MPEG-4 decoders return ERANGE or ENOMEM for an oversized frame.
        if error_number in (errno.ERANGE, errno.ENOMEM):
            return True
        # The H.264 decoder stores the oversized frame's dimensions in the codec context.
        return frame_pixels > self._limits.max_clip_frame_pixels


def _get_decoder_options(limits: DecodeLimits) -> dict[str, str]:
    return {"max_pixels": str(limits.max_clip_frame_pixels + _ALIGNMENT_PIXELS)}
