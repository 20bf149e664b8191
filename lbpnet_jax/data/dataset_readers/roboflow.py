"""Roboflow's CSV exports, which have one table in each of train/, valid/ and test/.

_classes.csv        Multi-label classification: `filename`, and a column of 0 and 1 for each class
_annotations.csv    TensorFlow object detection: `filename` and `class` for each box. Boxes are unused.
"""

import posixpath
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader, detect_tree
from lbpnet_jax.data.dataset_readers.split_tables import read_split_tables
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers import tables
from lbpnet_jax.data.readers.directory_names import extract_attack_type, infer_class_label
from lbpnet_jax.data.readers.files import SourceFile, list_files
from lbpnet_jax.data.readers.labels import normalize_numeric_label
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

NAME = "roboflow"

_TABLE_NAMES = ("_classes.csv", "_annotations.csv")
_PATH_COLUMN = "filename"
_UNLABELED_CLASS = "unlabeled"

_ClassesByPath = dict[str, set[str]]


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read every table. An image with no class, or with both live and spoof classes, is skipped.

    Raises:
        UserError: If a table is invalid, or the live class is neither evident nor `options.live_label`.
    """
    table_files = [file for file in files if file.parts[-1] in _TABLE_NAMES]
    return read_split_tables(NAME, files, table_files, partial(_parse_table_file, options=options))


def read_subset(source: Path, options: ReaderOptions) -> Dataset | None:
    """Read the directory of one table."""
    return detect_tree(list_files(source.parent), options, [READER]) if source.name in _TABLE_NAMES else None


def _parse_table_file(file: SourceFile, options: ReaderOptions) -> Dataset | None:
    table = tables.parse_table(file.full_path, tables.read_source_text(file), [[_PATH_COLUMN]])
    if _PATH_COLUMN not in table.columns:
        return None
    if not table.rows:
        raise UserError(f"{file.full_path} has no rows. Export the data again, or delete this split.")
    classes_by_path = _parse_rows(file.full_path, table)
    class_names = set().union(*classes_by_path.values())
    live_classes = _select_live_classes(file.full_path, class_names, options)
    records = []
    skip_reasons = {}
    for path, classes in classes_by_path.items():
        if not classes:
            skip_reasons[path] = "unlabeled"
        elif classes <= live_classes:
            records.append(Record(path, live=True))
        elif classes & live_classes:
            skip_reasons[path] = "labeled both live and spoof"
        else:
            attack_type = "+".join(sorted(set(map(_get_attack_type, classes)) - {""}))
            records.append(Record(path, live=False, attack_type=attack_type))
    return Dataset(NAME, records, skip_reasons=skip_reasons)


def _parse_rows(name: str, table: tables.Table) -> _ClassesByPath:
    """Return each image's classes, in the form of column names. An image may have several rows."""
    classes_by_path: _ClassesByPath = {}
    for row in table.rows:
        path = row.cells[_PATH_COLUMN].replace("\\", "/")
        if not path:
            raise UserError(f"{name}, line {row.line_number} has no filename. Complete or delete the row.")
        if "class" in table.columns:
            classes = {tables.normalize_column_name(row.cells["class"])}
        else:
            classes = _parse_class_columns(name, row)
        classes_by_path.setdefault(posixpath.normpath(path), set()).update(classes - {"", _UNLABELED_CLASS})
    return classes_by_path


def _parse_class_columns(name: str, row: tables.TableRow) -> set[str]:
    flags = {
        column: normalize_numeric_label(cell) for column, cell in row.cells.items() if column != _PATH_COLUMN
    }
    for column, flag in flags.items():
        if flag not in ("0", "1"):
            raise UserError(
                f"{name}, line {row.line_number} has {row.cells[column]!r} for the class {column}. "
                "Expected 0 or 1."
            )
    return {column for column, flag in flags.items() if flag == "1"}


def _select_live_classes(name: str, class_names: Collection[str], options: ReaderOptions) -> set[str]:
    """Return the live classes: by name if every name is live or spoof, and otherwise `options.live_label`."""
    is_live_by_class = {class_name: infer_class_label(class_name) for class_name in class_names}
    named_live_classes = {class_name for class_name, is_live in is_live_by_class.items() if is_live}
    if None not in is_live_by_class.values():
        return named_live_classes
    live_class = tables.normalize_column_name(options.live_label)
    if live_class in class_names:
        return named_live_classes | {live_class}
    flag = options.format_flag("live_label", min(named_live_classes, default="CLASS"))
    raise UserError(
        f"{name} has the classes {format_truncated_list(sorted(class_names), 10)}. "
        f"Name the live one with {flag}, and each other class is then an attack type."
    )


def _get_attack_type(class_name: str) -> str:
    return class_name if infer_class_label(class_name) is None else extract_attack_type(class_name)


READER = DatasetReader(read_tree, read_subset)
