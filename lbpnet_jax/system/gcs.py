"""Paths in Google Cloud Storage (GCS), which has atomic writes but no locks or renames.

All access goes through `etils.epath`. Orbax and TFDS work on local copies, because ArrayRecord cannot write
to GCS and would send one request per image to read from it.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from lbpnet_jax.errors import UserError

# The second slash is optional, because pathlib collapses "//" to "/".
_URL_PATTERN = re.compile(r"([a-z][a-z0-9+.-]+)://?(.*)", re.IGNORECASE)
_CLIENT_PACKAGES = ("gcsfs", "aiohttp", "google.auth", "google.api_core")


def is_gcs_path(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def resolve_path(text: str | os.PathLike[str]) -> Path:
    """Return a local `Path` or, for a gs:// URL, an `epath.Path`, which has the methods that we use.

    Raises:
        UserError: If `text` is another URL, contains a glob character, or names an inaccessible bucket.
    """
    url_match = _URL_PATTERN.fullmatch(os.fspath(text))
    if not url_match:
        return Path(text)
    scheme, location = url_match.groups()
    if scheme.lower() != "gs" or not location or location.startswith("/"):
        raise UserError(f"{text} is not supported: expected a local path or gs://BUCKET/PATH.")
    if re.search(r"[*?\[]", location):
        # gcsfs would expand `location` as a glob pattern, and find no checkpoint.
        raise UserError(f"{text} contains *, ? or [. Give a local path, or a gs:// path without them.")
    import fsspec.config
    from etils import epath

    # Disable the listings cache, which would omit the files that other jobs write.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    path = cast(Path, epath.Path(f"gs://{location}"))
    with translate_errors(path):
        path.exists()
    return path


def require_local_path(text: str | os.PathLike[str]) -> Path:
    """Return `text` as a `Path`.

    Raises:
        UserError: If it is a URL.
    """
    if _URL_PATTERN.fullmatch(os.fspath(text)):
        raise UserError(f"{text} must be a local path here. Copy the files, or mount the bucket.")
    return Path(text)


@contextlib.contextmanager
def translate_errors(path: Path | None = None) -> Iterator[None]:
    """Convert the block's GCS errors, which have no common base class, to `UserError`.

    Args:
        path: The path that the block accesses. With None, an error is classified by its class's package.
    """
    try:
        yield
    except Exception as error:
        is_remote = is_gcs_path(path) if path else type(error).__module__.startswith(_CLIENT_PACKAGES)
        if isinstance(error, UserError) or not is_remote:
            raise
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UserError(
            f"Cannot use {path or 'the bucket'}: {cause}. Check its name and your credentials."
        ) from error


def create_directory(directory: Path) -> None:
    """Create `directory` if it is local.

    GCS has no directories, and gcsfs's `mkdir` needs bucket permissions.
    """
    if not is_gcs_path(directory):
        directory.mkdir(parents=True, exist_ok=True)


def create_file_exclusively(path: Path, content: bytes) -> None:
    """Write `content` unless `path` exists. Exactly one of several concurrent callers writes the file."""
    with contextlib.suppress(FileExistsError):
        if is_gcs_path(path):
            from etils.epath.backend import fsspec_backend  # `epath.Path.open` does not support mode "xb".

            file = fsspec_backend.open(path, "xb")
        else:
            file = path.open("xb")
        with file:
            file.write(content)


def get_file_size(path: Path) -> int:
    return path.stat().length if is_gcs_path(path) else path.stat().st_size  # type: ignore[attr-defined]


def upload_directory(source: Path, target: Path, marker_name: str) -> None:
    """Replace a GCS directory with a copy of a local one.

    Args:
        source: The local directory.
        target: The GCS directory.
        marker_name: The file that is deleted first and uploaded last, so that it marks a complete copy.
    """
    remove_directory(target, marker_name)
    paths = [path for path in source.rglob("*") if path.is_file()]
    for path in sorted(paths, key=lambda path: path == source / marker_name):
        _copy_file(path, target / str(path.relative_to(source)))


def download_path(source: Path, target: Path) -> None:
    """Copy a GCS file or directory tree to the local path `target`."""
    if not source.is_dir():
        _copy_file(source, target)
        return
    for path in source.iterdir():
        # A GCS listing includes the directory's own placeholder object, which is not a file to download.
        if path.name != source.name or path.exists():
            download_path(path, target / path.name)


def remove_directory(directory: Path, marker_name: str) -> None:
    """Delete a GCS directory, starting with the file that marks it as complete."""
    (directory / marker_name).unlink(missing_ok=True)
    directory.rmtree(missing_ok=True)  # type: ignore[attr-defined]


@contextlib.contextmanager
def open_local_copy(path: Path) -> Iterator[Path]:
    """Yield `path` if it is local, and otherwise a temporary copy of the GCS file or directory."""
    if not is_gcs_path(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="lbpnet-") as temporary_directory:
        local_path = Path(temporary_directory) / path.name
        with translate_errors(path):
            download_path(path, local_path)
        yield local_path


def _copy_file(source: Path, target: Path) -> None:
    from etils import epath

    create_directory(target.parent)
    epath.Path(source).copy(target, overwrite=True)
