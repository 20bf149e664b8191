"""Cache directories, for data that can be recomputed or downloaded again."""

import atexit
import contextlib
import functools
import logging
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs

_logger = logging.getLogger(__name__)
# The temporary root directories are keyed by PID, so that a forked child never removes its parent's root.
_temporary_roots: dict[int, Path] = {}


def get_cache_directory(name: str) -> Path | None:
    """Return the cache's path, which may be missing or read-only. None if the user has no home directory."""
    try:
        return platformdirs.user_cache_path("lbpnet-jax") / name
    except RuntimeError:
        return None


def get_tfds_directory() -> Path | None:
    """Return TFDS's default data directory, or None if the user has no home directory."""
    try:
        return Path.home() / "tensorflow_datasets"
    except RuntimeError:
        return None


def create_writable_directory(directory: Path, mode: int = 0o700) -> bool:
    """Create `directory`, by default with owner-only permissions, and return whether it is writable."""
    try:
        directory.mkdir(mode, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(directory, os.W_OK | os.X_OK)


def get_writable_cache_directory(name: str) -> Path:
    """Return the cache directory `name` if it is writable, and otherwise a temporary directory."""
    directory = get_cache_directory(name)
    if directory is not None and create_writable_directory(directory):
        return directory
    return create_temporary_directory(name, "XDG_CACHE_HOME")


def create_temporary_directory(name: str, variable: str) -> Path:
    """Return a private directory that is removed when this process exits.

    Args:
        name: What the directory holds. Equal names give the same directory.
        variable: The environment variable that selects a permanent directory, for the warning.
    """
    process_id = os.getpid()
    if process_id not in _temporary_roots:
        _temporary_roots[process_id] = Path(tempfile.mkdtemp(prefix="lbpnet-"))
        atexit.register(remove_temporary_directories)
    directory = _temporary_roots[process_id] / name
    directory.mkdir(exist_ok=True)
    _log_temporary_directory_warning(name, variable)
    return directory


def remove_temporary_directories() -> None:
    """Remove the directories that `create_temporary_directory` created in this process."""
    root = _temporary_roots.pop(os.getpid(), None)
    if root is not None:
        shutil.rmtree(root, ignore_errors=True)


def format_directory_summary(directory: Path | str | None, description: str) -> str:
    """Return a line with the directory's size, its path and `description`."""
    path = Path(os.path.expanduser(directory or "~"))  # noqa: PTH111 (Path.expanduser raises without a home)
    if directory is None or str(path).startswith("~"):
        return f"{0:10.1f} MB  (no home directory): {description}"
    return f"{_compute_directory_size(path) / 1e6:10.1f} MB  {path}: {description}"


def delete_cache_entries(name: str, entry_pattern: re.Pattern[str]) -> int:
    """Delete the entries of cache `name` that match `entry_pattern`, and return their total size in bytes."""
    directory = get_cache_directory(name)
    if directory is None or not directory.is_dir():
        return 0
    deleted_bytes = 0
    for path in directory.iterdir():
        if not entry_pattern.fullmatch(path.name):
            continue
        if path.is_dir(follow_symlinks=False):
            deleted_bytes += _compute_directory_size(path)
            shutil.rmtree(path)
        else:
            deleted_bytes += path.lstat().st_size
            path.unlink()
    return deleted_bytes


def _compute_directory_size(directory: Path) -> int:
    byte_count = 0
    for parent, _, file_names in directory.walk():
        for file_name in file_names:
            # Another process may evict the file between the listing and the `stat` call.
            with contextlib.suppress(OSError):
                byte_count += (parent / file_name).lstat().st_size
    return byte_count


@functools.cache
def _log_temporary_directory_warning(name: str, variable: str) -> None:
    _logger.warning(
        "There is no writable directory for %s, so a temporary one is used until exit. Set %s to keep them.",
        name,
        variable,
    )
