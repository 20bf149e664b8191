import math

import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.validation_history import (
    ValidationPoint,
    create_validation_point,
    select_best_point,
)

pytestmark = pytest.mark.unit


def create_point(step, rate, log_loss):
    return ValidationPoint(step, *[rate] * 7, log_loss)


HISTORY = [
    create_point(1, None, None),
    create_point(2, 0.1, 0.6),
    create_point(3, 0.1, 0.4),
    create_point(4, 0.1, 0.4),
    create_point(5, 0.9, 0.3),
]


@pytest.mark.parametrize(
    ("metric", "expected_step"), [("eer", 3), ("auc", 5), ("accuracy", 5), ("log_loss", 5)]
)
def test_best_point_selection_respects_the_metric_direction(metric, expected_step):
    assert select_best_point(HISTORY, metric).step == expected_step


def test_undefined_metric_selects_no_validation_point():
    assert select_best_point(HISTORY[:1], "eer") is None


def test_log_loss_averages_the_assessed_samples():
    records = [Record("a", True), Record("b", False), Record("c", True)]
    point = create_validation_point(7, ScoreSet(records, np.array([0.5, 0.75, np.nan])), 0.5)
    assert point.log_loss == pytest.approx((math.log(2) + math.log(4)) / 2)
