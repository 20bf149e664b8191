"""Configures glibc's allocator to retain freed memory. `runtime` enables this on a CPU.

XLA allocates its scratch memory at every step. By default glibc maps new pages for it, and their page faults
take about a third of the step. A single heap that does not shrink reuses the same pages.
"""

import contextlib
import ctypes
import functools
import mmap
import platform
import threading
from collections.abc import Iterator
from pathlib import Path

# The `mallopt` parameters, from malloc.h.
_M_MXFAST = 1
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8

SLACK_BYTES = 2**25  # The increase in resident set size that triggers a heap trim.
TRIM_THRESHOLD_BYTES = 10**9  # Below this resident size, the heap is never trimmed.
TRIM_INTERVAL_SECONDS = 0.01
_STATM_PATH = Path("/proc/self/statm")


class _HeapTrimmer:
    """Returns free pages to the system whenever the resident size exceeds its previous maximum."""

    def __init__(self) -> None:
        # `disable_heap_shrinking` sets `libc` after configuring glibc's allocator.
        self.libc: ctypes.CDLL | None = None
        self._required_bytes = 0
        self._was_trimmed = False

    def trim_heap_if_grown(self) -> None:
        if self.libc is None:
            return
        resident_bytes = _read_resident_bytes()
        if self._was_trimmed:
            # Update `_required_bytes` one call after a heap trim, so that the value includes a batch's
            # scratch memory.
            self._required_bytes = max(self._required_bytes, resident_bytes)
            self._was_trimmed = False
        elif resident_bytes > max(self._required_bytes + SLACK_BYTES, TRIM_THRESHOLD_BYTES):
            self.libc.malloc_trim(0)
            self._was_trimmed = True


_trimmer = _HeapTrimmer()


@functools.cache
def disable_heap_shrinking() -> None:
    """Make glibc use one arena that never shrinks.

    Call before XLA starts threads, which would create arenas.
    """
    libc = _load_glibc()
    if libc is None or not _STATM_PATH.exists():
        return
    for setting, value in {_M_ARENA_MAX: 1, _M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1, _M_MXFAST: 0}.items():
        libc.mallopt(setting, value)
    _trimmer.libc = libc


def release_free_memory() -> None:
    """Return the free pages of every glibc arena to the system. With another C library, do nothing."""
    libc = _load_glibc()
    if libc is not None:
        libc.malloc_trim(0)


def trim_heap() -> None:
    """Bound the fragmentation that `disable_heap_shrinking` causes. Fast enough to call for each batch."""
    _trimmer.trim_heap_if_grown()


@contextlib.contextmanager
def trim_heap_in_background() -> Iterator[None]:
    """Call `trim_heap` from a thread until the context exits, to trim during long training steps."""
    stopped = threading.Event()

    def run_trim_loop() -> None:
        while not stopped.wait(TRIM_INTERVAL_SECONDS):
            trim_heap()

    thread = threading.Thread(target=run_trim_loop, name="lbpnet-trim", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@functools.cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _read_resident_bytes() -> int:
    return int(_STATM_PATH.read_bytes().split()[1]) * mmap.PAGESIZE
