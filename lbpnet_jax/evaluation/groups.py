"""Error rates by a manifest column, and by subject."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers.tables import normalize_column_name
from lbpnet_jax.data.records import Record, list_columns
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.intervals import compute_intervals
from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.results import GroupMetrics, SubjectErrors, SubjectRate
from lbpnet_jax.evaluation.scores import ScoreSet

MAX_COLUMN_VALUES = 1000


def parse_column_list(text: str) -> tuple[str, ...]:
    """Split the comma-separated value of --group-by or `report.group_by` into distinct names."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def validate_group_columns(records: Sequence[Record], columns: Sequence[str]) -> None:
    """Raise `UserError` if a column has no value in `records`, or over `MAX_COLUMN_VALUES` distinct ones."""
    for column in columns:
        name = normalize_column_name(column)
        values = {record.get_column_value(name) for record in records}
        if not any(values):
            available = format_truncated_list(list_columns(records), 30) or "none"
            raise UserError(
                f"Cannot group by {column!r}: no sample has a value in that column. "
                f"The columns with values are: {available}."
            )
        if len(values) > MAX_COLUMN_VALUES:
            raise UserError(
                f"Cannot group by {column!r}: it has {len(values):,} values, and the limit is "
                f"{MAX_COLUMN_VALUES:,}. Add a column with coarser values."
            )


def compute_group_metrics(test: ScoreSet, column: str, threshold: float) -> dict[str, GroupMetrics]:
    """Return the metrics and intervals of each value of `column`. Samples without a value are under ""."""
    return {
        value: GroupMetrics(
            **vars(compute_metrics(group, threshold)), intervals=compute_intervals(group, threshold)
        )
        for value, group in test.generate_groups(normalize_column_name(column))
    }


def count_errors_by_subject(test: ScoreSet, threshold: float) -> dict[str, SubjectErrors]:
    accepted_mask = test.scores >= threshold
    counts = Counter(
        (record.subject, record.live, is_accepted)
        for record, is_accepted in zip(test.records, accepted_mask.tolist(), strict=True)
    )
    subjects = sorted({record.subject for record in test.records} - {""})
    return {
        subject: SubjectErrors(
            live_count=counts[subject, True, True] + counts[subject, True, False],
            rejected_live_count=counts[subject, True, False],
            spoof_count=counts[subject, False, True] + counts[subject, False, False],
            accepted_spoof_count=counts[subject, False, True],
        )
        for subject in subjects
    }


def find_worst_subjects(by_subject: Mapping[str, SubjectErrors]) -> dict[str, SubjectRate]:
    """Return the subjects with the highest "far" and "frr". Ties resolve to the larger sample count."""
    candidates: dict[str, list[SubjectRate]] = {"far": [], "frr": []}
    for subject, errors in by_subject.items():
        for name, error_count, sample_count in (
            ("far", errors.accepted_spoof_count, errors.spoof_count),
            ("frr", errors.rejected_live_count, errors.live_count),
        ):
            if sample_count:
                rate = error_count / sample_count
                candidates[name].append(SubjectRate(subject, rate, error_count, sample_count))
    return {
        name: max(rates, key=lambda candidate: (candidate.rate, candidate.sample_count))
        for name, rates in candidates.items()
        if rates
    }
