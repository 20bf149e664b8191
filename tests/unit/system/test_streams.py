import numpy as np
import pytest
from threadpoolctl import threadpool_info

from lbpnet_jax.system import streams

pytestmark = pytest.mark.unit


def test_overlapping_streams_restore_the_blas_thread_count(monkeypatch):
    monkeypatch.setattr(streams, "MIN_THREADED_SECONDS", 0)
    expected = threadpool_info()
    pairs = zip(streams.map_images(np.sqrt, range(20)), streams.map_images(np.sqrt, range(20)), strict=True)
    assert len(list(pairs)) == 20
    assert threadpool_info() == expected


def test_tee_iterator_yields_every_item_twice():
    first, second = streams.tee_iterator(iter(range(5)))
    assert next(second) == 0
    assert list(first) == [0, 1, 2, 3, 4]
    assert list(second) == [1, 2, 3, 4]


@pytest.mark.parametrize("min_threaded_seconds", [0, 9], ids=["threaded", "serial"])
def test_map_images_is_an_ordered_lazy_map(min_threaded_seconds, monkeypatch):
    monkeypatch.setattr(streams, "MIN_THREADED_SECONDS", min_threaded_seconds)
    source = iter(range(10**6))
    results = streams.map_images(lambda number: -number, source)
    assert [next(results) for _ in range(2500)] == [-number for number in range(2500)]
    assert next(source) < 2600
