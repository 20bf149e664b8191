import dataclasses

import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.capture_perturbations import CAPTURE_PERTURBATIONS
from lbpnet_jax.evaluation.results import DataDescription, TrainingDescription
from lbpnet_jax.evaluation.robustness import run_stress_tests
from lbpnet_jax.evaluation.summary import summarize_scores
from lbpnet_jax.reporting import comparison
from tests.helpers.score_sets import create_partly_assessed_set, replace_record_fields
from tests.helpers.small_runs import read_csv_rows

pytestmark = pytest.mark.unit


def create_row(*rates_by_seed):
    results = [comparison.SeedResult(rates, DataDescription("data")) for rates in rates_by_seed]
    return comparison.ComparisonRow("run", len(results), results)


@pytest.fixture(scope="module")
def evaluation_report():
    scores = create_partly_assessed_set()
    evaluation_report = summarize_scores(replace_record_fields(scores, clip="clip"), 0.5)
    stress = run_stress_tests(
        lambda *_: scores,
        scores,
        0.5,
        sample_size=100,
        capture_perturbations=dict.fromkeys(CAPTURE_PERTURBATIONS, lambda image: image),
    )
    return dataclasses.replace(
        evaluation_report, stress=stress, baseline=dataclasses.replace(evaluation_report.test, hter=0.4)
    )


def test_non_response_columns_are_appended(tmp_path):
    row = create_row({"mirrored.eer": 0.1, "mirrored.apnrr": 0.3, "apnrr": 0.2, "bpnrr": 0.0})
    comparison.write_comparison(tmp_path, "Study", ["mirrored.eer"], [row])
    (cells,) = read_csv_rows(tmp_path / "table.csv")
    assert [cells[f"{name}_mean"] for name in ("apnrr", "bpnrr", "mirrored.apnrr")] == ["0.2", "0.0", "0.3"]


def test_statistics_are_none_if_any_seed_rate_is_none():
    assert create_row({"eer": 0.1}, {"eer": None}).compute_statistics("eer") == (None, None, None)


def test_mean_row_averages_each_seed_over_rows():
    rows = [create_row({"eer": 0.1}, {"eer": 0.2}), create_row({"eer": 0.3}, {"eer": 0.6})]
    mean_row = comparison.compute_mean_row(rows, ["eer"])
    assert [result.rates["eer"] for result in mean_row.results] == pytest.approx([0.2, 0.4])


def collect_training_run_rates(report, dev_split):
    training = TrainingDescription(0, "random", 1, 1, "fixed", dev_split)
    return comparison.collect_report_rates(dataclasses.replace(report, dev=report.test, training=training))


def test_report_supplies_every_selectable_column(evaluation_report):
    assert set(comparison.COLUMN_TITLES) <= set(collect_training_run_rates(evaluation_report, "validation"))


def test_training_split_never_populates_a_validation_column(evaluation_report):
    assert "validation.eer" not in collect_training_run_rates(evaluation_report, "training")


def test_ready_prefix_selects_baseline_metrics(evaluation_report):
    assert comparison.collect_report_rates(evaluation_report)["ready.hter"] == 0.4


def test_unknown_group_error_lists_the_valid_names(evaluation_report):
    with pytest.raises(UserError, match="mask, replay"):
        comparison.collect_report_rates(evaluation_report, ("attack_type", "latex"))
