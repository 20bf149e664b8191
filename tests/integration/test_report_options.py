"""The `report` fields of a training run that select its metrics."""

import pytest

import lbpnet_jax
from lbpnet_jax.errors import UserError
from tests.helpers.small_runs import create_small_config, read_csv_rows

pytestmark = pytest.mark.integration


def test_group_by_column_propagates_to_metrics_and_score_file(captures, tmp_path):
    metrics = lbpnet_jax.train(create_small_config(captures, {"report.group_by": "finger"}), tmp_path)
    expected = {"4-thumb", "5-thumb", "6-thumb"}
    assert set(metrics["groups"]["finger"]) == expected
    assert {row["finger"] for row in read_csv_rows(tmp_path / "scores-eval.csv")} == expected


def test_unknown_group_by_column_is_an_error_before_training(captures, tmp_path):
    with pytest.raises(UserError, match="Cannot group by 'lighting'"):
        lbpnet_jax.train(create_small_config(captures, {"report.group_by": "lighting"}), tmp_path)
    assert not (tmp_path / "checkpoints").exists()
