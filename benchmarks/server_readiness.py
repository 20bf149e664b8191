"""Readiness of a `lbpnet serve` subprocess, for benchmarks and tests."""

import contextlib
import http.client
import re
import subprocess


def wait_until_ready(process: subprocess.Popen[str], timeout_seconds: float = 60) -> int:
    """Return the port of a server on loopback, once it answers /healthz.

    Args:
        process: The server, with its standard error piped in text mode.
        timeout_seconds: The timeout for /healthz.

    Raises:
        RuntimeError: The server exited, or /healthz returned an error status.
    """
    port = _read_port(process)
    check_health(port, timeout_seconds)
    return port


def check_health(port: int, timeout_seconds: float = 60) -> None:
    """Raise RuntimeError unless /healthz returns 200. The request blocks while the detector is loading."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout_seconds)) as connection:
        connection.request("GET", "/healthz")
        status = connection.getresponse().status
    if status != 200:
        raise RuntimeError(f"/healthz returned status {status}.")


def _read_port(process: subprocess.Popen[str]) -> int:
    earlier_lines = []
    for line in process.stderr:
        match = re.search(r"Serving on http://127\.0\.0\.1:(\d+)", line)
        if match:
            return int(match[1])
        earlier_lines.append(line)
    raise RuntimeError(f"The server exited before it was ready:\n{''.join(earlier_lines)}")
