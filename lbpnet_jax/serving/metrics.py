"""Prometheus metrics.

They are process-wide and in prometheus-client's default registry, so a host service's own endpoint exports
them too. The `detector` label separates the applications of one process.
"""

import contextlib
import logging
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from fastapi import Response
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, Metric, multiprocess
from prometheus_client.exposition import choose_encoder

from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.inference.verdicts import Verdict
from lbpnet_jax.serving.request_log import RequestRecord

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_EXPORTED_PREFIXES = ("lbpnet_", "process_")

_REQUESTS = Counter("lbpnet_requests", "HTTP requests.", ["detector", "route", "status"])
_LATENCY = Histogram(
    "lbpnet_request_duration_seconds",
    "Time from a request's headers to its response, including the upload.",
    ["detector", "route"],
    buckets=_LATENCY_BUCKETS,
)
_VERDICTS = Counter("lbpnet_verdicts", "Predictions.", ["detector", "verdict"])
_REASON_CODES = Counter(
    "lbpnet_reason_codes", "Captures that were unassessed or refused.", ["detector", "reason_code"]
)
_QUEUE_LENGTH = Gauge(
    "lbpnet_queue_length",
    "Requests that are queued or being scored.",
    ["detector"],
    multiprocess_mode="livesum",
)


class ServerMetrics:
    """The time series of one detector.

    Attributes:
        queue_length: The gauge of requests that are queued or being scored.

    Raises:
        UserError: PROMETHEUS_MULTIPROC_DIR is set, and is not a directory.
    """

    def __init__(self, detector_title: str) -> None:
        _check_multiprocess_directory()
        self._title = detector_title
        self.queue_length = _QUEUE_LENGTH.labels(detector_title)
        # Initialize each time series to 0, because Prometheus's `rate` function ignores the first sample of a
        # new series.
        for verdict in get_args(Verdict):
            _VERDICTS.labels(detector_title, verdict)
        for reason_code in filter(None, ReasonCode):
            _REASON_CODES.labels(detector_title, reason_code)

    def record_request(self, record: RequestRecord) -> None:
        _REQUESTS.labels(self._title, record.route, record.status).inc()
        _LATENCY.labels(self._title, record.route).observe(record.seconds)
        if record.verdict:
            _VERDICTS.labels(self._title, record.verdict).inc()
        if record.reason_code:
            _REASON_CODES.labels(self._title, record.reason_code).inc()


def create_metrics_response(accept_header: str) -> Response:
    """Return the metrics of this process, or their sum over all workers in multiprocess mode."""
    encode, content_type = choose_encoder(accept_header)
    return Response(encode(_ServerCollector()), headers={"Content-Type": content_type})


class _ServerCollector:
    """A collector that omits the metrics of a host service, which may be private."""

    def collect(self) -> Iterator[Metric]:
        registry = REGISTRY
        if MULTIPROCESS_VARIABLE in os.environ:
            _remove_gauges_of_dead_workers()
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)
        return (metric for metric in registry.collect() if metric.name.startswith(_EXPORTED_PREFIXES))


def _remove_gauges_of_dead_workers() -> None:
    """Drop the queue length of killed workers, for which prometheus-client relies on a gunicorn hook."""
    for path in Path(os.environ[MULTIPROCESS_VARIABLE]).glob("gauge_livesum_*.db"):
        process_id = path.stem.rpartition("_")[2]
        if process_id.isdecimal() and not _is_process_running(int(process_id)):
            with contextlib.suppress(FileNotFoundError):  # Another worker removed the file first.
                multiprocess.mark_process_dead(process_id)


def _is_process_running(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)  # Signal 0 only checks that the process exists.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _check_multiprocess_directory() -> None:
    directory = os.environ.get(MULTIPROCESS_VARIABLE)
    if directory is not None and not Path(directory).is_dir():
        raise UserError(f"{MULTIPROCESS_VARIABLE} is {directory!r}: expected an existing, empty directory.")
    is_gunicorn = os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn")
    is_worker = is_gunicorn or multiprocessing.parent_process() is not None
    if directory is None and is_worker:
        logging.getLogger(__name__).warning(
            "/metrics counts only the worker that answers it. With several workers, set %s to an empty "
            "directory before the server starts.",
            MULTIPROCESS_VARIABLE,
        )
