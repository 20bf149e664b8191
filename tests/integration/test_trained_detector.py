"""The detector file that a training run writes, and its int8 export."""

import dataclasses
from pathlib import Path

import pytest
import safetensors.numpy

import lbpnet_jax
from lbpnet_jax.errors import UserError
from lbpnet_jax.export.onnx_export import export_onnx
from lbpnet_jax.export.quantization import export_int8
from lbpnet_jax.inference.image_hashes import attach_image_hashes
from lbpnet_jax.inference.onnx_file import parse_onnx_detector
from tests.helpers.small_runs import generate_texture, read_test_scores

pytestmark = pytest.mark.integration

IMAGES = [generate_texture([7, index], live=index % 2) for index in range(100)]


@pytest.fixture(scope="module")
def float_detector(finished_run):
    return lbpnet_jax.load(finished_run / "detector.safetensors")


@pytest.fixture(scope="module")
def int8_export(float_detector):
    return export_int8(float_detector, IMAGES)


@pytest.fixture(scope="module")
def int8_detector(int8_export):
    return parse_onnx_detector(int8_export.content, "int8.onnx")


def test_predict_reproduces_the_run_scores(float_detector, finished_run, captures):
    predictions = float_detector.predict(captures.parent / "test")
    actual = {Path(row.path).relative_to(captures.parent).as_posix(): row.score for row in predictions}
    assert actual == pytest.approx(read_test_scores(finished_run), abs=1e-6)
    assert all(row.verdict == ("live" if row.score >= 0.5 else "spoof") for row in predictions)


def test_perceptual_hashes_are_stored_outside_the_detector_file(float_detector, finished_run):
    assert "seen_alike" not in safetensors.numpy.load_file(finished_run / "detector.safetensors")
    assert attach_image_hashes(float_detector, finished_run).perceptual_hashes is not None


def test_copied_detector_recognizes_exact_training_images(lbpnet, detector, captures, tmp_path):
    copy = detector.copy(tmp_path / "copy.safetensors")
    assert "trained on 36 of" in lbpnet("calibrate", copy, f"--source={captures}", "--out=no", status=1)


def test_int8_export_preserves_verdicts(int8_export):
    assert int8_export.changed_count == 0
    assert int8_export.capture_count == 100


def test_int8_export_is_under_one_third_of_float_size(int8_export, float_detector):
    assert len(int8_export.content) < len(export_onnx(float_detector).content) / 3


def test_int8_score_is_independent_of_batching(int8_detector):
    assert int8_detector.predict(IMAGES)[1] == int8_detector.predict(IMAGES[1])[0]


def test_int8_export_requires_100_captures(float_detector):
    with pytest.raises(UserError, match="100 or more"):
        export_int8(float_detector, IMAGES[:99])


def test_int8_export_is_rejected_if_one_percent_of_verdicts_change(float_detector, int8_detector):
    scores = [detector.predict(IMAGES[0])[0].score for detector in (float_detector, int8_detector)]
    with pytest.raises(UserError, match="not under 1%"):
        export_int8(dataclasses.replace(float_detector, threshold=sum(scores) / 2), IMAGES)
