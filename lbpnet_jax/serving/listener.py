"""The listening socket, and Uvicorn's startup and shutdown."""

import asyncio
import contextlib
import ipaddress
import logging
import os
import socket
import threading
from typing import Any

import uvicorn

from lbpnet_jax.errors import Interrupted, UserError
from lbpnet_jax.serving.config import TOKEN_VARIABLE
from lbpnet_jax.serving.connections import BoundedHttpProtocol
from lbpnet_jax.serving.log_writer import write_request_log
from lbpnet_jax.system import caches

SHUTDOWN_GRACE_SECONDS = 5.0  # The time allowed for in-flight requests to finish after a stop signal.
# The exit timeout must be below the 10 seconds after which `docker stop` sends SIGKILL.
EXIT_TIMEOUT_SECONDS = 8.0

_ACCEPT_BATCH_SIZE = 8
_LISTEN_BACKLOG = 2048
_STDOUT_DESCRIPTOR = 1


def create_listener(host: str, port: int, *, allow_remote: bool) -> socket.socket:
    """Bind a listening TCP socket.

    Args:
        host: The host name or IP address to bind.
        port: The port, or 0 for any free one.
        allow_remote: Whether `host` may be a non-loopback address, which requires a token or --no-token.

    Returns:
        The socket.

    Raises:
        UserError: The address is not allowed, or cannot be bound.
    """
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (allow_remote or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(
                f"--host={host} is reachable from other machines. Set {TOKEN_VARIABLE} to a secret bearer "
                "token, or pass --no-token."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(f"Cannot listen on {host}:{port}: {cause}. Check --host and --port.") from error
    # Nagle's algorithm would delay each response by 40 ms, until the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_app(app: Any, listener: socket.socket) -> None:
    """Serve until SIGTERM or SIGINT, after which the process exits within EXIT_TIMEOUT_SECONDS."""
    host, port = listener.getsockname()[:2]
    logging.getLogger(__name__).info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
    # Uvicorn re-raises the stop signal after shutdown.
    with write_request_log(_STDOUT_DESCRIPTOR), contextlib.suppress(Interrupted):
        HttpServer(app).run([listener])


class HttpServer(uvicorn.Server):
    """Uvicorn with bounded connections and a bounded shutdown."""

    def __init__(self, app: Any) -> None:
        config = uvicorn.Config(
            app,
            loop="asyncio",
            http=BoundedHttpProtocol,
            ws="none",
            backlog=_ACCEPT_BATCH_SIZE,
            log_config=None,
            access_log=False,
            server_header=False,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # asyncio accepts up to `backlog` connections per event loop iteration, before any eviction. A large
        # batch would exhaust the file descriptors, so apply the large backlog only to the kernel's listen
        # queue.
        await super().startup(sockets)
        for listener in sockets or []:
            listener.listen(_LISTEN_BACKLOG)

    def handle_exit(self, sig: int, frame: Any) -> None:
        if not self.should_exit:
            watchdog = threading.Timer(EXIT_TIMEOUT_SECONDS, _force_exit)
            watchdog.daemon = True
            watchdog.start()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(SHUTDOWN_GRACE_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        """Disconnect every client, which cancels its request."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def _force_exit() -> None:
    """Exit without joining the workers, since a call into a native decoder cannot be cancelled."""
    caches.remove_temporary_directories()
    os._exit(0)
