import math

import numpy as np
import pytest

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.thresholds import (
    compute_apcer_threshold,
    compute_bpcer_threshold,
    compute_eer_threshold,
)
from tests.helpers.score_sets import create_score_set

pytestmark = pytest.mark.unit

LIVE_ONLY = create_score_set(np.arange(100) / 100)


@pytest.mark.parametrize(
    ("attack_score", "live_score", "expected"),
    [(0.5, 0.99, 0.745), (1e-40, 1e-20, 5e-21), (0.0, 1.0, 0.5), (-3.0, 7.0, 2.0)],
)
def test_eer_threshold_is_the_midpoint_of_separated_classes(attack_score, live_score, expected):
    score_set = create_score_set([live_score, math.nan], a=[attack_score])
    assert compute_eer_threshold(score_set) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("attack_score", [0.0, 0.3, 1 - 2**-53, 5.0])
def test_eer_threshold_separates_adjacent_floats(attack_score):
    score_set = create_score_set([math.nextafter(attack_score, 9)], a=[attack_score])
    assert compute_metrics(score_set, compute_eer_threshold(score_set)).hter == 0


def test_eer_threshold_of_constant_scores_accepts_no_attack():
    score_set = create_score_set([0.5, 0.5], a=[0.5])
    assert compute_metrics(score_set, compute_eer_threshold(score_set)).far == 0


def test_eer_threshold_requires_both_classes():
    with pytest.raises(UserError, match="no spoof image"):
        compute_eer_threshold(LIVE_ONLY)


@pytest.mark.parametrize("target", [0.01, 0.29])  # In floating point, 0.29 * 100 is below 29.
def test_bpcer_threshold_reaches_the_target_exactly(target):
    assert compute_bpcer_threshold(LIVE_ONLY, target) == target


@pytest.mark.parametrize(
    ("compute_threshold", "score_set", "target", "message"),
    [
        (compute_bpcer_threshold, LIVE_ONLY, 0.005, "at least 200 scored live images, and there are 100"),
        (compute_apcer_threshold, create_score_set(common=np.arange(100), rare=[1, 2]), 0.1, "type 'rare'"),
        (compute_apcer_threshold, LIVE_ONLY, 0.1, "there are 0"),
        (compute_bpcer_threshold, LIVE_ONLY, 5, "fraction"),
    ],
)
def test_unreachable_target_error_rate_raises_user_error(compute_threshold, score_set, target, message):
    with pytest.raises(UserError, match=message):
        compute_threshold(score_set, target)
