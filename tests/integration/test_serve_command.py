"""The `serve` command, with a trained detector on loopback."""

import base64
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from PIL import Image

import lbpnet_jax
from tests.helpers.clips import encode_clip
from tests.helpers.encoded_images import encode_image
from tests.helpers.servers import run_server_process
from tests.helpers.small_runs import generate_texture, wait_for_exit

pytestmark = pytest.mark.integration

LIVE_IMAGE = encode_image(generate_texture(0, live=True))
SPOOF_IMAGE = encode_image(generate_texture(0, live=False))
OVERSIZED_IMAGE = encode_image(Image.new("1", (1100, 1000)))
TOKEN = "secret"
ORIGINS = ("https://a.example", "http://localhost:3000")


@pytest.fixture(scope="module")
def client(exported_detector):
    flags = ["--max-megabytes=2", "--max-megapixels=1", "--max-frames=20"]
    with run_server_process(exported_detector, *flags) as (http_client, _):
        yield http_client


@pytest.fixture(scope="module")
def token_client(exported_detector):
    """A server with a token, a threshold of 1, one thread and two allowed origins."""
    flags = ["--threshold=1", "--threads=1", *(f"--cors-origin={origin}" for origin in ORIGINS)]
    with run_server_process(exported_detector, *flags, LBPNET_TOKEN=TOKEN) as (http_client, _):
        yield http_client


@pytest.mark.parametrize("is_form", [False, True], ids=["raw", "form"])
def test_concurrent_responses_match_predict(client, exported_detector, captures, is_form):
    def post_body(body):
        options = {"files": {"any": ("a", body)}} if is_form else {"content": body}
        return client.post("/v1/predict", **options).json()

    clip = encode_clip([generate_texture(seed, True) for seed in range(5)], "avi")
    path = captures.parent / "test/live/4-0.png"
    locations = [str(path).encode(), path.as_uri().encode(), json.dumps({"path": str(path)}).encode()]
    bodies = [LIVE_IMAGE, SPOOF_IMAGE, clip, clip[:99], LIVE_IMAGE[:99], b"", *locations]
    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(post_body, bodies))
    detector = lbpnet_jax.load(exported_detector)
    assert actual == [detector.predict(body)[0]._asdict() for body in bodies]
    assert [response["verdict"] for response in actual] == ["live", "spoof", "live"] + ["unassessed"] * 6


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(bytes(3_000_000), id="bytes"),
        pytest.param((bytes(100_000) for _ in range(30)), id="chunked bytes"),
        pytest.param(OVERSIZED_IMAGE, id="pixels"),
        pytest.param(encode_clip([generate_texture(0, True)] * 21, "webm"), id="frames"),
        pytest.param(b"data:image/png;base64," + base64.b64encode(OVERSIZED_IMAGE), id="data uri"),
    ],
)
def test_capture_over_limit_returns_413(client, content):
    response = client.post("/v1/predict", content=content)
    assert response.status_code == 413
    assert response.json() == {"detail": mock.ANY, "reason_code": "too_large"}


@pytest.mark.parametrize(
    "options",
    [
        {"files": {"a": LIVE_IMAGE, "b": SPOOF_IMAGE}},
        {"files": {"file": LIVE_IMAGE, "reference": LIVE_IMAGE}},
        {"files": {"path": (None, "a.png")}},
        {"content": LIVE_IMAGE, "headers": {"content-type": "multipart/form-data"}},
        {"content": LIVE_IMAGE, "headers": {"content-type": "multipart/form-data; boundary=a"}},
    ],
    ids=["two captures", "unused reference", "no file", "no boundary", "wrong boundary"],
)
def test_invalid_form_returns_400(client, options):
    response = client.post("/v1/predict", **options)
    assert response.status_code == 400
    assert response.json() == {"detail": mock.ANY, "reason_code": ""}


def test_health_endpoint_reports_status_and_version(client):
    expected = {
        "status": "ok",
        "detector": mock.ANY,
        "threshold": mock.ANY,
        "version": lbpnet_jax.__version__,
    }
    assert client.get("/healthz").json() == expected


def test_openapi_schema_lists_prediction_fields(client):
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Prediction"]
    assert tuple(schema["properties"]) == lbpnet_jax.Prediction._fields


@pytest.mark.parametrize(
    ("authorization", "status"), [("", 401), ("Bearer wrong", 401), (f"Bearer {TOKEN}", 200)]
)
def test_token_is_required_when_set(token_client, authorization, status):
    response = token_client.post("/v1/predict", content=LIVE_IMAGE, headers={"Authorization": authorization})
    assert response.status_code == status


@pytest.mark.parametrize(("path", "status"), [("/metrics", 401), ("/healthz", 200), ("/livez", 200)])
def test_token_is_required_for_metrics_but_not_health_probes(token_client, path, status):
    assert token_client.get(path).status_code == status


def test_threshold_flag_replaces_stored_threshold(token_client):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    assert token_client.post("/v1/predict", content=LIVE_IMAGE, headers=headers).json()["verdict"] == "spoof"
    assert token_client.get("/healthz").json()["threshold"] == 1


@pytest.mark.parametrize("origin", [*ORIGINS, "https://other.example"])
def test_preflight_allows_only_listed_origins(token_client, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    response = token_client.options("/v1/predict", headers=headers)
    assert response.is_success == (origin in ORIGINS)
    assert response.headers.get("Access-Control-Allow-Origin") == (origin if origin in ORIGINS else None)


def test_no_origin_is_allowed_by_default(client):
    response = client.post("/v1/predict", content=LIVE_IMAGE, headers={"Origin": ORIGINS[0]})
    assert "Access-Control-Allow-Origin" not in response.headers


def test_non_loopback_host_requires_token(lbpnet, exported_detector, monkeypatch):
    monkeypatch.delenv("LBPNET_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", mock.Mock(side_effect=AssertionError("must not bind")))
    assert "LBPNET_TOKEN" in lbpnet("serve", exported_detector, "--host=0.0.0.0", status=1)


def test_port_in_use_is_reported(lbpnet, exported_detector, client):
    assert "Cannot listen" in lbpnet("serve", exported_detector, f"--port={client.base_url.port}", status=1)


def test_sigterm_completes_and_logs_pending_request(detector):
    headers = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(LIVE_IMAGE)
    with run_server_process(detector) as (client, process):
        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=10) as connection:
            connection.sendall(headers)
            # Once /healthz responds, the server has read the headers of the pending upload.
            client.get("/healthz")
            process.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            connection.sendall(LIVE_IMAGE)
            _, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        assert json.loads(body)["verdict"] == "live"
        stdout, stderr = wait_for_exit(process)
    assert json.loads(stdout)["verdict"] == "live"
    assert stderr == ""
