"""Parses a comma-separated list of sources, and gives each a short unique name."""

import os
from pathlib import Path

from lbpnet_jax.data.readers.files import resolve_source
from lbpnet_jax.data.readers.source_reader import MANIFEST_FILE_NAME
from lbpnet_jax.errors import UserError


def resolve_named_sources(source: str | Path) -> dict[str, Path]:
    """Resolve the value of `data.source` or `--source`.

    Args:
        source: One path, or several separated by commas. An existing path is never split.

    Returns:
        The absolute paths by name. A name is the path's stem, prefixed with as many parent directory names
        as make all names unique: "x/data,y/data" gives "x-data" and "y-data".

    Raises:
        UserError: If a path does not exist or is repeated.
    """
    text = os.fspath(source)
    paths = []
    if "," in text and not Path(text).expanduser().exists():
        paths = [resolve_source(item.strip()) for item in text.split(",") if item.strip()]
    paths = paths or [resolve_source(source)]
    path_parts = [_strip_file_suffix(path).parts for path in paths]
    for length in range(1, max(map(len, path_parts)) + 1):
        names = ["-".join(parts[-length:]) for parts in path_parts]
        if len(set(names)) == len(names):
            return dict(zip(names, paths, strict=True))
    raise UserError(f"{source} lists one source twice. List each source once.")


def _strip_file_suffix(path: Path) -> Path:
    """Remove a file's extension. A manifest.csv is named after its directory."""
    if path.name.lower() == MANIFEST_FILE_NAME:
        return path.parent
    return path.with_suffix("") if path.is_file() else path
