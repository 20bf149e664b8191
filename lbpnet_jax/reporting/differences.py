"""The table of paired differences that `compare` writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lbpnet_jax.evaluation import formatting
from lbpnet_jax.evaluation.paired_comparison import Difference
from lbpnet_jax.reporting.tables import TextTable, write_table
from lbpnet_jax.system import atomic

OUTPUT_FILES = ("differences.md", "differences.tex", "differences.csv")

_STANDARD_NOTES = (
    "Each difference is the second minus the first, in percentage points, or as a fraction for AUC.",
    "The intervals cover the sampling of test subjects, and not the training seed.",
    "About 5% of intervals exclude 0 by chance, so choose the rate and the pair beforehand.",
)


class DifferenceRow(NamedTuple):
    """The difference between two runs in one rate.

    Attributes:
        first_name: The first run's name.
        second_name: The second run's name.
        rate_name: The rate, such as "eer".
        difference: The second run's rate minus the first's.
        better_name: The name of the significantly better run, or "" if neither is.
    """

    first_name: str
    second_name: str
    rate_name: str
    difference: Difference
    better_name: str


def write_differences(workdir: Path, rows: Sequence[DifferenceRow], notes: Sequence[str]) -> str:
    """Write `OUTPUT_FILES` in `workdir`, with the distinct `notes` below the table. Return the Markdown."""
    csv_rows: list[Sequence[object]] = [["first", "second", "rate", "difference", "low", "high", "better"]]
    text_rows = []
    for row in rows:
        run_names = [row.first_name, row.second_name]
        csv_rows.append([*run_names, row.rate_name, *row.difference, row.better_name])
        value, low, high = (
            formatting.format_rate(rate, row.rate_name).rstrip("%") for rate in row.difference
        )
        interval = "none" if row.difference.low is None else f"{low} to {high}"
        rate_title = formatting.METRIC_NAMES[row.rate_name]
        text_rows.append([*run_names, rate_title, value, interval, row.better_name or "not shown"])
    atomic.write_atomic(workdir / "differences.csv", formatting.format_csv(csv_rows))
    header = ["First", "Second", "Rate", "Difference", "95% interval", "Better"]
    table = TextTable("Paired differences", header, text_rows, [*_STANDARD_NOTES, *dict.fromkeys(notes)])
    return write_table(workdir / "differences", table)
