"""Lazy, multithreaded iteration in bounded memory."""

import contextlib
import contextvars
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from lbpnet_jax.system.threads import get_thread_count

MIN_THREADED_SECONDS = 5e-4  # The CPU time per image below which threads only contend for the GIL.
_TIMED_IMAGE_COUNT = 3
_TIMING_INTERVAL = 1000  # The number of images between consecutive CPU time measurements.
_IMAGES_PER_TASK = 4
_MAX_DECODE_THREADS = 8
_THREAD_NAME_PREFIX = "lbpnet-prefetch"

_blas_limit_lock = threading.Lock()


def prefetch_map[T, U](function: Callable[[T], U], items: Iterable[T], thread_count: int) -> Iterator[U]:
    """Like `map`, but compute up to 2 x `thread_count` results in advance.

    Args:
        function: Runs in a worker thread, with a copy of the caller's context variables.
        items: Its arguments, which are consumed lazily.
        thread_count: The number of worker threads.

    Yields:
        The results, in the order of `items`.
    """
    context = contextvars.copy_context()
    executor = ThreadPoolExecutor(thread_count, _THREAD_NAME_PREFIX)
    try:
        yield from executor.map(
            lambda item: context.copy().run(function, item), items, buffersize=2 * thread_count
        )
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def is_prefetch_thread() -> bool:
    """Return whether the current thread is a worker of `prefetch_map`, whose pool already uses all cores."""
    return threading.current_thread().name.startswith(_THREAD_NAME_PREFIX)


def map_images[T, U](function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, but with threads while periodic timings of `function` exceed `MIN_THREADED_SECONDS`."""

    def map_batch(batch: tuple[T, ...]) -> list[U]:
        return list(map(function, batch))

    remaining = iter(items)
    while True:
        timed_items = list(itertools.islice(remaining, _TIMED_IMAGE_COUNT))
        min_seconds = math.inf
        for item in timed_items:
            start_time = time.thread_time()
            result = function(item)
            min_seconds = min(min_seconds, time.thread_time() - start_time)
            yield result
        if len(timed_items) < _TIMED_IMAGE_COUNT:
            return
        untimed_items = itertools.islice(remaining, _TIMING_INTERVAL)
        if min_seconds < MIN_THREADED_SECONDS:
            yield from map(function, untimed_items)
            continue
        batches = itertools.batched(untimed_items, _IMAGES_PER_TASK, strict=False)
        with _limit_blas_threads():
            for results in prefetch_map(map_batch, batches, min(get_thread_count(), _MAX_DECODE_THREADS)):
                yield from results


@contextlib.contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """Limit BLAS threads, which would spin on the workers' cores.

    Only the outermost context sets the limit.
    """
    with contextlib.ExitStack() as stack:
        if _blas_limit_lock.acquire(blocking=False):
            stack.callback(_blas_limit_lock.release)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield


def tee_iterator[T](items: Iterable[T]) -> tuple[Iterator[T], Iterator[T]]:
    """Like `itertools.tee`, but free each item once both iterators yield it. `tee` retains up to 57 items."""
    remaining = iter(items)

    def iterate_queue(queue: deque[T], other_queue: deque[T]) -> Iterator[T]:
        while True:
            if not queue:
                queue.extend(itertools.islice(remaining, 1))
                other_queue.extend(queue)
            if not queue:
                return
            yield queue.popleft()

    first_queue: deque[T] = deque()
    second_queue: deque[T] = deque()
    return iterate_queue(first_queue, second_queue), iterate_queue(second_queue, first_queue)
