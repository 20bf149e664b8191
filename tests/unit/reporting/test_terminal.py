import dataclasses
import re

import pytest

from lbpnet_jax.evaluation.results import DataDescription
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores
from lbpnet_jax.reporting.terminal import format_summary
from tests.helpers.score_sets import create_partly_assessed_set, create_score_set, simulate_population

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def evaluation_report():
    return summarize_scores(create_score_set([0.9, 0.1], a=[0.2]), 0.5)


@pytest.mark.parametrize("is_synthetic", [False, True])
def test_synthetic_note_is_displayed_only_for_synthetic_data(evaluation_report, is_synthetic):
    summary = format_summary(
        dataclasses.replace(evaluation_report, data=DataDescription(is_synthetic=is_synthetic))
    )
    assert ("Synthetic" in summary) == is_synthetic


@pytest.mark.parametrize(
    ("data", "expected_mismatches"),
    [
        (DataDescription("nuaa/normalized", protocol={"name": "official"}), []),
        (DataDescription("nuaa/normalized", protocol={"name": "official", "folds": 5}), ["protocol"]),
        (DataDescription("folder", protocol={"name": "official"}), ["data"]),
    ],
)
def test_reference_column_reports_mismatches_with_the_paper(evaluation_report, data, expected_mismatches):
    summary = format_summary(dataclasses.replace(evaluation_report, data=data), "nlbpnet")
    assert re.search(r"HTER +25.00% +1.7%", summary)
    assert re.findall(r"Not the paper's (\w+)", summary) == expected_mismatches


def test_baseline_metrics_are_displayed_in_a_separate_column(evaluation_report):
    summary = format_summary(
        dataclasses.replace(evaluation_report, baseline=dataclasses.replace(evaluation_report.test, hter=0.4))
    )
    assert "Pretrained detector" in summary
    assert re.search(r"HTER +25.00% +40.00%", summary)


def test_non_response_rates_are_displayed():
    summary = format_summary(summarize_scores(create_partly_assessed_set(), 0.5))
    assert re.search(r"APNRR .* 20.00%\nBPNRR .* 25.00%", summary)


def test_unresolved_apcer_targets_are_noted():
    summary = format_summary(summarize_scores(create_score_set([0.9], a=[0.1] * 100, b=[0.1] * 10), 0.5))
    assert "\nBPCER20, BPCER100: too few attacks of a type (10)" in summary


def test_pooling_rule_is_displayed():
    report = summarize_scores(simulate_population(subjects=2), 0.5, options=SummaryOptions("median"))
    assert "By clip (2 live and 4 spoof, each the median of its frames)" in format_summary(report)
