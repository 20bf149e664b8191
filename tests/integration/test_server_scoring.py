"""The server's responses to captures."""

import base64
import io
import warnings

import pytest
from fastapi.telemetry import _runtime as telemetry_runtime

from lbpnet_jax.serving import scoring
from lbpnet_jax.serving.app import create_app
from tests.helpers.clips import encode_clip, encode_sparse_gif
from tests.helpers.encoded_images import encode_image
from tests.helpers.stub_server import (
    DEFAULT_CONFIG,
    PHOTO,
    create_detector,
    create_image,
    run_server,
)

pytestmark = pytest.mark.integration

LIMITS = {"max_megapixels": 0.01, "max_frames": 50}
OVERSIZED_IMAGE = encode_image(create_image(size=(101, 100)))


@pytest.fixture(scope="module")
def server():
    with run_server(create_detector(), **LIMITS) as running_server:
        yield running_server


def assert_too_large_response(response):
    assert response.status_code == 413
    assert response.json()["reason_code"] == "too_large"


def test_gif_with_expanding_canvas_returns_413(server):
    assert_too_large_response(server.post_capture(encode_sparse_gif((64, 64), [(0, 0), (200, 200), (1, 1)])))


def test_decode_limit_applies_when_header_check_passes(server, monkeypatch):
    monkeypatch.setattr(scoring, "check_header_limits", lambda *_: None)
    assert_too_large_response(server.post_capture(OVERSIZED_IMAGE))


def test_decode_limit_applies_to_reference_image(monkeypatch):
    monkeypatch.setattr(scoring, "check_header_limits", lambda *_: None)
    detector = create_detector()
    detector.backend.is_siamese = True
    with run_server(detector, **LIMITS) as server:
        files = {"file": PHOTO, "reference": OVERSIZED_IMAGE}
        assert_too_large_response(server.client.post("/v1/predict", files=files))


def test_browser_data_uri_is_decoded(server):
    clip = encode_clip([create_image()] * 3, "webm")
    response = server.post_capture(b"data:video/webm;codecs=vp8,opus;base64," + base64.b64encode(clip))
    assert response.json()["verdict"] == "live"


def test_nested_data_uri_returns_400(server):
    inner_uri = b" DATA:image/png;base64," + base64.b64encode(PHOTO)
    assert server.post_capture(b"data:;base64," + base64.b64encode(inner_uri)).status_code == 400


@pytest.mark.parametrize("is_data_uri", [False, True])
def test_request_body_is_not_interpreted_as_file_path(server, tmp_path, is_data_uri):
    path = tmp_path / "photo.png"
    path.write_bytes(PHOTO)
    body = b"data:;base64," + base64.b64encode(bytes(path)) if is_data_uri else bytes(path)
    assert server.post_capture(body).json()["reason_code"] == "unreadable"


def test_reported_frame_timestamp_uses_frame_durations(server):
    file = io.BytesIO()
    later_frames = [create_image(20), create_image(190)]
    create_image().save(file, "GIF", save_all=True, append_images=later_frames, duration=[700, 200, 100])
    assert float(server.post_capture(file.getvalue()).headers["Deciding-Moment"]) == pytest.approx(0.8)


@pytest.mark.parametrize("schema_name", ["Prediction", "ErrorBody"])
def test_openapi_schema_has_reason_code(server, schema_name):
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas[schema_name]["properties"]["reason_code"]["$ref"].endswith("/ReasonCode")
    assert "too_large" in schemas["ReasonCode"]["enum"]


def test_app_creation_emits_no_warning():
    with warnings.catch_warnings(action="error"):
        create_app(create_detector(), DEFAULT_CONFIG)


def test_environment_cannot_enable_telemetry(monkeypatch):
    requested_signals = []
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    monkeypatch.setattr(telemetry_runtime, "_export_endpoint", requested_signals.append)
    with run_server(create_detector()):
        assert requested_signals == []
