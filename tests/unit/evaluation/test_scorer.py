import io

import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.scorer import Scorer
from tests.helpers.clips import encode_clip
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector

pytestmark = pytest.mark.unit


def create_record(index, live, finger):
    buffer = io.BytesIO()
    generate_texture(index, live).save(buffer, "PNG")
    return Record(str(index), live, finger=finger, load=buffer.getvalue)


def test_only_live_image_of_a_finger_is_excluded_from_the_probes():
    records = [
        create_record(0, True, "a"),
        create_record(1, True, "a"),
        create_record(2, True, "b"),
        create_record(3, False, "b"),
    ]
    scorer = Scorer(create_tiny_detector(embedding=25), records)
    score_set = scorer(scorer.probes)
    assert [record.path for record in score_set.records] == ["0", "1", "3"]
    assert score_set.assessed_mask.all()
    assert "1 of 4 images are not scored" in scorer.describe_omitted_records()[0]


def test_video_retains_the_score_of_each_frame():
    detector = create_tiny_detector()
    content = encode_clip([generate_texture(index, True) for index in range(3)], "avi")
    records = [Record("clip.avi", True, load=lambda: content), create_record(0, True, "")]
    _, *frames = detector.predict(content, each_frame=True)
    video_scores, still_scores = Scorer(detector, records)(records).frame_scores
    assert video_scores == pytest.approx([frame.score for frame in frames])
    assert (len(video_scores), still_scores) == (3, [])
