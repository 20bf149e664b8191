"""Admission, queueing and cancellation of requests.

Small images, large images and clips each have their own workers, so that none waits for a slower kind.
Header inspection has its own too, so that a refusal does not wait for any of them.
"""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import Gauge

from lbpnet_jax.data.codecs.decode_limits import DecodeLimits
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.serving.config import ServerConfig
from lbpnet_jax.serving.http_errors import create_queue_full_error
from lbpnet_jax.serving.scoring import RequestScorer, ScoringResult
from lbpnet_jax.serving.uploads import Upload
from lbpnet_jax.system.allocator import release_free_memory
from lbpnet_jax.system.threads import get_thread_count

_MAX_SMALL_UPLOAD_BYTES = 4_000_000
_MAX_WORKERS_PER_POOL = 8


def create_decode_limits(config: ServerConfig) -> DecodeLimits:
    return DecodeLimits(
        max_frame_pixels=round(config.max_megapixels * 1e6),
        max_frames=config.max_frames,
        # Add 1 second to `config.max_seconds`, so that the HTTP request timeout expires before the decoder
        # timeout.
        timeout_seconds=config.max_seconds + 1.0,
    )


class Scheduler:
    """Scores uploads in worker threads. All calls must come from the same event loop.

    The threads start on first use, so a process may fork after it creates a scheduler.
    """

    def __init__(self, detector: Detector, config: ServerConfig, queue_length: Gauge) -> None:
        self._detector = detector
        self._queue_length = queue_length
        self._limits = create_decode_limits(config)
        self._max_seconds = config.max_seconds
        max_requests = config.max_queue
        worker_count = min(get_thread_count(), _MAX_WORKERS_PER_POOL)
        self._request_slots = _RequestSlots(max_requests)
        # A quarter of the queue is reserved for small images, and another quarter for still images of any
        # size.
        self._large_request_slots = _RequestSlots(max_requests - max_requests // 4)
        self._clip_slots = _RequestSlots(max_requests - max_requests // 2)
        self._small_image_pool = _WorkerPool(worker_count)
        self._inspection_pool = _WorkerPool(worker_count)
        self._large_image_pool = _WorkerPool(worker_count)
        self._clip_pool = _WorkerPool(worker_count)

    @property
    def is_full(self) -> bool:
        return self._request_slots.is_full

    @property
    def is_stalled(self) -> bool:
        """Whether every worker for small images is still running a request that has timed out."""
        return self._small_image_pool.are_all_workers_busy_since(time.monotonic() - self._max_seconds)

    async def score_upload(self, upload: Upload, *, include_preview: bool) -> ScoringResult:
        """Return the upload's result. Cancellation drops queued work, and stops running work.

        Raises:
            HTTPException: The queue is full, or `RequestScorer` refused the upload.
        """
        scorer = RequestScorer(self._detector, self._limits, threading.Event(), include_preview)
        try:
            with self._request_slots.reserve_slot(), self._queue_length.track_inprogress():
                return await self._dispatch_upload(scorer, upload)
        finally:
            scorer.cancel_event.set()

    async def _dispatch_upload(self, scorer: RequestScorer, upload: Upload) -> ScoringResult:
        if upload.byte_count <= _MAX_SMALL_UPLOAD_BYTES:
            result = await self._small_image_pool.run_step(scorer.score_small_image, upload)
            if result is not None:
                return result
        with self._large_request_slots.reserve_slot():
            has_clip = await self._inspection_pool.run_step(scorer.inspect_headers, upload)
            score_upload = functools.partial(_score_large_upload, scorer)
            if not has_clip:
                return await self._large_image_pool.run_step(score_upload, upload)
            with self._clip_slots.reserve_slot():
                return await self._clip_pool.run_step(score_upload, upload)


def _score_large_upload(scorer: RequestScorer, upload: Upload) -> ScoringResult:
    try:
        return scorer.score_upload(upload)
    finally:
        # glibc retains freed frames in each decoder thread's arena, so the resident size would grow.
        release_free_memory()


class _RequestSlots:
    def __init__(self, slot_count: int) -> None:
        self._free_count = slot_count

    @property
    def is_full(self) -> bool:
        return self._free_count <= 0

    @contextlib.contextmanager
    def reserve_slot(self) -> Iterator[None]:
        if self.is_full:
            raise create_queue_full_error()
        self._free_count -= 1
        try:
            yield
        finally:
            self._free_count += 1


class _WorkerPool:
    """A thread pool gated by a semaphore, because the executor's queue would retain cancelled uploads."""

    def __init__(self, worker_count: int) -> None:
        self._executor = ThreadPoolExecutor(worker_count, "lbpnet-server")
        self._free_workers = asyncio.Semaphore(worker_count)
        self._worker_count = worker_count
        self._start_times: dict[asyncio.Future, float] = {}

    def are_all_workers_busy_since(self, cutoff_time: float) -> bool:
        """Return whether every worker is in a step that started before the monotonic `cutoff_time`."""
        is_busy = len(self._start_times) == self._worker_count
        return is_busy and max(self._start_times.values()) < cutoff_time

    async def run_step[T](self, step: Callable[[Upload], T], upload: Upload) -> T:
        await self._free_workers.acquire()
        future = asyncio.get_running_loop().run_in_executor(self._executor, step, upload)
        self._start_times[future] = time.monotonic()
        future.add_done_callback(self._release_worker)
        # `asyncio.wait` does not propagate cancellation to `future`, whose worker thread is still running.
        await asyncio.wait([future])
        try:
            return future.result()
        finally:
            # Break the reference cycle between `future` and an exception's traceback, which would retain the
            # upload.
            del future

    def _release_worker[T](self, future: asyncio.Future[T]) -> None:
        del self._start_times[future]
        self._free_workers.release()
        # Mark the exception as retrieved, since a cancelled request never reads the result of `future`.
        future.exception()
