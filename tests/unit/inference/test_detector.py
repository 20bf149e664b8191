import dataclasses
import io

import jax
import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.preprocessing import Preprocessing, RegionDetector
from lbpnet_jax.data.regions import Box, Region
from lbpnet_jax.data.registry import CROPS
from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.inference.frames import FrameOutput
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.models.siamese import MARGIN
from tests.helpers.small_runs import generate_texture
from tests.helpers.untrained_detectors import create_tiny_detector, get_scores

pytestmark = pytest.mark.unit

LIVE_IMAGE = generate_texture(0, live=True)
SPOOF_IMAGE = generate_texture(0, live=False)


class TileDetector(RegionDetector):
    def detect_regions(self, frame, preprocessing):
        return [Region(Box(left + 17, 17, 34, 34), frame.size) for left in range(0, frame.width, 34)]


@pytest.fixture
def detector():
    return create_tiny_detector()


@pytest.fixture
def siamese_detector():
    return create_tiny_detector(embedding=25)


def predict_with_constant_logit(detector, logit):
    frame = FrameOutput([Region(Box(1, 1, 2, 2), (2, 2))], Outputs(np.array([[0.0, logit]])))
    return detector.score_capture("", [frame], None).overall


def test_every_input_type_yields_the_same_score(detector, tmp_path):
    SPOOF_IMAGE.save(tmp_path / "a.JPG", "PNG")
    encoded = io.BytesIO()
    SPOOF_IMAGE.convert("RGBA").save(encoded, "TIFF")
    array = np.asarray(SPOOF_IMAGE)
    inputs = [
        SPOOF_IMAGE,
        array,
        array[..., None],
        np.asarray(SPOOF_IMAGE.convert("RGB")),
        jax.numpy.asarray(array),
    ]
    inputs += [tmp_path / "a.JPG", str(tmp_path), encoded.getvalue(), array[None], array[None, ..., None]]
    single_scores = [detector.predict(images)[0].score for images in inputs]
    assert single_scores[0] is not None
    assert single_scores == [single_scores[0]] * len(inputs)
    assert get_scores(detector.predict(inputs)) == pytest.approx(single_scores, abs=1e-6)


def test_invalid_capture_does_not_affect_subsequent_predictions(detector, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.png").write_text("not an image")
    invalid_inputs = [
        tmp_path / "text.png",
        tmp_path / "missing.png",
        tmp_path / "empty",
        np.zeros((64, 64), np.uint8),
        generate_texture(0, True, size=8),
        np.random.default_rng(0).random((64, 64)),
        "",
        np.stack([LIVE_IMAGE] * 3),
    ]
    *rejected, last = dataclasses.replace(detector, threshold=0.0).predict([*invalid_inputs, LIVE_IMAGE])
    actual = [(prediction.score, prediction.verdict, bool(prediction.reason)) for prediction in rejected]
    assert actual == [(None, "unassessed", True)] * len(invalid_inputs)
    assert last.verdict == "live"


def test_empty_input_yields_no_predictions(detector):
    assert detector.predict([]) == []


def test_saturated_scores_preserve_strict_ordering(detector):
    scores = [predict_with_constant_logit(detector, logit).score for logit in (-900, -40, -30, 20, 30)]
    assert scores == sorted(set(scores))
    assert scores[3] == pytest.approx(1 / (1 + np.exp(-20)), abs=1e-15)


@pytest.mark.parametrize("logit", [np.inf, np.nan])
def test_non_finite_logit_is_unassessed(detector, logit):
    prediction = predict_with_constant_logit(detector, logit)
    assert prediction.verdict == "unassessed"
    assert prediction.reason_code is ReasonCode.NON_FINITE_OUTPUT


def test_score_equal_to_threshold_is_live(detector):
    assert predict_with_constant_logit(detector, 0).verdict == "live"


def test_lowest_scoring_region_determines_the_prediction(detector, monkeypatch):
    """Captures of one to five regions alternate with unreadable ones, to vary the batch boundaries."""
    monkeypatch.setitem(CROPS, "tiles", TileDetector)
    generator = np.random.default_rng(0)
    tiles = np.stack([generate_texture(seed, generator.random() < 0.8) for seed in range(240)])
    tile_scores = np.array(get_scores(detector.predict(tiles)))
    tile_indices = [generator.choice(len(tiles), generator.integers(1, 6), replace=False) for _ in range(80)]
    expected_scores = [tile_scores[indices].min() for indices in tile_indices]
    threshold = float(np.mean(expected_scores))
    tiled = dataclasses.replace(detector, preprocessing=Preprocessing(34, crop="tiles"), threshold=threshold)

    predictions = tiled.predict([np.hstack(tiles[indices]), b"unreadable"] for indices in tile_indices)

    assert get_scores(predictions[::2]) == pytest.approx(expected_scores, abs=1e-6)
    expected_left_edges = [34 * tile_scores[indices].argmin() for indices in tile_indices]
    assert [prediction.x for prediction in predictions[::2]] == expected_left_edges
    assert {prediction.verdict for prediction in predictions[::2]} == {"live", "spoof"}
    assert {prediction.verdict for prediction in predictions[1::2]} == {"unassessed"}


def test_initial_siamese_distance_is_near_the_margin(siamese_detector):
    """With a classifier's initial weights, the distance would be about 25."""
    live_embedding, spoof_embedding = siamese_detector.enroll_references([LIVE_IMAGE, SPOOF_IMAGE])
    assert 0 < np.linalg.norm(live_embedding - spoof_embedding) < 2 * MARGIN


def test_probe_equal_to_reference_has_the_maximum_score(siamese_detector):
    same, different = siamese_detector.predict([LIVE_IMAGE, SPOOF_IMAGE], reference=LIVE_IMAGE)
    assert same.score == pytest.approx(1 / (1 + np.exp(-4)), abs=1e-4)
    assert different.score < same.score


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (None, "needs a live image"),
        (Image.new("L", (40, 40)), "reference cannot be used: blank"),
        ([], "no image given"),
    ],
)
def test_siamese_detector_rejects_an_unassessable_reference(siamese_detector, reference, message):
    with pytest.raises(UserError, match=message):
        siamese_detector.predict(LIVE_IMAGE, reference=reference)


def test_classifier_rejects_a_reference(detector):
    with pytest.raises(UserError, match="Only a Siamese"):
        detector.predict(LIVE_IMAGE, reference=LIVE_IMAGE)
