import json
import math

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score, roc_curve

from lbpnet_jax.evaluation import thresholds
from lbpnet_jax.evaluation.metrics import ScoreRanking, compute_bpcer_at_apcer, compute_metrics
from lbpnet_jax.evaluation.summary import summarize_scores
from tests.helpers.paths import FIXTURES_DIRECTORY
from tests.helpers.score_sets import create_partly_assessed_set, create_score_set

pytestmark = pytest.mark.unit

BOB_CASES = json.loads((FIXTURES_DIRECTORY / "bob/vectors.json").read_text())


def create_bob_score_set(case):
    return create_score_set(case["live"], **dict(zip("abc", case["attacks"], strict=True)))


@pytest.mark.parametrize("case", BOB_CASES)
def test_error_rates_match_bob(case):
    report = summarize_scores(create_bob_score_set(case), 0.5)
    assert {name: report.test.get_rate(name) for name in case["rates"]} == pytest.approx(case["rates"])
    assert [metrics.far for metrics in report.by_attack_type.values()] == pytest.approx(case["by_type"])


@pytest.mark.parametrize("case", BOB_CASES)
def test_thresholds_match_bob(case):
    score_set = create_bob_score_set(case)
    metrics = compute_metrics(score_set, thresholds.compute_eer_threshold(score_set))
    assert [metrics.far, metrics.frr] == pytest.approx(case["at_equal_error"])
    assert thresholds.compute_apcer_threshold(score_set, 0.2) == case["at_apcer"]
    assert thresholds.compute_bpcer_threshold(score_set, 0.2) == case["at_bpcer"]


@pytest.mark.parametrize("seed", range(20))
def test_weighted_roc_with_ties_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    score_set = create_score_set(rng.normal(1, 1, 30).round(seed % 3), a=rng.normal(0, 1, 50).round(seed % 3))
    weights = rng.integers(1, 4, 80).astype(float)
    labels = score_set.live_mask
    ranking = ScoreRanking(score_set)

    curve = ranking.compute_curve(weights)
    fpr, tpr, _ = roc_curve(labels, score_set.scores, sample_weight=weights, drop_intermediate=False)
    np.testing.assert_allclose([curve.far[::-1], 1 - curve.frr[::-1]], [fpr, tpr], atol=1e-12)
    rates = ranking.compute_rates(0.0, weights)
    assert rates.auc == pytest.approx(roc_auc_score(labels, score_set.scores, sample_weight=weights))
    assert rates.accuracy == pytest.approx(
        accuracy_score(labels, score_set.scores >= 0, sample_weight=weights)
    )


@pytest.mark.parametrize("seed", range(6))
def test_bpcer_at_fixed_apcer_matches_per_type_maximum_on_scikit_learn_roc(seed):
    rng = np.random.default_rng(seed)
    live = rng.normal(2, 1, 200).round(seed % 3)
    attacks = {"a": rng.normal(0, 1, 300).round(seed % 3), "b": rng.normal(-0.5, 1.4, 60).round(seed % 3)}
    metrics = compute_metrics(create_score_set(live, **attacks), 0.5)
    curves = [
        roc_curve([1] * len(live) + [0] * len(scores), [*live, *scores], drop_intermediate=False)
        for scores in attacks.values()
    ]
    for denominator in (10, 20, 100):
        expected = max(1 - tpr[fpr <= 1 / denominator].max() for fpr, tpr, _ in curves)
        assert metrics.get_rate(f"bpcer{denominator}") == pytest.approx(expected)


@pytest.mark.parametrize("case", BOB_CASES)
def test_bpcer_at_fixed_apcer_does_not_exceed_bpcer_at_bob_threshold(case):
    score_set = create_bob_score_set(case)
    assert compute_bpcer_at_apcer(score_set, 0.2) <= compute_metrics(score_set, case["at_apcer"]).bpcer


def test_bpcer_at_fixed_apcer_counts_unassessed_live_samples():
    assert compute_metrics(create_score_set([0.9, math.nan], a=[0.1] + [math.nan] * 9), 0.5).bpcer10 == 0.5


def test_apcer_is_the_per_type_maximum_while_far_is_pooled():
    metrics = compute_metrics(create_score_set([0.5, 0.4], easy=[0.1] * 8, hard=[0.9, 0.1]), 0.5)
    assert (metrics.far, metrics.apcer, metrics.frr) == (0.1, 0.5, 0.5)
    assert (metrics.hter, metrics.acer) == (0.3, 0.5)


def test_unassessed_samples_count_as_rejected():
    metrics = compute_metrics(create_score_set([0.9, math.nan], a=[0.1, 0.2, math.nan, math.nan]), -1e300)
    assert (metrics.frr, metrics.far) == (0.5, 0.5)
    assert metrics.auc == roc_auc_score([1, 1, 0, 0, 0, 0], [0.9, -1, 0.1, 0.2, -1, -1])


def test_non_response_rates_are_fractions_of_each_class():
    report = summarize_scores(create_partly_assessed_set(), 0.5)
    assert (report.test.apnrr, report.test.bpnrr) == (0.2, 0.25)
    assert report.by_attack_type["replay"].apnrr == 0.5


@pytest.mark.parametrize(
    ("score_set", "expected"),
    [(create_score_set([0.9, 0.1]), {"frr", "bpcer"}), (create_score_set(a=[0.9, 0.1]), {"far", "apcer"})],
)
def test_dependent_rates_are_none_if_a_class_is_absent(score_set, expected):
    metrics = compute_metrics(score_set, 0.5)
    assert {name for name, value in vars(metrics).items() if value == 0.5} == expected | {"accuracy"}
    assert metrics.eer is metrics.hter is None


@pytest.mark.parametrize(
    ("score_set", "expected"),
    [
        (create_score_set([0.9, 0.1], replay=[math.nan]), {"frr", "bpcer"}),
        (create_score_set([math.nan], replay=[0.9, 0.1]), {"far", "apcer"}),
    ],
)
def test_dependent_rates_are_none_if_a_class_is_unscored(score_set, expected):
    defined = {name for name, value in vars(compute_metrics(score_set, 0.5)).items() if value is not None}
    assert defined == expected | {"apnrr", "bpnrr", "live_count", "spoof_count", "unassessed_count"}
