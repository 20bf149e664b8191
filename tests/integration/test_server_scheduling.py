"""Queueing, deadlines and cancellation in the server."""

import pytest
from PIL import Image

from lbpnet_jax.serving import listener
from tests.helpers.clips import encode_clip
from tests.helpers.encoded_images import encode_image
from tests.helpers.stub_server import (
    PHOTO,
    BlockingDetector,
    create_detector,
    create_image,
    run_server,
    wait_until,
)

pytestmark = pytest.mark.integration

CLIP = encode_clip([create_image(100), create_image(200)], "GIF")
LARGE_IMAGE = encode_image(Image.new("1", (2100, 2000)))


@pytest.fixture
def blocking_detector(monkeypatch):
    monkeypatch.setenv("LBPNET_THREADS", "1")
    return create_detector(BlockingDetector)


@pytest.mark.parametrize("slow_capture", [CLIP, LARGE_IMAGE], ids=["clip", "large image"])
def test_slow_capture_does_not_block_photo_request(blocking_detector, slow_capture):
    with run_server(blocking_detector) as server:
        server.start_request(slow_capture)
        assert blocking_detector.wait_for_event() == "started"
        assert server.post_capture(PHOTO).json()["verdict"] == "live"
        assert blocking_detector.events.empty()


def test_slow_capture_does_not_block_413_response(blocking_detector):
    with run_server(blocking_detector, max_frames=2) as server:
        server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        assert server.post_capture(encode_clip([create_image()] * 3, "avi")).status_code == 413
        assert blocking_detector.events.empty()


def test_clips_cannot_fill_the_queue(blocking_detector):
    with run_server(blocking_detector, max_queue=2) as server:
        server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        assert server.post_capture(CLIP).status_code == 429
        assert server.post_capture(PHOTO).status_code == 200


def test_full_queue_returns_429(blocking_detector):
    with run_server(blocking_detector, max_queue=1) as server:
        server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        assert server.post_capture(PHOTO).status_code == 429


def test_deadline_cancels_running_request(blocking_detector):
    with run_server(blocking_detector, max_seconds=1.0) as server:
        assert server.post_capture(CLIP).status_code == 503
        assert blocking_detector.wait_for_event() == "started"
        assert blocking_detector.wait_for_event() == "stopped"


def test_disconnect_cancels_running_request(blocking_detector):
    with run_server(blocking_detector) as server:
        connection = server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        connection.close()
        assert blocking_detector.wait_for_event() == "stopped"


def test_disconnect_cancels_queued_request(blocking_detector):
    with run_server(blocking_detector) as server:
        running_connection = server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        queued_connection = server.start_request(CLIP)
        wait_until(lambda: server.count_requests() == 2)
        queued_connection.close()
        wait_until(lambda: server.count_requests() == 1)
        running_connection.close()
        assert blocking_detector.wait_for_event() == "stopped"
    assert blocking_detector.events.empty()


def test_shutdown_cancels_running_request(blocking_detector, monkeypatch):
    monkeypatch.setattr(listener, "SHUTDOWN_GRACE_SECONDS", 0.05)
    with run_server(blocking_detector) as server:
        server.start_request(CLIP)
        assert blocking_detector.wait_for_event() == "started"
        server.http_server.should_exit = True
        assert blocking_detector.wait_for_event() == "stopped"
        wait_until(lambda: not server.thread.is_alive())
