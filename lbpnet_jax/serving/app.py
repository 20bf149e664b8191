"""The HTTP routes. A request body is never interpreted as a path or a URL, and is never stored."""

import asyncio
import os
import secrets
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Annotated, Any, get_type_hints

import pydantic
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from lbpnet_jax import __version__
from lbpnet_jax.detector_io.loading import load
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import Prediction
from lbpnet_jax.serving.config import ServerConfig
from lbpnet_jax.serving.health import HealthMonitor, HealthStatus, run_zero_batch
from lbpnet_jax.serving.http_errors import (
    RETRY_HEADERS,
    ErrorBody,
    create_disconnect_error,
    create_error_response,
)
from lbpnet_jax.serving.metrics import ServerMetrics, create_metrics_response
from lbpnet_jax.serving.page import PAGE_HEADERS, render_page
from lbpnet_jax.serving.request_log import REQUEST_ID_HEADER, RequestLogMiddleware, get_request_record
from lbpnet_jax.serving.scheduling import Scheduler
from lbpnet_jax.serving.scoring import ScoringResult
from lbpnet_jax.serving.uploads import UploadBuffer
from lbpnet_jax.stored_keys import PREDICTION_KEYS, serialize_attributes

_FRAME_TIME_HEADER = "Deciding-Moment"
_PREDICTION_FIELDS: dict[str, Any] = {name: (hint, ...) for name, hint in get_type_hints(Prediction).items()}
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_FORM_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": _FILE_SCHEMA, "reference": _FILE_SCHEMA},
}
_REQUEST_CONTENT = {
    "application/octet-stream": {"schema": _FILE_SCHEMA},
    "multipart/form-data": {"schema": _FORM_SCHEMA},
}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    400: {"model": ErrorBody, "description": "The form or the reference is invalid."},
    401: {"model": ErrorBody, "description": "The token is missing or wrong."},
    408: {"model": ErrorBody, "description": "The upload timed out."},
    413: {"model": ErrorBody, "description": "The capture has too many bytes, pixels or frames."},
    429: {"model": ErrorBody, "description": "The queue is full. Try again."},
    503: {"model": ErrorBody, "description": "The request was not scored before its deadline."},
}
# By default, environment variables can make FastAPI export to an OpenTelemetry collector.
_NO_TELEMETRY = TelemetryConfig(auto_configure=False, tracing=False, metrics=False, logs=False)


class Health(pydantic.BaseModel):
    """The JSON body of /healthz and /livez."""

    status: HealthStatus
    detector: str
    threshold: float
    version: str


def create_app(detector: Detector | str | os.PathLike[str], config: ServerConfig | None = None) -> FastAPI:
    """Create the ASGI application, and compile the detector's network.

    The application needs no lifespan events and starts its threads on first use. It can be mounted at any
    path of another application, and created before a server forks its workers.

    Args:
        detector: A detector, or a path or name for `lbpnet_jax.load`.
        config: The limits and access rules. The default is that of `lbpnet serve`.

    Returns:
        An application with /v1/predict, /healthz, /livez, /metrics and the demo page at /.

    Raises:
        UserError: The detector cannot be loaded, or PROMETHEUS_MULTIPROC_DIR is not a directory.
    """
    if not isinstance(detector, Detector):
        detector = load(detector)
    config = config or ServerConfig()
    metrics = ServerMetrics(detector.backend.title)
    upload_buffer = UploadBuffer(config.max_body_bytes, config.max_queue * config.max_body_bytes)
    scheduler = Scheduler(detector, config, metrics.queue_length)
    page = render_page(detector.threshold, config)
    run_zero_batch(detector)

    # FastAPI's documentation pages are disabled, because they load scripts from a CDN.
    app = FastAPI(title="lbpnet-jax", version="1", docs=None, telemetry=_NO_TELEMETRY)
    app.exception_handler(HTTPException)(create_error_response)
    _add_middleware(app, config, metrics)
    _add_health_routes(app, detector, HealthMonitor(detector, scheduler, upload_buffer))
    token_dependencies = _create_token_dependencies(config.token)

    # Each route's `name` determines its operationId in /openapi.json.
    @app.post(
        "/v1/predict",
        name="predict",
        response_model=pydantic.create_model("Prediction", **_PREDICTION_FIELDS),
        responses=_ERROR_RESPONSES,
        openapi_extra={"requestBody": {"required": True, "content": _REQUEST_CONTENT}},
        dependencies=token_dependencies,
    )
    async def predict_capture(request: Request) -> JSONResponse:
        """Score one image or clip. Accept the capture only if `verdict` is `live`."""
        include_preview = request.headers.get("Prefer") == "preview"
        async with upload_buffer.receive_upload(request) as upload:
            scoring = scheduler.score_upload(upload, include_preview=include_preview)
            result = await _wait_for_result(request, scoring, config.max_seconds)
        record = get_request_record(request)
        record.verdict = result.prediction.verdict
        record.score = result.prediction.score
        record.reason_code = result.prediction.reason_code
        return _create_prediction_response(result)

    @app.get("/metrics", include_in_schema=False, dependencies=token_dependencies)
    async def get_metrics(request: Request) -> Response:
        return create_metrics_response(request.headers.get("Accept", ""))

    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> HTMLResponse:
        return HTMLResponse(page, headers=PAGE_HEADERS)

    return app


def _add_middleware(app: FastAPI, config: ServerConfig, metrics: ServerMetrics) -> None:
    if config.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Prefer"],
            expose_headers=[_FRAME_TIME_HEADER, REQUEST_ID_HEADER, *RETRY_HEADERS],
        )
    app.add_middleware(RequestLogMiddleware, on_record=metrics.record_request)


def _add_health_routes(app: FastAPI, detector: Detector, monitor: HealthMonitor) -> None:
    responses: dict[int | str, dict[str, Any]] = {503: {"model": Health, "description": "The check failed."}}

    async def check_health(response: Response, passing_statuses: set[HealthStatus]) -> Health:
        status = await monitor.check_health()
        if status not in passing_statuses:
            response.status_code = HTTPStatus.SERVICE_UNAVAILABLE
        return Health(
            status=status, detector=detector.backend.title, threshold=detector.threshold, version=__version__
        )

    @app.get("/healthz", name="healthz", responses=responses)
    async def check_readiness(response: Response) -> Health:
        """Check that a photo can be scored now."""
        return await check_health(response, {HealthStatus.OK})

    @app.get("/livez", name="livez", responses=responses)
    async def check_liveness(response: Response) -> Health:
        """Check that the process needs no restart."""
        return await check_health(response, {HealthStatus.OK, HealthStatus.OVERLOADED})


def _create_token_dependencies(expected_token: str) -> list[Any]:
    async def require_token(
        authorization: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        token = authorization.credentials if authorization else ""
        if not secrets.compare_digest(token.encode("latin-1"), expected_token.encode()):
            raise HTTPException(401, "The token is missing or wrong.", {"WWW-Authenticate": "Bearer"})

    return [Depends(require_token)] if expected_token else []


def _create_prediction_response(result: ScoringResult) -> JSONResponse:
    body = serialize_attributes(result.prediction, PREDICTION_KEYS)
    if result.preview is not None:
        body["preview"] = result.preview._asdict()
    response = JSONResponse(body)
    if result.deciding_frame_time is not None:
        response.headers[_FRAME_TIME_HEADER] = f"{result.deciding_frame_time:.5f}"
    return response


async def _wait_for_result(
    request: Request, scoring: Awaitable[ScoringResult], timeout_seconds: float
) -> ScoringResult:
    """Return the result of `scoring`. Cancel it if the client disconnects or the timeout expires."""
    try:
        async with asyncio.timeout(timeout_seconds) as deadline:
            watcher = asyncio.create_task(_expire_timeout_on_disconnect(request, deadline))
            try:
                return await scoring
            finally:
                is_disconnected = watcher.done()
                watcher.cancel()
    except TimeoutError:
        if is_disconnected:
            raise create_disconnect_error() from None
        detail = f"Scoring took over {timeout_seconds:g} seconds. Try again, or send a shorter clip."
        raise HTTPException(503, detail, RETRY_HEADERS) from None


async def _expire_timeout_on_disconnect(request: Request, deadline: asyncio.Timeout) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    if not deadline.expired():
        deadline.reschedule(0)
