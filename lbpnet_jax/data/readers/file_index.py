"""Resolves the paths that a table lists to the files of a source."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from lbpnet_jax.data.name_aliases import fold_case
from lbpnet_jax.data.readers.files import SourceFile, create_source_file


class FileIndex:
    """A lookup of files by path. A case-insensitive fallback supports tables that were written on Windows.

    Args:
        files: The files to index by `SourceFile.path`.
        base_directory: The directory or zip that those paths are relative to.
    """

    def __init__(self, files: Iterable[SourceFile], base_directory: Path) -> None:
        self._file_by_path = {file.path: file for file in files}
        self._base_directory = base_directory

    @functools.cached_property
    def _file_by_folded_path(self) -> dict[str, SourceFile]:
        return {fold_case(path): file for path, file in self._file_by_path.items()}

    def resolve_path(self, path: str) -> SourceFile:
        """Return the indexed file for `path`, or else one on disk, whose `read` raises if it is missing."""
        relative_path = path
        if path.startswith(("/", "..")):
            relative_path = os.path.relpath(self._base_directory / path, self._base_directory)
        return (
            self._file_by_path.get(relative_path)
            or self._file_by_folded_path.get(fold_case(relative_path))
            or create_source_file(self._base_directory / path, ("", path))
        )
