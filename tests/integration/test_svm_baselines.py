import shutil

import pytest

from lbpnet_jax.baselines import experiment
from lbpnet_jax.errors import UserError, WorkdirConflictError
from lbpnet_jax.experiments import run_directory
from tests.helpers.small_runs import create_small_config

pytestmark = pytest.mark.integration

BASELINE_NAME = "lbp_svm_untuned"


@pytest.fixture(scope="module")
def config(captures):
    return create_small_config(captures, {"report.stress_sample": 4})


@pytest.fixture(scope="module")
def finished_workdir(config, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("baseline")
    experiment.fit_baseline(BASELINE_NAME, config, workdir)
    return workdir


def test_baseline_separates_sharp_from_blurred_textures(finished_workdir):
    assert run_directory.read_metrics(finished_workdir)["test"]["eer"] == 0


def test_baseline_writes_no_detector_or_html_report(finished_workdir):
    assert {path.name for path in finished_workdir.iterdir()} == {"metrics.json", "scores-eval.csv"}


def test_identical_job_returns_stored_metrics(config, finished_workdir, monkeypatch):
    monkeypatch.delattr(experiment, "SvmBaseline")
    metrics = experiment.fit_baseline(BASELINE_NAME, config, finished_workdir)
    assert metrics == run_directory.read_metrics(finished_workdir)


def test_new_implementation_version_recomputes_the_metrics(config, finished_workdir, tmp_path, monkeypatch):
    workdir = shutil.copytree(finished_workdir, tmp_path / "copy")
    monkeypatch.setattr(experiment, "IMPLEMENTATION_VERSION", 99)
    experiment.fit_baseline(BASELINE_NAME, config, workdir)
    assert run_directory.read_metrics(workdir)["method"] == 99


def test_different_job_raises_workdir_conflict_error(config, finished_workdir):
    with pytest.raises(WorkdirConflictError):
        experiment.fit_baseline("mlbp_svm", config, finished_workdir)


def test_oversized_training_set_raises_user_error(config, tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "MAX_TRAINING_IMAGES", 10)
    with pytest.raises(UserError, match="at most 10 training images, not 36"):
        experiment.fit_baseline(BASELINE_NAME, config, tmp_path)
