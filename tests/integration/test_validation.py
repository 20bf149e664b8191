"""Validation during training, weight selection, and loading the networks of detectors and checkpoints."""

import copy
import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import lbpnet_jax
from lbpnet_jax.config import apply_overrides, load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments import fitting
from lbpnet_jax.ops.platform import ACCELERATOR
from lbpnet_jax.training import input_pipeline
from lbpnet_jax.training.custom_loss import focal_loss
from lbpnet_jax.training.recipe import Recipe
from lbpnet_jax.workflows.study import run_study
from tests.helpers.interruption import interrupt_at_step
from tests.helpers.small_runs import SIAMESE_OVERRIDES, create_small_config, read_csv_rows, read_test_scores

pytestmark = pytest.mark.integration

BEST_STEP = 4
RUN_OVERRIDES = {
    "model.network": "tiny",
    "protocol.validation": 0.25,
    "train.steps": 10,
    "train.eval_every": BEST_STEP,
    "train.keep_best": "log_loss",
    "optimizer.learning_rate": 0.002,
    "optimizer.momentum": 0.0,
}


def compute_reversing_loss(outputs, batch):
    """Descend until `BEST_STEP` and ascend afterward, so that the best weights are not the last ones."""
    return jax.numpy.where(batch.step < BEST_STEP, 1, -1) * focal_loss(outputs, batch)


def create_config(captures):
    return create_small_config(captures, RUN_OVERRIDES | {"train.loss": compute_reversing_loss})


def read_metrics(workdir):
    return json.loads((workdir / "metrics.json").read_text())


@pytest.fixture(scope="module")
def study_directory(captures, tmp_path_factory):
    """The shipped sweep over `create_config`, with one seed. Its learning rate of 0 learns nothing."""
    directory = tmp_path_factory.mktemp("sweep")
    (directory / "base.py").write_text(
        "from tests.integration.test_validation import create_config\n"
        f"def get_config(): return create_config({str(captures)!r})"
    )
    changes = {
        "base": str(directory / "base.py"),
        "rates": (0.0, RUN_OVERRIDES["optimizer.learning_rate"]),
        "seeds": (0,),
        "select_by": "validation.hter",
        **{
            name: RUN_OVERRIDES[name]
            for name in ("protocol.validation", "train.eval_every", "train.keep_best")
        },
    }
    run_study(apply_overrides(load_config("learning_rates"), changes), directory / "study")
    return directory / "study"


@pytest.fixture(scope="module")
def run_directory(study_directory):
    return study_directory / "runs/rate_0_002/seed-0"


@pytest.fixture(scope="module")
def resumed_directory(captures, tmp_path_factory):
    """The same run, stopped after its best step and resumed with an accelerator's multi-step dispatches."""
    workdir = tmp_path_factory.mktemp("resumed")
    with pytest.MonkeyPatch.context() as monkeypatch:
        interrupt_at_step(BEST_STEP, monkeypatch, create_config(captures), workdir)
        monkeypatch.setattr(input_pipeline, "get_tuning", lambda: ACCELERATOR)
        lbpnet_jax.train(create_config(captures), workdir)
    return workdir


def test_history_contains_each_interval_and_the_last_step(run_directory):
    assert [point["step"] for point in read_metrics(run_directory)["training"]["validation"]] == [4, 8, 10]


def test_detector_reproduces_validation_scores_of_best_step(run_directory):
    training = read_metrics(run_directory)["training"]
    scores = read_csv_rows(run_directory / "scores-dev.csv")
    likelihoods = [abs(("/spoof/" in row["test_label"]) - float(row["score"])) for row in scores]
    assert training["best_step"] == BEST_STEP
    assert -np.log(likelihoods).mean() == pytest.approx(training["validation"][0]["log_loss"])


def test_tensorboard_logs_the_validation_history(run_directory):
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Tensors("validation/log_loss")
    actual = {event.step: make_ndarray(event.tensor_proto).item() for event in events}
    history = read_metrics(run_directory)["training"]["validation"]
    assert actual == pytest.approx({point["step"]: point["log_loss"] for point in history})


def test_resumed_run_preserves_the_best_weights(run_directory, resumed_directory):
    assert read_test_scores(resumed_directory) == read_test_scores(run_directory)


def test_resumed_run_preserves_the_history(run_directory, resumed_directory):
    actual = read_metrics(resumed_directory)["training"]["validation"]
    expected = read_metrics(run_directory)["training"]["validation"]
    assert actual == [pytest.approx(point, rel=1e-5) for point in expected]


def test_validation_applies_the_final_detectors_input_checks(captures, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Recipe, "fit_scoring_checks", lambda _, preprocessing, __: copy.replace(preprocessing)
    )
    create_scorer = mock.Mock(wraps=fitting.Scorer)
    monkeypatch.setattr(fitting, "Scorer", create_scorer)
    overrides = RUN_OVERRIDES | SIAMESE_OVERRIDES | {"train.steps": 1}
    lbpnet_jax.train(create_small_config(captures, overrides), tmp_path)
    validation_detector, final_detector = (call.args[0] for call in create_scorer.call_args_list)
    assert validation_detector.preprocessing is final_detector.preprocessing


def test_loss_and_selection_are_reported_as_deviations_from_the_paper(resumed_directory):
    deviations = read_metrics(resumed_directory)["training"]["unlike_paper"]
    assert {"train.loss", "train.keep_best"} <= set(deviations)
    assert "train.eval_every" not in deviations


def test_sweep_selects_on_the_validation_column(study_directory, run_directory):
    untrained_row, trained_row = read_csv_rows(study_directory / "table.csv")
    assert float(trained_row["validation.hter_mean"]) == read_metrics(run_directory)["dev"]["hter"]
    rows = sorted([untrained_row, trained_row], key=lambda row: float(row["validation.hter_mean"]))
    assert [row["selected"] for row in rows] == ["True", "False"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.eval_every": 5}, "needs a validation split"),
        ({"train.keep_best": "eer"}, "train.eval_every must be above 0"),
        ({"train.keep_best": "loss", "train.eval_every": 5}, "log_loss"),
    ],
)
def test_incomplete_validation_config_is_rejected(changes, message, captures, tmp_path):
    with pytest.raises(UserError, match=message):
        lbpnet_jax.train(create_small_config(captures, {"model.network": "tiny"} | changes), tmp_path)


def test_loaded_model_reproduces_the_detectors_score(run_directory, captures):
    model, variables = lbpnet_jax.load_model(run_directory)
    pixels = np.asarray(Image.open(captures.parent / "test/live/4-0.png"))
    (logits,) = jax.jit(model.apply)(variables, pixels[None, 2:32, 2:32, None])
    expected = read_test_scores(run_directory)["test/live/4-0.png"]
    assert jax.nn.softmax(logits)[0, 1].item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("path", "is_best"), [(f"checkpoints/{BEST_STEP}", True), ("checkpoints", False)])
def test_checkpoint_loads_the_weights_of_its_step(path, is_best, resumed_directory):
    expected = lbpnet_jax.load_model(resumed_directory / "detector.safetensors").variables
    actual = lbpnet_jax.load_model(resumed_directory / path).variables
    assert jax.tree.all(jax.tree.map(np.array_equal, actual, expected)) == is_best


def test_loading_a_corrupt_checkpoint_does_not_delete_it(resumed_directory, tmp_path):
    shutil.copytree(resumed_directory, tmp_path / "run", ignore=shutil.ignore_patterns("detector.*"))
    checksum_path = tmp_path / "run/checkpoints/10/crc32"
    checksum_path.write_text("0")
    with pytest.raises(UserError, match="is damaged"):
        lbpnet_jax.load_model(tmp_path / "run")
    assert checksum_path.exists()
