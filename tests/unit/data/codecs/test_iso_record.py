"""Decoding and validation of ISO/IEC 19794-4 (2005 and 2011) and ANSI INCITS 381 finger image records."""

import io
import struct

import pytest
from PIL import Image

from lbpnet_jax.data.codecs import iso_record
from lbpnet_jax.data.images import get_stated_dpi, read_image
from lbpnet_jax.errors import ReasonCode, Unassessable
from tests.helpers.drawings import draw_fingerprint
from tests.helpers.parser_inputs import create_finger_record, create_finger_record_2011
from tests.helpers.preprocessing import encode_png

pytestmark = pytest.mark.unit

IMAGE = Image.linear_gradient("L").resize((64, 48))
PRODUCT_ID = b"\x00\x33\xfe\x01"
FINGERPRINT = draw_fingerprint(0)


def encode_2005_record(data, compression, finger_count=1):
    finger = struct.pack(">IBBBBBHHx", 14 + len(data), 2, 1, 1, 100, 0, *FINGERPRINT.size) + data
    header = struct.pack(">HHBB4HBB2x", 0, 31, finger_count, 1, *[500] * 4, 8, compression)
    return b"FIR\x00010\x00" + (32 + len(finger)).to_bytes(6, "big") + header + finger


def encode_2011_record(data, compression, finger_count=1):
    """Return a 2011 record at 197 pixels per centimeter, with a quality and a certification block."""
    finger = bytes(14) + b"\x01" + bytes(5) + b"\x01" + bytes(3)
    finger += struct.pack(
        ">BBB4HBBBHHI", 2, 0, 2, *[197] * 4, 8, compression, 0, *FINGERPRINT.size, len(data)
    )
    finger += data
    header = struct.pack(">IHBBI", 20 + len(finger), finger_count, 1, 1, 4 + len(finger))
    return b"FIR\x00020\x00" + header + finger


RECORDS = {
    "2005-raw": encode_2005_record(FINGERPRINT.tobytes(), 0),
    "2005-png": encode_2005_record(encode_png(FINGERPRINT), 5),
    "2011-raw": encode_2011_record(FINGERPRINT.tobytes(), 0),
    "2011-png": encode_2011_record(encode_png(FINGERPRINT), 6),
}


@pytest.mark.parametrize("name", RECORDS)
def test_record_decodes_with_its_resolution(name):
    decoded = read_image(RECORDS[name])
    assert decoded.tobytes() == FINGERPRINT.tobytes()
    assert get_stated_dpi(decoded) == 500


@pytest.mark.parametrize("name", RECORDS)
def test_truncated_record_is_unreadable(name):
    for length in (5, 20, 40, len(RECORDS[name]) - 1):
        with pytest.raises(Unassessable, match=r"^unreadable"):
            read_image(RECORDS[name][:length])


@pytest.mark.parametrize("encode_record", [encode_2005_record, encode_2011_record])
def test_multi_finger_record_is_unassessed(encode_record):
    with pytest.raises(Unassessable, match="2 images"):
        read_image(encode_record(FINGERPRINT.tobytes(), 0, finger_count=2))


@pytest.mark.parametrize("product_id", [b"", PRODUCT_ID, bytes(4), b"\xff" * 4])
@pytest.mark.parametrize("compression", [0, 5], ids=["raw", "png"])
def test_header_variant_does_not_change_image(product_id, compression):
    png = io.BytesIO()
    IMAGE.save(png, "PNG")
    data = png.getvalue() if compression else IMAGE.tobytes()
    actual = read_image(create_finger_record(data, IMAGE.size, compression, product_id=product_id))
    assert actual.tobytes() == IMAGE.tobytes()
    assert get_stated_dpi(actual) == 500


def test_iso_block_length_is_not_parsed_as_ansi_header():
    content = create_finger_record(bytes(2**24 - 14), (4096, 4096), compression=5)
    assert iso_record.parse_record(content).size == (4096, 4096)


def test_ansi_record_with_several_images_is_ambiguous():
    content = create_finger_record(IMAGE.tobytes(), IMAGE.size, image_count=3, product_id=PRODUCT_ID)
    with pytest.raises(Unassessable, match="holds 3 images") as raised:
        iso_record.parse_record(content)
    assert raised.value.code == ReasonCode.AMBIGUOUS


@pytest.mark.parametrize("version", [b"020", b"030"])
def test_later_version_with_ansi_header_is_unsupported(version):
    content = create_finger_record(IMAGE.tobytes(), IMAGE.size, product_id=PRODUCT_ID)
    with pytest.raises(Unassessable, match="unsupported edition"):
        iso_record.parse_record(content[:4] + version + content[7:])


@pytest.mark.parametrize(
    "content",
    [
        create_finger_record(bytes(12), (4, 3)),
        create_finger_record(bytes(12), (4, 3), product_id=PRODUCT_ID),
        create_finger_record_2011(bytes(12), (4, 3)),
    ],
    ids=["iso-2005", "ansi", "iso-2011"],
)
def test_every_truncation_is_unreadable(content):
    for length in range(len(content)):
        with pytest.raises(Unassessable) as raised:
            iso_record.parse_record(content[:length])
        assert raised.value.code == ReasonCode.UNREADABLE
