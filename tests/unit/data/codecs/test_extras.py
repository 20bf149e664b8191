import io
import sys

import pytest
from PIL import Image

from lbpnet_jax.data.codecs import extras
from lbpnet_jax.data.images import read_image
from lbpnet_jax.errors import ReasonCode, Unassessable

pytestmark = pytest.mark.unit

MP4_HEADER = b"\0\0\0\x10ftypisom\0\0\0\0"


def encode_animated_avif():
    file = io.BytesIO()
    second_frame = Image.new("RGB", (16, 16), "white")
    Image.new("RGB", (16, 16)).save(file, "AVIF", save_all=True, append_images=[second_frame])
    return file.getvalue()


@pytest.fixture(autouse=True)
def block_extras(monkeypatch):
    for module in extras.MODULE_BY_EXTRA.values():
        monkeypatch.setitem(sys.modules, module, None)
    extras._log_warning_once.cache_clear()


@pytest.mark.parametrize(
    ("extra", "content"),
    [
        ("video", MP4_HEADER),
        ("video", encode_animated_avif()),
        ("heic", b"\0\0\0\x10ftypheic\0\0\0\0"),
        ("wsq", b"\xff\xa0"),
    ],
    ids=["mp4", "avif", "heic", "wsq"],
)
def test_missing_extra_is_reported(extra, content):
    with pytest.raises(Unassessable, match=rf"needs the \[{extra}\] extra") as raised:
        read_image(content)
    assert raised.value.code is ReasonCode.UNREADABLE


def test_missing_extra_is_logged_once(caplog):
    for _ in range(2):
        with pytest.raises(Unassessable):
            read_image(MP4_HEADER)
    (message,) = caplog.messages
    assert "[video]" in message
