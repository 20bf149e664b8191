import pytest
from PIL import Image

from lbpnet_jax.data.codecs.decode_limits import DecodeLimits, decoding_scope
from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.images import read_image
from lbpnet_jax.errors import ReasonCode, Unassessable

pytestmark = pytest.mark.unit

LIMITS = DecodeLimits(max_frame_pixels=128 * 128)


def test_jpeg2000_is_decoded_at_a_quarter_of_the_pixel_limit():
    with decoding_scope(LIMITS):
        assert read_image(serialize_image(Image.new("RGB", (64, 64)), "JPEG2000")).size == (64, 64)


def test_jpeg2000_is_rejected_above_a_quarter_of_the_pixel_limit():
    with decoding_scope(LIMITS), pytest.raises(Unassessable) as error:
        read_image(serialize_image(Image.new("RGB", (65, 64)), "JPEG2000"))
    assert error.value.code is ReasonCode.TOO_LARGE
