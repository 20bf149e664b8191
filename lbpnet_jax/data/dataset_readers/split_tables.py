"""Reads an export with one table in each split's directory, whose paths are relative to that directory."""

import dataclasses
import posixpath
from collections.abc import Callable, Sequence

from lbpnet_jax.data.readers.file_index import FileIndex
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.tree_splits import find_split_directories
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError


def read_split_tables(
    name: str,
    files: Sequence[SourceFile],
    table_files: Sequence[SourceFile],
    parse_table_file: Callable[[SourceFile], Dataset | None],
) -> Dataset | None:
    """Concatenate the tables, and resolve their paths.

    Args:
        name: The name of the result.
        files: The source's files.
        table_files: The tables among `files`.
        parse_table_file: Returns a table's records, without `load`, or None if it has another format.

    Returns:
        The data set, or None if no table has the format. A record without a split gets its directory's.

    Raises:
        UserError: If two tables list one file.
    """
    datasets = {file: parse_table_file(file) for file in table_files}
    if not any(datasets.values()):
        return None
    index = FileIndex(files, table_files[0].source_root)
    split_directories = find_split_directories({file.parts[1:-1] for file in table_files})
    records: dict[str, Record] = {}
    skip_reasons = {}
    for table_file, dataset in datasets.items():
        if dataset is None:
            continue
        directory = posixpath.dirname(table_file.path)
        split_directory = split_directories.get(table_file.parts[1:-1])
        default_split = split_directory.split if split_directory else ""
        for path, reason in dataset.skip_reasons.items():
            skip_reasons[posixpath.join(directory, path)] = reason
        for record in dataset.records:
            file = index.resolve_path(posixpath.normpath(posixpath.join(directory, record.path)))
            if file.path in records:
                raise UserError(f"{table_file.full_path} lists {file.path} again. List each image once.")
            records[file.path] = dataclasses.replace(
                record, path=file.path, split=record.split or default_split, load=file.read
            )
    return Dataset(name, list(records.values()), skip_reasons=skip_reasons)
