"""Caching, checksum verification and retries. All requests go to a mock server on loopback."""

import hashlib
import http.server
import socket
import threading
import time

import huggingface_hub.constants
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.pretrained import downloads
from lbpnet_jax.models.pretrained.sources import WeightSource

pytestmark = pytest.mark.unit

CONTENT = b"weights" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
REVISION = "a" * 40
FAULTY_BODIES = {"truncate": CONTENT[:100], "corrupt": CONTENT[::-1]}

parametrize_requests = pytest.mark.parametrize(
    ("client", "method"), [("pooch", "GET"), ("hub", "HEAD"), ("hub", "GET")]
)


class FlakyHandler(http.server.BaseHTTPRequestHandler):
    """Responds with the next entry of `server.failures[method]`, or with CONTENT if none remains."""

    def do_GET(self):
        self.server.request_count += 1
        failures = self.server.failures.get(self.command)
        failure = failures.pop(0) if failures else None
        if failure == "disconnect":
            return
        self.send_response(failure if isinstance(failure, int) else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", SHA256)
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(FAULTY_BODIES.get(failure, CONTENT))

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def sleep_calls(monkeypatch):
    recorded_delays = []
    monkeypatch.setattr(time, "sleep", recorded_delays.append)
    return recorded_delays


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    directory = tmp_path / "cache"
    directory.mkdir()
    monkeypatch.setattr(downloads, "get_cache_directory", lambda name: directory)
    monkeypatch.setattr(downloads, "get_writable_cache_directory", lambda name: directory)
    return directory


@pytest.fixture
def download_function(monkeypatch, tmp_path, cache_directory):
    """A function that fetches model.bin from a loopback port, through Pooch or huggingface_hub."""
    monkeypatch.delenv("LBPNET_WEIGHTS", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    # This timeout value overflows epoll's timeout argument unless the download function clamps it.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)

    def fetch_content(port, client="pooch"):
        endpoint = f"http://127.0.0.1:{port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        url = template.format(repo_id="test/model", revision=REVISION, filename="model.bin")
        repository = "test/model" if client == "hub" else ""
        source = WeightSource("model.bin", url, (f"sha256:{SHA256}",), "MIT", repository)
        return downloads.fetch_weights(source).path.read_bytes()

    huggingface_hub.close_session()
    yield fetch_content
    huggingface_hub.close_session()


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), FlakyHandler) as mock_server:
        mock_server.failures = {}
        mock_server.request_count = 0
        threading.Thread(target=mock_server.serve_forever, args=(0.01,)).start()
        yield mock_server
        mock_server.shutdown()


def test_cached_file_is_not_downloaded_again(server, download_function):
    assert download_function(server.server_port) == CONTENT
    assert download_function(server.server_port) == CONTENT
    assert server.request_count == 1


def test_corrupt_cached_file_is_downloaded_again(server, download_function, cache_directory):
    (cache_directory / "model.bin").write_bytes(b"corrupt")
    assert download_function(server.server_port) == CONTENT
    assert server.request_count == 1


@pytest.mark.parametrize(
    ("failure", "message"),
    [("truncate", "Could not download"), ("corrupt", "checksum mismatch"), (404, "Could not download")],
)
def test_failed_download_is_not_cached(server, download_function, cache_directory, failure, message):
    server.failures = {"GET": [failure] * 20}
    with pytest.raises(UserError, match=f"{message}.*LBPNET_WEIGHTS"):
        download_function(server.server_port)
    assert not list(cache_directory.iterdir())


def test_weights_directory_takes_precedence_over_download(server, download_function, tmp_path, monkeypatch):
    monkeypatch.setenv("LBPNET_WEIGHTS", str(tmp_path))
    (tmp_path / "model.bin").write_bytes(CONTENT)
    assert download_function(server.server_port) == CONTENT
    assert server.request_count == 0


def test_file_in_weights_directory_is_verified_by_checksum(server, download_function, tmp_path, monkeypatch):
    monkeypatch.setenv("LBPNET_WEIGHTS", str(tmp_path))
    (tmp_path / "model.bin").write_bytes(b"corrupt")
    with pytest.raises(UserError, match="expected checksum"):
        download_function(server.server_port)
    assert server.request_count == 0


@parametrize_requests
@pytest.mark.parametrize("failure", [429, 503, "disconnect", "truncate"])
@pytest.mark.parametrize("failure_count", [1, 3])
def test_transient_failure_is_retried(server, download_function, client, method, failure, failure_count):
    server.failures = {method: [failure] * failure_count}
    assert download_function(server.server_port, client) == CONTENT


@parametrize_requests
@pytest.mark.parametrize("status", [429, 503])
def test_error_after_last_retry_includes_http_status(server, download_function, client, method, status):
    server.failures = {method: [status] * 20}
    with pytest.raises(UserError, match=f"HTTP {status} .*LBPNET_WEIGHTS"):
        download_function(server.server_port, client)


@parametrize_requests
@pytest.mark.parametrize("status", [403, 404])
def test_permanent_failure_is_not_retried(server, download_function, sleep_calls, client, method, status):
    server.failures = {method: [status] * 20}
    with pytest.raises(UserError, match=f"HTTP {status} "):
        download_function(server.server_port, client)
    assert sleep_calls == []


@pytest.mark.parametrize("client", ["pooch", "hub"])
def test_unreachable_host_is_not_retried(download_function, sleep_calls, client):
    message = r"Could not download model\.bin from http://127\.0\.0\.1.*LBPNET_WEIGHTS"
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=message):
            download_function(non_listening_socket.getsockname()[1], client)
    assert sleep_calls == []
