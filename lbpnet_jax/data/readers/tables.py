"""Parses CSV, TSV, whitespace-separated and JSON tables, detecting the encoding, delimiter and header."""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lbpnet_jax.data.name_aliases import SPLIT_ALIASES, fold_case, is_class_name, normalize_name
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.system import gcs

MAX_TABLE_BYTES = 2**29
MAX_TITLE_LINES = 100

# The delimiters in order of preference. Comma and space are last, because a comma can be a decimal separator
# and a space can be part of a file name.
_DELIMITERS = "\t;|, "
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_CellsByLine = dict[int, list[str]]


class TableRow(NamedTuple):
    """One data row.

    Attributes:
        line_number: The row's first line in the file, or its position in a JSON table. Starts at 1.
        cells: The whitespace-stripped values, by column name.
    """

    line_number: int
    cells: dict[str, str]


class Table(NamedTuple):
    """A parsed table.

    Attributes:
        rows: The data rows, without blank lines and repeated headers.
        columns: The column names in snake case. Without a header, they are "0", "1" and so on.
        has_header: Whether the file names its columns.
    """

    rows: list[TableRow]
    columns: list[str]
    has_header: bool

    def find_column(self, names: Iterable[str]) -> str:
        """Return the first of `names` that is a column, or "" if none is."""
        return next((name for name in names if name in self.columns), "")

    def get_column(self, column: str) -> list[str]:
        """Return each row's value in `column`, with "" for a missing value."""
        return [cells.get(column, "") for _, cells in self.rows]


def parse_table(name: str, text: str, required_columns: Sequence[Collection[str]]) -> Table:
    """Parse delimited text or JSON.

    Args:
        name: The name of the file, for error messages.
        text: The decoded content.
        required_columns: The aliases of each required column. The header is the first line that has an
            alias of every one. Without such a line, the table has no header.

    Returns:
        The table, without any title lines above the header.

    Raises:
        UserError: If the syntax is invalid, a column name repeats, or a row has too many cells.
    """
    if re.match(r"\s*(\{|\[\s*[\[{])", text):
        return _parse_json_table(name, text)
    lines = io.StringIO(text, newline=None).readlines()
    for index in range(min(len(lines), MAX_TITLE_LINES)):
        delimiter = _find_header_delimiter(lines, index, required_columns)
        if delimiter:
            return _parse_table_with_header(name, lines, index, delimiter)
    return _parse_headerless_table(name, lines)


def normalize_column_name(cell: str) -> str:
    """Convert a header cell to the form in `Table.columns`: "Attack type" gives "attack_type"."""
    return re.sub(r"[\W_]+", "_", fold_case(cell)).strip("_")


def read_path_list(path: Path) -> list[Path]:
    """Read a text file with one image path on each line.

    Returns:
        The listed paths. Relative ones are joined to the directory of `path`.

    Raises:
        UserError: If the file is unreadable, is empty or lists a directory.
    """
    names = (line.strip().strip('"').replace("\\", "/") for line in read_text(path).splitlines())
    paths = [path.parent / name for name in names if name]
    if not paths:
        raise UserError(f"{path} names no file. Put one image path on each line.")
    # Expanding a directory would misalign the output rows with the lines of the list.
    directory = next(filter(os.path.isdir, paths), None)
    if directory:
        raise UserError(f"{path} names the directory {directory}. Put one image path on each line.")
    return paths


def read_text(path: Path) -> str:
    """Read a local or Google Cloud Storage file, and decode it with `decode_text`.

    Raises:
        UserError: If the file is unreadable, is larger than `MAX_TABLE_BYTES` or is not text.
    """
    try:
        if gcs.get_file_size(path) > MAX_TABLE_BYTES:
            raise UserError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit for a table. Split it.")
        return decode_text(str(path), path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or 'No such file'}. Check the path.") from error


def read_source_text(file: SourceFile) -> str:
    """Read a table in a directory or a zip, and decode it with `decode_text`.

    Raises:
        UserError: If the file is unreadable, is too large or is not text.
    """
    try:
        return decode_text(file.full_path, file.read())
    except Unassessable as error:
        raise UserError(f"{file.full_path} is {error}.") from None


def decode_text(name: str, content: bytes) -> str:
    """Decode the `content` of the file `name` as UTF-8, UTF-16, UTF-32 or Windows-1252, preferring UTF-8.

    Raises:
        UserError: If `content` is a workbook or an archive, or is in none of these encodings.
    """
    from charset_normalizer import from_bytes

    if content.startswith(_WORKBOOK_SIGNATURES):
        raise UserError(f"{name} is a workbook or an archive, not a text table. Save it as CSV.")
    # `threshold` disables the natural-language plausibility test, which lists of file names would fail.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=float("inf"))
    if not matches:
        raise UserError(f"{name} is not text in a known encoding. Save it as CSV in UTF-8.")
    return str(min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset))


def _find_header_delimiter(lines: list[str], index: int, required_columns: Sequence[Collection[str]]) -> str:
    """Return the delimiter that parses `lines[index]` as a header row, or "" if no delimiter does."""
    next_line = lines[index + 1] if index + 1 < len(lines) else ""
    for delimiter in _DELIMITERS:
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([lines[index][:10_000]], delimiter=delimiter, skipinitialspace=True))
            columns = set(map(normalize_column_name, cells))
            is_title = delimiter == " " and len(cells) > len(next_line.split())
            if all(columns.intersection(aliases) for aliases in required_columns) and not is_title:
                return delimiter
    return ""


def _parse_table_with_header(name: str, lines: list[str], header_index: int, delimiter: str) -> Table:
    parsed_lines = _parse_csv_lines(name, lines, header_index, delimiter)
    _, header = next(parsed_lines)
    columns = list(map(normalize_column_name, header))
    repeated_columns = {column for column in columns if column and columns.count(column) > 1}
    if repeated_columns:
        raise UserError(f"{name} has two columns named {min(repeated_columns)}. Rename or delete one.")
    body = {line_number: cells for line_number, cells in parsed_lines if any(cells)}
    if body and all(len(cells) == len(columns) + 1 and cells[0].isdecimal() for cells in body.values()):
        columns.insert(0, "")  # R's `write.table` writes a row number column without a header cell.
    rows = []
    for line_number, cells in body.items():
        if any(cells[len(columns) :]):
            raise UserError(
                f"{name}, line {line_number} has more cells than the header. "
                f"Quote cells that contain {delimiter!r}."
            )
        row = dict(zip(columns, cells + [""] * len(columns), strict=False))
        row.pop("", None)
        is_repeated_header = all(normalize_column_name(cell) == column for column, cell in row.items())
        if not is_repeated_header:
            rows.append(TableRow(line_number, row))
    return Table(rows, list(filter(None, columns)), has_header=True)


def _parse_headerless_table(name: str, lines: list[str]) -> Table:
    """Parse `lines` with the first delimiter that occurs in over 90% of them, skipping # comment lines."""
    lines = ["" if line.startswith("#") else line for line in lines]
    data_lines = [line for line in lines if line.strip()]
    frequent_delimiters = (
        delimiter
        for delimiter in _DELIMITERS
        if sum(delimiter in line for line in data_lines) > 0.9 * len(data_lines)
    )
    body = {}
    for line_number, cells in _parse_csv_lines(name, lines, 0, next(frequent_delimiters, " ")):
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            body[line_number] = cells
    return _create_headerless_table(body)


def _create_headerless_table(body: _CellsByLine) -> Table:
    column_count = max(map(len, body.values()), default=0)
    columns = list(map(str, range(column_count)))
    rows = [TableRow(number, dict(zip(columns, cells, strict=False))) for number, cells in body.items()]
    return Table(rows, columns, has_header=False)


def _parse_csv_lines(
    name: str, lines: list[str], start_index: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each CSV record. A quoted cell may span several lines."""
    reader = csv.reader(lines[start_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = start_index + 1
    try:
        for cells in reader:
            yield line_number, [cell.replace("\0", "").strip() for cell in cells]
            line_number = start_index + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {line_number} cannot be read ({error}). Check its quotation marks."
        ) from error


def _parse_json_table(name: str, text: str) -> Table:
    """Parse JSON Lines, an array of objects or of arrays, or an object (see `_flatten_json_object`)."""
    lines = [line for line in text.splitlines() if line.strip()]
    is_json_lines = len(lines) > 1 and all(re.fullmatch(r"\s*\{.*\}\s*", line) for line in lines)
    try:
        content = list(map(json.loads, lines)) if is_json_lines else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not valid JSON: {error}.") from None
    entries = _flatten_json_object(content) if isinstance(content, dict) else content
    if all(isinstance(entry, list) for entry in entries):
        body = {number: list(map(_format_json_value, entry)) for number, entry in enumerate(entries, 1)}
        return _create_headerless_table(body)
    if not all(isinstance(entry, dict) for entry in entries):
        raise UserError(f"{name} mixes objects with other values. Use one object for each image.")
    rows = []
    for number, entry in enumerate(entries, 1):
        cells = {normalize_column_name(key): _format_json_value(value) for key, value in entry.items()}
        rows.append(TableRow(number, cells))
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    return Table(rows, columns, has_header=True)


def _flatten_json_object(content: dict[str, Any]) -> list[Any]:
    """Return one object per sample, from arrays keyed by class or split, or from values keyed by path."""
    arrays = {key: value for key, value in content.items() if isinstance(value, list)}
    if not arrays:
        return [{"path": path} | _wrap_scalar(value, "label") for path, value in content.items()]
    entries = []
    for key, array in arrays.items():
        shared_cells = {}
        if is_class_name(key):
            shared_cells["label"] = key
        elif normalize_name(key) in SPLIT_ALIASES:
            shared_cells["split"] = key
        entries += [_wrap_scalar(value, "path") | shared_cells for value in array]
    return entries


def _wrap_scalar(value: object, column: str) -> dict[str, Any]:
    return value if isinstance(value, dict) else {column: value}


def _format_json_value(value: object) -> str:
    return "" if value is None else str(value).strip()
