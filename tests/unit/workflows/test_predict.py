import io

import numpy as np
import pytest

from lbpnet_jax.workflows.predict import convert_to_livdet_score, write_predictions
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit


def test_csv_columns_are_unchanged():
    output = io.StringIO()
    options = {"reference": None, "heatmap_directory": None, "each_frame": False}
    write_predictions(create_tiny_detector(), [None], output, output_format="csv", **options)
    assert output.getvalue().splitlines() == [
        "path,score,verdict,reason,x,y,width,height,faces,frames,reason_code",
        ",,unassessed,unreadable: the image is None,,,,,,0,unreadable",
    ]


@pytest.mark.parametrize("threshold", [0.0, 1e-9, 0.3, 1 - 1e-9, 1.0])
def test_livdet_score_is_monotonic_with_50_at_the_threshold(threshold):
    scores = sorted([*np.linspace(0, 1, 101), threshold, np.nextafter(threshold, 0)])
    livdet_scores = [convert_to_livdet_score(score, threshold) for score in scores]
    assert livdet_scores == sorted(livdet_scores)
    assert all(0 <= value <= 100 for value in livdet_scores)
    assert [value >= 50 for value in livdet_scores] == [score >= threshold for score in scores]
