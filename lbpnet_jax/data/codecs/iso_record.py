"""Finger image records: ISO/IEC 19794-4 (2005 and 2011) and ANSI INCITS 381-2004."""

import io
import struct
from typing import NamedTuple

from lbpnet_jax.errors import ReasonCode, Unassessable

_VIEW_HEADER_BYTES = 14
_MAX_RAW_COMPRESSION_CODE = 1  # Compression codes 0 (uncompressed) and 1 (bit-packed) both denote raw pixels.
# The header's scale units field is 1 for pixels per inch and 2 for pixels per centimeter.
_PIXELS_PER_CENTIMETER = 2
_DAMAGED_REASON = "unreadable: the finger image record is truncated or damaged"


class FingerImage(NamedTuple):
    """The image of a finger image record.

    Attributes:
        data: Raw 8-bit pixels, or a complete WSQ, JPEG, JPEG 2000 or PNG file.
        is_raw: Whether `data` is raw pixels.
        size: The width and height in the record's header.
        dpi: The horizontal resolution in pixels per inch.
    """

    data: bytes
    is_raw: bool
    size: tuple[int, int]
    dpi: float


def parse_record(content: bytes) -> FingerImage:
    """Return the one image of a finger image record.

    Raises:
        Unassessable: The record is damaged, holds several images or has an unsupported layout.
    """
    file = io.BytesIO(content)

    def read_fields(layout: str) -> tuple[int, ...]:
        try:
            return struct.unpack(f">{layout}", file.read(struct.calcsize(f">{layout}")))
        except struct.error:
            raise Unassessable(ReasonCode.UNREADABLE, _DAMAGED_REASON) from None

    version = file.read(8)[4:]
    if version == b"010\0":
        if _has_ansi_header(content):
            file.seek(4, io.SEEK_CUR)
        finger_count, units, resolution, bit_depth, compression = read_fields("10x BB 4x H 2x BB 2x")
        block_length, view_count, width, height = read_fields("I x B 3x HH x")
        image_count = max(finger_count, view_count)
        length = block_length - _VIEW_HEADER_BYTES
    elif version == b"020\0" and not _has_six_byte_length(content):
        image_count, is_certified, quality_block_count = read_fields("4x HB x 18x B")
        file.seek(5 * quality_block_count, io.SEEK_CUR)
        if is_certified:
            (certification_block_count,) = read_fields("B")
            file.seek(3 * certification_block_count, io.SEEK_CUR)
        units, resolution, bit_depth, compression = read_fields("2x B 4x H 2x BB x")
        width, height, length = read_fields("HH I")
    else:
        raise Unassessable(
            ReasonCode.UNREADABLE,
            "unreadable: unsupported edition of finger image record; "
            "expected ISO/IEC 19794-4 of 2005 or 2011, or ANSI INCITS 381-2004",
        )
    if image_count > 1:
        raise Unassessable(
            ReasonCode.AMBIGUOUS,
            f"ambiguous: the record holds {image_count} images; save each as a record of its own",
        )
    is_raw = compression <= _MAX_RAW_COMPRESSION_CODE
    data = file.read(max(length, 0))
    if is_raw and bit_depth != 8:
        raise Unassessable(
            ReasonCode.UNREADABLE,
            f"unreadable: the record has raw pixels of {bit_depth} bits; save 8 bits, or PNG",
        )
    if not data or len(data) != length or (is_raw and length != width * height):
        raise Unassessable(ReasonCode.UNREADABLE, _DAMAGED_REASON)
    dpi = resolution * 2.54 if units == _PIXELS_PER_CENTIMETER else resolution
    return FingerImage(data, is_raw, (width, height), dpi)


def _has_ansi_header(content: bytes) -> bool:
    """Return whether a version 010 record has the 36-byte ANSI header and not the 32-byte ISO one.

    Both have the same magic number and version. ANSI inserts a 4-byte CBEFF product identifier after the
    record length (see libfir in NIST's BiomDI), so the offset of the last fields distinguishes them.
    """
    return _is_header_end(content[32:36]) and not _is_header_end(content[28:32])


def _is_header_end(fields: bytes) -> bool:
    """Return whether `fields` holds a nonzero pixel depth, a compression code and two reserved zeros."""
    return fields[2:] == b"\0\0" and fields[0] > 0


def _has_six_byte_length(content: bytes) -> bool:
    """Return whether the record length field is 6 bytes wide, not 4 as in ISO/IEC 19794-4:2011."""
    return int.from_bytes(content[8:14]) == len(content)
