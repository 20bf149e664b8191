"""Atomic replacement of a directory, on a local file system or in Google Cloud Storage."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lbpnet_jax.system import gcs


@contextlib.contextmanager
def stage_directory(target: Path, *, scratch_name: str, marker_name: str) -> Iterator[Path]:
    """Build a directory at a temporary path, and publish it as `target` only if the block succeeds.

    A killed process leaves `target` complete or absent. The caller must exclude concurrent writers.

    Args:
        target: The directory to create or replace. If it is local, its parent must exist.
        scratch_name: For a local `target`, the name of the sibling directory that contains the staging
            path. It is deleted on entry, in case a killed process left it, and on exit.
        marker_name: For a `target` in a bucket, which has no atomic rename, the file that is deleted first
            and uploaded last. Readers must treat a directory without it as absent.

    Yields:
        A local path at which the block must create the directory. Its siblings are deleted on exit.

    Raises:
        OSError: If a local rename fails.
        UserError: If an upload fails.
    """
    if gcs.is_gcs_path(target):
        with tempfile.TemporaryDirectory(prefix="lbpnet-") as temporary_directory:
            staging_path = Path(temporary_directory) / "new"
            yield staging_path
            with gcs.translate_errors(target):
                gcs.upload_directory(staging_path, target, marker_name)
        return
    scratch_directory = target.parent.resolve() / scratch_name
    shutil.rmtree(scratch_directory, ignore_errors=True)
    scratch_directory.mkdir(exist_ok=True)
    try:
        staging_path = scratch_directory / "new"
        yield staging_path
        if target.exists():
            target.rename(scratch_directory / "replaced")
        staging_path.rename(target)
    finally:
        shutil.rmtree(scratch_directory, ignore_errors=True)
