import platform
import threading
from unittest import mock

import pytest

from lbpnet_jax.system import allocator

pytestmark = pytest.mark.unit


def test_trim_thread_stops_when_its_context_exits():
    with allocator.trim_heap_in_background():
        assert "lbpnet-trim" in {thread.name for thread in threading.enumerate()}
    assert "lbpnet-trim" not in {thread.name for thread in threading.enumerate()}


def test_recurring_scratch_memory_is_trimmed_once(monkeypatch):
    trimmer = allocator._HeapTrimmer()
    trimmer.libc = mock.Mock()
    monkeypatch.setattr(allocator, "_read_resident_bytes", lambda: resident_bytes)

    def release_scratch_memory(_):
        nonlocal resident_bytes
        resident_bytes = 10**9

    trimmer.libc.malloc_trim.side_effect = release_scratch_memory
    for _ in range(5):
        resident_bytes = 2 * 10**9
        trimmer.trim_heap_if_grown()
    assert trimmer.libc.malloc_trim.call_count == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_free_pages_below_a_live_block_are_released():
    allocator.release_free_memory()
    blocks = [b"x" * 50_000 for _ in range(2_000)]
    blocks = blocks[99::100]  # The remaining blocks prevent `free` from shrinking the heap.
    resident_bytes = allocator._read_resident_bytes()
    allocator.release_free_memory()
    assert resident_bytes - allocator._read_resident_bytes() > 50e6
