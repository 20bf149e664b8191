"""Timeouts and limits for clients that stall."""

import contextlib
import resource
import socket
import subprocess
import sys

import pytest

from benchmarks.server_readiness import wait_until_ready
from lbpnet_jax.serving import connections, uploads
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.stub_server import PHOTO, TIMEOUT_SECONDS, create_detector, run_server, wait_until

pytestmark = pytest.mark.integration

HEALTH_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
PARTIAL_UPLOAD = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\na"
UNINTERRUPTIBLE_SERVER = """
import logging, socket, threading
from fastapi import FastAPI
from lbpnet_jax.serving import listener
logging.basicConfig(level="INFO")
listener.EXIT_TIMEOUT_SECONDS = 0.2
app = FastAPI()

@app.get("/healthz")
def check_health():
    return "ok"

@app.get("/block")
def block_request_thread():
    print("blocked", flush=True)
    threading.Event().wait()

listener.serve_app(app, socket.create_server(("127.0.0.1", 0)))
"""


def wait_for_socket_close(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(65536):
            pass


@pytest.mark.parametrize("data", [b"", HEALTH_REQUEST[:20], HEALTH_REQUEST + HEALTH_REQUEST[:20]])
def test_incomplete_headers_time_out(monkeypatch, data):
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT_SECONDS", 0.2)
    with run_server(create_detector()) as server:
        server.http_server.config.timeout_keep_alive = 2 * TIMEOUT_SECONDS
        wait_for_socket_close(server.open_connection(data))


def test_client_that_does_not_read_times_out(monkeypatch):
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT_SECONDS", 0.5)
    with run_server(create_detector()) as server:
        state = server.http_server.server_state
        connection = server.open_connection()
        wait_until(lambda: state.connections)
        (protocol,) = state.connections
        protocol.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 1000)
        wait_until(lambda: not state.connections)
        assert state.total_requests > 0


@pytest.mark.parametrize("data", [b"", HEALTH_REQUEST[:20], PARTIAL_UPLOAD])
def test_new_connection_evicts_stalled_connection(monkeypatch, data):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 5)
    with run_server(create_detector()) as server:
        for _ in range(30):
            with contextlib.suppress(ConnectionError):
                server.open_connection(data)
        assert server.client.get("/healthz").status_code == 200
        assert len(server.http_server.server_state.connections) <= 5


def test_connection_limit_is_derived_from_file_descriptor_limit(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 1024))
    assert connections.get_connection_limit() == 128


def test_slow_uploads_do_not_fill_the_queue():
    with run_server(create_detector(), max_queue=1) as server:
        server.open_connection(PARTIAL_UPLOAD)
        wait_until(lambda: server.count_requests() == 1)
        assert server.post_capture(PHOTO).status_code == 200


def test_slow_upload_times_out(monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_TIMEOUT_SECONDS", 0.05)
    with run_server(create_detector()) as server:
        assert server.open_connection(PARTIAL_UPLOAD).recv(12) == b"HTTP/1.1 408"


def test_buffered_bytes_are_limited():
    with run_server(create_detector(), max_queue=1, max_megabytes=0.005) as server:
        connection = server.start_request(bytes(4999), missing_byte_count=1)
        wait_until(lambda: server.count_requests() == 1)
        assert server.post_capture(PHOTO).status_code == 429
        assert server.client.get("/healthz").json()["status"] == "overloaded"
        connection.close()
        wait_until(lambda: server.count_requests() == 0)
        assert server.post_capture(PHOTO).status_code == 200


def test_sigterm_terminates_process_with_uninterruptible_worker():
    command = [sys.executable, "-c", UNINTERRUPTIBLE_SERVER]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=REPOSITORY_ROOT, **pipes) as process:
        try:
            with socket.create_connection(("127.0.0.1", wait_until_ready(process))) as connection:
                connection.sendall(b"GET /block HTTP/1.1\r\nHost: a\r\n\r\n")
                assert process.stdout.readline() == "blocked\n"
                process.terminate()
                assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
