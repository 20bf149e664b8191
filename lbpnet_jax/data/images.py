"""The reader of images and clips, which training and scoring share."""

import contextlib
import hashlib
import io
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from lbpnet_jax.data.codecs import formats, iso_record, wsq
from lbpnet_jax.data.codecs.animation import count_frames, index_animation
from lbpnet_jax.data.codecs.decode_limits import (
    DecodeBudget,
    DecodeLimits,
    DecodingCancelledError,
    create_too_large_error,
    decoding_scope,
    get_decode_limits,
)
from lbpnet_jax.data.codecs.formats import SeekableFile
from lbpnet_jax.data.codecs.frame_sampling import (
    BASE_SAMPLE_COUNT,
    normalize_weights,
    sample_frame_indices,
    select_evenly_spaced_indices,
)
from lbpnet_jax.data.codecs.image_headers import read_color_encoding
from lbpnet_jax.data.codecs.pixels import convert_array_to_image
from lbpnet_jax.data.codecs.still_images import decode_image, open_encoded_image, open_iso_record
from lbpnet_jax.data.codecs.video import read_video_frames
from lbpnet_jax.data.codecs.video_decoder import check_avif_frames
from lbpnet_jax.data.codecs.video_index import index_video
from lbpnet_jax.errors import ReasonCode, Unassessable

ImageSource = bytes | str | Path | np.ndarray | Image.Image
Perturbation = Callable[[Image.Image], Image.Image]

# `get_stated_dpi` ignores lower resolutions, such as 72 and 96 dpi, which are image editors' defaults.
_MIN_SCANNER_DPI = 240


class SampledFrame(NamedTuple):
    """A still image or a selected frame of a clip.

    Attributes:
        index: The frame's zero-based index in display order, or None for a still image.
        image: The upright 8-bit pixels, in mode L or RGB.
        duration_fraction: The frame's fraction of the clip's display time.
    """

    index: int | None  # type: ignore[assignment]  # This field shadows the `tuple.index` method.
    image: Image.Image
    duration_fraction: float = 1.0


class _ReadOptions(NamedTuple):
    # The number of evenly spaced frames to read, or None to select frames with `sample_frame_indices`.
    even_frame_count: int | None
    convert_hdr: bool


def read_image(source: ImageSource) -> Image.Image:
    """Decode an image as a viewer displays it. For a clip, decode its middle frame.

    The EXIF orientation is applied, transparency is composited on white, and HDR is converted to sRGB.

    Args:
        source: A path, an encoded file's bytes, a PIL image, or a bool, uint8 or uint16 array of shape
            (height, width) or (height, width, 1 to 4 channels).

    Returns:
        An 8-bit image in mode L or RGB.

    Raises:
        Unassessable: The source is unreadable, has an ambiguous pixel range, or exceeds a decoding limit.
    """
    (frame,) = _read_source(source, _ReadOptions(even_frame_count=1, convert_hdr=True))
    return frame.image


def read_evenly_spaced_frames(
    source: ImageSource, max_count: int = BASE_SAMPLE_COUNT, *, convert_hdr: bool = False
) -> Iterator[SampledFrame]:
    """Yield a still image, or the frames of a clip at equal intervals of display time.

    Data sets' content hashes cover these frames with `convert_hdr=False`. Stored runs resume only while
    those indices and pixels stay the same.

    Args:
        source: As in `read_image`.
        max_count: The maximum number of frames.
        convert_hdr: Whether to convert HDR and BT.2020 pixels to sRGB, as scoring does.

    Raises:
        Unassessable: The source is unreadable or exceeds a limit.
    """
    return _read_source(source, _ReadOptions(max_count, convert_hdr))


def sample_frames(source: ImageSource) -> Iterator[SampledFrame]:
    """Yield a still image, or the frames of a clip that `sample_frame_indices` selects for scoring.

    The caller's work between frames counts toward the timeout of the current `decoding_scope`.

    Raises:
        Unassessable: The source is unreadable or exceeds a limit.
        DecodingCancelledError: The current `decoding_scope` was cancelled.
    """
    return _read_source(source, _ReadOptions(even_frame_count=None, convert_hdr=True))


def get_relative_frame_time(content: bytes, frame_index: int) -> float:
    """Return the midpoint of a frame's display time as a fraction of the clip's duration.

    It demuxes a video again, and decodes an animated image again, under the current `decoding_scope`.

    Args:
        content: The encoded clip.
        frame_index: An index that `sample_frames` yielded. The stills of a motion photo are numbered after
            its last frame, and get that frame's time.
    """
    budget = DecodeBudget()
    with _translate_decoder_errors(), io.BytesIO(content) as file:
        if _is_video(file):
            durations = index_video(file, budget).durations
        else:
            durations = index_animation(open_encoded_image(file, budget), budget).durations
    fractions = normalize_weights(durations)[: frame_index + 1]
    return float(fractions.sum() - fractions[-1] / 2)


def check_header_limits(
    content: bytes, limits: DecodeLimits, cancel_event: threading.Event | None = None
) -> None:
    """Check the limits that a file's headers determine, without decoding any pixel.

    Args:
        content: The encoded image or clip.
        limits: The limits to check.
        cancel_event: As in `decoding_scope`.

    Raises:
        Unassessable: A header is unreadable or exceeds a limit.
    """
    with decoding_scope(limits, cancel_event), _translate_decoder_errors(), io.BytesIO(content) as file:
        if _is_video(file):
            index_video(file, DecodeBudget())
        elif formats.has_signature(file, formats.ISO_RECORD_SIGNATURE):
            finger_image = iso_record.parse_record(content)
            limits.check_frame_size(*finger_image.size)
            if not (finger_image.is_raw or finger_image.data.startswith(formats.ISO_RECORD_SIGNATURE)):
                check_header_limits(finger_image.data, limits, cancel_event)
        elif formats.has_signature(file, formats.WSQ_SIGNATURE):
            limits.check_frame_size(*wsq.read_wsq_size(file))
        else:
            image = open_encoded_image(file, DecodeBudget())
            limits.check_animation_size(*image.size, count_frames(image))


def get_stated_dpi(image: Image.Image) -> int:
    """Return the resolution in the image's metadata, or 0 if it is missing or too low for a scanner."""
    try:
        dpi = round(float(image.info["dpi"][0]))
    except LookupError, TypeError, ValueError, OverflowError:
        return 0
    return dpi if dpi >= _MIN_SCANNER_DPI else 0


def _read_source(source: ImageSource, options: _ReadOptions) -> Iterator[SampledFrame]:
    budget = DecodeBudget()
    budget.check_deadline()
    with _translate_decoder_errors():
        if isinstance(source, np.ndarray):
            yield SampledFrame(None, decode_image(convert_array_to_image(source)))
        elif isinstance(source, Image.Image):
            yield from _read_image_frames(source, None, options, budget)
        else:
            with _open_source(source) as file:
                if _is_video(file):
                    frames = _read_video_tracks(file, options, budget)
                    # If the video has no decodable frame, `_translate_decoder_errors` converts StopIteration
                    # to Unassessable.
                    yield next(frames)
                    yield from frames
                elif formats.has_signature(file, formats.ISO_RECORD_SIGNATURE):
                    yield SampledFrame(None, decode_image(open_iso_record(file, budget)))
                else:
                    yield from _read_image_frames(open_encoded_image(file, budget), file, options, budget)
    budget.check_deadline()


def _read_video_tracks(
    file: SeekableFile, options: _ReadOptions, budget: DecodeBudget
) -> Iterator[SampledFrame]:
    track = index_video(file, budget)
    if options.even_frame_count is None:
        file.seek(0)
        content_digest = hashlib.file_digest(file, "sha256").digest()
        indices = sample_frame_indices(track.durations, track.is_distinct, content_digest)
    else:
        indices = select_evenly_spaced_indices(track.durations, options.even_frame_count)
    duration_fractions = normalize_weights(track.durations)
    for index, image in read_video_frames(file, track, indices, budget, options.convert_hdr):
        yield SampledFrame(index, image, float(duration_fractions[index]))
    # A video player may display a motion photo's still track instead of the main track, so sample both
    # tracks.
    if options.even_frame_count is None and track.track_count > 1:
        still_track = index_video(file, budget, track_index=1)
        indices = sample_frame_indices(still_track.durations, still_track.is_distinct, content_digest)
        for index, image in read_video_frames(file, still_track, indices, budget, options.convert_hdr):
            yield SampledFrame(len(track.durations) + index, image, duration_fraction=0.0)


def _read_image_frames(
    image: Image.Image, file: SeekableFile | None, options: _ReadOptions, budget: DecodeBudget
) -> Iterator[SampledFrame]:
    """Yield a still image or frames of an animation. `file` is None for a caller's PIL image."""
    encoding = read_color_encoding(image, file) if file and options.convert_hdr else None
    frame_count = count_frames(image)
    if frame_count == 1:
        yield SampledFrame(None, decode_image(image, encoding, file))
        return
    if file and image.format == "AVIF":
        check_avif_frames(file, frame_count, budget)
    animation = index_animation(image, budget)
    if options.even_frame_count is None:
        indices = sample_frame_indices(*animation)
    else:
        indices = select_evenly_spaced_indices(animation.durations, options.even_frame_count)
    duration_fractions = normalize_weights(animation.durations)
    # Seek one frame at a time, because `image.seek` cannot be cancelled while it decodes.
    for index in range(indices[-1] + 1):
        budget.check_deadline()
        image.seek(index)
        image.load()
        if index in indices:
            # Copy the frame, because the next `image.seek` overwrites its pixel buffer.
            frame = decode_image(image, encoding).copy()
            yield SampledFrame(index, frame, float(duration_fractions[index]))


def _open_source(source: bytes | str | Path) -> SeekableFile:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    path = Path(source)
    if path.is_fifo():  # `open` on a FIFO would block until another process opened the FIFO for writing.
        raise Unassessable(ReasonCode.UNREADABLE, "unreadable: not a regular file")
    return path.open("rb")


def _is_video(file: SeekableFile) -> bool:
    """Return whether `file` is a video. Raise Unassessable if the video exceeds MAX_FILE_BYTES."""
    if not formats.detect_video_container(file):
        return False
    formats.check_file_size(file.seek(0, io.SEEK_END))
    return True


@contextlib.contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    """Re-raise the exceptions of file access and of decoders as Unassessable."""
    try:
        yield
    except Unassessable, DecodingCancelledError, ModuleNotFoundError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        max_megapixels = get_decode_limits().max_frame_pixels / 10**6
        raise create_too_large_error(f"{max_megapixels:g} megapixels") from error
    except MemoryError as error:
        raise create_too_large_error("the available memory") from error
    except UnidentifiedImageError as error:
        raise Unassessable(
            ReasonCode.UNREADABLE, "unreadable: not a supported image or video; save it as PNG, JPEG or MP4"
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise Unassessable(ReasonCode.UNREADABLE, f"unreadable: {error.strerror}") from error
    except Exception as error:  # Pillow and PyAV raise arbitrary exception types for corrupt files.
        raise Unassessable(ReasonCode.UNREADABLE, "unreadable: damaged image or video") from error
