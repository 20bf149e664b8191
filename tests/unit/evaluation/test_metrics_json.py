import dataclasses
import json

import pytest

from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.metrics_json import deserialize_report, serialize_report
from lbpnet_jax.evaluation.results import DataDescription, TrainingDescription
from lbpnet_jax.evaluation.robustness import run_stress_tests
from lbpnet_jax.evaluation.summary import SummaryOptions, summarize_scores
from tests.helpers.score_sets import create_score_set, create_score_set_from_records, simulate_population

pytestmark = pytest.mark.unit

REQUIRED_KEYS = (
    "threshold test dev intervals by_attack_type by_sensor by_source by_subject unassessed warnings"
)
METRICS_KEYS = (
    "eer auc accuracy hter far frr apcer bpcer acer apnrr bpnrr bpcer10 bpcer20 bpcer100 "
    "live spoof unassessed"
)
OPTIONAL_KEYS = "clips groups worst_subject stress data training ready weights left_out tuning method job"


@pytest.fixture(scope="module")
def complete_report():
    """A report with every optional section."""
    test = simulate_population(subjects=4, frames=2)
    inverted = create_score_set_from_records(test.records, 1 - test.scores)
    return dataclasses.replace(
        summarize_scores(test, 0.5, test, SummaryOptions(group_by=["sensor"])),
        stress=run_stress_tests(lambda *_: inverted, test, 0.5, sample_size=0, full_set_names=["jpeg"]),
        data=DataDescription("folder", False, {"name": "official"}, False),
        training=TrainingDescription(
            0, "random", 12, 6, "fixed", "training", ["train.steps"], {"head_weight": 0.5}
        ),
        baseline=compute_metrics(inverted, 0.5),
        weight_files=[{"name": "weights.bin"}],
        skipped_files={"a.png": "unreadable"},
        svm_settings={"penalty": 1.0},
        svm_version=2,
        svm_job={"baseline": "lbp_svm"},
    )


@pytest.mark.parametrize(
    ("path", "expected_keys"),
    [
        (
            (),
            f"{REQUIRED_KEYS} {OPTIONAL_KEYS}",
        ),
        (("test",), METRICS_KEYS),
        (("clips",), f"pooling {METRICS_KEYS} intervals"),
        (("groups", "sensor", "a"), f"{METRICS_KEYS} intervals"),
        (("worst_subject", "far"), "subject rate errors samples"),
        (("intervals",), "unit units live spoof bounds"),
        (("by_subject", "000"), "live live_rejected spoof spoof_accepted"),
        (("unassessed",), "live spoof reasons reason_codes"),
        (("stress", "jpeg"), "images eer far frr hter apnrr bpnrr unassessed changed flipped collapsed"),
        (("data",), "name synthetic protocol unchecked"),
        (("training",), "seed weights steps batch_size threshold_rule dev unlike_paper head_weight"),
    ],
)
def test_stored_keys_are_unchanged(complete_report, path, expected_keys):
    content = serialize_report(complete_report)
    for key in path:
        content = content[key]
    assert list(content) == expected_keys.split()


def test_serialized_report_contains_only_json_types(complete_report):
    content = serialize_report(complete_report)
    assert json.loads(json.dumps(content, allow_nan=False)) == content


def test_round_trip_restores_the_report(complete_report):
    restored = deserialize_report(serialize_report(complete_report))
    assert restored == complete_report
    assert restored.stress["jpeg"].collapses["eer"].after > 0.5


@pytest.mark.parametrize("score_set", [create_score_set([0.9, 0.1]), create_score_set(a=[0.9, 0.1])])
def test_one_class_report_stores_undefined_rates_as_null(score_set):
    content = json.loads(json.dumps(serialize_report(summarize_scores(score_set, 0.5)), allow_nan=False))
    assert list(content) == REQUIRED_KEYS.split()
    assert content["test"]["eer"] is None


def test_legacy_stress_warning_reports_control_and_perturbed_rates(complete_report):
    warning = "The detector collapses under stress: mirrored (EER 3.0% to 61.0%)."
    report = deserialize_report(serialize_report(complete_report) | {"warnings": [warning]})
    assert report.warnings == [
        "The detector collapses under stress: mirrored (EER 3.0% before, 61.0% after)."
    ]
