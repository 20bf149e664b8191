"""A record of each request, for the log and the metrics.

A record holds no text that the client chose, since a path, a header or a file name could carry a capture.
"""

import dataclasses
import datetime
import json
import logging
import time
import uuid
from collections.abc import Callable
from http import HTTPMethod, HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lbpnet_jax.errors import ReasonCode

REQUEST_ID_HEADER = "Request-Id"
REQUEST_LOGGER = logging.getLogger("lbpnet_jax.serving.requests")

_RECORD_KEY = "lbpnet_jax.request_record"
_MONITORING_ROUTES = frozenset({"/healthz", "/livez", "/metrics"})


@dataclasses.dataclass
class RequestRecord:
    """The fields of one log line.

    Attributes:
        request_id: A random ID, which the response's Request-Id header repeats.
        method: A standard HTTP method, or "other".
        route: The matched route without a mount prefix, or "other".
        status: The response's status. It stays 500 if the application raises an exception.
        seconds: The time from the request's headers to the end of the response.
        body_bytes: The number of body bytes that were read.
        verdict: The prediction's verdict, or None without a prediction.
        score: The prediction's score, or None.
        reason_code: Why the capture was unassessed or refused.
    """

    request_id: str
    method: str
    route: str = "other"
    status: int = HTTPStatus.INTERNAL_SERVER_ERROR
    seconds: float = 0.0
    body_bytes: int = 0
    verdict: str | None = None
    score: float | None = None
    reason_code: ReasonCode = ReasonCode.NONE


def get_request_record(request: Request) -> RequestRecord:
    """Return the record that `RequestLogMiddleware` logs after the response."""
    return request.scope[_RECORD_KEY]


class RequestLogMiddleware:
    """ASGI middleware that logs a `RequestRecord` for each request, and passes it to `on_record`."""

    def __init__(self, app: ASGIApp, on_record: Callable[[RequestRecord], None]) -> None:
        self._app = app
        self._on_record = on_record

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        method = scope["method"] if scope["method"] in HTTPMethod else "other"
        record = RequestRecord(uuid.uuid4().hex, method)
        scope[_RECORD_KEY] = record
        mount_route = scope.get("route")
        start_time = time.monotonic()

        async def receive_message() -> Message:
            message = await receive()
            record.body_bytes += len(message.get("body", b""))
            return message

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = int(message["status"])
                MutableHeaders(scope=message)[REQUEST_ID_HEADER] = record.request_id
            await send(message)

        try:
            await self._app(scope, receive_message, send_message)
        finally:
            record.seconds = round(time.monotonic() - start_time, 6)
            if scope.get("route") is not mount_route:
                record.route = scope["route"].path
            self._on_record(record)
            _log_record(record)


def _log_record(record: RequestRecord) -> None:
    is_successful_probe = record.route in _MONITORING_ROUTES and record.status == HTTPStatus.OK
    level = logging.DEBUG if is_successful_probe else logging.INFO
    if REQUEST_LOGGER.isEnabledFor(level):
        timestamp = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        REQUEST_LOGGER.log(level, json.dumps({"time": timestamp, **vars(record)}))
