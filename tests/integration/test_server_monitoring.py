"""The server's metrics, request log and health checks."""

import json
import logging
import threading
from unittest import mock

import pytest
from prometheus_client import REGISTRY

from lbpnet_jax.errors import UserError
from lbpnet_jax.serving import create_app, health
from lbpnet_jax.serving.request_log import REQUEST_LOGGER
from tests.helpers.clips import encode_clip
from tests.helpers.stub_server import (
    PHOTO,
    BlockingDetector,
    create_detector,
    create_image,
    read_metric,
    run_server,
    wait_until,
)

pytestmark = pytest.mark.integration

CLIP = encode_clip([create_image(100), create_image(200)], "GIF")


@pytest.fixture
def title(request, monkeypatch):
    """A detector title for this test alone, since metrics are process-wide."""
    monkeypatch.setattr("tests.helpers.stub_server.BrightnessBackend.title", request.node.name)
    return request.node.name


@pytest.fixture
def read_log(caplog):
    """A function that waits for `count` log lines, and returns them parsed."""
    caplog.set_level(logging.INFO, REQUEST_LOGGER.name)

    def get_lines():
        return [record.getMessage() for record in caplog.records if record.name == REQUEST_LOGGER.name]

    def read_lines(count):
        wait_until(lambda: len(get_lines()) >= count)
        return list(map(json.loads, get_lines()))

    return read_lines


def get_health(server):
    """Return the health status, and the status codes of /healthz and /livez."""
    response = server.client.get("/healthz")
    return response.json()["status"], response.status_code, server.client.get("/livez").status_code


def test_metrics_count_each_request_outcome(title):
    with run_server(create_detector(), max_frames=1) as server:
        for body in (PHOTO, PHOTO, b"junk", CLIP):
            server.post_capture(body)

        def read_value(name, **labels):
            return read_metric(server.client, name, detector=title, **labels)

        assert read_value("lbpnet_requests_total", route="/v1/predict", status="200") == 3
        assert read_value("lbpnet_requests_total", route="/v1/predict", status="413") == 1
        assert read_value("lbpnet_request_duration_seconds_count", route="/v1/predict") == 4
        assert read_value("lbpnet_request_duration_seconds_sum", route="/v1/predict") > 0
        assert read_value("lbpnet_verdicts_total", verdict="live") == 2
        assert read_value("lbpnet_verdicts_total", verdict="unassessed") == 1
        assert read_value("lbpnet_reason_codes_total", reason_code="unreadable") == 1
        assert read_value("lbpnet_reason_codes_total", reason_code="too_large") == 1


def test_queue_length_tracks_pending_requests(title):
    with run_server(create_detector(BlockingDetector)) as server:
        connections = [server.start_request(CLIP) for _ in range(3)]
        wait_until(lambda: read_metric(server.client, "lbpnet_queue_length", detector=title) == 3)
        for connection in connections:
            connection.close()
        wait_until(lambda: read_metric(server.client, "lbpnet_queue_length", detector=title) == 0)


def test_metrics_omit_other_collectors_of_default_registry():
    with run_server(create_detector()) as server:
        assert "python_info" in {metric.name for metric in REGISTRY.collect()}
        assert "python_info" not in server.client.get("/metrics").text


def test_missing_multiprocess_directory_is_rejected(monkeypatch, tmp_path):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path / "missing"))
    with pytest.raises(UserError, match="PROMETHEUS_MULTIPROC_DIR"):
        create_app(create_detector())


def test_gunicorn_without_multiprocess_directory_warns(monkeypatch, caplog):
    monkeypatch.setenv("SERVER_SOFTWARE", "gunicorn/27")
    create_app(create_detector())
    assert "PROMETHEUS_MULTIPROC_DIR" in caplog.text


def test_log_line_describes_request(read_log):
    with run_server(create_detector()) as server:
        server.client.get("/healthz")
        response = server.post_capture(PHOTO)
        assert read_log(1) == [
            {
                "time": mock.ANY,
                "request_id": response.headers["Request-Id"],
                "method": "POST",
                "route": "/v1/predict",
                "status": 200,
                "seconds": mock.ANY,
                "body_bytes": len(PHOTO),
                "verdict": "live",
                "score": response.json()["score"],
                "reason_code": "",
            }
        ]


def test_log_and_metrics_contain_no_client_text(read_log):
    headers = dict.fromkeys(["Request-Id", "User-Agent", "Authorization"], "PRIVATE")
    with run_server(create_detector()) as server:
        server.client.post("/v1/predict?PRIVATE", files={"PRIVATE": ("PRIVATE", b"PRIVATE")}, headers=headers)
        server.client.request("PRIVATE", "/PRIVATE")
        lines = read_log(2)
        assert [line["route"] for line in lines] == ["/v1/predict", "other"]
        assert "PRIVATE" not in json.dumps(lines) + server.client.get("/metrics").text


@pytest.mark.parametrize("missing_byte_count", [0, 1], ids=["scoring", "uploading"])
def test_disconnect_is_logged_as_499(read_log, missing_byte_count):
    with run_server(create_detector(BlockingDetector)) as server:
        connection = server.start_request(CLIP, missing_byte_count)
        wait_until(lambda: server.count_requests() == 1)
        connection.close()
        assert read_log(1)[0]["status"] == 499


def test_exception_is_logged_as_500(read_log):
    detector = create_detector()
    with run_server(detector) as server, mock.patch.object(detector.backend, "run", side_effect=RuntimeError):
        assert server.post_capture(PHOTO).status_code == 500
        assert read_log(1)[0]["status"] == 500


def test_full_queue_fails_only_readiness():
    detector = create_detector(BlockingDetector)
    with run_server(detector, max_queue=1) as server:
        connection = server.start_request(CLIP)
        assert detector.wait_for_event() == "started"
        assert get_health(server) == ("overloaded", 503, 200)
        connection.close()
        wait_until(lambda: get_health(server) == ("ok", 200, 200))


def test_network_error_fails_health_until_recovery(monkeypatch):
    monkeypatch.setattr(health, "PROBE_INTERVAL_SECONDS", 0)
    detector = create_detector()
    with run_server(detector) as server:
        with mock.patch.object(detector.backend, "run", side_effect=ChildProcessError):
            assert get_health(server) == ("failing", 503, 503)
        assert get_health(server) == ("ok", 200, 200)


@pytest.mark.parametrize("stage", ["preprocessing", "network"])
def test_uninterruptible_call_fails_health_until_it_returns(monkeypatch, stage):
    resume_event = threading.Event()

    def block_until_resume(*_):
        resume_event.wait()
        return []

    monkeypatch.setenv("LBPNET_THREADS", "1")
    detector = create_detector()
    with run_server(detector, max_seconds=0.05) as server:
        try:
            if stage == "network":
                monkeypatch.setattr(health, "PROBE_TIMEOUT_SECONDS", 0.05)
                monkeypatch.setattr(detector.backend, "run", block_until_resume)
            else:
                monkeypatch.setattr(type(detector), "preprocess_capture", block_until_resume)
                assert server.post_capture(PHOTO).status_code == 503
            wait_until(lambda: get_health(server) == ("stalled", 503, 503))
        finally:
            resume_event.set()
        wait_until(lambda: get_health(server) == ("ok", 200, 200))


def test_repeated_health_checks_share_one_probe(monkeypatch):
    monkeypatch.setattr(health, "PROBE_INTERVAL_SECONDS", 60)
    detector = create_detector()
    with run_server(detector) as server, mock.patch.object(detector.backend, "run") as run_mock:
        get_health(server)
        assert run_mock.call_count == 1
