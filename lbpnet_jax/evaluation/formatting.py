"""Formatting of rates, and escaping of user-supplied text for terminals, CSV, Markdown and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

METRIC_NAMES = {
    "eer": "EER",
    "auc": "AUC",
    "accuracy": "Accuracy",
    "hter": "HTER",
    "far": "FAR",
    "frr": "FRR",
    "apcer": "APCER",
    "bpcer": "BPCER",
    "acer": "ACER",
    "apnrr": "APNRR",
    "bpnrr": "BPNRR",
    "bpcer10": "BPCER10",
    "bpcer20": "BPCER20",
    "bpcer100": "BPCER100",
}
SYNTHETIC_DATA_NOTE = "Synthetic data: these results do not apply to real faces or fingerprints."

_LATEX_ESCAPES = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # LaTeX parses an unbraced "[" or "*" after a row terminator as the terminator's argument.
    "*": "{*}",
    "±": r"$\pm$",
}
# Matches Markdown syntax characters. An underscore between alphanumeric characters is not emphasis, so names
# such as `batch_size` stay unescaped.
_MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<|&$~]|(?<![^\W_])_|_(?![^\W_])")


def format_rate(value: float | None, metric: str = "") -> str:
    """Format `value` as a percentage, as a fraction if `metric` ends in "auc", or as "-" if it is None."""
    if value is None:
        return "-"
    return f"{value:.4f}" if metric.endswith("auc") else f"{value:.2%}"


def format_reference_rate(value: float | None, metric: str = "") -> str:
    """Format `value` like `format_rate`, at the lower precision that the papers report."""
    if value is None:
        return "-"
    return f"{value:.3f}" if metric.endswith("auc") else f"{round(100 * value, 2)}%"


def replace_control_characters(text: str) -> str:
    """Replace line breaks and other non-printable characters, which corrupt terminals and tables."""
    return "".join(character if character.isprintable() else " " for character in text)


def is_formula(cell: str) -> bool:
    """Return whether a spreadsheet would evaluate `cell` as a formula."""
    return cell.startswith(("=", "+", "-", "@", "\t", "\r"))


def format_csv(rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as CSV. Strings that a spreadsheet would evaluate are prefixed with an apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_csv_cell, row) for row in rows)
    return buffer.getvalue()


def _escape_csv_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and is_formula(cell.lstrip("'")) else cell


def unescape_csv_cell(cell: str) -> str:
    """Remove the apostrophe that `format_csv` adds."""
    return cell[1:] if cell.startswith("'") and is_formula(cell.lstrip("'")) else cell


def escape_markdown(text: str) -> str:
    return _MARKDOWN_MARKUP.sub(r"\\\g<0>", replace_control_characters(text))


def escape_latex(text: str) -> str:
    return replace_control_characters(text).translate(str.maketrans(_LATEX_ESCAPES))
