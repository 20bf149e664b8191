"""Reads score tables in any delimited format, and writes the PAD CSV format of Idiap's bob toolbox."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lbpnet_jax.data.readers.labels import LABEL_COLUMNS, is_label, normalize_numeric_label, parse_labels
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.tables import Table, TableRow, normalize_column_name, parse_table, read_text
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.evaluation.formatting import format_csv, unescape_csv_cell
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.migrations import migrate_reason_to_code
from lbpnet_jax.system import atomic

_SCORE_COLUMNS = ("score", "scores", "liveness_score", "live_score", "y_score", "probability", "prob")
_MISSING_VALUES = ("", "na", "<na>", "n/a", "#n/a", "null", "none")
# The outputs of `normalize_numeric_label` for binary labels. A non-numeric label normalizes to "".
_BINARY_LABELS = ("", "0", "1", "-1")
_DEFAULT_OPTIONS = ReaderOptions(is_from_config=False)
_NUMBER_PATTERN = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
# The negative lookahead excludes numbers such as 1,234, whose comma may be a thousands separator.
_DECIMAL_COMMA_PATTERN = re.compile(r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+([eE][-+]?\d+)?")
_SWAP_SEPARATORS = str.maketrans(",.", ".,")


class _ScoreTable(NamedTuple):
    """A table with the names of its label and score columns. A name is "" if that column was not found."""

    table: Table
    label_column: str
    score_column: str


def write_scores(path: Path, score_set: ScoreSet, manifest_columns: Iterable[str] = ()) -> None:
    """Write bob's five columns, each further column in which some row has a value, and `manifest_columns`."""
    records = score_set.records
    columns: dict[str, Sequence[object]] = {
        "claimed_id": [record.subject for record in records],
        "test_label": [record.path for record in records],
        "is_bonafide": [record.live for record in records],
        "attack_type": [record.attack_type for record in records],
        "score": score_set.scores.tolist(),
    }
    optional_columns = {
        "clip": [record.clip for record in records],
        "sensor": [record.sensor for record in records],
        "source": [record.source for record in records],
        "reason": score_set.reasons,
        "reason_code": score_set.reason_codes,
        "frame_scores": [" ".join(map(repr, scores)) for scores in score_set.frame_scores],
    }
    columns |= {name: cells for name, cells in optional_columns.items() if any(cells)}
    for name in map(normalize_column_name, manifest_columns):
        columns.setdefault(name, [record.get_column_value(name) for record in records])
    rows = zip(*columns.values(), strict=True)
    atomic.write_atomic(path, format_csv([list(columns), *rows]))


def read_scores(path: Path, reader_options: ReaderOptions = _DEFAULT_OPTIONS) -> ScoreSet:
    """Read a table that has a label and a score in each row.

    Args:
        path: A CSV, whitespace-separated or JSON file, with or without a header.
        reader_options: `reader_options.live_label` resolves ambiguous labels, such as 0 and 1.

    Returns:
        The scores. A row with an empty or NaN score is unassessed.

    Raises:
        UserError: If the file is empty, its columns cannot be identified, or a label or score is invalid.
    """
    table, label_column, score_column = _read_score_table(path)
    label_cells = table.get_column(label_column)
    implied_label = LABEL_COLUMNS.get(label_column) or ""
    numeric_labels = set(map(normalize_numeric_label, set(label_cells)))
    if not implied_label and not reader_options.live_label and numeric_labels == {"1", "-1"}:
        implied_label = "1"  # In bob's two-column format, 1 is the positive class and -1 the negative.
    labels = parse_labels(str(path), label_cells, reader_options, implied_label)
    has_decimal_comma = any(map(_DECIMAL_COMMA_PATTERN.fullmatch, table.get_column(score_column)))

    records = []
    scores = []
    reasons = []
    reason_codes = []
    frame_scores = []
    for (line_number, row), is_live in zip(table.rows, labels, strict=True):
        location = f"{path}, line {line_number}"
        if is_live is None or (implied_label and not _is_binary_label(row[label_column])):
            raise UserError(
                f"{location}: {label_column} must be True or False, or live or spoof, "
                f"not {row.get(label_column)!r}."
            )
        score = _parse_score(row.get(score_column, ""), has_decimal_comma, location)
        records.append(_parse_record(row, is_live))
        scores.append(score)
        frame_scores.append(_parse_frame_scores(row.get("frame_scores", ""), has_decimal_comma, location))
        if math.isnan(score):
            reasons.append(unescape_csv_cell(row.get("reason", "")) or "no score")
            reason_codes.append(_parse_reason_code(row))
        else:
            reasons.append("")
            reason_codes.append(ReasonCode.NONE)
    return ScoreSet(records, np.array(scores), reasons, reason_codes, frame_scores)


def _read_score_table(path: Path) -> _ScoreTable:
    table = parse_table(str(path), read_text(path), (LABEL_COLUMNS, _SCORE_COLUMNS))
    if not table.rows:
        raise UserError(f"{path} has no scores.")
    if table.has_header:
        result = _ScoreTable(table, table.find_column(LABEL_COLUMNS), table.find_column(_SCORE_COLUMNS))
    else:
        result = _infer_columns(table)
    if not (result.label_column and result.score_column):
        raise UserError(
            f"{path} has no header row with the columns is_bonafide, score, and its label and score columns "
            "cannot be inferred. Add a header, with commas, semicolons or tabs between the names."
        )
    return result


def _infer_columns(table: Table) -> _ScoreTable:
    """Drop a headerless table's title rows, and infer its label and score columns from the cell values."""
    rows = list(itertools.dropwhile(lambda row: not any(map(_is_data_cell, row.cells.values())), table.rows))
    table = table._replace(rows=rows)
    distinct_cells = {column: set(table.get_column(column)) for column in table.columns}
    label_columns = []
    numeric_columns = []
    for column, cells in distinct_cells.items():
        if all(is_label(cell) and _is_binary_label(cell) for cell in cells):
            label_columns.append(column)
        elif sum(bool(_NUMBER_PATTERN.fullmatch(cell)) for cell in cells) >= len(cells) / 2:
            numeric_columns.append(column)

    # Detect bob's four-column format: claimed identity, real identity, path and score.
    if table.columns[3:] == numeric_columns[-1:] == ["3"] and not label_columns:
        labeled_rows = [
            TableRow(
                line_number, {"claimed_id": row["0"], "is_bonafide": str(row["0"] == row.get("1")), **row}
            )
            for line_number, row in rows
        ]
        if len({row["is_bonafide"] for _, row in labeled_rows}) == 2:
            return _ScoreTable(table._replace(rows=labeled_rows), "is_bonafide", "3")

    # With several numeric columns, discard the all-integer columns as row numbers or subject IDs.
    if len(numeric_columns) > 1:
        numeric_columns = [
            name for name in numeric_columns if not all(map(str.isdecimal, distinct_cells[name]))
        ]
    if len(label_columns) == len(numeric_columns) == 1:
        return _ScoreTable(table, label_columns[0], numeric_columns[0])
    return _ScoreTable(table, "", "")


def _is_data_cell(cell: str) -> bool:
    return is_label(cell) or bool(_NUMBER_PATTERN.fullmatch(cell))


def _is_binary_label(cell: str) -> bool:
    return normalize_numeric_label(cell) in _BINARY_LABELS


def _parse_record(row: Mapping[str, str], is_live: bool) -> Record:
    def get_first_cell(*columns: str) -> str:
        cell = unescape_csv_cell(next(filter(None, map(row.get, columns)), ""))
        return "" if cell in ("NA", "<NA>") else cell

    return Record(
        path=get_first_cell("test_label", "path", "file", "filename", "image"),
        live=is_live,
        subject=get_first_cell("claimed_id", "subject", "subject_id"),
        clip=get_first_cell("clip", "video_key"),
        split=get_first_cell("split"),
        session=get_first_cell("session"),
        sensor=get_first_cell("sensor"),
        source=get_first_cell("source"),
        attack_type="" if is_live else get_first_cell("attack_type"),
        cells={column: unescape_csv_cell(cell) for column, cell in row.items()},
    )


def _parse_score(cell: str, has_decimal_comma: bool, location: str) -> float:
    if cell.lower() in _MISSING_VALUES:
        return math.nan
    try:
        score = float(cell.translate(_SWAP_SEPARATORS) if has_decimal_comma else cell)
        if not math.isinf(score):
            return score
    except ValueError:
        pass
    example = "0,25, as the file has decimal commas" if has_decimal_comma else "0.25"
    raise UserError(
        f"{location}: cannot read the score {cell!r}. "
        f"Leave it empty, or write a finite number like {example}."
    )


def _parse_frame_scores(cell: str, has_decimal_comma: bool, location: str) -> tuple[float, ...]:
    """Parse space-separated scores. A spreadsheet that saves decimal commas leaves this text unchanged."""
    items = unescape_csv_cell(cell).split()
    scores = (_parse_score(item, has_decimal_comma and "," in item, location) for item in items)
    return tuple(score for score in scores if not math.isnan(score))


def _parse_reason_code(row: Mapping[str, str]) -> ReasonCode:
    """Return the row's reason code, or NONE for another tool's code."""
    code = row.get("reason_code") or migrate_reason_to_code(row.get("reason", ""))
    return ReasonCode(code) if code in ReasonCode else ReasonCode.NONE
