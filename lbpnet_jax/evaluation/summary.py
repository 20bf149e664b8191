"""Builds an `EvaluationReport` from the scores of a test set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import fold_case, normalize_name
from lbpnet_jax.data.readers.tables import normalize_column_name
from lbpnet_jax.data.records import get_distinct_values
from lbpnet_jax.evaluation import groups
from lbpnet_jax.evaluation.clip_pooling import pool_clip_scores
from lbpnet_jax.evaluation.intervals import ConfidenceIntervals, compute_intervals
from lbpnet_jax.evaluation.metrics import (
    Metrics,
    compute_error_curve,
    compute_metrics,
    find_fully_unassessed_classes,
)
from lbpnet_jax.evaluation.results import ClipMetrics, EvaluationReport, UnassessedSummary
from lbpnet_jax.evaluation.scores import ScoreSet

# Per-group metrics are omitted for a record field with more than `MAX_GROUP_COUNT` distinct values.
MAX_GROUP_COUNT = 100
REVERSED_AUC = 0.35  # An AUC below `REVERSED_AUC` indicates swapped labels or negated scores.
UNSPECIFIED_CODE = "unspecified"  # The reason code for score files without a reason_code column.
# The `Record` fields that are always checked for inconsistent values.
_CHECKED_FIELDS = ("attack_type", "sensor")


class SummaryOptions(NamedTuple):
    """The options of `summarize_scores`, from `config.report` or from the flags of `evaluate`.

    Attributes:
        clip_pooling: A key of `POOLING_RULES`.
        group_by: The manifest columns by which to compute error rates.
    """

    clip_pooling: str = "mean"
    group_by: Sequence[str] = ()


DEFAULT_SUMMARY_OPTIONS = SummaryOptions()


def summarize_scores(
    test: ScoreSet,
    threshold: float,
    dev: ScoreSet | None = None,
    options: SummaryOptions = DEFAULT_SUMMARY_OPTIONS,
) -> EvaluationReport:
    """Compute the metrics, confidence intervals, breakdowns and warnings of a test set.

    Args:
        test: The test scores.
        threshold: The decision threshold.
        dev: The development scores on which `threshold` was selected, if any.
        options: How to pool and group the scores.

    Returns:
        A report without the optional sections, such as `stress` and `training`.

    Raises:
        UserError: If `options` names an unknown pooling rule or an unusable column.
    """
    groups.validate_group_columns(test.records, options.group_by)
    metrics_by_column = {
        column: groups.compute_group_metrics(test, column, threshold) for column in options.group_by
    }
    by_subject = groups.count_errors_by_subject(test, threshold)
    intervals = compute_intervals(test, threshold)
    return EvaluationReport(
        threshold=float(threshold),
        test=compute_metrics(test, threshold),
        dev=compute_metrics(dev, threshold) if dev else None,
        intervals=intervals,
        by_attack_type=_compute_breakdown(test, "attack_type", threshold),
        by_sensor=_compute_breakdown(test, "sensor", threshold),
        by_source=_compute_breakdown(test, "source", threshold),
        by_subject=by_subject,
        clips=_compute_clip_metrics(test, threshold, options.clip_pooling),
        groups=metrics_by_column or None,
        worst_subjects=groups.find_worst_subjects(by_subject) or None,
        unassessed=_count_unassessed_samples(test),
        warnings=[
            *generate_score_warnings(test),
            *_generate_column_warnings(test, options.group_by),
            *_generate_interval_warnings(intervals),
            *_generate_clip_warnings(test),
        ],
    )


def has_reversed_scores(score_set: ScoreSet) -> bool:
    curve = compute_error_curve(score_set.select_assessed())
    return curve.has_both_classes and curve.compute_auc() < REVERSED_AUC


def generate_score_warnings(test: ScoreSet) -> Iterator[str]:
    """Yield warnings for reversed scores, unassessed samples, absent classes and irregular group names."""
    if has_reversed_scores(test):
        yield (
            "The scores appear reversed: attacks score higher than live images. "
            "Check the labels. If this is another tool's score file, give evaluate --low-is-live."
        )
    if not test.assessed_mask.all():
        unassessed = _count_unassessed_samples(test)
        yield (
            f"{unassessed.live_count:,} live and {unassessed.spoof_count:,} spoof images were unassessed "
            f"and count as rejected: {_format_reason_counts(test)}."
        )
    for label in find_fully_unassessed_classes(test):
        yield f"No {label} image has a score, so the rates that need them are undefined."
    if test.live_mask.all() or not test.live_mask.any():
        absent_label = "spoof" if test.live_mask.any() else "live"
        yield f"The test set has no {absent_label} images, so the rates that need them are undefined."
    for field in _CHECKED_FIELDS:
        names = list(test.group_indices(field))
        yield from _generate_spelling_warnings(field, names, normalize_name)
        if len(names) > MAX_GROUP_COUNT:
            yield (
                f"There are no rates by {field}: it has {len(names):,} values, "
                f"and the limit is {MAX_GROUP_COUNT}."
            )


def _generate_column_warnings(test: ScoreSet, columns: Sequence[str]) -> Iterator[str]:
    for column in map(normalize_column_name, columns):
        if column not in _CHECKED_FIELDS:
            # Unlike `normalize_name`, `fold_case` distinguishes values such as "-10" and "10".
            yield from _generate_spelling_warnings(column, list(test.group_indices(column)), fold_case)


def _generate_spelling_warnings(
    column: str, values: Sequence[str], normalize: Callable[[str], str]
) -> Iterator[str]:
    spelling_counts = Counter(map(normalize, values))
    variants = [repr(value) for value in values if spelling_counts[normalize(value)] > 1]
    if variants:
        variant_list = format_truncated_list(variants, 6)
        yield f"These values of {column} differ only in spelling, and are counted separately: {variant_list}."


def _generate_interval_warnings(intervals: ConfidenceIntervals | None) -> Iterator[str]:
    if intervals is None:
        yield (
            "There are no intervals, since the images' subjects are not all known. "
            "Even a rate of 0% may then be far higher for other subjects."
        )
    elif intervals.unit == "clip":
        yield "The subjects are not all known, so the intervals hold for new clips of these subjects only."


def _generate_clip_warnings(test: ScoreSet) -> Iterator[str]:
    frame_counts = Counter(record.clip for record in test.records)
    unnamed_count = frame_counts.pop("", 0)
    if unnamed_count and max(frame_counts.values(), default=0) > 1:
        yield (
            f"There are no clip-level metrics: {unnamed_count:,} of {len(test.records):,} images "
            "do not name their clip."
        )


def _compute_clip_metrics(test: ScoreSet, threshold: float, pooling: str) -> ClipMetrics | None:
    clips = pool_clip_scores(test, pooling)
    if clips is None:
        return None
    metrics = compute_metrics(clips, threshold)
    return ClipMetrics(**vars(metrics), intervals=compute_intervals(clips, threshold), pooling=pooling)


def _compute_breakdown(test: ScoreSet, field: str, threshold: float) -> dict[str, Metrics]:
    if not get_distinct_values(test.records, field) or len(test.group_indices(field)) > MAX_GROUP_COUNT:
        return {}
    return {name: compute_metrics(group, threshold) for name, group in test.generate_groups(field)}


def _count_unassessed_samples(test: ScoreSet) -> UnassessedSummary:
    reasons_by_code = _count_reasons_by_code(test)
    all_reasons = sum(reasons_by_code.values(), Counter[str]())
    is_live = test.live_mask[~test.assessed_mask]
    return UnassessedSummary(
        live_count=int(is_live.sum()),
        spoof_count=int((~is_live).sum()),
        reason_counts=dict(all_reasons.most_common()),
        reason_code_counts={code: reasons.total() for code, reasons in reasons_by_code.items()},
    )


def _count_reasons_by_code(test: ScoreSet) -> dict[str, Counter[str]]:
    """Count the messages of unassessed samples under each reason code, the most frequent code first."""
    reasons_by_code: dict[str, Counter[str]] = defaultdict(Counter)
    for index in np.flatnonzero(~test.assessed_mask).tolist():
        code = str(test.reason_codes[index]) if test.reason_codes else ""
        reason = test.reasons[index] if test.reasons else "no score"
        reasons_by_code[code or UNSPECIFIED_CODE][reason] += 1
    return dict(sorted(reasons_by_code.items(), key=lambda item: -item[1].total()))


def _format_reason_counts(test: ScoreSet) -> str:
    descriptions = []
    for code, reasons in _count_reasons_by_code(test).items():
        example, _ = reasons.most_common(1)[0]
        descriptions.append(f"{code} ({reasons.total():,}, such as {example!r})")
    return format_truncated_list(descriptions)
