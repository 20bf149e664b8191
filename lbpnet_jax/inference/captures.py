"""Normalization of the caller's inputs to a sequence of single captures."""

import base64
import contextlib
import inspect
import io
import itertools
import logging
import math
import numbers
import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lbpnet_jax.data.messages import format_skip_reasons
from lbpnet_jax.data.readers import files
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError, get_choice

# One image or clip. `Unassessable` is a placeholder for an input that could not be read.
Capture = Path | SourceFile | bytes | np.ndarray | Image.Image | Unassessable
Captures = Any  # Any input type that `expand_captures` accepts.
UserBox = Any  # A user-supplied (x, y, width, height) box, as a sequence or an array.

MAX_DATA_URI_HEADER_LENGTH = 2048
# The pattern allows commas before "base64", because browsers do not quote them in a media type parameter:
# data:video/webm;codecs=vp8,opus;base64,...
_DATA_URI = re.compile(r"\s*data:.*?; *base64 *,", re.IGNORECASE)
_logger = logging.getLogger(__name__)


def get_capture_name(capture: Capture) -> str:
    """Return the capture's path, or an empty string for a capture given in memory."""
    if isinstance(capture, SourceFile):
        return f"{capture.location}/{capture.path}"
    return str(capture) if isinstance(capture, Path) else ""


def expand_captures(images: Captures) -> Iterator[Capture]:
    """Yield each capture in `images` lazily, without decoding it.

    Args:
        images: Any input of `Detector.predict`.

    Yields:
        The captures in order. A directory without captures yields its own path, to get an unassessed row.

    Raises:
        UserError: An item has an unsupported type.
    """
    if isinstance(images, memoryview) and images.ndim > 1:
        yield from expand_captures(np.asarray(images))
    elif isinstance(images, bytes | bytearray | memoryview):
        yield decode_if_data_uri(bytes(images))
    elif isinstance(images, str) and _DATA_URI.match(images[:MAX_DATA_URI_HEADER_LENGTH]):
        yield decode_if_data_uri(images.encode("latin-1", errors="replace"))
    elif images is None:  # OpenCV returns None for a missing file or a dropped frame.
        yield Unassessable(ReasonCode.UNREADABLE, "unreadable: the image is None")
    elif isinstance(images, str | os.PathLike):
        yield from _expand_path(images)
    elif isinstance(images, np.ndarray) and images.dtype == object and images.ndim == 1:
        yield from expand_captures(list(images))
    elif isinstance(images, np.ndarray) and (images.ndim == 4 or _is_grayscale_batch(images)):
        yield from images
    elif isinstance(images, SourceFile | np.ndarray | Image.Image | Unassessable):
        yield images
    elif hasattr(images, "__array__") and not isinstance(next(iter(images), ""), str):
        yield from expand_captures(np.asarray(images))
    elif callable(getattr(images, "read", None)):
        yield from expand_captures(_read_file_object(images))
    elif isinstance(images, Iterable):
        for image in images:
            yield from expand_captures(image)
    else:
        raise UserError(
            f"An image is a path, bytes, a file, an array or a PIL image, not {type(images).__name__}."
        )


def convert_channel_order(captures: Iterable[Capture], channel_order: str) -> Iterator[Capture]:
    """Convert the color arrays among `captures` from `channel_order` to RGB. Files state their own order.

    Raises:
        UserError: `channel_order` is neither "rgb" nor "bgr".
    """
    return map(_convert_bgr_to_rgb, captures) if is_bgr_order(channel_order) else iter(captures)


def is_bgr_order(channel_order: str) -> bool:
    """Return True for "bgr" and False for "rgb", and raise UserError for any other `channel_order`."""
    return get_choice("channel_order", channel_order, {"rgb": False, "bgr": True})


def zip_captures_with_boxes(captures: Iterable[Capture], boxes: Any) -> Iterator[tuple[Capture, Box | None]]:
    """Yield each capture with its box.

    Args:
        captures: The captures.
        boxes: An iterable with a `UserBox` or None for each capture, or the `UserBox` of a single capture.

    Raises:
        UserError: A box is invalid, or the number of boxes differs from the number of captures.
    """
    if not isinstance(boxes, Iterable) or _is_number_sequence(boxes):
        boxes = [boxes]
    missing: Any = object()
    for index, (capture, box) in enumerate(itertools.zip_longest(captures, boxes, fillvalue=missing)):
        if capture is missing or box is missing:
            exhausted_name = "images" if capture is missing else "boxes"
            raise UserError(f"boxes needs one item for each image, but {exhausted_name} has only {index}.")
        yield capture, None if box is None else _parse_box(box)


def find_captures(source: Path) -> Iterator[Path | SourceFile]:
    """Yield the captures in a directory or zip archive in path order, then log the skipped files.

    A file or subdirectory that cannot be opened is yielded too, so that it gets an unassessed row.
    """
    skip_reasons = {}
    try:
        for file in files.walk_directory(source) if source.is_dir() else files.list_zip_members(source):
            reason = files.get_skip_reason(file)
            if reason and file.reason_code is not ReasonCode.UNREADABLE:
                skip_reasons[f"{source}/{file.path}"] = reason
            else:
                yield file if file.is_zip_member else Path(file.location)
    except UserError as error:  # The zip archive is corrupt, so `_expand_path` yields the archive's own path.
        _logger.warning("%s", error)
    for message in format_skip_reasons(skip_reasons):
        _logger.warning("%s", message)


def _convert_bgr_to_rgb(capture: Capture) -> Capture:
    if not (isinstance(capture, np.ndarray) and capture.ndim == 3 and capture.shape[2] in (3, 4)):
        return capture
    # Copying by channel is several times faster than copying a reversed view.
    converted = capture.copy()
    converted[..., 0] = capture[..., 2]
    converted[..., 2] = capture[..., 0]
    return converted


def _is_number_sequence(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if not (isinstance(values, Sequence) and values):
        return False
    return all(isinstance(value, numbers.Real) for value in values)


def _parse_box(box: UserBox) -> Box:
    if _is_number_sequence(box) and len(box) == 4 and all(map(math.isfinite, box)):
        x, y, width, height = map(float, box)
        if min(width, height) >= 1:
            return Box.from_bounds(x, y, x + width, y + height)
    raise UserError(f"A box is (x, y, width, height) in pixels, with sides of at least 1, not {box!r}.")


def _expand_path(name: str | os.PathLike[str]) -> Iterator[Path | SourceFile]:
    path = Path(name)
    is_container = os.path.isdir(name) or files.is_zip_file(path)  # noqa: PTH112 (Path("") would be ".")
    captures = find_captures(path) if is_container else iter(())
    yield next(captures, path)
    yield from captures


def _read_file_object(file: Any) -> bytes | Unassessable:
    """Return the whole content of `file`. A seekable file is read from offset 0 and keeps its position."""
    try:
        if inspect.iscoroutinefunction(file.read):
            # `file.read` is asynchronous, as in Starlette's UploadFile.
            file = file.file
        if isinstance(getattr(file, "buffer", None), io.IOBase):
            # `file` is in text mode, so read its underlying binary buffer.
            file.flush()
            file = file.buffer
        with _rewind_file_temporarily(file):
            content = file.read()
        return content.encode(errors="replace") if isinstance(content, str) else bytes(memoryview(content))
    except Exception as error:  # Files, archives and HTTP clients have no common exception base class.
        cause = f"{type(error).__name__}: {error}"
        return Unassessable(ReasonCode.UNREADABLE, f"unreadable: the file object's read failed ({cause})")


@contextlib.contextmanager
def _rewind_file_temporarily(file: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(AttributeError, OSError):  # A pipe or a socket cannot seek.
            position = file.tell()
            file.seek(0)
            stack.callback(file.seek, position)
        yield


def decode_if_data_uri(content: bytes) -> bytes:
    """Return the payload of a Base64 data URI, and any other `content` unchanged.

    A malformed payload gives empty bytes, so that the capture is unassessed.
    """
    header = _DATA_URI.match(content[:MAX_DATA_URI_HEADER_LENGTH].decode("latin-1"))
    if not header:
        return content
    payload = content[header.end() :].decode("latin-1")
    try:
        return base64.urlsafe_b64decode(urllib.parse.unquote(payload) + "==")
    except ValueError:
        return b""


def _is_grayscale_batch(array: np.ndarray) -> bool:
    """Return whether `array` stacks grayscale images.

    A length of 3 or 4 is treated as a CHW image.
    """
    return array.ndim == 3 and array.shape[2] > 4 and len(array) not in (3, 4)
