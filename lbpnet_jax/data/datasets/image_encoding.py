"""Converts a benchmark's source images to the encoding that its TFDS shards store."""

import struct
from typing import NamedTuple

import numpy as np

from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.readers.decoding import compute_pixel_digest, hash_pixel_bytes

# The BMP header fields: signature, reserved bytes, pixel offset, header size, width, height, planes, bit
# depth, compression and palette size. The format skips the size and resolution fields, which decoders ignore.
_BMP_HEADER = struct.Struct("<2s4xIIIiiHHI12xI4x")
_GRAYSCALE_PALETTE = b"".join(bytes((level, level, level, 0)) for level in range(256))
_BMP_PIXEL_OFFSET = _BMP_HEADER.size + len(_GRAYSCALE_PALETTE)
# The maximum file size for `_hash_grayscale_bmp`. A file of this size cannot exceed the default decoding
# limits, and Pillow's per-call overhead is negligible for larger files.
_MAX_FAST_PATH_BYTES = 2**16


class EncodedImage(NamedTuple):
    """An image as a shard stores it.

    Attributes:
        content: A BMP or JPEG file.
        digest: The hash of its pixels, for `Record.digest`.
    """

    content: bytes
    digest: str


def encode_image(content: bytes, channels: int) -> EncodedImage:
    """Validate an image, and re-encode it only if TFDS would decode it to different pixels.

    Args:
        content: The source file.
        channels: The config's channel count: 1 or 3.

    Returns:
        `content` itself if it is a BMP or JPEG that needs no conversion, and otherwise a new BMP.

    Raises:
        Unassessable: If `content` cannot be decoded.
    """
    digest = _hash_grayscale_bmp(content) if channels == 1 else None
    if digest:
        return EncodedImage(content, digest)
    image = read_image(content)
    mode = "L" if channels == 1 else "RGB"
    # `image.format` is None if `read_image` converted or rotated the image.
    if image.mode != mode or image.format not in ("BMP", "JPEG"):
        image = image.convert(mode)
        # BMP decodes faster than PNG, and ArrayRecord compresses the shard.
        content = serialize_image(image, "BMP")
    return EncodedImage(content, compute_pixel_digest(image))


def _hash_grayscale_bmp(content: bytes) -> str | None:
    """Return the pixel digest of a small, uncompressed, unpadded 8-bit BMP, or None for any other file.

    On NUAA's 64x64 faces, this is about ten times as fast as decoding with Pillow.
    """
    if len(content) > _MAX_FAST_PATH_BYTES or not content.startswith(_GRAYSCALE_PALETTE, _BMP_HEADER.size):
        return None
    *file_fields, width, height, planes, bit_depth, compression, palette_size = _BMP_HEADER.unpack_from(
        content
    )
    is_supported = (
        file_fields == [b"BM", 0, _BMP_PIXEL_OFFSET, 40]
        and (planes, bit_depth, compression) == (1, 8, 0)
        and palette_size in (0, 256)
        and min(width, height) > 0
        and width % 4 == 0
        and len(content) == _BMP_PIXEL_OFFSET + width * height
    )
    if not is_supported:
        return None
    bottom_up_rows = np.frombuffer(content, np.uint8, offset=_BMP_PIXEL_OFFSET).reshape(height, width)
    return hash_pixel_bytes((width, height), bottom_up_rows[::-1].tobytes())
