"""Inter-process locks that do not outlive a killed process."""

import contextlib
import errno
import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from lbpnet_jax.system import atomic, gcs

# The lease renewal interval must exceed 1 second, because GCS allows one write per second to an object.
RENEWAL_SECONDS = 3.0
EXPIRY_SECONDS = 30.0

_logger = logging.getLogger(__name__)


class LockBusyError(Exception):
    """A running process holds the lock."""


@contextlib.contextmanager
def acquire_lock(path: Path, *, wait: bool) -> Iterator[None]:
    """Hold an exclusive lock for the block: `flock` or, on a file system without it, a lease.

    Args:
        path: The lock file, local or in GCS.
        wait: Whether to block until the lock is free.

    Raises:
        LockBusyError: If `wait` is false and another process holds the lock.
    """
    lock = None if gcs.is_gcs_path(path) else _acquire_file_lock(path, wait)
    with contextlib.ExitStack() as stack:
        if lock:
            stack.callback(lock.release)
        else:
            stack.enter_context(_acquire_lease(path.with_name(f"{path.name}.lease"), wait))
        yield


def _acquire_file_lock(path: Path, wait: bool) -> filelock.BaseFileLock | None:
    """Acquire an `flock` on `path`, or return None if the file system does not support `flock`."""
    # Disable filelock's soft lock fallback, whose marker file would remain after SIGKILL.
    lock = filelock.FileLock(path, blocking=wait, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise LockBusyError from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return None
    return lock


@contextlib.contextmanager
def _acquire_lease(path: Path, wait: bool) -> Iterator[None]:
    """Hold a lease file by rewriting it.

    An unchanged lease expires, so no clock synchronization is needed.
    """
    token = secrets.token_hex(8)
    with gcs.translate_errors(path):
        is_acquired = _try_acquire_lease(path, token)
        while wait and not is_acquired:
            is_acquired = _try_acquire_lease(path, token)
    if not is_acquired:
        raise LockBusyError
    released = threading.Event()
    renewal_thread = threading.Thread(target=_renew_lease, args=(path, token, released), daemon=True)
    renewal_thread.start()
    try:
        yield
    finally:
        released.set()
        renewal_thread.join()
        # If the deletion fails, the lease expires after `EXPIRY_SECONDS`.
        with contextlib.suppress(Exception):
            if (_read_lease(path) or "").startswith(token):
                path.unlink()


def _try_acquire_lease(path: Path, token: str) -> bool:
    gcs.create_file_exclusively(path, token.encode())
    initial_content = _read_lease(path)
    if initial_content == token:
        return True
    latest_content = None if initial_content is None else _wait_for_lease_change(path, initial_content)
    if latest_content is None:  # The holder has released the lease.
        return _try_acquire_lease(path, token)
    # Several processes may observe the lease expire. Only the holder of the lease at `takeover_path` may
    # replace the expired lease.
    takeover_path = path.with_name(f"{path.name}.next")
    if latest_content != initial_content or not _try_acquire_lease(takeover_path, token):
        return False
    is_expired = _read_lease(path) == initial_content
    if is_expired:
        atomic.write_atomic(path, token)
    takeover_path.unlink()
    return is_expired


def _wait_for_lease_change(path: Path, initial_content: str) -> str | None:
    """Return the lease's content as soon as it changes, or after `EXPIRY_SECONDS`."""
    deadline = time.monotonic() + EXPIRY_SECONDS
    while True:
        content = _read_lease(path)
        if content != initial_content or time.monotonic() >= deadline:
            return content
        time.sleep(RENEWAL_SECONDS / 3)


def _renew_lease(path: Path, token: str, released: threading.Event) -> None:
    renewal_count = 0
    while not released.wait(RENEWAL_SECONDS):
        with contextlib.suppress(Exception):  # A failed renewal is retried in the next iteration.
            content = _read_lease(path)
            if content and not content.startswith(token):
                _logger.error("The lease on %s expired, and another job acquired it. Stopping.", path.parent)
                # Exit immediately: a graceful shutdown would save a checkpoint in the new lease holder's
                # directory.
                os._exit(1)
            atomic.write_atomic(path, f"{token} {renewal_count}")
        renewal_count += 1


def _read_lease(path: Path) -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None
