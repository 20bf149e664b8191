import pytest

from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.inference.verdicts import (
    CapturePrediction,
    ClipRule,
    Prediction,
    Rejection,
    aggregate_frame_predictions,
    get_verdict,
    sigmoid,
)

pytestmark = pytest.mark.unit

RULE = ClipRule(outlier_fraction=1 / 8, max_logit_gap=3.0)


def create_frames(logits):
    return [Prediction("", sigmoid(logit), get_verdict(sigmoid(logit), 0.5), frames=1) for logit in logits]


@pytest.mark.parametrize(
    ("rule", "logits", "expected_logit"),
    [
        pytest.param(ClipRule(), [-1, -1] + [1] * 14, -1, id="default_takes_the_lowest"),
        pytest.param(RULE, [-1, -1] + [1] * 14, 1, id="two_outliers"),
        pytest.param(RULE, [-1, -1, -0.5] + [1] * 13, -0.5, id="three_low_frames"),
        pytest.param(RULE, [-5] + [4] * 15, -2, id="logit_gap"),
        pytest.param(RULE, [-1] + [1] * 6, -1, id="short_clip"),
        pytest.param(RULE, [-900] + [900] * 15, -900, id="saturated_scores"),
    ],
)
def test_clip_score_matches_the_pooling_rule(rule, logits, expected_logit):
    clip = aggregate_frame_predictions(create_frames(logits), 0.5, rule)
    assert clip.score == pytest.approx(sigmoid(expected_logit))
    assert clip.verdict == ("live" if expected_logit > 0 else "spoof")


def test_minimum_score_frame_is_selected_even_if_it_is_an_outlier():
    frames = create_frames([4] * 5 + [-1] + [4] * 10)
    result = CapturePrediction(aggregate_frame_predictions(frames, 0.5, RULE), dict(enumerate(frames)))
    assert result.deciding_frame_index == 5


@pytest.mark.parametrize(("face_count", "expected"), [(None, "live"), (1, "unassessed")])
def test_leading_dark_frames_are_exempt_only_without_a_face(face_count, expected):
    dark_frame = Rejection(ReasonCode.TOO_DARK, "dark", face_count).to_prediction("")
    frames = [dark_frame] * 6 + create_frames([4] * 10)
    assert aggregate_frame_predictions(frames, 0.5, RULE).verdict == expected
