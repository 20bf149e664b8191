"""The pretrained detector "face" with its real weights, on synthetic faces."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import ImageOps

import lbpnet_jax
from lbpnet_jax.config import apply_overrides, load_config
from tests.helpers.drawings import draw_portrait
from tests.helpers.faces import write_frames

pytestmark = [pytest.mark.integration, pytest.mark.pretrained]

THREE_FACES = draw_portrait((800, 400), [(150, 200, 200), (450, 200, 130), (700, 200, 70)])


@pytest.fixture(scope="module")
def face_detector(pretrained_weights):
    return lbpnet_jax.load("face")


@pytest.fixture(scope="module")
def frames_directory(tmp_path_factory):
    return write_frames(tmp_path_factory.mktemp("frames"), 10, ["live"])


def predict_scores(detector, images):
    return [prediction.score for prediction in detector.predict(images)]


def run_onnx_file(path, images):
    session = onnxruntime.InferenceSession(path)
    batches = images[:, None].transpose(0, 1, 4, 2, 3).astype(np.float32)
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: batch})[0] for batch in batches])


def test_logit_matches_the_published_onnx_files(face_detector, pretrained_weights):
    noise = np.random.default_rng(0).integers(0, 256, (80, 80, 3), np.uint8)
    images = np.stack([noise, np.asarray(draw_portrait(noise_sigma=0).resize((80, 80)))])
    large_images = np.stack(
        [
            draw_portrait(noise_sigma=0).resize((128, 128)),
            draw_portrait(noise_sigma=0).crop((136, 86, 264, 214)),
        ]
    )
    views = {"near": images, "wide": images[::-1], "portrait": large_images, "box": large_images[::-1]}
    expected_logits = []
    for view, name in (("near", "MiniFASNetV2"), ("wide", "MiniFASNetV1SE")):
        logits = run_onnx_file(pretrained_weights / f"{name}.onnx", views[view][..., ::-1])
        expected_logits.append(logits[:, 1] - np.logaddexp(logits[:, 0], logits[:, 2]))
    facenox_logits = run_onnx_file(pretrained_weights / "best_model.onnx", views["portrait"] / 255)
    standardized = (views["box"] - (151.2405, 119.5950, 107.8395)) / (63.0105, 56.4570, 55.0035)
    mn3_logits = np.log(run_onnx_file(pretrained_weights / "anti-spoof-mn3.onnx", standardized))
    log_odds = np.stack([facenox_logits, mn3_logits]) @ (1, -1)
    # Each row of `log_odds` must contain a positive value, because `clip(0)` zeroes negative values.
    assert (log_odds > 0).any(axis=1).all()
    expected = np.mean(expected_logits, axis=0) + 0.3 * log_odds.clip(0).sum(axis=0) - 2.5
    (outputs,) = face_detector.backend.run([views])
    np.testing.assert_allclose(outputs.values[:, 1], expected, atol=1e-3)


def test_box_is_centered_on_the_face(face_detector):
    x, y, width, height = face_detector.predict(draw_portrait())[0][4:8]
    assert (x + width / 2, y + height / 2) == pytest.approx((200, 150), abs=15)


def test_rotated_dark_or_tightly_cropped_face_is_detected(face_detector):
    frame = draw_portrait()
    x, y, width, height = face_detector.predict(frame)[0][4:8]
    variants = [
        frame.rotate(30),
        frame.rotate(-30),
        frame.point(lambda level: level // 5),
        frame.crop((x, y, x + width, y + height)),
    ]
    predictions = face_detector.predict(variants)
    assert [prediction.faces for prediction in predictions] == [1] * 4
    assert [prediction.reason_code for prediction in predictions] == ["", "", "too_dark", "tight_crop"]


def test_letterboxing_changes_only_the_box_position(face_detector):
    original, padded = face_detector.predict([draw_portrait(), ImageOps.expand(draw_portrait(), (60, 0))])
    assert padded == original._replace(x=original.x + 60)


def test_face_rotated_180_degrees_is_unassessed(face_detector):
    assert face_detector.predict(draw_portrait().rotate(180))[0].reason_code in ("not_upright", "no_face")


def test_face_under_half_the_largest_width_is_not_scored(face_detector):
    crops = face_detector.preprocess_capture(THREE_FACES)[0].crops
    assert [crop.region.compute_frame_bounds()[0] for crop in crops] == pytest.approx([70, 400], abs=25)
    assert face_detector.predict(THREE_FACES)[0].faces == 3


def test_lowest_scoring_face_determines_prediction(face_detector):
    [[frame_output]] = face_detector.compute_frame_outputs([THREE_FACES])
    logits = frame_output.outputs.values[:, 1]
    (prediction,) = face_detector.predict(THREE_FACES)
    assert prediction.score == pytest.approx(1 / (1 + np.exp(-logits.min())), rel=1e-4)
    assert prediction[4:8] == frame_output.regions[logits.argmin()].compute_frame_bounds()


def test_flipped_frame_has_same_score_with_flipped_box(face_detector):
    frame = draw_portrait(faces=[(150, 150, 160)])
    original, flipped = face_detector.predict([frame, ImageOps.mirror(frame)])
    assert flipped.score == original.score
    assert flipped.x == frame.width - original.x - original.width


def test_frame_without_face_is_unassessed(face_detector):
    (prediction,) = face_detector.predict(draw_portrait(faces=[]))
    assert (prediction.verdict, prediction.reason_code, prediction.faces) == ("unassessed", "no_face", 0)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_grayscale_frame_is_unassessed(face_detector, mode):
    (prediction,) = face_detector.predict(draw_portrait().convert("L").convert(mode))
    assert prediction.verdict == "unassessed"
    assert prediction.reason.startswith("no colour")


def test_evaluate_records_weight_files(face_detector, frames_directory, lbpnet):
    lbpnet("evaluate", "face", f"--source={frames_directory}", "--stress-sample=0", "--workdir=out")
    assert len(json.loads(Path("out/metrics.json").read_text())["weights"]) == 5


def test_predict_writes_heatmap(face_detector, frames_directory, lbpnet):
    Path("face").mkdir()  # A directory named "face" does not shadow the pretrained detector.
    lbpnet("predict", "face", frames_directory / "live/0.png", "--heatmaps=heatmaps")
    assert Path("heatmaps/00001-0.png").exists()


@pytest.mark.parametrize(("command", "output_name"), [("calibrate", "calibrated"), ("export", "face.onnx")])
def test_saved_detector_requires_no_download(
    pretrained_weights, frames_directory, command, output_name, lbpnet, monkeypatch
):
    flags = [f"--source={frames_directory}", "--bpcer=10%"] if command == "calibrate" else []
    lbpnet(command, "silent_face", *flags, f"--out={output_name}")
    expected_scores = predict_scores(lbpnet_jax.load("silent_face"), frames_directory)
    monkeypatch.delenv("LBPNET_WEIGHTS")
    monkeypatch.setattr("pooch.retrieve", None)
    actual_scores = predict_scores(lbpnet_jax.load(output_name), frames_directory)
    assert actual_scores == pytest.approx(expected_scores, rel=1e-3)


def test_only_legacy_runs_use_cascade_detector(pretrained_weights, tmp_path):
    overrides = {
        "data.name": "folder",
        "data.source": str(write_frames(tmp_path / "frames", 16, ["live", "spoof"], by_subject=True)),
        "data.crop": "face",
        "data.size": 18,
        "train.steps": 1,
        "report.stress_sample": 0,
    }
    config = apply_overrides(load_config("nlbpnet"), overrides)
    lbpnet_jax.train(config, tmp_path / "new")
    stored = json.loads((tmp_path / "new/config.json").read_text())
    assert [file["name"] for file in stored.pop("weights")] == ["yunet_s_dynamic.onnx"]
    assert lbpnet_jax.load(tmp_path / "new/detector.safetensors").preprocessing.finder

    # Remove the keys that release 0.1.0 did not write.
    del stored["config"]["data"]["finder"]
    del stored["began_in_0_1"]
    (tmp_path / "old").mkdir()
    (tmp_path / "old/config.json").write_text(json.dumps(stored))
    lbpnet_jax.train(config, tmp_path / "old")
    assert not lbpnet_jax.load(tmp_path / "old/detector.safetensors").preprocessing.finder
