"""A size-limited cache of byte strings, with one CRC-protected file for each entry."""

import contextlib
import errno
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The pattern of each path component of a cache key. Files with other names are never evicted.
KEY_PATTERN = re.compile(r"[0-9a-f]{32}")
BLOCK_BYTES = 4096  # Each entry's size is rounded up to a multiple of the file system block size.
# The fraction of `max_bytes` freed per eviction, which amortizes the cost of directory scans.
EVICTION_FRACTION = 0.1
_CHECKSUM_BYTES = 4


class _Entry(NamedTuple):
    last_used_ns: int
    byte_count: int
    path: str


class FileCache:
    """Evicts the least recently used entries. Processes share it without locks: a torn entry is a miss.

    Args:
        directory: Where the entries are stored. With None, every read misses and every write fails.
        max_bytes: The limit on the total size. Each further concurrent writer can exceed it by
            `EVICTION_FRACTION`, until its next scan.
    """

    def __init__(self, directory: Path | None, max_bytes: int) -> None:
        self._directory = directory
        self._max_bytes = max_bytes
        self._bytes_until_scan = 0

    def read(self, key: str) -> bytes | None:
        """Return the entry's content, or None if it is missing or corrupt."""
        if self._directory is None:
            return None
        path = self._directory / key
        try:
            with path.open("rb") as file:
                checksum = file.read(_CHECKSUM_BYTES)
                content = file.read()
        except OSError:
            return None
        if not content or checksum != _compute_checksum(content):
            return None
        # Updating the timestamp fails in a read-only cache, whose entries are still valid.
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def write(self, key: str, content: bytes) -> None:
        """Store `content`, unless it alone exceeds the limit.

        Raises:
            OSError: The directory is undefined, not writable or full.
        """
        if self._directory is None:
            raise OSError(errno.ENOENT, "There is no home directory, and XDG_CACHE_HOME is not set")
        byte_count = _round_up_to_blocks(_CHECKSUM_BYTES + len(content))
        if byte_count > self._max_bytes:
            return
        if byte_count > self._bytes_until_scan:
            self._evict_entries(self._directory, byte_count)
        self._bytes_until_scan -= byte_count
        path = self._directory / key
        # The permissions are owner-only, because entries can contain biometric data.
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(_compute_checksum(content))
            file.write(content)

    def _evict_entries(self, directory: Path, required_bytes: int) -> None:
        entries = sorted(_scan_entries(directory))
        free_bytes = self._max_bytes - sum(entry.byte_count for entry in entries)
        scan_interval_bytes = max(required_bytes, int(EVICTION_FRACTION * self._max_bytes))
        if free_bytes < required_bytes:
            for entry in entries:
                if free_bytes >= scan_interval_bytes:
                    break
                Path(entry.path).unlink(missing_ok=True)
                free_bytes += entry.byte_count
        self._bytes_until_scan = min(free_bytes, scan_interval_bytes)


def _scan_entries(directory: Path | str) -> Iterator[_Entry]:
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as children:
        for child in children:
            if not KEY_PATTERN.fullmatch(child.name):
                continue
            if child.is_dir(follow_symlinks=False):
                yield from _scan_entries(child.path)
                continue
            try:
                status = child.stat(follow_symlinks=False)
            except FileNotFoundError:  # Another process evicted `child`.
                continue
            yield _Entry(status.st_mtime_ns, _round_up_to_blocks(status.st_size), child.path)


def _round_up_to_blocks(byte_count: int) -> int:
    return byte_count + -byte_count % BLOCK_BYTES


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
