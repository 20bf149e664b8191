"""Encoding of still images, and assertions on their decoded pixels."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from lbpnet_jax.data.images import read_image

GRAY_PIXELS = np.random.default_rng(0).integers(0, 256, (40, 52), np.uint8)
RGB_PIXELS = np.random.default_rng(1).integers(0, 256, (40, 52, 3), np.uint8)
RIDGE_PIXELS = (127 + 100 * np.sin(np.hypot(*np.indices((300, 280))) / 1.5)).astype(np.uint8)


def encode_image(image, image_format="PNG", **options):
    """Return the encoding of a PIL image or an array."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_raw_png(width, height, bit_depth, color_type, rows):
    """Return a PNG with any header, including layouts that Pillow cannot write."""

    def encode_chunk(chunk_type, data):
        checksum = zlib.crc32(chunk_type + data)
        return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)

    header = struct.pack(">IIBBBBB", width, height, bit_depth, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = encode_chunk(b"IHDR", header) + encode_chunk(b"IDAT", data) + encode_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def assert_decodes_to(source, expected_pixels):
    """Assert that `source` gives exactly `expected_pixels`, both as grayscale and as RGB."""
    actual = read_image(source)
    assert actual.mode in ("L", "RGB")
    for mode in ("L", "RGB"):
        np.testing.assert_array_equal(actual.convert(mode), Image.fromarray(expected_pixels).convert(mode))


def compute_decoding_error(source, expected_pixels):
    """Return the absolute error of each pixel, in the mode of `expected_pixels`."""
    mode = "L" if expected_pixels.ndim == 2 else "RGB"
    return np.abs(np.asarray(read_image(source).convert(mode), int) - expected_pixels)
