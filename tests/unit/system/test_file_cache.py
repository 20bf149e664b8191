import os

import pytest

from lbpnet_jax.system.file_cache import BLOCK_BYTES, FileCache

pytestmark = pytest.mark.unit

KEYS = [f"{index:032x}" for index in range(40)]


def test_least_recently_used_entry_is_evicted(tmp_path):
    cache = FileCache(tmp_path, 3 * BLOCK_BYTES)
    for index, key in enumerate(KEYS[:3]):
        cache.write(key, b"content")
        os.utime(tmp_path / key, (index, index))
    cache.read(KEYS[0])
    cache.write(KEYS[3], b"content")
    assert [cache.read(key) for key in KEYS[:4]] == [b"content", None, b"content", b"content"]


def test_cache_size_never_exceeds_the_limit(tmp_path):
    cache = FileCache(tmp_path, 25 * BLOCK_BYTES)
    for index, key in enumerate(KEYS):
        cache.write(f"{KEYS[index % 2]}/{key}", b"content")
        assert len(list(tmp_path.glob("*/*"))) <= 25


def test_file_with_non_key_name_is_not_evicted(tmp_path):
    (tmp_path / "notes.txt").write_text("text")
    cache = FileCache(tmp_path, BLOCK_BYTES)
    for key in KEYS[:2]:
        cache.write(key, b"content")
    assert {path.name for path in tmp_path.iterdir()} == {"notes.txt", KEYS[1]}


@pytest.mark.parametrize("length", [0, 4, 8])
def test_truncated_entry_is_a_cache_miss(length, tmp_path):
    cache = FileCache(tmp_path, BLOCK_BYTES)
    cache.write(KEYS[0], b"content")
    os.truncate(tmp_path / KEYS[0], length)
    assert cache.read(KEYS[0]) is None
