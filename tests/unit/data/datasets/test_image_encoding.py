"""The BMP fast path must give the same result as Pillow."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.datasets import image_encoding
from lbpnet_jax.data.datasets.image_encoding import encode_image
from lbpnet_jax.data.readers.decoding import compute_pixel_digest
from lbpnet_jax.errors import Unassessable

pytestmark = pytest.mark.unit


def create_bmp(width=12, height=5):
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)).save(buffer, "BMP")
    return buffer.getvalue()


def try_encode_image(content):
    try:
        return encode_image(content, channels=1)
    except Unassessable:
        return None


def test_grayscale_bmp_bypasses_decoder(monkeypatch):
    content = create_bmp()
    monkeypatch.delattr(image_encoding, "read_image")
    assert encode_image(content, channels=1) == (
        content,
        compute_pixel_digest(Image.open(io.BytesIO(content))),
    )


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_fast_path_matches_decoder_on_bmp_variants(monkeypatch):
    content = create_bmp()
    top_down = content[:22] + struct.pack("<i", -5) + content[26:]
    variants = [create_bmp(width=10), create_bmp(4, 1), top_down, content[:-1], content + b"\0"]
    # Offsets 0 to 61 cover the 54-byte BMP header and the first two palette entries.
    for offset in range(62):
        for mask in (1, 128):
            variant = bytearray(content)
            variant[offset] ^= mask
            variants.append(bytes(variant))
    actual = list(map(try_encode_image, variants))
    monkeypatch.setattr(image_encoding, "_MAX_FAST_PATH_BYTES", 0)
    assert actual == list(map(try_encode_image, variants))


def test_grayscale_bmp_is_converted_for_rgb_config():
    encoded = encode_image(create_bmp(), channels=3)
    assert Image.open(io.BytesIO(encoded.content)).mode == "RGB"
