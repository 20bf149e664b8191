import numpy as np
import pytest
from scipy.special import expit

from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.evaluation.live_calibration import calibrate_to_camera, compute_camera_threshold
from lbpnet_jax.inference.verdicts import Prediction, Rejection

pytestmark = pytest.mark.unit

NO_FACE = Rejection(ReasonCode.NO_FACE, "no face found").to_prediction("")


def create_frames(logit, count=20):
    return [Prediction("", float(expit(logit)), "live", "")] * count


@pytest.mark.parametrize(
    ("logits", "expected_logit"),
    [
        pytest.param([10] * 20, 4, id="shifted"),
        pytest.param([10] * 18 + [-30] * 2, 4, id="outliers"),
        pytest.param([3] * 20, 0, id="below_margin"),
        pytest.param([20] * 14 + [6] * 6, 6, id="upper_bound"),
        pytest.param([-2] * 20, -2, id="negative"),
    ],
)
def test_threshold_tracks_the_median_logit_within_its_bounds(logits, expected_logit):
    assert compute_camera_threshold(expit(np.array(logits, float))) == pytest.approx(expit(expected_logit))


def test_saturated_scores_yield_a_threshold_below_one():
    assert 0.99 < compute_camera_threshold(np.ones(20)) < 1


def test_threshold_is_not_lowered_by_default():
    calibration = calibrate_to_camera(create_frames(-2), 0.5)
    assert calibration.threshold == 0.5
    assert "--allow-lower-threshold" in " ".join(calibration.summary_lines)


def test_threshold_is_lowered_with_explicit_opt_in():
    calibration = calibrate_to_camera(create_frames(3), 0.99, allow_lower_threshold=True)
    assert calibration.threshold == 0.5


def test_unassessed_frames_are_excluded_and_counted():
    calibration = calibrate_to_camera(create_frames(10, count=10) + [NO_FACE] * 15, 0.5)
    assert calibration.threshold == pytest.approx(expit(4))
    assert "15 no_face" in " ".join(calibration.summary_lines)


def test_insufficient_scored_frame_count_is_rejected():
    with pytest.raises(UserError, match=r"there are 9.*11 no_face"):
        calibrate_to_camera(create_frames(10, count=9) + [NO_FACE] * 11, 0.5)
