import math

import numpy as np
import pytest

from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.evaluation.results import UnassessedSummary
from lbpnet_jax.evaluation.summary import summarize_scores
from tests.helpers.score_sets import (
    REASON_MESSAGE_PAIRS,
    create_score_set,
    create_score_set_from_records,
    create_set_with_reasons,
    simulate_population,
)

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def population_report():
    return summarize_scores(simulate_population(), 0.5)


def test_subject_error_counts_sum_to_the_totals(population_report):
    subjects = population_report.by_subject.values()
    test = population_report.test
    assert sum(errors.rejected_live_count for errors in subjects) == round(test.frr * test.live_count) > 0
    assert sum(errors.accepted_spoof_count for errors in subjects) == round(test.far * test.spoof_count) > 0


def test_equally_sized_sensors_average_to_the_overall_hter(population_report):
    assert np.mean([metrics.hter for metrics in population_report.by_sensor.values()]) == pytest.approx(
        population_report.test.hter
    )


def test_highest_far_by_attack_type_equals_apcer(population_report):
    assert (
        max(metrics.far for metrics in population_report.by_attack_type.values())
        == population_report.test.apcer
    )


def test_well_formed_scores_produce_no_warnings(population_report):
    assert population_report.warnings == []


def test_reversed_scores_emit_a_warning():
    score_set = simulate_population()
    report = summarize_scores(create_score_set_from_records(score_set.records, 1 - score_set.scores), 0.5)
    assert "reversed" in report.warnings[0]


@pytest.mark.parametrize("score_set", [create_score_set([0.9, 0.1]), create_score_set(a=[0.9, 0.1])])
def test_absent_class_emits_a_warning(score_set):
    assert "undefined" in summarize_scores(score_set, 0.5).warnings[0]


def test_two_spellings_of_an_attack_type_emit_a_warning():
    warning, _ = summarize_scores(create_score_set([0.9], Latex=[0.1], latex=[0.2], wax=[0.3]), 0.5).warnings
    assert warning.endswith("'Latex', 'latex'.")


def test_group_metrics_are_omitted_above_the_group_limit():
    attacks = {f"type{index}": [index / 200] for index in range(101)}
    report = summarize_scores(create_score_set([0.9], **attacks), 0.5)
    assert report.by_attack_type == {}
    assert report.test.apcer == 1
    assert "101 values" in report.warnings[0]


def test_unassessed_samples_are_counted_by_class():
    report = summarize_scores(create_score_set([0.9, math.nan], a=[0.1, 0.2, math.nan, math.nan]), 0.5)
    assert report.unassessed == UnassessedSummary(1, 2, {"blank image": 3}, {"unspecified": 3})


@pytest.mark.parametrize("messages", REASON_MESSAGE_PAIRS)
def test_unassessed_samples_are_grouped_by_reason_code(messages):
    report = summarize_scores(create_set_with_reasons(ReasonCode.TOO_SMALL, messages), 0.5)
    assert report.unassessed.reason_code_counts == {"too_small": 2}
