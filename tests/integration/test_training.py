"""Gradient training through `lbpnet_jax.train`, and the run directory that it writes."""

import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lbpnet_jax
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.ops.platform import ACCELERATOR
from lbpnet_jax.training import checkpoints, input_pipeline
from tests.helpers.drawings import draw_scene
from tests.helpers.interruption import interrupt_at_step
from tests.helpers.small_runs import (
    DROPOUT_OVERRIDES,
    SIAMESE_OVERRIDES,
    create_small_config,
    read_csv_rows,
    read_test_scores,
    start_process,
    wait_for_exit,
)

pytestmark = pytest.mark.integration

FINISHED_RUN_OVERRIDES = {"report.stress_sample": 16}


@pytest.fixture
def metrics(finished_run):
    return json.loads((finished_run / "metrics.json").read_text())


@pytest.fixture(scope="module")
def dropout_scores(captures, tmp_path_factory):
    """The test scores of an uninterrupted run with dropout and random flips."""
    workdir = tmp_path_factory.mktemp("uninterrupted")
    lbpnet_jax.train(create_small_config(captures, DROPOUT_OVERRIDES), workdir)
    return read_test_scores(workdir)


def test_run_converges_on_the_synthetic_dataset(metrics):
    assert metrics["test"]["eer"] < 0.1


def test_metrics_contain_every_error_rate(metrics):
    assert {"eer", "auc", "accuracy", "hter", "far", "frr", "apcer", "bpcer", "acer"} <= set(metrics["test"])


def test_fixed_threshold_is_stored(metrics):
    assert metrics["threshold"] == 0.5


def test_metrics_list_deviations_from_paper_config(metrics):
    assert metrics["training"]["unlike_paper"] == ["train.batch_size", "train.steps"]


def test_stress_test_detects_sensitivity_to_blur(metrics):
    assert metrics["stress"]["blurred"]["frr"] > metrics["stress"]["as_is"]["frr"]


@pytest.mark.parametrize(("name", "split"), [("scores-eval.csv", "test"), ("scores-dev.csv", "train")])
def test_score_file_lists_each_image_once(name, split, finished_run, captures):
    expected = sorted(row["path"] for row in read_csv_rows(captures) if row["split"] == split)
    assert sorted(row["test_label"] for row in read_csv_rows(finished_run / name)) == expected


def test_config_json_records_the_run(finished_run):
    stored = json.loads((finished_run / "config.json").read_text())
    assert stored["config"]["train"]["steps"] == 30
    assert stored["versions"]["jax"] == jax.__version__
    assert stored["versions"]["lbpnet-jax"] == lbpnet_jax.__version__


def test_last_step_is_checkpointed(finished_run):
    assert checkpoints.list_checkpoint_steps(finished_run / "checkpoints")[0] == 30


def test_default_report_embeds_no_captures(finished_run):
    assert "<img" not in (finished_run / "report.html").read_text().replace('<img src="data:image/svg', "")


def test_tensorboard_receives_the_loss_of_every_step(finished_run):
    events = EventAccumulator(str(finished_run / "tensorboard"), {"tensors": 0}).Reload().Tensors("loss")
    losses = {event.step: event.tensor_proto.float_val[0] for event in events}
    assert list(losses) == list(range(1, 31))
    assert losses[30] < losses[1]


def test_finished_run_is_not_retrained(finished_run, captures, metrics):
    modification_time = (finished_run / "detector.safetensors").stat().st_mtime_ns
    assert lbpnet_jax.train(create_small_config(captures, FINISHED_RUN_OVERRIDES), finished_run) == metrics
    assert (finished_run / "detector.safetensors").stat().st_mtime_ns == modification_time


def test_error_reports_changed_config_field(finished_run, captures):
    with pytest.raises(UserError, match="seed was 0 and is now 1"):
        lbpnet_jax.train(create_small_config(captures, FINISHED_RUN_OVERRIDES | {"seed": 1}), finished_run)


def test_relocated_dataset_reuses_finished_run(finished_run, captures, metrics, tmp_path):
    manifest = shutil.copytree(captures.parent, tmp_path / "moved") / captures.name
    assert lbpnet_jax.train(create_small_config(manifest, FINISHED_RUN_OVERRIDES), finished_run) == metrics


def test_modified_training_image_is_rejected(finished_run, captures, tmp_path):
    manifest = shutil.copytree(captures.parent, tmp_path / "changed") / captures.name
    image_path = manifest.parent / "train/live/0-0.png"
    Image.open(image_path).rotate(90).save(image_path)
    with pytest.raises(UserError, match="images or labels differ"):
        lbpnet_jax.train(create_small_config(manifest, FINISHED_RUN_OVERRIDES), finished_run)


@pytest.mark.parametrize("name", ["config.json", "detector.safetensors", "roc_by_sensor.pdf"])
def test_unrelated_file_in_workdir_is_not_overwritten(name, captures, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=name):
        lbpnet_jax.train(create_small_config(captures), tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_locked_workdir_is_rejected(captures, tmp_path):
    with run_directory.lock_workdir(tmp_path, ()), pytest.raises(UserError, match="Another job"):
        lbpnet_jax.train(create_small_config(captures), tmp_path)


def test_unwritable_workdir_is_rejected(captures, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot write"):
        lbpnet_jax.train(create_small_config(captures), tmp_path / "file" / "run")


def test_resume_with_corrupt_checkpoint_matches_uninterrupted_run(
    dropout_scores, captures, tmp_path, monkeypatch, caplog
):
    config = create_small_config(captures, DROPOUT_OVERRIDES)
    interrupt_at_step(5, monkeypatch, config, tmp_path)
    interrupt_at_step(15, monkeypatch, config, tmp_path)
    assert checkpoints.list_checkpoint_steps(tmp_path / "checkpoints") == [16, 6]
    assert not (tmp_path / "detector.safetensors").exists()

    largest_file = max((tmp_path / "checkpoints/16").rglob("d/*"), key=lambda path: path.stat().st_size)
    largest_file.write_bytes(largest_file.read_bytes()[:-40] + bytes(40))
    lbpnet_jax.train(config, tmp_path)
    assert "step 16 is damaged. Restoring step 6" in caplog.text
    assert read_test_scores(tmp_path) == pytest.approx(dropout_scores, abs=1e-6)


def test_diverged_run_writes_no_detector(captures, tmp_path):
    config = create_small_config(captures, DROPOUT_OVERRIDES | {"optimizer.learning_rate": 1e9})
    with pytest.raises(UserError, match=r"loss at step \d+ is not finite"):
        lbpnet_jax.train(config, tmp_path)
    assert not (tmp_path / "detector.safetensors").exists()


def test_steps_per_dispatch_do_not_change_scores(dropout_scores, captures, tmp_path, monkeypatch):
    monkeypatch.setattr(input_pipeline, "get_tuning", lambda: ACCELERATOR)
    lbpnet_jax.train(create_small_config(captures, DROPOUT_OVERRIDES), tmp_path)
    assert read_test_scores(tmp_path) == pytest.approx(dropout_scores, abs=1e-5)


def test_bfloat16_scores_are_close_to_float32_scores(finished_run, captures, tmp_path):
    metrics = lbpnet_jax.train(create_small_config(captures, {"train.precision": "bfloat16"}), tmp_path)
    assert metrics["test"]["eer"] < 0.1
    assert read_test_scores(tmp_path) != read_test_scores(finished_run)
    assert read_test_scores(tmp_path) == pytest.approx(read_test_scores(finished_run), abs=0.05)


def test_face_crop_excludes_a_background_shortcut(tmp_path):
    """Noise on the face predicts the label. Background noise predicts it in training, and inverts in test."""
    rng = np.random.default_rng(0)
    for index in range(24):
        split = "train" if index < 16 else "test"
        live = index % 2 == 0
        has_noisy_background = live == (split == "train")
        x = rng.integers(60, 140)
        y = rng.integers(55, 95)
        frame = np.array(draw_scene((200, 150), [(x, y, 90)]), float)
        face_mask = np.zeros(frame.shape, bool)
        face_mask[y - 52 : y + 52, x - 52 : x + 52] = True
        frame += rng.normal(0, 1, frame.shape) * np.where(face_mask, 6 * live, 12 * has_noisy_background)
        directory = tmp_path / "frames" / split / ("live" if live else "spoof")
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame.clip(0, 255).astype(np.uint8)).save(directory / f"{index}.png")
    changes = {"data.crop": "face", "data.finder": "cascade", "data.margin": 0.0, "data.size": 66}
    config = create_small_config(tmp_path / "frames", changes | {"train.equalized_copies": False})
    metrics = lbpnet_jax.train(config, tmp_path / "run")
    assert metrics["test"]["eer"] == 0
    assert metrics["test"]["unassessed"] == 0


@pytest.fixture(scope="module")
def run_with_blank_images(captures, tmp_path_factory):
    directory = tmp_path_factory.mktemp("blank")
    source = shutil.copytree(captures.parent, directory / "data")
    for path, level in {"train/live/0-0.png": 100, "test/live/4-0.png": 200}.items():
        Image.new("L", (34, 34), level).save(source / path)
    lbpnet_jax.train(create_small_config(source / captures.name, DROPOUT_OVERRIDES), directory / "run")
    return directory / "run"


def test_blank_training_image_is_reported_as_excluded(run_with_blank_images):
    assert "blank): train/live/0-0.png" in (run_with_blank_images / "report.html").read_text()


def test_blank_test_image_is_counted_as_unassessed(run_with_blank_images):
    unassessed = json.loads((run_with_blank_images / "metrics.json").read_text())["unassessed"]
    assert (unassessed["live"], unassessed["spoof"]) == (1, 0)
    assert list(unassessed["reasons"].values()) == [1]


@pytest.mark.parametrize("sampling", ["pairs", "same_finger_pairs"])
def test_siamese_test_scores_match_predict(sampling, captures, tmp_path):
    changes = SIAMESE_OVERRIDES | {"train.sampling": sampling, "train.equalized_copies": False}
    assert lbpnet_jax.train(create_small_config(captures, changes), tmp_path)["test"]["eer"] < 0.1
    detector = lbpnet_jax.load(tmp_path / "detector.safetensors")
    reference = captures.parent / "test/live/4-0.png" if sampling == "same_finger_pairs" else None
    (prediction,) = detector.predict(captures.parent / "test/spoof/print/4-6.png", reference)
    assert prediction.score == pytest.approx(read_test_scores(tmp_path)["test/spoof/print/4-6.png"], abs=1e-5)


@pytest.mark.real_data
def test_nlbpnet_reaches_low_eer_on_nuaa(real_data, tmp_path):
    flags = [
        f"--config.data.source={real_data / 'data/NormalizedFace.zip'}",
        "--config.report.stress_sample=0",
    ]
    wait_for_exit(
        start_process(
            "--config=nlbpnet", *flags, f"--workdir={tmp_path}", devices=2, environment={"XLA_FLAGS": ""}
        )
    )
    assert len(read_test_scores(tmp_path)) == 9123
    assert json.loads((tmp_path / "metrics.json").read_bytes())["test"]["eer"] < 0.06
