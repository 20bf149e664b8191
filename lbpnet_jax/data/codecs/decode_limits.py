"""Limits on the work that one capture may cause, and cancellation of that work.

A caller sets both with `decoding_scope`. Each decoder checks them through a `DecodeBudget`.
"""

import contextlib
import contextvars
import dataclasses
import threading
import time
from collections.abc import Iterator

from lbpnet_jax.errors import ReasonCode, Unassessable

# `MAX_CLIP_FRAME_PIXELS` allows 8K video. The value is lower than the still image limit because a video
# decoder buffers several frames.
MAX_CLIP_FRAME_PIXELS = 36_000_000
_CLIP_REGION_LIMIT_FACTOR = 4
_JPEG2000_MEMORY_FACTOR = 4  # OpenJPEG stores each 8-bit sample in 32 bits.


@dataclasses.dataclass(frozen=True)
class DecodeLimits:
    """Limits for each capture.

    Attributes:
        max_frame_pixels: Pixels of a still image or of one frame. MAX_CLIP_FRAME_PIXELS also applies
            to the frames of a clip. A JPEG 2000 image may have a quarter as many.
        max_frames: Frames of a clip. The default is ten minutes at 60 frames per second.
        max_video_pixels: Pixels of a video that must be decoded to reach the sampled frames from their key
            frames. The default admits 80 seconds of 4K at 60 frames per second with a single key frame.
        max_animation_pixels: Pixels of all frames of a GIF, APNG, WebP or AVIF animation. It is lower than
            `max_video_pixels` because an animation has no key frames to seek to.
        max_regions: Detected regions to score in one frame. The sampled frames of a clip may have four times
            as many in total.
        timeout_seconds: Wall-clock time to decode and preprocess the capture.
    """

    max_frame_pixels: int = 80_000_000
    max_frames: int = 36_000
    max_video_pixels: int = 40_000_000_000
    max_animation_pixels: int = 1_000_000_000
    max_regions: int = 32
    timeout_seconds: float = 600.0

    def check_frame_size(self, width: int, height: int) -> None:
        """Raise Unassessable if a frame of this size exceeds `max_frame_pixels`."""
        if width * height > self.max_frame_pixels:
            raise create_too_large_error(f"{self.max_frame_pixels / 10**6:g} megapixels")

    def check_jpeg2000_size(self, width: int, height: int) -> None:
        """Raise Unassessable if a JPEG 2000 image of this size exceeds a quarter of `max_frame_pixels`."""
        max_pixels = self.max_frame_pixels // _JPEG2000_MEMORY_FACTOR
        if width * height > max_pixels:
            raise create_too_large_error(f"{max_pixels / 10**6:g} megapixels in JPEG 2000")

    @property
    def max_clip_regions(self) -> int:
        """The limit on the regions to score in all sampled frames of a clip."""
        return _CLIP_REGION_LIMIT_FACTOR * self.max_regions

    @property
    def max_clip_frame_pixels(self) -> int:
        """The limit on the pixels of one frame of a video or an animation."""
        return min(self.max_frame_pixels, MAX_CLIP_FRAME_PIXELS)

    def check_frame_count(self, frame_count: int) -> None:
        """Raise Unassessable if `frame_count` exceeds `max_frames`."""
        if frame_count > self.max_frames:
            raise create_too_large_error(f"{self.max_frames:,} frames; give a shorter clip")

    def check_video_size(self, width: int, height: int, frame_count: int) -> None:
        """Raise Unassessable if decoding `frame_count` video frames of this size exceeds a limit."""
        self._check_clip_size(width * height, frame_count, self.max_video_pixels)

    def check_animation_size(self, width: int, height: int, frame_count: int) -> None:
        """Raise Unassessable if an image of this size, with one or more frames, exceeds a limit."""
        self.check_frame_size(width, height)
        if frame_count > 1:
            self._check_clip_size(width * height, frame_count, self.max_animation_pixels)

    def _check_clip_size(self, frame_pixels: int, frame_count: int, max_total_pixels: int) -> None:
        if frame_pixels > self.max_clip_frame_pixels:
            raise create_too_large_error(f"{self.max_clip_frame_pixels / 10**6:g} megapixels in a frame")
        self.check_frame_count(frame_count)
        if frame_pixels * frame_count > max_total_pixels:
            raise create_too_large_error(
                f"{max_total_pixels / 10**6:,g} megapixels to decode; give a shorter or smaller clip"
            )


class DecodingCancelledError(Exception):
    """The `cancel_event` of the enclosing `decoding_scope` was set."""


@dataclasses.dataclass(frozen=True)
class _Scope:
    limits: DecodeLimits
    cancel_event: threading.Event | None


_DEFAULT_SCOPE = _Scope(DecodeLimits(), cancel_event=None)
_current_scope = contextvars.ContextVar("decoding_scope", default=_DEFAULT_SCOPE)


@contextlib.contextmanager
def decoding_scope(limits: DecodeLimits, cancel_event: threading.Event | None = None) -> Iterator[None]:
    """Apply `limits` to each capture that this thread, or its `prefetch_map` workers, decode in the block.

    A capture that exceeds a limit raises Unassessable, which `Detector.predict` returns as an unassessed
    prediction. Consume lazy iterators inside the block.

    Args:
        limits: The limits for each capture.
        cancel_event: Once it is set, decoding raises DecodingCancelledError before the next frame.
            `Detector.predict` propagates that exception.
    """
    with _current_scope.set(_Scope(limits, cancel_event)):
        yield


def get_decode_limits() -> DecodeLimits:
    """Return the limits of the enclosing `decoding_scope`, or the defaults outside one."""
    return _current_scope.get().limits


def check_cancellation() -> None:
    """Raise DecodingCancelledError if the enclosing scope's `cancel_event` is set."""
    cancel_event = _current_scope.get().cancel_event
    if cancel_event is not None and cancel_event.is_set():
        raise DecodingCancelledError


def create_too_large_error(exceeded_limit: str) -> Unassessable:
    """Return the error for a capture that is over `exceeded_limit`, such as "80 megapixels"."""
    return Unassessable(ReasonCode.TOO_LARGE, f"too large: over {exceeded_limit}")


class DecodeBudget:
    """The current scope's limits for one capture, whose timeout starts at construction.

    Attributes:
        limits: The limits of the `decoding_scope` in which it was constructed.
    """

    def __init__(self) -> None:
        self.limits = get_decode_limits()
        self._deadline = time.monotonic() + self.limits.timeout_seconds

    def check_deadline(self) -> None:
        """Raise DecodingCancelledError after cancellation, or Unassessable after the timeout."""
        check_cancellation()
        if time.monotonic() >= self._deadline:
            raise create_too_large_error(f"{self.limits.timeout_seconds:g} seconds of decoding")
