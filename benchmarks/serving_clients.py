"""The clients of the server's load test. Each runs until a `time.monotonic()` deadline."""

import collections
import contextlib
import http.client
import json
import math
import socket
import time
from typing import NamedTuple

import numpy as np

CORRECT = "correct"

_TIMEOUT_SECONDS = 90
_UPLOAD_CHUNK_COUNT = 20
_IDLE_CONNECTIONS_PER_SECOND = 110  # Exceeds the server's 1,000-connection limit within its 10 s timeout.
_IDLE_SECONDS = 15


class RequestCase(NamedTuple):
    body: bytes
    expected_prediction: dict


class RequestResult(NamedTuple):
    outcome: str  # CORRECT, or a description of the failure.
    seconds: float


def classify_response(status, actual, expected):
    """Compare scores with a tolerance, since rounding depends on the batch size, and other fields exactly."""
    if status == 413 and actual["reason_code"] == expected["reason_code"]:
        return CORRECT
    if status != 200:
        return f"status {status}"
    is_close_score = math.isclose(actual["score"] or 0, expected["score"] or 0, abs_tol=1e-5)
    return CORRECT if is_close_score and actual | {"score": 0} == expected | {"score": 0} else "different"


def run_scoring_client(port, deadline, cases, seed, upload_seconds=0):
    """Send random `cases` on one connection, spreading each upload over `upload_seconds`."""
    rng = np.random.default_rng(seed)
    results = []
    with _open_connection(port) as connection:
        while time.monotonic() < deadline:
            case = cases[rng.integers(len(cases))]
            body = _iterate_chunks_slowly(case.body, upload_seconds) if upload_seconds else case.body
            start_time = time.monotonic()
            try:
                connection.request("POST", "/v1/predict", body)
                response = connection.getresponse()
                outcome = classify_response(response.status, json.load(response), case.expected_prediction)
            except OSError as error:
                connection.close()
                outcome = type(error).__name__
            results.append(RequestResult(outcome, time.monotonic() - start_time))
    return results


def run_abandoning_client(port, deadline, body):
    """Send `body`, and disconnect after a second. There is no response, so there are no results."""
    while time.monotonic() < deadline:
        with _open_connection(port) as connection:
            connection.request("POST", "/v1/predict", body)
            time.sleep(1)
    return []


def run_idle_client(port, deadline):
    """Open connections that send nothing or half a header, and check that the server closes each."""
    connections = collections.deque()
    results = []
    start_time = time.monotonic()
    while time.monotonic() < deadline:
        opened_count = len(results) + len(connections)
        time.sleep(max(start_time + opened_count / _IDLE_CONNECTIONS_PER_SECOND - time.monotonic(), 0))
        connection = socket.create_connection(("127.0.0.1", port), _TIMEOUT_SECONDS)
        connection.sendall(b"POST /v1/pre" if opened_count % 2 else b"")
        connections.append((time.monotonic(), connection))
        while time.monotonic() - connections[0][0] > _IDLE_SECONDS:
            with connections.popleft()[1] as oldest:
                results.append(RequestResult(CORRECT if _is_closed_by_peer(oldest) else "open", math.nan))
    for _, connection in connections:
        connection.close()
    return results


def run_health_client(port, deadline):
    results = []
    while time.monotonic() < deadline:
        start_time = time.monotonic()
        status = json.loads(fetch_text(port, "/healthz"))["status"]
        results.append(RequestResult(CORRECT if status == "ok" else status, time.monotonic() - start_time))
        time.sleep(1)
    return results


def fetch_text(port, path):
    with _open_connection(port) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _open_connection(port):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, _TIMEOUT_SECONDS))


def _iterate_chunks_slowly(body, total_seconds):
    chunk_size = math.ceil(len(body) / _UPLOAD_CHUNK_COUNT)
    for start in range(0, len(body), chunk_size):
        time.sleep(total_seconds / _UPLOAD_CHUNK_COUNT)
        yield body[start : start + chunk_size]


def _is_closed_by_peer(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except OSError as error:
        return isinstance(error, ConnectionError)
