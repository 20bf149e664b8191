import numpy as np
import pytest
import skimage

from lbpnet_jax.face import cascade
from tests.helpers.drawings import draw_face

pytestmark = pytest.mark.unit


def test_detected_windows_match_scikit_image():
    reference_cascade = skimage.feature.Cascade(skimage.data.lbp_frontal_face_cascade_filename())
    detection_count = 0
    for side in range(20, 34):
        face = draw_face(100).convert("L").resize((side, side))
        pixels = np.pad(np.asarray(face), ((3, 9), (12, 5)), "edge")
        detections = reference_cascade.detect_multi_scale(pixels, 2, 1, (24, 24), (25, 25), 0, 2)
        expected = sorted([detection["c"], detection["r"]] for detection in detections)
        assert sorted(cascade.detect_face_windows(pixels).tolist()) == expected
        detection_count += len(detections)
    assert detection_count > 10
