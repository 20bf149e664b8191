"""Rendering of a text table as Markdown and LaTeX."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from lbpnet_jax.evaluation.formatting import escape_latex, escape_markdown, replace_control_characters
from lbpnet_jax.system import atomic


class TextTable(NamedTuple):
    """A table of unescaped text. The first two columns are left-aligned, and the others right-aligned.

    Attributes:
        title: The heading or caption.
        header: The column titles.
        rows: The cells of each row.
        notes: Sentences below the table.
        warnings: Further notes in Markdown, and comments in LaTeX.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    warnings: Sequence[str] = ()


def write_table(stem: Path, table: TextTable) -> str:
    """Write `table` to `stem` with the suffixes .md and .tex, and return the Markdown."""
    markdown = _format_markdown(table)
    atomic.write_atomic(stem.with_suffix(".md"), markdown)
    atomic.write_atomic(stem.with_suffix(".tex"), _format_latex(table))
    return markdown


def _format_markdown(table: TextTable) -> str:
    header = [escape_markdown(cell) for cell in table.header]
    rows = [[escape_markdown(cell) for cell in row] for row in table.rows]
    alignments = ["left", "left"] + ["right"] * (len(header) - 2)
    body = tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignments if rows else None)
    notes = [f"- {escape_markdown(note)}" for note in (*table.notes, *table.warnings)]
    return "\n".join([f"# {escape_markdown(table.title)}", "", body, "", *notes, ""])


def _format_latex(table: TextTable) -> str:
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (table.header, *table.rows))
    return "\n".join(
        [
            r"\begin{table*}\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{escape_latex(table.title)}}}",
            rf"\begin{{tabular}}{{ll{'r' * (len(table.header) - 2)}}}\hline",
            header + r"\hline",
            *rows,
            r"\hline\end{tabular}\par\smallskip",
            *map(escape_latex, table.notes),
            r"\end{table*}",
            *(f"% {replace_control_characters(warning)}" for warning in table.warnings),
            "",
        ]
    )
