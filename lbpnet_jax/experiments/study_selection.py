"""Selects a study's best row on a validation column, for `study.select_by`."""

from collections.abc import Sequence

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.validation_history import convert_to_cost
from lbpnet_jax.reporting.comparison import COLUMN_TITLES, VALIDATION_PREFIX, ComparisonRow


def validate_criterion(column: object) -> None:
    """Raise `UserError` unless `column` is empty or a validation column."""
    valid_columns = [name for name in COLUMN_TITLES if name.startswith(VALIDATION_PREFIX)]
    if column and column not in valid_columns:
        raise UserError(
            f"select_by must be a validation column, so that the test split stays unseen, not {column!r}. "
            f"Choose from: {', '.join(valid_columns)}."
        )


def mark_best_row(rows: Sequence[ComparisonRow], column: str) -> list[ComparisonRow]:
    """Set each row's `is_selected`, for the best mean of `column` over seeds.

    No row is selected until every trial has finished or failed. A row with a failed trial is not a candidate.
    """
    costs = _compute_costs(rows, column)
    best_index = None if _has_pending_trials(rows) else min(costs, key=costs.__getitem__, default=None)
    return [row._replace(is_selected=index == best_index) for index, row in enumerate(rows)]


def describe_selection(rows: Sequence[ComparisonRow], column: str) -> str:
    """Return the table's note on the outcome of `mark_best_row`."""
    if _has_pending_trials(rows):
        return f"A row will be selected on {column} when every trial has run."
    costs = _compute_costs(rows, column)
    if not costs:
        return f"No row is selected, because no complete row has {column}."
    best_label, *tied_labels = (rows[index].label for index in costs if costs[index] == min(costs.values()))
    tie_note = f" It is the first of a tie with {', '.join(tied_labels)}." if tied_labels else ""
    return f"Selected on the mean of {column}: {best_label}.{tie_note} Report that row's test rates."


def _has_pending_trials(rows: Sequence[ComparisonRow]) -> bool:
    return any(len(row.results) + len(row.failures) < row.planned_seed_count for row in rows)


def _compute_costs(rows: Sequence[ComparisonRow], column: str) -> dict[int, float]:
    """Return each candidate's mean of `column` by row index, with the sign that makes lower better."""
    costs = {}
    for index, row in enumerate(rows):
        mean = row.compute_statistics(column).mean
        if mean is not None and not row.failures:
            costs[index] = convert_to_cost(column.removeprefix(VALIDATION_PREFIX), mean)
    return costs
