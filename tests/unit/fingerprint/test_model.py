"""The small-area penalty of the fingerprint head."""

import numpy as np
import pytest

from lbpnet_jax.fingerprint.model import AREA_PENALTY_KEY, TYPICAL_AREA_KEY, ForegroundResNet
from lbpnet_jax.models.linear_head import HEAD, create_linear_head

pytestmark = pytest.mark.unit

LINEAR_HEAD = create_linear_head(np.array([2.0, 0.0]), 1.0)  # If feature 0 is 1, the live logit is 3.
PENALTY = {TYPICAL_AREA_KEY: np.array([4], np.float32), AREA_PENALTY_KEY: np.array([0, 2], np.float32)}


def compute_logits(head, *tta_areas):
    tta_features = [np.array([[1, area]], np.float32) for area in tta_areas]
    return ForegroundResNet().apply_head({HEAD: head}, tta_features)[0].tolist()


@pytest.mark.parametrize(("area", "expected_penalty"), [(0, 2), (1, 1.5), (3, 0.5), (4, 0), (9, 0)])
def test_area_penalty_decreases_linearly_to_zero_at_typical_area(area, expected_penalty):
    assert compute_logits(LINEAR_HEAD | PENALTY, area) == [0, 3 - expected_penalty]


def test_penalty_uses_mean_area_of_test_time_augmentations():
    assert compute_logits(LINEAR_HEAD | PENALTY, 0, 6) == [0, 2.5]


def test_head_without_penalty_parameters_ignores_area():
    assert compute_logits(LINEAR_HEAD, 0) == [0, 3]
