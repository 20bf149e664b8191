"""Normalization of bit depth, orientation, transparency and array layout."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image

from lbpnet_jax.data.images import read_image
from lbpnet_jax.errors import Unassessable
from tests.helpers.encoded_images import (
    GRAY_PIXELS,
    RGB_PIXELS,
    RIDGE_PIXELS,
    assert_decodes_to,
    compute_decoding_error,
    encode_image,
    encode_raw_png,
)

pytestmark = pytest.mark.unit

# Maps each EXIF orientation to the transform from upright pixels to stored pixels.
STORAGE_TRANSFORMS = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).T,
    8: lambda pixels: np.rot90(pixels, -1),
}


def create_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize(
    ("image_format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
@pytest.mark.parametrize("scale", [256, 257])
def test_16_bit_grayscale_is_reduced_exactly(image_format, dtype, scale):
    samples = (GRAY_PIXELS * np.uint16(scale)).astype(dtype)
    assert_decodes_to(encode_image(samples, image_format), GRAY_PIXELS)


@pytest.mark.parametrize("scale", [1, 16, 256, 257])
def test_16_bit_color_png_is_reduced_exactly(scale):
    samples = (RGB_PIXELS * np.uint16(scale)).astype(">u2")
    assert_decodes_to(encode_raw_png(52, 40, bit_depth=16, color_type=2, rows=samples), RGB_PIXELS)


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}])
@pytest.mark.parametrize("bit_depth", [8, 12, 16])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb"])
def test_16_bit_tiff_is_reduced_exactly(photometric, bit_depth, options):
    expected = RGB_PIXELS if photometric == "rgb" else GRAY_PIXELS
    samples = 255 - expected if photometric == "miniswhite" else expected
    file = io.BytesIO()
    tifffile.imwrite(file, samples.astype(np.uint16) << (bit_depth - 8), photometric=photometric, **options)
    assert_decodes_to(file.getvalue(), expected)


@pytest.mark.parametrize("orientation", STORAGE_TRANSFORMS)
@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP", "JPEG"])
def test_exif_orientation_is_applied(tmp_path, image_format, orientation):
    stored = STORAGE_TRANSFORMS[orientation](GRAY_PIXELS)
    content = encode_image(stored, image_format, exif=create_exif(orientation), lossless=True, quality=100)
    path = tmp_path / "image"
    path.write_bytes(content)
    tolerance = 2 if image_format == "JPEG" else 0
    for source in (content, path, Image.open(io.BytesIO(content))):
        assert compute_decoding_error(source, GRAY_PIXELS).max() <= tolerance


@pytest.mark.parametrize("tag", [271, 282, 283, 296, 306, 34665, 34853])
@pytest.mark.parametrize(
    ("field_type", "value"), [(2, b"72\0"), (3, b"\1\0"), (7, b"abcd"), (5, b"\xff" * 4)]
)
def test_malformed_exif_tag_does_not_affect_orientation(tag, field_type, value):
    value_count = 1 if field_type in (3, 5) else len(value)
    entries = sorted([(ExifTags.Base.Orientation, 3, 1, b"\6\0"), (tag, field_type, value_count, value)])
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + table + bytes(4)
    content = encode_image(np.rot90(GRAY_PIXELS), "JPEG", exif=exif, quality=100)
    assert compute_decoding_error(content, GRAY_PIXELS).max() <= 2


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_orientation_is_applied(orientation):
    expected = np.dstack([RIDGE_PIXELS[:96, :64]] * 3)
    stored = Image.fromarray(np.rot90(expected) if orientation == 6 else expected)
    file = io.BytesIO()
    pillow_heif.from_pillow(stored).save(file, quality=95, exif=create_exif(orientation).tobytes())
    assert compute_decoding_error(file.getvalue(), expected).mean() < 2


def test_transparent_pixels_are_composited_onto_white():
    is_opaque = GRAY_PIXELS > 99
    content = encode_image(np.dstack([GRAY_PIXELS, is_opaque * np.uint8(255)]))
    assert_decodes_to(content, np.where(is_opaque, GRAY_PIXELS, 255))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        pytest.param(GRAY_PIXELS, GRAY_PIXELS, id="2d"),
        pytest.param(GRAY_PIXELS[..., None], GRAY_PIXELS, id="one channel"),
        pytest.param(GRAY_PIXELS * np.uint16(257), GRAY_PIXELS, id="uint16"),
        pytest.param(np.dstack([GRAY_PIXELS] * 3), GRAY_PIXELS, id="rgb"),
        pytest.param(np.asfortranarray(GRAY_PIXELS), GRAY_PIXELS, id="fortran order"),
        pytest.param(np.dstack([RGB_PIXELS, np.full_like(GRAY_PIXELS, 255)]), RGB_PIXELS, id="rgba"),
    ],
)
def test_array_layout_preserves_pixels(array, expected):
    assert_decodes_to(array, expected)


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(GRAY_PIXELS / 255, id="float"),
        pytest.param(GRAY_PIXELS.astype(int), id="int64"),
        pytest.param(GRAY_PIXELS.ravel(), id="1d"),
        pytest.param(RGB_PIXELS.transpose(2, 0, 1), id="channels first"),
        pytest.param(RGB_PIXELS[None], id="batch"),
        pytest.param(GRAY_PIXELS[:0], id="empty"),
        pytest.param(encode_image(GRAY_PIXELS.astype(np.float32), "TIFF"), id="float file"),
        pytest.param(encode_image(GRAY_PIXELS.astype(np.uint16) * 4), id="10 bits in 16"),
    ],
)
def test_unknown_range_or_layout_is_ambiguous(source):
    with pytest.raises(Unassessable, match=r"^ambiguous: "):
        read_image(source)
