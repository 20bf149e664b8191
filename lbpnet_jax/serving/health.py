"""The checks behind /healthz and /livez."""

import asyncio
import enum
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.serving.scheduling import Scheduler
from lbpnet_jax.serving.uploads import UploadBuffer

# The minimum interval between probes, in seconds, which rate-limits the inference that unauthenticated health
# checks trigger.
PROBE_INTERVAL_SECONDS = 2.0
PROBE_TIMEOUT_SECONDS = 10.0


class HealthStatus(enum.StrEnum):
    """Whether a photo can be scored now. Only `overloaded` is expected to end without a restart."""

    OK = "ok"
    OVERLOADED = "overloaded"
    STALLED = "stalled"
    FAILING = "failing"


def run_zero_batch(detector: Detector) -> None:
    """Run the network on one region of zeros. The first call compiles it."""
    batch = {name: np.zeros((1, *shape), np.uint8) for name, shape in detector.view_shapes.items()}
    list(detector.backend.run([batch]))


class HealthMonitor:
    """Derives the status from the queue, the worker threads and a probe that runs the network."""

    def __init__(self, detector: Detector, scheduler: Scheduler, upload_buffer: UploadBuffer) -> None:
        self._detector = detector
        self._scheduler = scheduler
        self._upload_buffer = upload_buffer
        self._executor = ThreadPoolExecutor(1, "lbpnet-health")
        self._probe: Future[HealthStatus] | None = None
        self._probe_start_time = 0.0

    async def check_health(self) -> HealthStatus:
        if self._scheduler.is_stalled:
            return HealthStatus.STALLED
        status = await self._wait_for_probe()
        if status is HealthStatus.OK and (self._scheduler.is_full or self._upload_buffer.is_full):
            return HealthStatus.OVERLOADED
        return status

    async def _wait_for_probe(self) -> HealthStatus:
        """Return the result of a recent probe, or else start one. At most one runs at a time."""
        now = time.monotonic()
        is_expired = now - self._probe_start_time >= PROBE_INTERVAL_SECONDS
        if self._probe is None or (self._probe.done() and is_expired):
            self._probe = self._executor.submit(self._run_probe)
            self._probe_start_time = now
        probe = self._probe
        remaining_seconds = self._probe_start_time + PROBE_TIMEOUT_SECONDS - now
        if not probe.done() and remaining_seconds > 0:
            await asyncio.wait([asyncio.wrap_future(probe)], timeout=remaining_seconds)
        return probe.result() if probe.done() else HealthStatus.STALLED

    def _run_probe(self) -> HealthStatus:
        try:
            run_zero_batch(self._detector)
        except Exception:
            logging.getLogger(__name__).exception("The health check could not run the network.")
            return HealthStatus.FAILING
        return HealthStatus.OK
