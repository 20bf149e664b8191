"""Hugging Face's imagefolder and videofolder formats.

    train/metadata.csv, validation/metadata.csv, test/metadata.csv    or one at the root; or metadata.jsonl

A table is a manifest whose path column is `file_name`. The variant with class directories and no labels in a
table is an ordinary directory tree.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader
from lbpnet_jax.data.dataset_readers.split_tables import read_split_tables
from lbpnet_jax.data.readers import tables
from lbpnet_jax.data.readers.directory_names import infer_class_label
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.labels import LABEL_COLUMNS
from lbpnet_jax.data.readers.manifest import parse_manifest
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.tree import read_directory_tree
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

NAME = "imagefolder"

_TABLE_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_GROUP_FIELDS = ("subject", "finger", "session", "clip", "sensor")


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read every metadata table.

    Raises:
        UserError: If a table is invalid, or neither a text table nor the directories give the labels.
    """
    table_files = [file for file in files if file.parts[-1] in _TABLE_NAMES]
    if not table_files:
        return None
    directory_names = {name for file in files for name in file.parts[:-1]}
    has_class_directories = any(infer_class_label(name) is not None for name in directory_names)
    parse = partial(_parse_metadata, options=options, has_class_directories=has_class_directories)
    dataset = read_split_tables(NAME, files, table_files, parse)
    if dataset is None or options.layout or any(record.subject for record in dataset.records):
        return dataset
    return _add_directory_groups(dataset, options) if _is_class_tree(dataset.records) else dataset


def _is_class_tree(records: Sequence[Record]) -> bool:
    """Return whether both classes have directories, and each record is under those of exactly one."""
    label_sets = {
        frozenset(map(infer_class_label, record.path.split("/")[:-1])) - {None} for record in records
    }
    return label_sets == {frozenset([True]), frozenset([False])}


def _add_directory_groups(dataset: Dataset, options: ReaderOptions) -> Dataset:
    """Fill empty `_GROUP_FIELDS` from the directory reader, so that a generated split separates subjects."""
    files = [
        SourceFile(("", *record.path.split("/")), record.load, location="") for record in dataset.records
    ]
    tree = read_directory_tree(files, options)
    records = []
    for record, tree_record in zip(dataset.records, tree.records, strict=True):
        groups = {name: getattr(record, name) or getattr(tree_record, name) for name in _GROUP_FIELDS}
        records.append(dataclasses.replace(record, **groups))
    return dataclasses.replace(
        dataset, records=records, notes=tree.notes, has_inferred_subjects=tree.has_inferred_subjects
    )


def _parse_metadata(file: SourceFile, options: ReaderOptions, has_class_directories: bool) -> Dataset | None:
    if file.suffix == ".parquet":
        if has_class_directories:
            return None
        raise UserError(f"{file.full_path} is not a text table. Replace it with a metadata.csv.")
    text = tables.read_source_text(file)
    if has_class_directories:
        table = tables.parse_table(file.full_path, text, (["file_name"], LABEL_COLUMNS))
        if not (table.find_column(["file_name"]) and table.find_column(LABEL_COLUMNS)):
            return None
    return Dataset(NAME, parse_manifest(file.full_path, text, options, lambda _: bytes))


READER = DatasetReader(read_tree)
