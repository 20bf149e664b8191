"""Properties of encoded images that Pillow does not report, or reports only after allocating the pixels."""

import functools
import io
import re
import struct

from PIL import ExifTags, Image

from lbpnet_jax.data.codecs.color_conversion import ColorEncoding
from lbpnet_jax.data.codecs.decode_limits import DecodeBudget, create_too_large_error
from lbpnet_jax.data.codecs.formats import JPEG_SIGNATURE, SeekableFile

_METADATA_SEARCH_BYTES = 2**16
_MAX_JPEG_SCANS = 100  # A typical progressive JPEG has about 10 scans.
_JPEG_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01|\x0a\x02|\x0c\x03|\x0e\x04)")
_READ_SIZE_BYTES = 2**18
# The fields of a GIF image descriptor: left, top, width, height and flags.
_GIF_DESCRIPTOR = struct.Struct("<HHHHB")
_GIF_COMMENT_LABEL = b"\xfe"
_GIF_APPLICATION_LABEL = b"\xff"
_AVIF_COLOR_BOX = re.compile(rb"colr(?:nclx\0(.)\0(.)|prof|rICC)", re.DOTALL)
_PNG_COLOR_CHUNK = re.compile(rb"\0\0\0\x04cICP(.)(.)|IDAT", re.DOTALL)


def check_encoded_image(file: SeekableFile, budget: DecodeBudget) -> None:
    """Check a GIF's or WebP's canvas, or a JPEG's scans, before Pillow opens the file. Other formats pass.

    Raises:
        Unassessable: The file exceeds a limit of `budget`.
    """
    header = file.read(30)
    if header.startswith((b"GIF87a", b"GIF89a")):
        _check_gif_limits(file, budget)
    elif header.startswith(b"RIFF") and header[8:16] == b"WEBPVP8X":
        width = 1 + int.from_bytes(header[24:27], "little")
        height = 1 + int.from_bytes(header[27:30], "little")
        budget.limits.check_frame_size(width, height)
    elif header.startswith(JPEG_SIGNATURE):
        _check_jpeg_scan_count(file, budget)
    file.seek(0)


def get_tile_size(image: Image.Image) -> tuple[int, int]:
    """Return the size of a TIFF's tiles, or (0, 0). A tile is decoded whole, even if it exceeds the image."""
    tags = getattr(image, "tag_v2", {})
    return tags.get(ExifTags.Base.TileWidth, 0), tags.get(ExifTags.Base.TileLength, 0)


def read_color_encoding(image: Image.Image, file: SeekableFile) -> ColorEncoding | None:
    """Return the H.273 color tags of the HEIF, AVIF or PNG `image` that was opened from `file`, if any."""
    if "nclx_profile" in image.info:
        profile = image.info["nclx_profile"]
        return ColorEncoding(profile["color_primaries"], profile["transfer_characteristics"])
    if image.format not in ("AVIF", "PNG"):
        return None
    position = file.tell()
    file.seek(0)
    pattern = _AVIF_COLOR_BOX if image.format == "AVIF" else _PNG_COLOR_CHUNK
    match = pattern.search(file.read(_METADATA_SEARCH_BYTES))
    file.seek(position)
    if match is None or match[1] is None:
        return None
    return ColorEncoding(ord(match[1]), ord(match[2]))


def _check_jpeg_scan_count(file: SeekableFile, budget: DecodeBudget) -> None:
    """Raise Unassessable if the JPEG has more than `_MAX_JPEG_SCANS` scans.

    Each scan, however short, causes an uninterruptible decoder pass over the whole image.
    """
    scan_count = 0
    for chunk in iter(functools.partial(file.read, _READ_SIZE_BYTES), b""):
        budget.check_deadline()
        scan_count += len(_JPEG_SCAN_HEADER.findall(chunk))
        if scan_count > _MAX_JPEG_SCANS:
            raise create_too_large_error(f"{_MAX_JPEG_SCANS} JPEG scans")


def _check_gif_limits(file: SeekableFile, budget: DecodeBudget) -> None:
    """Check a GIF's frame count and canvas size against the limits of `budget`.

    As in Pillow, the canvas grows to contain any frame that extends beyond it.
    """
    file.seek(6)
    canvas_width, canvas_height, flags = struct.unpack("<HHBxx", file.read(7))
    _skip_gif_palette(file, flags)
    frame_count = 0
    while True:
        budget.check_deadline()
        introducer = file.read(1)
        if introducer in (b"", b";"):
            return
        if introducer == b"!":
            _skip_gif_extension(file, budget, is_before_first_frame=frame_count == 0)
        elif introducer == b",":
            descriptor = file.read(_GIF_DESCRIPTOR.size)
            left, top, width, height, flags = _GIF_DESCRIPTOR.unpack(descriptor)
            canvas_width = max(canvas_width, left + width)
            canvas_height = max(canvas_height, top + height)
            frame_count += 1
            budget.limits.check_animation_size(canvas_width, canvas_height, frame_count)
            _skip_gif_palette(file, flags)
            file.read(1)  # Skip the 1-byte LZW minimum code size field.
            _skip_gif_sub_blocks(file, budget)


def _skip_gif_extension(file: SeekableFile, budget: DecodeBudget, is_before_first_frame: bool) -> None:
    """Skip a GIF extension block. As in Pillow, the leading sub-blocks are consumed even if empty."""
    label = file.read(1)
    if label != _GIF_COMMENT_LABEL:
        identifier = _read_gif_sub_block(file)
        if (
            label == _GIF_APPLICATION_LABEL
            and is_before_first_frame
            and identifier.startswith(b"NETSCAPE2.0")
        ):
            _read_gif_sub_block(file)
    _skip_gif_sub_blocks(file, budget)


def _skip_gif_palette(file: SeekableFile, flags: int) -> None:
    if flags & 0x80:
        file.seek(3 * 2 ** ((flags & 0x07) + 1), io.SEEK_CUR)


def _skip_gif_sub_blocks(file: SeekableFile, budget: DecodeBudget) -> None:
    while _read_gif_sub_block(file):
        budget.check_deadline()


def _read_gif_sub_block(file: SeekableFile) -> bytes:
    return file.read(int.from_bytes(file.read(1)))
