import base64
import contextlib
import io
import tempfile
import types
import zipfile

import numpy as np
import pytest
from starlette.datastructures import UploadFile

from lbpnet_jax.inference.captures import expand_captures, find_captures
from tests.helpers.encoded_images import GRAY_PIXELS, encode_image
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def png_bytes():
    buffer = io.BytesIO()
    generate_texture(0, live=True).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    "header",
    [
        "data:video/webm;codecs=vp8,opus;base64,",
        'data:video/mp4; codecs="avc1.42E01E, mp4a.40.2";base64,',
        "data:;base64,",
        "\nDATA:image/png;charset=utf-8; BASE64,",
    ],
)
def test_data_uri_is_decoded(header, png_bytes):
    uri = header + base64.b64encode(png_bytes).decode()
    assert list(expand_captures([uri, uri.encode(), io.StringIO(uri)])) == [png_bytes] * 3


@pytest.mark.parametrize(
    "create_file", [tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile, io.BytesIO]
)
@pytest.mark.parametrize("position", [0, 7, 10**5])
def test_open_file_is_read_from_its_start(create_file, position, png_bytes):
    with create_file() as file:
        file.write(png_bytes)
        file.seek(position)
        assert list(expand_captures(file)) == [png_bytes]
        assert file.tell() == position


def test_text_mode_file_is_read_as_bytes(png_bytes, tmp_path):
    (tmp_path / "image.png").write_bytes(png_bytes)
    with (tmp_path / "image.png").open() as file:
        assert list(expand_captures(file)) == [png_bytes]


def test_zip_member_is_one_capture(png_bytes):
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        archive.writestr("image.png", png_bytes)
        with archive.open("image.png") as member:
            assert list(expand_captures(member)) == [png_bytes]


def test_any_buffer_or_reader_is_one_capture(png_bytes):
    reader = types.SimpleNamespace(read=lambda: png_bytes)
    inputs = [bytearray(png_bytes), memoryview(png_bytes), reader, UploadFile(io.BytesIO(png_bytes))]
    assert list(expand_captures(inputs)) == [png_bytes] * len(inputs)


def test_missing_capture_is_one_unassessed_prediction():
    detector = create_tiny_detector()
    with contextlib.closing(io.BytesIO()) as closed_file:
        pass
    for images in (None, [None], np.array([None]), closed_file):
        assert [prediction.reason_code for prediction in detector.predict(images)] == ["unreadable"]


@pytest.mark.parametrize("file_name", ["a.jpg", "a.PNG", "a.txt", "a", "ä 指纹.bmp"])
def test_image_is_discovered_with_any_file_extension(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(encode_image(GRAY_PIXELS))
    assert list(find_captures(tmp_path)) == [tmp_path / file_name]


def test_search_yields_sorted_non_hidden_image_files(tmp_path):
    expected = ["a/2.png", "a/b/1.TIF", "broken.jpg", "phone.heic"]
    for name in (*expected, ".git/x.png", "a/._2.png", "__MACOSX/2.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("P1 is not a picture")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "stale.png").symlink_to(tmp_path / "missing")
    assert list(find_captures(tmp_path)) == [tmp_path / name for name in (*expected, "stale.png")]
