"""Tests that validation rejects unknown, invalid and unused study fields."""

from unittest import mock

import pytest

from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, load_config
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments.study_plan import create_run_config
from lbpnet_jax.workflows.grid import Row, Run, base_study
from lbpnet_jax.workflows.study import run_study
from tests.helpers.public_datasets import write_ocim_sources
from tests.helpers.trees import write_images

pytestmark = pytest.mark.unit


class StudyStarted(Exception):
    pass


@pytest.fixture(autouse=True)
def stop_after_validation(monkeypatch):
    monkeypatch.setattr(
        "lbpnet_jax.experiments.study_runner._prepare_workdir", mock.Mock(side_effect=StudyStarted)
    )


def create_study(runs, **fields):
    study = base_study("Title", lambda _: [Row(run.name, run) for run in runs])
    study.update(fields)
    return study


@pytest.fixture(scope="module")
def two_sources(tmp_path_factory):
    names = ["live/a.png", "spoof/latex/b.png", "spoof/glue/c.png"]
    root = tmp_path_factory.mktemp("sources")
    return ",".join(str(write_images(root / source, names)) for source in ("first", "second"))


@pytest.mark.parametrize(
    "path", sorted(SHIPPED_CONFIGS_DIRECTORY.glob("studies/*.py")), ids=lambda path: path.stem
)
def test_shipped_study_is_valid(path, two_sources, tmp_path):
    study = load_config(path)
    study.data.source = write_ocim_sources(tmp_path / "data") if path.stem == "ocim" else two_sources
    with pytest.raises(StudyStarted):
        run_study(study, tmp_path)


@pytest.mark.parametrize(
    ("run", "fields", "message"),
    [
        (Run("a", "demo"), {"seed": 3}, "field seed has no effect.*Did you mean seeds"),
        (Run("a", "demo"), {"mean_rows": True}, "Did you mean mean_row"),
        (Run("a", "demo"), {"columns": None}, "columns must be of type tuple"),
        (Run("a", "demo"), {"train": {"stepz": 0}}, "Did you mean train.steps"),
        (Run("a", "face"), {"train": {"precision": "bfloat16"}}, "train.precision has no effect in any run"),
        (Run("a", "demo", {"optimizer.lr": 1.0}), {}, "Did you mean optimizer.learning_rate"),
        (Run("a", "face", {"optimizer.learning_rate": 1.0}), {}, "learning_rate has no effect"),
        (Run("a", "demo", {"seed": 3}), {}, "Set the study's seeds"),
        (Run("a", "demo", {"report.stress_sample": 3}), {}, "Set the study's report.stress_sample"),
        (Run("a", "demo", {"data.size": 32}, "lbp_svm"), {}, "baseline lbp_svm does not read it"),
    ],
)
def test_unused_field_is_rejected(run, fields, message, tmp_path):
    with pytest.raises(UserError, match=message):
        run_study(create_study([run], **fields), tmp_path)


def test_shared_field_used_by_one_run_is_accepted(tmp_path):
    study = create_study([Run("a", "face"), Run("b", "finetune")], train={"precision": "bfloat16"})
    with pytest.raises(StudyStarted):
        run_study(study, tmp_path)


def test_falsy_custom_shared_field_overrides_the_run_config():
    run = Run("a", "caffenet")
    assert not create_run_config(create_study([run], augment={"mirror": False}), run).augment.mirror
