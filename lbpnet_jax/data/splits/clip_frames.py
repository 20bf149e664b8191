"""Expansion of clips into frames for training. In evaluation, a clip stays one record with one verdict."""

import dataclasses
import functools
import hashlib
import itertools
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.images import read_evenly_spaced_frames
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.system.streams import map_images

TRAINING_FRAME_COUNT = 8
# The size limit of the temporary file, in bytes. The frames of OULU-NPU's 4,950 full HD clips would require
# about 100 GB.
MAX_STORED_FRAME_BYTES = 2**32


def expand_clips_to_frames(records: Sequence[Record]) -> Sequence[Record]:
    """Replace each clip with up to TRAINING_FRAME_COUNT evenly spaced frames.

    HDR frames are converted to sRGB, as in scoring. Each clip is decoded once, into an anonymous temporary
    file that is deleted when the returned records are garbage-collected. Frames beyond
    MAX_STORED_FRAME_BYTES are decoded again on each load.

    Args:
        records: Still images and clips.

    Returns:
        The records in the same order. A frame's path is "<clip path>#<frame index>".

    Raises:
        UserError: A clip cannot be decoded.
    """
    if not any(record.is_clip for record in records):
        return records
    frame_file = tempfile.TemporaryFile()  # noqa: SIM115
    expanded = []
    for record, frames in zip(records, map_images(_encode_frames, records), strict=True):
        if not frames:
            expanded.append(record)
        for position, (frame_index, content) in enumerate(frames):
            offset = frame_file.tell()
            if offset + len(content) <= MAX_STORED_FRAME_BYTES:
                frame_file.write(content)
                load = functools.partial(_read_byte_range, frame_file, offset, len(content))
            else:
                load = functools.partial(_decode_frame, record, position)
            # Reuse `record.digest` for the first frame, so that evaluation can detect train/test overlap.
            digest = record.digest if position == 0 else hashlib.sha256(content).hexdigest()[:32]
            path = f"{record.path}#{frame_index}"
            expanded.append(dataclasses.replace(record, path=path, digest=digest, load=load, is_clip=False))
    frame_file.flush()
    return expanded


def _encode_frames(record: Record) -> list[tuple[int | None, bytes]]:
    """Return the index and PNG bytes of each training frame, or an empty list for a still image."""
    if not record.is_clip:
        return []
    try:
        frames = read_evenly_spaced_frames(record.load(), TRAINING_FRAME_COUNT, convert_hdr=True)
        return [(frame.index, serialize_image(frame.image, "PNG", compress_level=1)) for frame in frames]
    except Unassessable as error:
        raise UserError(f"Cannot decode the clip {record.path} ({error}). Replace or remove it.") from None


def _decode_frame(record: Record, position: int) -> bytes:
    """Return the training frame at `position` of a clip as an uncompressed PNG."""
    frames = read_evenly_spaced_frames(record.load(), TRAINING_FRAME_COUNT, convert_hdr=True)
    frame = next(itertools.islice(frames, position, None))
    return serialize_image(frame.image, "PNG", compress_level=0)


def _read_byte_range(file: Any, offset: int, length: int) -> bytes:
    return os.pread(file.fileno(), length, offset)
