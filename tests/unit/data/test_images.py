"""`read_image` returns the same pixels for every encoding, or raises Unassessable."""

import os

import numpy as np
import pytest
from PIL import Image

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

LOSSLESS_FORMATS = ["PNG", "BMP", "TIFF", "WEBP"]


@pytest.mark.parametrize("image_format", LOSSLESS_FORMATS)
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_lossless_format_preserves_grayscale_pixels(mode, image_format):
    image = Image.fromarray(GRAY_PIXELS).convert(mode)
    assert_decodes_to(encode_image(image, image_format, lossless=True), GRAY_PIXELS)


@pytest.mark.parametrize("image_format", LOSSLESS_FORMATS)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossless_format_preserves_color_pixels(mode, image_format):
    image = Image.fromarray(RGB_PIXELS).convert(mode)
    assert_decodes_to(encode_image(image, image_format, lossless=True), RGB_PIXELS)


@pytest.mark.parametrize("image_format", LOSSLESS_FORMATS)
def test_permuted_palette_is_applied(image_format):
    levels = np.random.default_rng(2).permutation(256).astype(np.uint8)
    image = Image.fromarray(levels.argsort().astype(np.uint8)[GRAY_PIXELS])
    image.putpalette(levels.repeat(3).tobytes())
    assert_decodes_to(encode_image(image, image_format, lossless=True), GRAY_PIXELS)


@pytest.mark.parametrize(
    ("image_format", "mode"), [("PNG", "LA"), ("GIF", "L"), ("PPM", "L"), ("JPEG2000", "L")]
)
def test_uncommon_format_preserves_pixels(image_format, mode):
    assert_decodes_to(encode_image(Image.fromarray(GRAY_PIXELS).convert(mode), image_format), GRAY_PIXELS)


@pytest.mark.parametrize("is_palette_reversed", [False, True])
def test_one_bit_bmp_palette_is_applied(is_palette_reversed):
    is_white = GRAY_PIXELS > 127
    content = encode_image(is_white, "BMP")
    if is_palette_reversed:
        content = content[:54] + content[58:62] + content[54:58] + bytes(255 - byte for byte in content[62:])
    assert_decodes_to(content, is_white * np.uint8(255))


@pytest.mark.parametrize("is_progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_decodes_with_small_error(mode, is_progressive):
    image = Image.fromarray(RIDGE_PIXELS).convert(mode)
    content = encode_image(image, "JPEG", quality=95, progressive=is_progressive)
    assert compute_decoding_error(content, RIDGE_PIXELS).mean() < 2


@pytest.mark.parametrize("file_name", ["a.jpg", "a.PNG", "a.txt", "a", "ä 指纹.bmp"])
def test_format_is_detected_from_content(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(encode_image(GRAY_PIXELS))
    assert_decodes_to(tmp_path / file_name, GRAY_PIXELS)


@pytest.mark.parametrize("image_format", [*LOSSLESS_FORMATS, "JPEG", "GIF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_file_is_unreadable(image_format):
    content = encode_image(RGB_PIXELS, image_format)
    for length in (0, 1, 20, len(content) // 2):
        with pytest.raises(Unassessable, match=r"^unreadable: "):
            read_image(content[:length])


@pytest.mark.parametrize("image_format", [*LOSSLESS_FORMATS, "JPEG", "GIF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_corrupt_header_raises_only_unassessable(image_format):
    content = encode_image(RGB_PIXELS, image_format)
    rng = np.random.default_rng(3)
    for _ in range(40):
        corrupted = np.frombuffer(content, np.uint8).copy()
        corrupted[rng.integers(0, 200, 3)] = rng.integers(0, 256, 3)
        try:
            assert read_image(corrupted.tobytes()).mode in ("L", "RGB")
        except Unassessable as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    "content",
    [b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(100), b"%!PS-Adobe-3.0 EPSF-3.0\n"],
    ids=["empty mp4", "postscript"],
)
def test_unsupported_content_is_unreadable(content):
    with pytest.raises(Unassessable, match=r"^unreadable: "):
        read_image(content)


@pytest.mark.parametrize("name", [".", "missing", "fifo.png"])
def test_path_without_regular_file_is_unreadable(tmp_path, name):
    os.mkfifo(tmp_path / "fifo.png")
    with pytest.raises(Unassessable, match=r"^unreadable: "):
        read_image(tmp_path / name)


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_image_is_rejected_before_decoding(side):
    header_only_png = encode_raw_png(side, side, bit_depth=8, color_type=0, rows=[])
    with pytest.raises(Unassessable, match="too large: over 80 megapixels"):
        read_image(header_only_png)
