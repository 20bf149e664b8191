"""Parses a manifest: a table with the path, label and metadata of each image."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import SPLIT_ALIASES, fold_case, is_class_name, normalize_name
from lbpnet_jax.data.readers import labels
from lbpnet_jax.data.readers.directory_names import find_split_alias, resolve_split_names
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.tables import (
    MAX_TITLE_LINES,
    Table,
    TableRow,
    normalize_column_name,
    parse_table,
)
from lbpnet_jax.data.readers.tree_splits import find_split_directories
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError

_FILE_NAME_PATTERN = re.compile(r"\w[/\\]\w|\.\w{3,4}$")
_MISSING_VALUES = {"-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"}
# Each tuple lists the accepted column names in order of preference.
_PATH_COLUMNS = ("path", "file", "filename", "file_name", "filepath", "file_path", "image", "image_path")
_METADATA_COLUMNS = {
    "subject": ("subject", "subject_id", "person", "person_id", "user", "user_id", "identity", "client_id"),
    "session": ("session", "session_id"),
    "clip": ("clip", "clip_id", "video_id"),
    "finger": ("finger",),
    "sensor": ("sensor",),
    "attack_type": ("attack_type",),
}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "fold", "phase")
_BOOLEAN_SPLIT_COLUMNS = {
    "is_train": {True: "train", False: "test"},
    "is_test": {True: "test", False: "train"},
}


def parse_manifest(
    name: str, text: str, options: ReaderOptions, create_loader: Callable[[str], Callable[[], bytes]]
) -> list[Record]:
    """Convert each row of a manifest to a record. No image is opened.

    Args:
        name: The name of the file, for error messages.
        text: The decoded content, in any format that `parse_table` accepts.
        options: Supplies `live_label`, for numeric labels.
        create_loader: Returns `Record.load` for a listed path.

    Returns:
        The records in row order.

    Raises:
        UserError: If a required column is missing, or a row has an invalid path, label or split.
    """
    table = parse_table(name, text, (_PATH_COLUMNS, labels.LABEL_COLUMNS))
    if not table.has_header:
        _reject_incomplete_header(name, table, options)
        table = _infer_columns(name, table)
    if table.rows:
        _require_columns(name, table.columns)
    path_cells = table.get_column(table.find_column(_PATH_COLUMNS))
    paths = [cell and posixpath.normpath(cell.replace("\\", "/")) for cell in path_cells]
    label_column = table.find_column(("label", *labels.LABEL_COLUMNS))
    label_cells = table.get_column(label_column)
    classes = labels.parse_labels(
        name, label_cells, options, labels.LABEL_COLUMNS.get(label_column, ""), paths
    )
    splits = _parse_split_column(name, table) or _infer_splits_from_paths(paths)
    _validate_rows(name, table, paths, label_cells, classes)

    metadata = {
        field: _get_optional_column(table, table.find_column(aliases))
        for field, aliases in _METADATA_COLUMNS.items()
    }
    spoof_numbers = {
        labels.normalize_numeric_label(cell)
        for cell, is_live in zip(label_cells, classes, strict=True)
        if not is_live
    }
    records = []
    for index, (path, is_live) in enumerate(zip(paths, classes, strict=True)):
        subject = metadata["subject"][index]
        finger = metadata["finger"][index]
        clip = metadata["clip"][index]
        attack_type = metadata["attack_type"][index]
        # If there are several numeric spoof labels, each label identifies an attack type.
        if not attack_type and len(spoof_numbers) > 1:
            attack_type = label_cells[index]
        record = Record(
            path=path,
            live=bool(is_live),
            split=splits[index],
            subject=subject,
            # Prefix the finger and clip IDs with `subject`, because they may be unique only within a subject.
            finger=finger and f"{subject}/{finger}",
            clip=clip and f"{subject}/{'live' if is_live else 'spoof'}/{clip}",
            session=metadata["session"][index],
            sensor=metadata["sensor"][index],
            attack_type="" if is_live else attack_type,
            load=create_loader(path),
            cells=table.rows[index].cells,
        )
        records.append(record)
    return records


def _require_columns(name: str, columns: list[str]) -> None:
    """Raise a UserError that names the path or label column if `columns` lacks it."""
    required = {"path": _PATH_COLUMNS, "label": labels.LABEL_COLUMNS}
    missing = [column for column, aliases in required.items() if set(aliases).isdisjoint(columns)]
    if not missing:
        return
    descriptions = {"path": "path, with each image's file", "label": "label, with live or spoof"}
    raise UserError(
        f"{name} has no {' column and no '.join(missing)} column. "
        f"Its columns are: {format_truncated_list(columns, 10)}. "
        f"Add or rename a column: {'; '.join(descriptions[column] for column in missing)}."
    )


def _reject_incomplete_header(name: str, table: Table, options: ReaderOptions) -> None:
    """Raise a UserError if a table that was read as headerless has a header without a required column.

    A header is the last line above the data that names a known column. Above an unambiguous list of paths
    and labels, such a line is a title.
    """
    rows = [list(row.cells.values()) for row in table.rows]
    optional_columns = {*_SPLIT_COLUMNS, *_BOOLEAN_SPLIT_COLUMNS}.union(*_METADATA_COLUMNS.values())
    known_columns = {*optional_columns, *_PATH_COLUMNS, *labels.LABEL_COLUMNS}
    header: list[str] = []
    body = rows
    for index, cells in enumerate(rows[:MAX_TITLE_LINES]):
        if _has_file_name(cells) or any(map(labels.is_label, cells)):
            break
        columns = list(map(normalize_column_name, cells))
        if known_columns.intersection(columns):
            header = columns
            body = rows[index + 1 :]
    if not header:
        return
    first_row = next(filter(_has_file_name, body), [])
    allows_numeric_labels = options.live_label and optional_columns.isdisjoint(header)
    has_label = any(map(labels.is_label if allows_numeric_labels else is_class_name, first_row))
    is_title = len(first_row) == 2 or len(first_row) > len(header)
    if not (is_title and has_label):
        _require_columns(name, header)


def _has_file_name(cells: list[str]) -> bool:
    return any(map(_FILE_NAME_PATTERN.search, cells))


def _infer_columns(name: str, table: Table) -> Table:
    """Read each headerless row as a path and a label, in either order. A path may contain spaces."""
    body: dict[int, list[str]] = {}
    for row in table.rows:
        cells = list(row.cells.values())
        # Rows before the first row with a file name or a label are title lines, and are skipped.
        if body or _has_file_name(cells) or labels.is_label(cells[-1]):
            body[row.line_number] = cells
    first_row = next(iter(body.values()), [])
    if len(first_row) < 2 or all(map(labels.is_label, first_row[-2:])):
        raise UserError(
            f"{name} has no header row with the columns path, label, and is not a list of only those two. "
            "Add a header, with commas, semicolons or tabs between the names."
        )
    label_index = -1 if any(labels.is_label(cells[-1]) for cells in body.values()) else 0
    rows = []
    for line_number, cells in body.items():
        label = cells.pop(label_index)
        rows.append(TableRow(line_number, {"path": " ".join(cells), "label": label}))
    return Table(rows, ["path", "label"], has_header=True)


def _parse_split_column(name: str, table: Table) -> list[str] | None:
    """Return each row's split from the `split` column, or else from any column of only split names."""
    for column in sorted(table.columns, key=lambda column: column != "split"):
        cells = _get_optional_column(table, column)
        if column in _BOOLEAN_SPLIT_COLUMNS:
            numbers = list(map(labels.normalize_numeric_label, cells))
            if all(numbers):
                return [_BOOLEAN_SPLIT_COLUMNS[column][number != "0"] for number in numbers]
        get_alias = find_split_alias if column in _SPLIT_COLUMNS else normalize_name
        split_by_cell = {cell: SPLIT_ALIASES.get(get_alias(cell)) for cell in set(cells)}
        if all(split_by_cell.values()) and (column == "split" or len(split_by_cell) > 1):
            resolved_splits = resolve_split_names(split_by_cell)
            return [resolved_splits[cell] for cell in cells]
        is_likely_split = "train" in split_by_cell.values() and 1 < len(split_by_cell) <= 5
        if (column == "split" and any(cells)) or is_likely_split:
            invalid_cells = format_truncated_list(
                f"line {row.line_number} ({cell!r})"
                for row, cell in zip(table.rows, cells, strict=True)
                if not split_by_cell[cell]
            )
            raise UserError(
                f"In {name}, the {column} must be train, validation or test: see {invalid_cells}."
            )
    return None


def _infer_splits_from_paths(paths: list[str]) -> list[str]:
    """Return each path's split if all have a split directory, and otherwise empty strings."""
    directories = [tuple(path.split("/")[:-1]) for path in paths]
    distinct_directories = set(directories)
    matches = find_split_directories(distinct_directories)
    # At least two distinct splits are required, so that a common parent directory such as ~/dev is not parsed
    # as a split.
    if len(matches) < len(distinct_directories) or len({match.split for match in matches.values()}) < 2:
        return [""] * len(paths)
    return [matches[directory].split for directory in directories]


def _validate_rows(
    name: str, table: Table, paths: list[str], label_cells: list[str], classes: list[bool | None]
) -> None:
    """Raise one UserError that reports empty paths, repeated paths and invalid labels together."""
    first_line_by_path: dict[str, int] = {}
    violations: dict[str, list[str]] = defaultdict(list)
    for (line_number, _), path, cell, is_live in zip(table.rows, paths, label_cells, classes, strict=True):
        first_line = first_line_by_path.setdefault(path, line_number)
        if not path:
            violations["The path must not be empty"].append(f"line {line_number}")
        elif first_line != line_number:
            violations["List each image once"].append(f"lines {first_line} and {line_number} ({path})")
        if is_live is None:
            violations["The label must be live or spoof"].append(f"line {line_number} ({cell!r}, {path})")
    if violations:
        sentences = (
            f"{message}: see {format_truncated_list(lines)}." for message, lines in violations.items()
        )
        raise UserError(f"{name} has invalid rows. {' '.join(sentences)}")


def _get_optional_column(table: Table, column: str) -> list[str]:
    """Return a column's values, with "" in place of missing-value markers such as "N/A"."""
    return ["" if fold_case(cell) in _MISSING_VALUES else cell for cell in table.get_column(column)]
