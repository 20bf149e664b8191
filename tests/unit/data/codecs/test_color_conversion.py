"""HDR and wide-gamut captures decode to the pixels of their sRGB original."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from lbpnet_jax.data.codecs.color_conversion import (
    HLG_TRANSFER,
    PQ_TRANSFER,
    ColorEncoding,
    convert_pixels_to_srgb,
)
from lbpnet_jax.data.images import read_image, sample_frames
from tests.helpers.clips import encode_tagged_video

pytestmark = pytest.mark.unit

SRGB_TRANSFER = 13
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
ORIGINAL = np.linspace([60, 40, 30], [250, 190, 150], 64)[None].repeat(64, axis=0).round()


def encode_bt2020_signal(transfer: int) -> np.ndarray:
    """Return ORIGINAL as a signal from 0 to 1, with its white at the HDR reference white of 203 nits."""
    light = ((ORIGINAL / 255 + 0.055) / 1.055) ** 2.4 @ BT709_TO_BT2020.T
    if transfer == PQ_TRANSFER:
        power = (light * 203 / 10_000) ** (2610 / 16384)
        return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    if transfer == HLG_TRANSFER:
        display_light = light * 203 / 1000
        scene_light = display_light * (display_light @ [0.2627, 0.6780, 0.0593])[..., None] ** (1 / 1.2 - 1)
        upper_segment = 0.17883277 * np.log(np.maximum(12 * scene_light - 0.28466892, 1e-9)) + 0.55991073
        return np.where(scene_light <= 1 / 12, np.sqrt(3 * scene_light), upper_segment)
    return 1.055 * light ** (1 / 2.4) - 0.055


def assert_image_matches_original(image: Image.Image) -> None:
    assert np.abs(np.asarray(image) - ORIGINAL).mean() < 3


@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("transfer", [HLG_TRANSFER, PQ_TRANSFER, SRGB_TRANSFER])
def test_bt2020_video_is_converted(transfer, color_range):
    tags = {"color_primaries": 9, "color_trc": transfer, "colorspace": 9, "color_range": color_range}
    (frame,) = sample_frames(encode_tagged_video(encode_bt2020_signal(transfer), tags))
    assert_image_matches_original(frame.image)


@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("matrix", [1, 5], ids=["BT.709", "BT.601"])
def test_yuv_conversion_uses_color_tags(matrix, color_range):
    tags = {"colorspace": matrix, "color_range": color_range}
    assert_image_matches_original(read_image(encode_tagged_video(ORIGINAL / 255, tags)))


@pytest.mark.parametrize("image_format", ["PNG", "HEIF", "AVIF"])
@pytest.mark.parametrize("transfer", [HLG_TRANSFER, PQ_TRANSFER])
def test_hdr_still_image_is_converted(transfer, image_format):
    image = Image.fromarray(np.round(encode_bt2020_signal(transfer) * 255).astype(np.uint8))
    file = io.BytesIO()
    if image_format == "PNG":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([9, transfer, 0, 1]))
        image.save(file, "PNG", pnginfo=chunks)
    elif image_format == "HEIF":
        tags = {"color_primaries": 9, "transfer_characteristics": transfer}
        pillow_heif.from_pillow(image).save(file, quality=-1, chroma=444, **tags)
    else:
        image.save(file, "AVIF", quality=100, subsampling="4:4:4")
        file.seek(file.getvalue().index(b"colrnclx") + 8)
        file.write(bytes([0, 9, 0, transfer]))
    assert_image_matches_original(read_image(file.getvalue()))


def test_highlights_are_compressed_without_clipping():
    ramp = np.arange(0, 256, 8, dtype=np.uint8).repeat(8)[None, :, None].repeat(3, axis=2)
    levels = convert_pixels_to_srgb(ramp, ColorEncoding(9, HLG_TRANSFER))[0, ::8, 1].astype(int)
    assert (np.diff(levels) > 0).all()
