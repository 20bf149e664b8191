"""Error responses, which all have a `detail` and a `reason_code`."""

from http import HTTPStatus

import pydantic
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.serving.request_log import get_request_record

RETRY_HEADERS = {"Retry-After": "1"}
# nginx's non-standard HTTP status code for a client disconnect, used only in logs and metrics.
_CLIENT_CLOSED_REQUEST = 499


class ErrorBody(pydantic.BaseModel):
    """An error's JSON body. `reason_code` is empty unless the capture or the reference caused the error."""

    detail: str
    reason_code: ReasonCode


class CaptureError(HTTPException):
    """An error that an upload caused. Its status is 413 for TOO_LARGE, and 400 for any other code."""

    def __init__(self, reason_code: ReasonCode, detail: str) -> None:
        is_too_large = reason_code is ReasonCode.TOO_LARGE
        super().__init__(HTTPStatus.CONTENT_TOO_LARGE if is_too_large else HTTPStatus.BAD_REQUEST, detail)
        self.reason_code = reason_code


def create_queue_full_error() -> HTTPException:
    return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, "The queue is full. Try again.", RETRY_HEADERS)


def create_disconnect_error() -> HTTPException:
    return HTTPException(_CLIENT_CLOSED_REQUEST, "The client disconnected.")


async def create_error_response(request: Request, error: HTTPException) -> JSONResponse:
    reason_code = error.reason_code if isinstance(error, CaptureError) else ReasonCode.NONE
    get_request_record(request).reason_code = reason_code
    body = ErrorBody(detail=error.detail, reason_code=reason_code)
    return JSONResponse(body.model_dump(), error.status_code, error.headers)
