import math
import re

import numpy as np
import pytest
from scipy.stats import beta

from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.calibration import calibrate_threshold
from tests.helpers.score_sets import create_score_set, create_score_set_from_records

pytestmark = pytest.mark.unit

LIVE_SCORES = np.linspace(0.6, 0.9, 20)


@pytest.fixture(scope="module")
def calibration_summary():
    """The calibration summary for a 5% BPCER on 20 live images of 10 subjects."""
    records = [Record(f"{index}.png", True, subject=str(index // 2)) for index in range(20)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lbpnet_jax.evaluation.intervals.RESAMPLE_COUNT", 1000)
        return "\n".join(
            calibrate_threshold(
                create_score_set_from_records(records, LIVE_SCORES), 0.5, bpcer=0.05
            ).summary_lines
        )


def test_summary_reports_the_confidence_interval_for_new_subjects(calibration_summary):
    assert 24 < float(re.search(r"expect .* to ([\d.]+)% .*from 10 subjects", calibration_summary)[1]) < 32


def test_summary_reports_the_required_subject_count(calibration_summary):
    subject_count = 10 + int(re.search(r"below 10%, add about (\d+) more subjects", calibration_summary)[1])
    assert beta.ppf(0.975, 0.05 * subject_count + 0.5, 0.95 * subject_count) == pytest.approx(0.1, abs=0.001)


@pytest.mark.parametrize("attack_scores", [[], [math.nan] * 10, [0.1], [0.1] * 9])
def test_threshold_is_not_lowered_with_under_ten_scored_attacks(attack_scores):
    calibration = calibrate_threshold(create_score_set(LIVE_SCORES, a=attack_scores), 1.0, bpcer=0.1)
    assert calibration.threshold == 1
    assert "kept at 1" in calibration.summary_lines[0]


def test_threshold_is_lowered_with_ten_scored_attacks():
    assert (
        calibrate_threshold(create_score_set(LIVE_SCORES, a=[0.1] * 10), 1.0, bpcer=0.1).threshold
        == LIVE_SCORES[2]
    )


def test_apcer_target_selects_an_attack_score():
    score_set = create_score_set(LIVE_SCORES, a=np.arange(10) / 20)
    assert calibrate_threshold(score_set, 0.5, apcer=0.2).threshold == 0.4


def test_reversed_scores_raise_user_error():
    with pytest.raises(UserError, match="Check the labels"):
        calibrate_threshold(create_score_set([0.1, 0.2], a=[0.8, 0.9]), 0.5)


def test_equal_error_threshold_is_not_applied_with_one_attack():
    assert calibrate_threshold(create_score_set(LIVE_SCORES, a=[0.1]), 1.0).threshold == 1


def test_duplicates_of_one_attack_count_once():
    records = [Record(f"live-{index}.png", True) for index in range(20)]
    records += [Record(f"spoof-{index}.png", False, digest="same") for index in range(10)]
    score_set = create_score_set_from_records(records, np.append(LIVE_SCORES, [0.1] * 10))
    assert calibrate_threshold(score_set, 1.0, bpcer=0.1).threshold == 1
