import math

import pytest

from lbpnet_jax.experiments.gallery import rank_errors
from tests.helpers.score_sets import create_score_set

pytestmark = pytest.mark.unit


def test_ranked_errors_alternate_classes_in_descending_confidence():
    score_set = create_score_set([0.9, 0.4, math.nan], a=[0.6, 0.1, 0.8, 0.5, math.nan])
    assert score_set.scores[rank_errors(score_set, 0.5)].tolist() == [0.8, 0.4, 0.6, 0.5]
