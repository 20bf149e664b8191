"""Timeouts and a count limit for HTTP connections, which Uvicorn lacks until the headers are complete."""

import asyncio
import resource
from typing import cast

from uvicorn.protocols.http.h11_impl import H11Protocol

# The time limit for a client to send its request headers, or to read a response.
CLIENT_TIMEOUT_SECONDS = 10.0
MAX_CONNECTIONS = 1000


def get_connection_limit() -> int:
    """Return MAX_CONNECTIONS, or half of the limit on file descriptors if that is lower."""
    descriptor_limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor_limit == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, descriptor_limit // 2)


class BoundedHttpProtocol(H11Protocol):
    """A connection that closes when its client stalls, or when a new connection exceeds the limit.

    A new connection evicts the least recently active one among those that wait for their client. A request
    that is queued or being scored is never evicted.
    """

    _timer: asyncio.TimerHandle | None = None
    _last_activity_time = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._last_activity_time = self.loop.time()
        self._restart_timer()
        if len(self.connections) > get_connection_limit():
            self._evict_connection()

    def data_received(self, data: bytes) -> None:
        self._last_activity_time = self.loop.time()
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._last_activity_time = self.loop.time()
        self._restart_timer()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._restart_timer()
        super().pause_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def _evict_connection(self) -> None:
        connections = cast(set[BoundedHttpProtocol], self.connections)
        candidates = [other for other in connections if other._is_idle() or other.cycle.more_body]
        evicted = min(candidates, key=lambda connection: connection._last_activity_time)
        connections.discard(evicted)  # `connection_lost` runs only in a later iteration of the event loop.
        evicted.transport.abort()

    def _is_idle(self) -> bool:
        """Return whether the connection is waiting for request headers or for a response to be read."""
        return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

    def _restart_timer(self) -> None:
        self._cancel_timer()
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_SECONDS, self._abort_idle_connection)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _abort_idle_connection(self) -> None:
        if self._is_idle() or self.transport.is_closing():
            self.transport.abort()  # `close` would wait for the client to read the write buffer.
