import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lbpnet_jax
from lbpnet_jax.detector_io import detector_file
from lbpnet_jax.evaluation.live_calibration import compute_camera_threshold
from tests.helpers.small_runs import generate_texture

pytestmark = pytest.mark.integration

OUTPUT_PATH = Path("calibrated.safetensors")


@pytest.fixture
def source(tmp_path):
    """A directory of 20 live images of 10 subjects that the detector was not trained on."""
    for index in range(20):
        directory = tmp_path / f"source/live/p{index // 2}"
        directory.mkdir(parents=True, exist_ok=True)
        generate_texture([99, index], live=True).save(directory / f"{index}.png")
    return tmp_path / "source"


@pytest.fixture
def source_with_blanks(source):
    for index in (0, 1):
        Image.new("L", (34, 34), index).save(source / f"live/p0/{index}.png")
    return source


def run_calibrate(lbpnet, detector, source, *flags, status=0):
    return lbpnet("calibrate", detector, f"--source={source}", f"--out={OUTPUT_PATH}", *flags, status=status)


def write_detector_with_threshold(detector_path, threshold):
    path = Path("modified.safetensors")
    detector = dataclasses.replace(lbpnet_jax.load(detector_path), threshold=threshold)
    detector_file.write_detector(detector, path)
    return path


def predict_verdicts(source):
    return [prediction.verdict for prediction in lbpnet_jax.load(OUTPUT_PATH).predict(source)]


def test_bpcer_target_is_met_with_live_images_only(lbpnet, detector, source):
    summary = run_calibrate(lbpnet, detector, source, "--bpcer=10%")
    assert sorted(predict_verdicts(source)) == ["live"] * 18 + ["spoof"] * 2
    assert "from 10 subjects" in summary
    assert lbpnet_jax.load(detector).threshold == 0.5


@pytest.mark.parametrize(("flags", "message"), [(["--bpcer=0.01"], "Too few"), ([], "at least 10")])
def test_insufficient_data_writes_no_detector(lbpnet, detector, source, flags, message):
    assert message in run_calibrate(lbpnet, detector, source / "live/p0", *flags, status=1)
    assert not OUTPUT_PATH.exists()


def test_live_frames_need_no_target_or_labels(lbpnet, detector, source):
    Path("frames").mkdir()
    for path in source.rglob("*.png"):
        shutil.copy(path, "frames")
    assert "has no labels" in run_calibrate(lbpnet, write_detector_with_threshold(detector, 1e-9), "frames")
    scores = np.array([prediction.score for prediction in lbpnet_jax.load(detector).predict(source)])
    assert lbpnet_jax.load(OUTPUT_PATH).threshold == pytest.approx(compute_camera_threshold(scores))


def test_calibrated_export_differs_only_in_its_threshold(lbpnet, detector, source):
    lbpnet(
        "calibrate", write_detector_with_threshold(detector, 1e-9), f"--source={source}", "--out=first.onnx"
    )
    for _ in range(2):  # The second iteration overwrites the output file of the first.
        lbpnet("calibrate", "first.onnx", f"--source={source}", "--bpcer=50%", "--out=second.onnx")
    first = lbpnet_jax.load("first.onnx")
    second = lbpnet_jax.load("second.onnx")
    assert 1e-9 < first.threshold < second.threshold
    assert dataclasses.replace(first, threshold=second.threshold).predict(source) == second.predict(source)


def test_export_cannot_be_written_as_a_detector_file(lbpnet, source):
    assert "must end in .onnx" in run_calibrate(lbpnet, "export.onnx", source, status=1)


def test_unassessed_live_images_count_toward_the_target(lbpnet, detector, source_with_blanks):
    run_calibrate(lbpnet, detector, source_with_blanks, "--bpcer=15%")
    assert predict_verdicts(source_with_blanks).count("live") == 17


def test_target_below_the_unassessed_fraction_is_rejected(lbpnet, detector, source_with_blanks):
    assert "2 of 20 live" in run_calibrate(lbpnet, detector, source_with_blanks, "--bpcer=5%", status=1)


def test_training_images_are_rejected(lbpnet, detector, captures):
    assert "trained on 36 of" in run_calibrate(lbpnet, detector, captures, status=1)


def test_recompressed_training_image_is_rejected(lbpnet, detector, captures, source):
    Image.open(captures.parent / "train/live/0-0.png").save(source / "live/p0/copy.jpg", quality=90)
    assert "copy.jpg" in run_calibrate(lbpnet, detector, source, "--bpcer=10%", status=1)


def test_swapped_labels_are_rejected(lbpnet, detector, captures):
    shutil.copytree(captures.parent / "test/live", "swapped/spoof")
    shutil.copytree(captures.parent / "test/spoof", "swapped/live")
    assert "Check the labels" in run_calibrate(lbpnet, detector, "swapped", status=1)


@pytest.mark.parametrize(("flags", "is_lowered"), [([], False), (["--allow-lower-threshold"], True)])
def test_lowering_threshold_without_attacks_requires_opt_in_flag(lbpnet, detector, source, flags, is_lowered):
    run_calibrate(lbpnet, write_detector_with_threshold(detector, 1.0), source, "--bpcer=10%", *flags)
    assert (lbpnet_jax.load(OUTPUT_PATH).threshold < 1) == is_lowered
