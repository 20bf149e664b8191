"""WSQ decoding, which runs in a subprocess."""

import _wsq
import pytest

from lbpnet_jax.data.codecs.decode_limits import DecodeLimits, decoding_scope
from lbpnet_jax.data.images import read_image
from lbpnet_jax.errors import Unassessable
from tests.helpers.encoded_images import RIDGE_PIXELS, compute_decoding_error

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def wsq_content():
    return _wsq.compress(RIDGE_PIXELS.tobytes(), *RIDGE_PIXELS.shape, 12)


def test_wsq_decodes_with_small_error(wsq_content):
    assert compute_decoding_error(wsq_content, RIDGE_PIXELS).mean() < 5


@pytest.mark.parametrize("length", [2, 300, -500])
def test_truncated_wsq_is_unreadable(wsq_content, length):
    with pytest.raises(Unassessable, match=r"^unreadable: "):
        read_image(wsq_content[:length])


def test_decoder_failure_is_unreadable(wsq_content):
    with pytest.raises(Unassessable, match=r"^unreadable: "):
        read_image(wsq_content[:700] + wsq_content[-2:])


def test_oversized_wsq_is_rejected(wsq_content):
    limits = DecodeLimits(max_frame_pixels=RIDGE_PIXELS.size - 1)
    with decoding_scope(limits), pytest.raises(Unassessable, match="too large"):
        read_image(wsq_content)
