"""The results table of a study or comparison, as Markdown, CSV and LaTeX, and its overlaid curves."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.errors import get_choice
from lbpnet_jax.evaluation import formatting
from lbpnet_jax.evaluation.capture_perturbations import CAPTURE_PERTURBATIONS
from lbpnet_jax.evaluation.formatting import METRIC_NAMES
from lbpnet_jax.evaluation.metrics import ErrorCurve, Metrics
from lbpnet_jax.evaluation.reference_results import ReferenceResult
from lbpnet_jax.evaluation.results import DataDescription, EvaluationReport
from lbpnet_jax.evaluation.robustness import PERTURBATIONS
from lbpnet_jax.reporting import plots
from lbpnet_jax.reporting.tables import TextTable, write_table
from lbpnet_jax.system import atomic

_NON_RESPONSE_RATES = ("apnrr", "bpnrr")
_STRESS_RATES = ("eer", "far", "frr", "hter", *_NON_RESPONSE_RATES)
# The column name prefix of the pretrained baseline's metrics. Existing study configs depend on this value.
_BASELINE_PREFIX = "ready."
_CLIP_PREFIX = "clips."
VALIDATION_PREFIX = "validation."

# Maps each valid entry of `study.columns` to its column title.
COLUMN_TITLES = {
    **METRIC_NAMES,
    **{
        f"{perturbation_name}.{rate_name}": f"{METRIC_NAMES.get(rate_name, 'Changed')}, {perturbation_name}"
        for perturbation_name in (*PERTURBATIONS, *CAPTURE_PERTURBATIONS)
        for rate_name in (*_STRESS_RATES, "changed")
    },
    **{VALIDATION_PREFIX + name: f"{title}, validation" for name, title in METRIC_NAMES.items()},
    **{_CLIP_PREFIX + name: f"{title}, clips" for name, title in METRIC_NAMES.items()},
    **{_BASELINE_PREFIX + name: f"{title}, pretrained detector" for name, title in METRIC_NAMES.items()},
}


class SeedResult(NamedTuple):
    """The results of one seed.

    Attributes:
        rates: The value of each column, by name.
        data: The data set.
        curve: The error curve, if it is defined and a figure needs it.
        warnings: The run's warnings.
        clip_pooling: The pooling rule of the clip-level rates, or "" if there are none.
    """

    rates: Mapping[str, float | None]
    data: DataDescription
    curve: ErrorCurve | None = None
    warnings: Sequence[str] = ()
    clip_pooling: str = ""


class SeedStatistics(NamedTuple):
    """The mean, sample standard deviation and median of a column over seeds. Each is None if undefined."""

    mean: float | None = None
    deviation: float | None = None
    median: float | None = None


class ComparisonRow(NamedTuple):
    """One labeled entry of the table.

    Attributes:
        label: The text of the first column.
        planned_seed_count: The number of seeds in the study. With 0, the row only shows `reference`.
        results: The results of the finished seeds.
        failures: The error messages of the failed seeds.
        reference: A paper's results for this row.
        figure: The name of the figure that shows this row's curves, or "" for none.
        is_selected: Whether the study's `select_by` chose this row, or None without that field.
    """

    label: str
    planned_seed_count: int
    results: Sequence[SeedResult]
    failures: Sequence[str] = ()
    reference: ReferenceResult | None = None
    figure: str = ""
    is_selected: bool | None = None

    def compute_statistics(self, column: str) -> SeedStatistics:
        """Aggregate `column` over the seeds. The statistics are None if any seed's value is None."""
        values: list[Any] = [result.rates.get(column) for result in self.results]
        if not values or None in values:
            return SeedStatistics()
        deviation = statistics.stdev(values) if len(values) > 1 else None
        return SeedStatistics(statistics.fmean(values), deviation, statistics.median(values))

    def get_reference_rate(self, column: str) -> float | None:
        return self.reference.rates.get(column) if self.reference else None

    @property
    def reference_mismatch(self) -> str:
        return (
            self.reference.describe_mismatch(self.results[0].data) if self.reference and self.results else ""
        )

    @property
    def is_synthetic(self) -> bool:
        return any(result.data.is_synthetic for result in self.results)


def collect_rates(metrics: Metrics, prefix: str = "") -> dict[str, float | None]:
    """Return the rates of `metrics` by column name."""
    return {prefix + name: metrics.get_rate(name) for name in METRIC_NAMES}


def collect_report_rates(
    report: EvaluationReport, group: Sequence[str] | None = None
) -> dict[str, float | None]:
    """Return the values of a report by column name.

    Args:
        report: One seed's evaluation.
        group: A record field and one of its values, such as ("sensor", "a"), to select that breakdown.

    Raises:
        UserError: If the report has no metrics for `group`.
    """
    if group:
        field, name = group
        return collect_rates(get_choice(f"The row's {field}", name, report.breakdowns.get(field, {})))
    rates = collect_rates(report.test)
    if report.validation:
        rates |= collect_rates(report.validation, VALIDATION_PREFIX)
    if report.clips:
        rates |= collect_rates(report.clips, _CLIP_PREFIX)
    if report.baseline:
        rates |= collect_rates(report.baseline, _BASELINE_PREFIX)
    for perturbation_name, result in (report.stress or {}).items():
        rates |= {f"{perturbation_name}.{name}": getattr(result, name) for name in _STRESS_RATES}
        rates[f"{perturbation_name}.changed"] = result.changed_fraction
    return rates


def compute_mean_row(rows: Sequence[ComparisonRow], columns: Sequence[str]) -> ComparisonRow:
    """Average `columns` over `rows`, for each seed. The row has no results until every row is complete."""
    columns = _add_non_response_columns(columns, rows)
    mean_results = []
    if all(len(row.results) == row.planned_seed_count for row in rows):
        for seed_results in zip(*(row.results for row in rows), strict=False):
            across_rows = ComparisonRow("", len(seed_results), seed_results)
            means = {column: across_rows.compute_statistics(column).mean for column in columns}
            mean_results.append(SeedResult(means, seed_results[0].data))
    return ComparisonRow("Mean", rows[0].planned_seed_count, mean_results)


def validate_columns(columns: Sequence[str]) -> None:
    """Raise `UserError` if a name is not in `COLUMN_TITLES`."""
    for column in columns:
        get_choice("A study's column", column, COLUMN_TITLES)


def list_output_files(figures: Iterable[str]) -> list[str]:
    """Return the names of the files that `write_comparison` may write for rows with these figures."""
    figure_names = filter(None, dict.fromkeys(figures))
    figure_files = [name + suffix for name in figure_names for suffix in (".svg", ".pdf")]
    return ["table.md", "table.tex", "table.csv", *figure_files]


def write_comparison(
    workdir: Path, title: str, columns: Sequence[str], rows: Sequence[ComparisonRow], note: str = ""
) -> str:
    """Write table.md, table.tex, table.csv and each figure that a row names.

    Args:
        workdir: The output directory.
        title: The table's title.
        columns: Keys of `COLUMN_TITLES`. The non-response rates that qualify them are appended.
        rows: The table's entries.
        note: An extra sentence below the table.

    Returns:
        The content of table.md.
    """
    columns = _add_non_response_columns(columns, rows)
    table = TextTable(
        title,
        header=["", "Source", *(COLUMN_TITLES[column] for column in columns)],
        rows=[cells for row in rows for cells in _format_row(row, columns)],
        notes=list(dict.fromkeys(filter(None, _generate_notes(rows, columns, note)))),
        warnings=_merge_warnings(rows),
    )
    markdown = write_table(workdir / "table", table)
    atomic.write_atomic(workdir / "table.csv", _format_csv_table(rows, columns))
    for figure in dict.fromkeys(row.figure for row in rows if row.figure):
        plot_error_curves(workdir / figure, [row for row in rows if row.figure == figure])
    return markdown


def plot_error_curves(stem: Path, rows: Sequence[ComparisonRow]) -> None:
    """Plot each seed's ROC curve, or DET curve if `stem` is named "det". Highlight the median-EER seed."""
    curves = {}
    for row in rows:
        seed_curves = sorted(
            (result.curve for result in row.results if result.curve), key=ErrorCurve.compute_eer
        )
        if seed_curves:
            median_curve = seed_curves.pop(len(seed_curves) // 2)
            curves[row.label] = [median_curve, *seed_curves]
    if not curves:
        plots.remove_figure(stem)
        return
    draw = plots.draw_det if stem.name == "det" else plots.draw_roc
    plots.save_figure(stem, partial(draw, curves=curves), is_synthetic=any(row.is_synthetic for row in rows))


def _add_non_response_columns(columns: Sequence[str], rows: Sequence[ComparisonRow]) -> list[str]:
    """Append the test set's APNRR and BPNRR, and those of a prefix such as "mirrored." that are non-zero."""
    results = [result for row in rows for result in row.results]
    expanded_columns = [*columns, *_NON_RESPONSE_RATES]
    for column in columns:
        prefix, separator, _ = column.rpartition(".")
        for rate_name in _NON_RESPONSE_RATES:
            name = f"{prefix}{separator}{rate_name}"
            if any(result.rates.get(name) for result in results):
                expanded_columns.append(name)
    return list(dict.fromkeys(expanded_columns))


def _format_row(row: ComparisonRow, columns: Sequence[str]) -> Iterator[list[str]]:
    """Yield one table row for the measured results, and another for the reference results."""
    if row.planned_seed_count:
        finished_count = len(row.results)
        if finished_count != row.planned_seed_count:
            source = f"INCOMPLETE: {finished_count} of {row.planned_seed_count}"
        else:
            source = "measured, 1 run" if finished_count == 1 else f"measured, {finished_count} seeds"
        source += ", selected" if row.is_selected else ""
        yield [row.label, source, *(_format_statistics(row, column) for column in columns)]
    if row.reference:
        cells = [formatting.format_reference_rate(row.get_reference_rate(name), name) for name in columns]
        label = "" if row.planned_seed_count else row.label
        yield [label, "published", *(cell.rstrip("%") for cell in cells)]


def _format_statistics(row: ComparisonRow, column: str) -> str:
    if not row.results:
        return "missing"
    values = row.compute_statistics(column)
    mean, deviation, median = (formatting.format_rate(value, column).rstrip("%") for value in values)
    return mean if values.deviation is None else f"{mean} ± {deviation} ({median})"


def _generate_notes(rows: Sequence[ComparisonRow], columns: Sequence[str], note: str) -> Iterator[str]:
    if any(row.is_synthetic for row in rows):
        yield formatting.SYNTHETIC_DATA_NOTE
    if any(row.planned_seed_count > 1 for row in rows):
        yield "Rates in percent. Measured: mean ± standard deviation (median) over seeds."
    else:
        yield "Rates in percent."
    yield (
        "APNRR and BPNRR are the attacks and the live samples that were unassessed. "
        "They count as rejected in the other rates."
    )
    if any(column.startswith(_CLIP_PREFIX) for column in columns):
        rules = (result.clip_pooling for row in rows for result in row.results)
        yield from (f"A clip's score is the {rule} of its frames' scores." for rule in rules if rule)
    validation_columns = [column for column in columns if column.startswith(VALIDATION_PREFIX)]
    results = [result for row in rows for result in row.results]
    if any(column not in result.rates for column in validation_columns for result in results):
        yield "Validation columns are empty for a part, an SVM, or a run without protocol.validation."
    yield from (f"Measured on {result.data.name}." for row in rows for result in row.results)
    yield from (f"Published: {row.reference.source}." for row in rows if row.reference)
    yield from (row.reference_mismatch for row in rows)
    yield note
    if any(len(row.results) < row.planned_seed_count for row in rows):
        yield "Incomplete rows have trials that failed or are unfinished. The same command runs them again."
    yield from (failure for row in rows for failure in row.failures)


def _merge_warnings(rows: Sequence[ComparisonRow]) -> list[str]:
    """Return each distinct warning of the rows' first seeds once, with the labels that it applies to."""
    labels_by_warning = defaultdict(list)
    for row in rows:
        if row.results:
            for warning in row.results[0].warnings:
                labels_by_warning[warning].append(row.label)
    return [
        f"Warning for {format_truncated_list(labels, 3)}: {warning}"
        for warning, labels in labels_by_warning.items()
    ]


def _format_csv_table(rows: Sequence[ComparisonRow], columns: Sequence[str]) -> str:
    header = ["label", "data", "synthetic", "seeds_done", "seeds_planned"]
    header += [f"{column}_{suffix}" for column in columns for suffix in ("mean", "sd", "median", "published")]
    header += ["published_in", "notes"]
    has_selection = any(row.is_selected is not None for row in rows)
    header += ["selected"] if has_selection else []
    lines: list[Sequence[object]] = [header]
    for row in rows:
        data_name = row.results[0].data.name if row.results else ""
        cells: list[object] = [
            row.label,
            data_name,
            row.is_synthetic,
            len(row.results),
            row.planned_seed_count,
        ]
        for column in columns:
            cells += [*row.compute_statistics(column), row.get_reference_rate(column)]
        source = row.reference.source if row.reference else ""
        notes = " ".join([row.reference_mismatch, *row.failures]).strip()
        lines.append([*cells, source, notes, *([bool(row.is_selected)] if has_selection else [])])
    return formatting.format_csv(lines)
