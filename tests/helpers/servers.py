"""The `serve` command in a subprocess, on loopback."""

import contextlib

import httpx

from benchmarks.server_readiness import wait_until_ready
from tests.helpers.small_runs import start_process


@contextlib.contextmanager
def run_server_process(detector, *flags, **environment):
    """Yield an HTTP client for the server, and the server's process."""
    process = start_process("serve", detector, "--port=0", *flags, environment=environment)
    try:
        url = f"http://127.0.0.1:{wait_until_ready(process)}"
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
            yield client, process
    finally:
        process.kill()
        process.communicate()
