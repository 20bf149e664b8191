"""The plain-text summary of an evaluation. The HTML report reuses its intervals and footnotes."""

from collections.abc import Mapping, Sequence

from tabulate import tabulate

from lbpnet_jax.evaluation import formatting
from lbpnet_jax.evaluation.formatting import format_rate, format_reference_rate
from lbpnet_jax.evaluation.intervals import ConfidenceIntervals
from lbpnet_jax.evaluation.metrics import Metrics
from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS
from lbpnet_jax.evaluation.results import ClipMetrics, DataDescription, EvaluationReport, GroupMetrics

_ROW_LABELS = formatting.METRIC_NAMES | {
    "far": "FAR (all attacks)",
    "apcer": "APCER (worst type)",
    "apnrr": "APNRR (attacks unassessed)",
    "bpnrr": "BPNRR (live unassessed)",
    "bpcer10": "BPCER10 (APCER 10%)",
    "bpcer20": "BPCER20 (APCER 5%)",
    "bpcer100": "BPCER100 (APCER 1%)",
}


def format_summary(report: EvaluationReport, reference_key: str = "") -> str:
    """Return tables of the test metrics and of any groups, followed by footnotes and warnings.

    Args:
        report: The evaluation to summarize.
        reference_key: The key in `REFERENCE_RESULTS` of a paper's results to show, as in `config.published`.
    """
    columns = {
        "": list(_ROW_LABELS.values()),
        "Measured": _format_rates(report.test),
    }
    if report.intervals:
        columns["95% interval"] = [format_interval(report.intervals, name) for name in _ROW_LABELS]
    if report.baseline:
        columns["Pretrained detector"] = _format_rates(report.baseline)
    if reference_key in REFERENCE_RESULTS:
        reference_rates = REFERENCE_RESULTS[reference_key].rates
        columns["Paper"] = [format_reference_rate(reference_rates.get(name), name) for name in _ROW_LABELS]
    tables = [_format_table(list(columns), list(zip(*columns.values(), strict=True)))]
    tables += [_format_group_table(column, groups) for column, groups in (report.groups or {}).items()]

    data_name = report.data.name if report.data else ""
    heading = formatting.replace_control_characters(
        f"{data_name or 'Test set'}: {report.test.live_count:,} live and {report.test.spoof_count:,} spoof "
        f"images, at threshold {report.threshold:.6g}"
    )
    notes = [_describe_clips(report.clips)] if report.clips else []
    notes += describe_worst_subjects(report)
    notes += list_footnotes(report, reference_key)
    notes += [f"Warning: {warning}" for warning in report.warnings]
    if report.is_synthetic:
        notes.append(formatting.SYNTHETIC_DATA_NOTE)
    return "\n\n".join([heading, *tables, "\n".join(map(formatting.replace_control_characters, notes))])


def _format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    alignments = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(rows, header, disable_numparse=True, colalign=alignments if rows else None)


def _format_group_table(column: str, groups: Mapping[str, GroupMetrics]) -> str:
    title = formatting.replace_control_characters(column)
    header = [title, "Live", "Spoof", "FAR", "95% interval", "FRR", "95% interval", "HTER", "EER"]
    rows = []
    for value, metrics in groups.items():
        cells = [formatting.replace_control_characters(value) or "(unnamed)"]
        cells += [f"{metrics.live_count:,}", f"{metrics.spoof_count:,}"]
        for name in ("far", "frr"):
            cells += [format_rate(metrics.get_rate(name)), format_interval(metrics.intervals, name)]
        rows.append([*cells, format_rate(metrics.hter), format_rate(metrics.eer)])
    return _format_table(header, rows)


def _describe_clips(clips: ClipMetrics) -> str:
    rates = (
        f"{formatting.METRIC_NAMES[name]} {format_rate(clips.get_rate(name), name)}"
        for name in ("eer", "auc", "hter")
    )
    return (
        f"By clip ({clips.live_count:,} live and {clips.spoof_count:,} spoof, "
        f"each the {clips.pooling} of its frames): {', '.join(rates)}."
    )


def describe_worst_subjects(report: EvaluationReport) -> list[str]:
    """Return a sentence on the subjects with the highest FAR and FRR, or an empty list if none has errors."""
    descriptions = [
        f"{formatting.METRIC_NAMES[name]} {format_rate(worst.rate)} for {worst.subject} "
        f"({worst.error_count:,} of {worst.sample_count:,})"
        for name, worst in (report.worst_subjects or {}).items()
        if worst.error_count
    ]
    return [f"Worst subject: {', '.join(descriptions)}."] if descriptions else []


def _format_rates(metrics: Metrics) -> list[str]:
    return [format_rate(metrics.get_rate(name), name) for name in _ROW_LABELS]


def format_interval(intervals: ConfidenceIntervals | None, rate_name: str) -> str:
    """Format a rate's confidence interval, as in "1.20 to 3.40%", or return "-" if it has none."""
    if intervals is None or rate_name not in intervals.bounds:
        return "-"
    low, high = intervals.bounds[rate_name]
    return f"{format_rate(low, rate_name).rstrip('%')} to {format_rate(high, rate_name)}"


def list_footnotes(report: EvaluationReport, reference_key: str) -> list[str]:
    """Return the notes on the resampling units, small attack counts and the source of the paper's results."""
    notes = []
    intervals = report.intervals
    if intervals:
        notes.append(
            f"Intervals resample {intervals.unit_count:,} {intervals.unit}s "
            f"({intervals.live_unit_count:,} with live images, {intervals.spoof_unit_count:,} with spoofs)."
        )
    attack_count = min(metrics.spoof_count for metrics in (report.test, *report.by_attack_type.values()))
    if report.test.bpcer100 is not None and attack_count < 100:
        names = ", ".join(
            f"BPCER{denominator}" for denominator in (10, 20, 100) if attack_count < denominator
        )
        notes.append(f"{names}: too few attacks of a type ({attack_count}) to resolve that APCER.")
    reference = REFERENCE_RESULTS.get(reference_key)
    if reference:
        mismatch = reference.describe_mismatch(report.data or DataDescription())
        notes.append(f"Paper: as published in {reference.source}. {mismatch}".strip())
    return notes
