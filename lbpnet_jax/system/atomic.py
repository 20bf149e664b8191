"""Atomic file writes: a crash or a full disk never leaves a partial file at the target path."""

import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lbpnet_jax.system import gcs


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device, or an alias of an open file such as /dev/stdout."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or bool(re.match(r"/dev/(std|fd/)|/proc/", str(path.absolute())))


@contextmanager
def open_atomic(path: Path) -> Iterator[io.BufferedWriter | io.BytesIO]:
    """Yield a binary file that replaces `path` only if the block raises no exception.

    Symbolic and hard links to the target are preserved. A stream is appended to directly.
    """
    if gcs.is_gcs_path(path):
        content = io.BytesIO()
        yield content
        with gcs.translate_errors(path):
            path.write_bytes(content.getvalue())
        return
    if is_stream(path):
        with path.open("ab") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    partial_path = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial_path.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists() and target.stat().st_nlink > 1:  # A rename would detach the other hard links.
            shutil.copyfile(partial_path, target)
        else:
            partial_path.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial_path)):
            error.filename = str(path)
        raise
    finally:
        if partial_path.exists():
            partial_path.unlink()


def write_atomic(path: Path, content: bytes | str) -> None:
    """Write `content` with `open_atomic`. Text is encoded as UTF-8."""
    with open_atomic(path) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
