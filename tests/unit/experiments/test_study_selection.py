import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.results import DataDescription
from lbpnet_jax.experiments.study_selection import describe_selection, mark_best_row, validate_criterion
from lbpnet_jax.reporting.comparison import ComparisonRow, SeedResult

pytestmark = pytest.mark.unit


def create_row(label, rates, failures=()):
    """Return a row of two planned seeds whose test EER ranks it in reverse."""
    results = [
        SeedResult({"validation.eer": rate, "validation.auc": rate, "eer": 1 - rate}, DataDescription())
        for rate in rates
    ]
    return ComparisonRow(label, 2, results, failures)


ROWS = [
    create_row("high", [0.0, 0.8]),
    create_row("low", [0.2, 0.3]),
    create_row("failed", [0.0], ["diverged"]),
    ComparisonRow("quoted", 0, []),
]


def list_selected_labels(rows, column):
    return [row.label for row in mark_best_row(rows, column) if row.is_selected]


@pytest.mark.parametrize(("column", "expected"), [("validation.eer", "low"), ("validation.auc", "high")])
def test_complete_row_with_the_best_mean_is_selected(column, expected):
    assert list_selected_labels(ROWS, column) == [expected]


def test_no_row_is_selected_while_a_trial_is_pending():
    assert list_selected_labels([*ROWS, create_row("running", [0.0])], "validation.eer") == []


def test_selection_note_lists_tied_rows():
    note = describe_selection([*ROWS, create_row("equal", [0.3, 0.2])], "validation.eer")
    assert "validation.eer: low. It is the first of a tie with equal." in note


def test_selection_on_test_split_column_is_rejected():
    with pytest.raises(UserError, match="must be a validation column"):
        validate_criterion("eer")
